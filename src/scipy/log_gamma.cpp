// The primitive under the gamma family: log |gamma(x)|, or one of its derivatives.
//
// A recurrence moves x up by kShift, to where Stirling's series is accurate, and a negative x is first reflected to
// 1 - x. Both steps cancel digits, so the work is in float64.
#include <cmath>
#include <numbers>

#include "primitives/rules.h"
#include "scipy/formulas.h"

namespace lisse::scipy {
namespace {

using enum ScalarOp;
using std::numbers::pi;

constexpr int kShift = 10;

// A float64 expression of the loop IR, or a constant.
struct Real {
  Real(Expr expr) : expr(expr) {}
  Real(double constant) : constant(constant) {}
  Expr in(LoopBuilder& loops) const { return expr.is_null() ? loops.literal(constant, float64) : expr; }

  Expr expr;
  double constant = 0;
};

Real apply(ScalarOp op, Real x) { return x.expr.loops->apply(op, {x.expr}); }
Real apply(ScalarOp op, Real a, Real b) {
  LoopBuilder& loops = *(a.expr.is_null() ? b : a).expr.loops;
  return loops.apply(op, {a.in(loops), b.in(loops)});
}
Real operator+(Real a, Real b) { return apply(kAdd, a, b); }
Real operator-(Real a, Real b) { return apply(kSub, a, b); }
Real operator*(Real a, Real b) { return apply(kMul, a, b); }
Real operator/(Real a, Real b) { return apply(kDiv, a, b); }
Real select(Real condition, Real on_true, Real on_false) {
  LoopBuilder& loops = *condition.expr.loops;
  return loops.select(condition.expr, on_true.in(loops), on_false.in(loops));
}

Real power(Real x, int64_t exponent) {
  if (exponent == 1) return x;
  const Real even_part = power(x * x, exponent / 2);
  return exponent % 2 == 0 ? even_part : even_part * x;
}

Real horner(Real x, const std::vector<double>& coefficients) {
  Real total = coefficients.back();
  for (size_t i = coefficients.size() - 1; i-- > 0;) total = total * x + coefficients[i];
  return total;
}

double exact_factorial(int64_t n) { return n <= 1 ? 1 : static_cast<double>(n) * exact_factorial(n - 1); }

// The Bernoulli terms of Stirling's series, differentiated `order` times, without their sign.
Real bernoulli_terms(Real inverse, int64_t order) {
  std::vector<double> coefficients;
  for (const double bernoulli : kEulerMaclaurin) {
    coefficients.push_back(bernoulli * exact_factorial(2 * static_cast<int64_t>(coefficients.size()) + order));
  }
  return power(inverse, order + 1) * horner(inverse * inverse, coefficients);
}

// Derivative number `order` of log |sin(t)|, as a polynomial in cot(t). It rests on cot' = -1 - cot^2.
std::vector<double> log_sine_derivative(int64_t order) {
  std::vector<double> terms{0, 1};
  for (int64_t step = 1; step < order; ++step) {
    std::vector<double> next(terms.size() + 1);
    for (size_t i = 1; i < terms.size(); ++i) {
      next[i - 1] -= static_cast<double>(i) * terms[i];
      next[i + 1] -= static_cast<double>(i) * terms[i];
    }
    terms = std::move(next);
  }
  return terms;
}

// An argument as the reflection formula sees it.
struct Reflection {
  explicit Reflection(Real x)
      : negative(apply(kLt, x, 0)), y(select(negative, 1 - x, x)), angle(pi * (x - apply(kRound, x))) {}

  Real negative;
  Real y;      // x, or 1 - x if x is negative
  Real angle;  // pi * x, less a multiple of pi
};

Real lower_value(Real x) {
  const auto [negative, y, angle] = Reflection(x);
  // Past this, the shift changes no digit, and the product of the steps could overflow.
  const Real large = apply(kLt, 1e18, y), z = y + kShift;
  Real steps = y;
  for (int k = 1; k < kShift; ++k) steps = steps * (y + k);
  steps = select(large, 1, steps) * select(negative, pi / apply(kAbs, apply(kSin, angle)), 1);
  const Real stirling = (z - 0.5) * (apply(kLog, z) - 1) + (0.5 * std::log(2 * pi) - 0.5) + bernoulli_terms(1 / z, 0);
  const Real value = (stirling - apply(kLog, steps)) * select(negative, -1, 1);
  const Real is_root = apply(kEq, (x - 1) * (x - 2), 0);
  return select(is_root, 0, select(apply(kEq, apply(kAbs, x), kInfinity), kInfinity, value));
}

Real lower_derivative(Real x, int64_t order) {
  const auto [negative, y, angle] = Reflection(x);
  const double sign = order % 2 == 0 ? 1 : -1;
  const Real z = y + kShift, inverse = 1 / z;
  Real steps = 0.5 * power(inverse, order);
  for (int k = kShift - 1; k >= 0; --k) steps = steps + power(1 / (k == 0 ? y : y + k), order);
  const Real leading =
      order == 1 ? apply(kNeg, apply(kLog, z)) : exact_factorial(order - 2) * power(inverse, order - 1);
  const Real magnitude = bernoulli_terms(inverse, order) + exact_factorial(order - 1) * steps + leading;
  const Real sine_term = std::pow(pi, order) * horner(1 / apply(kTan, angle), log_sine_derivative(order));
  // At a pole, a derivative of even order is infinite on both sides. One of odd order changes sign.
  const Real reflected = select(apply(kEq, angle, 0), sign > 0 ? kInfinity : kNan, apply(kNeg, magnitude) - sine_term);
  return select(negative, reflected, sign * magnitude);
}

class LogGamma final : public Primitive {
 public:
  explicit LogGamma(int64_t order) : order_(order) {
    if (order < 0 || order > kMaxLogGammaOrder) {
      throw ValueError(fmt::format("log_gamma has orders from 0 to {}, but got {}", kMaxLogGammaOrder, order));
    }
  }
  std::string_view name() const override { return "log_gamma"; }
  Attributes attributes() const override { return {{"order", order_}}; }
  DimRule dims(Types in) const override { return DimRule::broadcasting(in, name()); }
  ElementType element(Types in) const override {
    if (!is_floating(in[0].dtype)) throw DTypeError(fmt::format("log_gamma needs floats, but got {}", in[0]));
    return in[0].element();
  }
  Array tangent(Inputs primals, Inputs tangents, const Array& /*result*/) const override {
    return tangents[0] * log_gamma(primals[0], order_ + 1);
  }
  Op batched(Dim /*size*/) const override { return shared_from_this(); }
  Lowering lowering() const override { return Lowering::kPointwise; }
  int cost() const override { return 400; }
  Expr lower(LoopBuilder& loops, Operands in, const Index& at, int /*result*/) const override {
    const Real x = loops.convert(in[0].load(at), float64);
    return loops.convert((order_ == 0 ? lower_value(x) : lower_derivative(x, order_)).expr, in[0].type().dtype);
  }

 private:
  int64_t order_;
};

const RegisterPrimitives kLogGammaPrimitives({
    {"log_gamma", [](const Attributes& a) { return make_op<LogGamma>(a.integer("order")); }, 1,
     "log_gamma{order=1} f32[2,3]"},
});

}  // namespace

Array log_gamma(const Array& x, int64_t order) { return make_op<LogGamma>(order)->bind_one({x}); }

}  // namespace lisse::scipy
