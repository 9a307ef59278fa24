// The errors of the elementary functions, in units in the last place, against libm at a higher precision.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <numbers>

#include "lisse/lax.h"

namespace lisse {
namespace {

constexpr double kMostUlps = 4;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

// Newton's method on erf, or on erfc where that is better conditioned.
template <class Real>
Real exact_erf_inv(Real x) {
  const Real a = std::abs(x);
  if (!(a < 1)) return a == 1 ? x * kInfinity : kNaN;
  Real y = std::sqrt(-std::log1p(-a * a) * std::numbers::pi_v<Real> / 4);
  for (int i = 0; i < 100; ++i) {
    const Real excess = a < 0.5 ? std::erf(y) - a : 1 - a - std::erfc(y);
    const Real step = excess * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi_v<Real>);
    y -= step;
    if (std::abs(step) <= 1e-11 * y) break;
  }
  return std::copysign(y, x);
}

template <class Real>
Real exact_logaddexp(Real a, Real b) {
  if (std::isnan(a - b)) return a + b;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

Array softplus(const ArrayLike& x) { return lax::logaddexp(x, 0); }

struct Function {
  const char* name;
  Array (*apply)(const ArrayLike&);
  double (*exact_for_float32)(double);
  long double (*exact_for_float64)(long double);
};

#define FUNCTION(name, apply, formula)                                                   \
  Function {                                                                             \
    name, apply, [](double x) { return formula; }, [](long double x) { return formula; } \
  }
#define LIBM(name) FUNCTION(#name, lax::name, std::name(x))

const Function kFunctions[] = {
    LIBM(exp),
    LIBM(expm1),
    LIBM(log),
    LIBM(log1p),
    LIBM(tanh),
    LIBM(erf),
    LIBM(erfc),
    LIBM(sin),
    LIBM(cos),
    LIBM(tan),
    LIBM(asin),
    LIBM(acos),
    LIBM(atan),
    LIBM(sinh),
    LIBM(cosh),
    LIBM(asinh),
    LIBM(acosh),
    LIBM(atanh),
    LIBM(cbrt),
    FUNCTION("logistic", lax::logistic, 1 / (1 + std::exp(-x))),
    FUNCTION("erf_inv", lax::erf_inv, exact_erf_inv(x)),
    FUNCTION("softplus", softplus, exact_logaddexp<decltype(x)>(x, 0)),
};

// NaN, the infinities and zeros must match exactly. What is subnormal, or nearly, may be flushed.
template <class Real, class Exact>
double ulps(Real got, Exact exact) {
  using Limits = std::numeric_limits<Real>;
  if (std::isnan(got) || std::isnan(exact)) return std::isnan(got) && std::isnan(exact) ? 0 : kInfinity;
  if (std::signbit(got) != std::signbit(exact)) return kInfinity;
  if (exact == 0 || std::isinf(got)) return got == static_cast<Real>(exact) ? 0 : kInfinity;
  if (got == 0 && std::abs(exact) < Limits::min() * Exact{1.000001}) return 0;
  const int exponent = std::clamp(std::ilogb(exact), Limits::min_exponent - 1, Limits::max_exponent - 1);
  return std::ldexp(std::abs(got - exact), Limits::digits - 1 - exponent);
}

template <class Real>
std::vector<Real> results(Array (*apply)(const ArrayLike&), const std::vector<Real>& inputs) {
  const Array output = apply(Array::from_vector(inputs));
  const auto* data = static_cast<const Real*>(output.data());
  return {data, data + inputs.size()};
}

template <class Real, class Exact>
void expect_accurate(const Function& function, Exact (*exact)(Exact), const std::vector<Real>& inputs) {
  const std::vector<Real> outputs = results(function.apply, inputs);
  double worst = 0;
  size_t at = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const double error = ulps(outputs[i], exact(inputs[i]));
    if (error > worst) worst = error, at = i;
  }
  std::printf("%-8s float%zu: %.2f ulp at %.9g\n", function.name, 8 * sizeof(Real), worst, double{inputs[at]});
  EXPECT_LE(worst, kMostUlps) << function.name << "(" << inputs[at] << ") = " << outputs[at];
}

// The ends of the ranges, and the places where functions overflow, underflow or change method.
template <class Real>
std::vector<Real> edges() {
  using Limits = std::numeric_limits<Real>;
  std::vector<Real> inputs = {0.0, -0.0, kInfinity, -kInfinity, kNaN};
  for (const Real edge : {Real{2 * Limits::min()}, Real{0.5}, Real{1}, Real{0x1p20},
                          std::nextafter(Limits::max(), Real{0}), std::log(Limits::max()), std::log(Limits::min())}) {
    for (const Real x : {std::nextafter(edge, Real{0}), edge, std::nextafter(edge, 2 * edge)}) {
      inputs.insert(inputs.end(), {x, -x});
    }
  }
  return inputs;
}

// Every n-th float where the functions have most of their shape, and every 63n-th elsewhere.
std::vector<float> float32_inputs() {
  const char* setting = std::getenv("LISSE_TEST_FLOAT_STRIDE");
  const uint32_t stride = setting != nullptr ? std::max(1, std::atoi(setting)) : 2003;
  std::vector<float> inputs = edges<float>();
  for (uint32_t bits = 0x00800000; bits < 0x7f800000;) {
    const auto x = std::bit_cast<float>(bits);
    inputs.push_back(x);
    inputs.push_back(-x);
    bits += x > 0x1p-8 && x < 0x1p7 ? stride : 63 * stride;
  }
  for (int quadrant = 1; quadrant < 1 << 20; quadrant += 1 + quadrant / 1000) {
    inputs.push_back(static_cast<float>(quadrant * std::numbers::pi / 2));
  }
  for (int step = 1; step < 1000; ++step) inputs.push_back(1 - 0x1p-24F * static_cast<float>(step));
  return inputs;
}

std::vector<double> float64_inputs() {
  std::vector<double> inputs = edges<double>();
  for (double x = 1e-300; x < 1e300; x *= x > 1e-3 && x < 1e3 ? 1.007 : 7.7) inputs.insert(inputs.end(), {x, -x});
  for (double gap = 0.5; gap > 1e-16; gap /= 1.3) inputs.push_back(1 - gap);
  return inputs;
}

TEST(VectorMath, Float32IsWithinFourUlps) {
  const std::vector<float> inputs = float32_inputs();
  for (const Function& function : kFunctions) expect_accurate(function, function.exact_for_float32, inputs);
}

TEST(VectorMath, Float64IsWithinFourUlps) {
  const std::vector<double> inputs = float64_inputs();
  for (const Function& function : kFunctions) expect_accurate(function, function.exact_for_float64, inputs);
}

TEST(VectorMath, BoundedFunctionsReachOneAndNeverPassIt) {
  const std::vector<float> inputs = float32_inputs();
  for (const auto apply : {lax::tanh, lax::logistic, lax::erf, lax::sin, lax::cos}) {
    float largest = 0;
    for (const float y : results(apply, inputs)) largest = std::fmax(largest, std::abs(y));
    EXPECT_EQ(largest, 1);
  }
  for (const auto apply : {lax::tanh, lax::logistic, lax::erf}) {
    EXPECT_EQ(results<float>(apply, {20, 1e30, kInfinity}), std::vector<float>(3, 1));
  }
}

TEST(VectorMath, ZeroGivesExactResults) {
  for (const auto apply : {lax::exp, lax::cos, lax::erfc}) EXPECT_EQ(results<float>(apply, {0})[0], 1);
  EXPECT_EQ(results<float>(lax::logistic, {0})[0], 0.5);
}

TEST(VectorMath, ALaneIgnoresItsNeighbours) {
  const std::vector<float> inputs = {0.3, 1e30, -0.9999, kNaN, 0.7, -kInfinity, 2.5, 0.99, -40, 0.01, 3e6};
  for (const Function& function : kFunctions) {
    const std::vector<float> together = results(function.apply, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const float alone = results<float>(function.apply, {inputs[i]})[0];
      EXPECT_TRUE(alone == together[i] || (std::isnan(alone) && std::isnan(together[i])))
          << function.name << "(" << inputs[i] << ")";
    }
  }
}

TEST(VectorMath, FunctionsOfTwoOperands) {
  const float values[] = {0.0, -0.0, 0.25, 1, -3, 7.5, -20, 1e30, -1e30, kInfinity, -kInfinity, kNaN};
  std::vector<float> left, right;
  for (const float a : values) {
    for (const float b : values) left.push_back(a), right.push_back(b);
  }
  const auto expect = [&](const char* name, Array (*apply)(const ArrayLike&, const ArrayLike&),
                          double (*exact)(double, double)) {
    const std::vector<float> outputs = apply(Array::from_vector(left), Array::from_vector(right)).to_vector<float>();
    for (size_t i = 0; i < left.size(); ++i) {
      EXPECT_LE(ulps(outputs[i], exact(left[i], right[i])), kMostUlps)
          << name << "(" << left[i] << ", " << right[i] << ") = " << outputs[i];
    }
  };
  expect("logaddexp", lax::logaddexp, exact_logaddexp<double>);
  expect("pow", lax::pow, std::pow);
  expect("atan2", lax::atan2, std::atan2);
  expect("rem", lax::rem, std::fmod);
}

}  // namespace
}  // namespace lisse
