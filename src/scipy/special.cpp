// The error function's family, the Bessel functions, and logarithms of probabilities.
#include <cmath>
#include <numbers>

#include "scipy/formulas.h"

namespace lisse::scipy::special {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

// From here up, erfcx is its asymptotic series.
constexpr double kErfcTail = 8;

Array erfcx_series(const Array& x) {
  std::vector<double> coefficients{inv_sqrtpi};
  for (int k = 1; k < (x.dtype() == float64 ? 17 : 6); ++k) coefficients.push_back(coefficients.back() * (0.5 - k));
  const Array inverse = 1 / x;
  return inverse * polynomial(lax::square(inverse), coefficients);
}

// The negative x at which ndtr is `tail`, by Newton's method on log(ndtr) from the tail's leading term.
Array far_quantile(const Array& tail) {
  const Array square = -2 * lax::log(tail), root = lax::sqrt(square);
  Array x = lax::log(2 * pi * square) / (2 * root) - root;
  for (int step = 0; step < 3; ++step) {
    const Array log_area = log_ndtr(x);
    x -= (log_area + 0.5 * square) * lax::exp(log_area + 0.5 * lax::square(x)) * std::sqrt(2 * pi);
  }
  return x;
}

Array bessel(std::string_view function, const ArrayLike& x, int order, bool scaled) {
  return fused_real(function, {x}, [&](const Arrays& in) { return bessel_i(in[0], order, scaled); });
}

// x * logarithm(y), where `logarithm` is 0 at `neutral` and infinite one below it.
Array times_logarithm(const Array& x, const Array& y, double neutral, Array (*logarithm)(const ArrayLike&)) {
  const Array unbounded = (y <= neutral - 1) | (y == kInfinity);
  return x * logarithm(lax::select((x == 0) & unbounded, neutral, y));
}

// expm1(lmbda * logarithm) / lmbda. Near lmbda = 0 it is a series, which also has the right derivatives there.
Array power_transform(const Array& logarithm, const Array& lmbda) {
  const Array exponent = lmbda * lax::select((lmbda == 0) & ~lax::is_finite(logarithm), 0, logarithm);
  const Array small = lax::abs(exponent) < 1e-3;
  const Array series = polynomial(lax::select(small, exponent, 0), {1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120});
  return lax::select(small, logarithm * series, lax::expm1(exponent) / lax::select(small, 1, lmbda));
}

}  // namespace

Array erf(const ArrayLike& x) {
  return fused_real("erf", {x}, [](const Arrays& in) { return lax::erf(in[0]); });
}

Array erfc(const ArrayLike& x) {
  return fused_real("erfc", {x}, [](const Arrays& in) { return lax::erfc(in[0]); });
}

Array erfinv(const ArrayLike& x) {
  return fused_real("erfinv", {x}, [](const Arrays& in) { return lax::erf_inv(in[0]); });
}

Array erfcx(const ArrayLike& x) {
  return fused_wide("erfcx", {x}, [](const Arrays& in) {
    const Array far = in[0] > kErfcTail, near = lax::select(far, 0, in[0]);
    return lax::select(far, erfcx_series(lax::select(far, in[0], kErfcTail)),
                       lax::exp(lax::square(near)) * lax::erfc(near));
  });
}

Array ndtr(const ArrayLike& x) {
  return fused_real("ndtr", {x}, [](const Arrays& in) { return 0.5 * lax::erfc(in[0] * (-sqrt2 / 2)); });
}

Array log_ndtr(const ArrayLike& x) {
  return fused_real("log_ndtr", {x}, [](const Arrays& in) {
    const Array positive = in[0] > 0, depth = in[0] * (-sqrt2 / 2), far = depth > kErfcTail;
    const Array tail = 0.5 * lax::erfc(lax::select(positive, -depth, lax::select(far, 0, depth)));
    const Array z = lax::select(far, depth, kErfcTail);
    const Array scaled_tail = lax::select(far, 0.5 * erfcx_series(z), lax::select(positive, 1, tail));
    return lax::select(positive, lax::log1p(-tail), lax::log(scaled_tail) - lax::select(far, lax::square(z), 0));
  });
}

Array ndtri(const ArrayLike& p) {
  return fused_wide("ndtri", {p}, [](const Arrays& in) {
    // 2 * p - 1 has too few digits of a small p.
    constexpr double kSmall = 0.005;
    const Array far = (in[0] < kSmall) & (in[0] > 0);
    return lax::select(far, far_quantile(lax::select(far, in[0], kSmall)),
                       sqrt2 * lax::erf_inv(lax::select(far, 0, lax::select(in[0] < 0, kNan, 2 * in[0] - 1))));
  });
}

Array i0(const ArrayLike& x) { return bessel("i0", x, 0, false); }
Array i1(const ArrayLike& x) { return bessel("i1", x, 1, false); }
Array i0e(const ArrayLike& x) { return bessel("i0e", x, 0, true); }
Array i1e(const ArrayLike& x) { return bessel("i1e", x, 1, true); }

Array expit(const ArrayLike& x) {
  return fused_inexact("expit", {x}, [](const Arrays& in) { return lax::logistic(in[0]); });
}

Array log_expit(const ArrayLike& x) {
  return fused_real("log_expit", {x}, [](const Arrays& in) { return -lax::logaddexp(-in[0], 0); });
}

Array logit(const ArrayLike& x) {
  return fused_real("logit", {x}, [](const Arrays& in) {
    // Near a half the odds are near 1, so their excess is what must be exact.
    const Array low = in[0] < 0.25, rest = 1 - in[0];
    return lax::select(low, lax::log(in[0] / rest), lax::log1p(lax::select(low, 0, (2 * in[0] - 1) / rest)));
  });
}

Array xlogy(const ArrayLike& x, const ArrayLike& y) {
  return fused_real("xlogy", {x, y}, [](const Arrays& in) { return times_logarithm(in[0], in[1], 1, lax::log); });
}

Array xlog1py(const ArrayLike& x, const ArrayLike& y) {
  return fused_real("xlog1py", {x, y}, [](const Arrays& in) { return times_logarithm(in[0], in[1], 0, lax::log1p); });
}

Array entr(const ArrayLike& x) {
  return fused_real("entr", {x},
                    [](const Arrays& in) { return lax::select(in[0] < 0, -kInfinity, -xlogy(in[0], in[0])); });
}

Array rel_entr(const ArrayLike& p, const ArrayLike& q) {
  return fused_real("rel_entr", {p, q}, [](const Arrays& in) {
    const Array at_edge = ((in[0] <= 0) | (in[1] <= 0)) & ~is_nan(in[0] + in[1]);
    const Array share = lax::select(at_edge, 1, in[0]), model = lax::select(at_edge, 1, in[1]);
    const Array is_infinite = at_edge & ((in[0] != 0) | (in[1] < 0));
    // A ratio keeps more digits than a difference of logarithms, but may be out of range.
    const Array ratio = lax::stop_gradient(share / model), is_far = (ratio < 1e-18) | (ratio > 1e18);
    const Array logarithm = lax::log(share / lax::select(is_far, 1, model)) - lax::log(lax::select(is_far, model, 1));
    return lax::select(is_infinite, kInfinity, share * logarithm);
  });
}

Array kl_div(const ArrayLike& p, const ArrayLike& q) {
  return fused_real("kl_div", {p, q}, [](const Arrays& in) { return rel_entr(in[0], in[1]) + (in[1] - in[0]); });
}

Array boxcox(const ArrayLike& x, const ArrayLike& lmbda) {
  return fused_real("boxcox", {x, lmbda}, [](const Arrays& in) { return power_transform(lax::log(in[0]), in[1]); });
}

Array boxcox1p(const ArrayLike& x, const ArrayLike& lmbda) {
  return fused_real("boxcox1p", {x, lmbda}, [](const Arrays& in) { return power_transform(lax::log1p(in[0]), in[1]); });
}

}  // namespace lisse::scipy::special
