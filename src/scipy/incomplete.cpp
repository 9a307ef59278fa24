// The incomplete gamma and beta functions, and the exponential integral.
//
// Each is the area of a density's tail, on the side of x that is away from the peak. In the logarithm (or the logit) of
// the variable, that tail falls smoothly from x, so one fixed quadrature rule fits it for all parameters. With no loop
// that waits for convergence, the cost is the same everywhere, and derivatives by the parameters come for free.
#include <numbers>

#include "scipy/formulas.h"

namespace lisse::scipy::special {
namespace {

// Integrates over [0, inf) a function that falls from 1 within a few times `width`. It is the trapezoid rule after
// Takahasi and Mori's substitution u = exp(s - exp(-s)), with a relative error near 1e-7 in float32, 1e-14 in float64.
class Quadrature {
 public:
  Quadrature(Span<ArrayLike> operands, std::string_view function)
      : dtype_(working_dtype(inexact_element(function, operands).dtype)) {}

  // A value of the integrand's parameters, lined up with the nodes.
  Array at_nodes(const Array& x) const { return lax::expand_dims(cast(x, {dtype_}), {x.ndim()}); }

  // `width` has the shape of the result, and the sign of the nodes.
  Array integrate(const Array& width, const std::function<Array(const Array&)>& logarithm) const {
    const bool is_wide = dtype_ == float64;
    const double first = is_wide ? -3.5 : -2.9, step = is_wide ? 0.083 : 0.17;
    const Array s = first + step * lax::iota(float64, is_wide ? 96 : 40);
    const Array decay = lax::exp(-s), nodes = lax::exp(s - decay), weights = step * nodes * (1 + decay);
    // The integral doesn't depend on the width, so neither does its derivative.
    const Array scale = lax::stop_gradient(width);
    const Array terms = lax::exp(logarithm(at_nodes(scale) * cast(nodes, {dtype_}))) * cast(weights, {dtype_});
    return lax::abs(scale) * cast(lax::reduce_sum(terms, {terms.ndim() - 1}), {float64});
  }

 private:
  DType dtype_;
};

// The integral of t^(a - 1) * exp(-t) below or above x, over x^a * exp(-x).
Array gamma_tail(const Quadrature& rule, const Array& a, const Array& x, const Array& below) {
  const Array width = 1 / (lax::abs(a - x) + lax::sqrt(x));
  return rule.integrate(lax::select(below, -width, width), [&](const Array& v) {
    constexpr double kNegligible = 10;  // the integrand is 0 long before this, and expm1 would overflow
    const Array u = lax::min(v, kNegligible);
    return rule.at_nodes(a - x) * u - rule.at_nodes(x) * (lax::expm1(u) - u);
  });
}

Array incomplete_gamma(std::string_view function, const ArrayLike& shape, const ArrayLike& limit, bool upper) {
  const Quadrature rule({shape, limit}, function);
  return fused_wide(function, {shape, limit}, [&](const Arrays& in) {
    const Array has_none = (in[1] == 0) | (in[0] == kInfinity), has_all = (in[1] == kInfinity) | (in[0] == 0);
    const Array undefined = (in[0] < 0) | (in[1] < 0) | (has_none & has_all) | is_nan(in[0] + in[1]);
    const Array at_edge = has_none | has_all | undefined;
    const Array a = lax::select(at_edge, 1, in[0]), x = lax::select(at_edge, 1, in[1]);
    // The lower tail is first integrated by parts, which raises a by 1 and so keeps the peak above x.
    const Array below = x < a + 1, integral = gamma_tail(rule, lax::select(below, a + 1, a), x, below);
    const Array tail =
        lax::exp(a * lax::log(x) - x - log_gamma(a)) * lax::select(below, (1 + x * integral) / a, integral);
    const Array inside = lax::select(upper ? below : ~below, 1 - tail, tail);
    return lax::select(undefined, kNan, lax::select(at_edge, cast(upper ? has_none : has_all, {float64}), inside));
  });
}

Array incomplete_beta(std::string_view function, Span<ArrayLike> operands, bool upper) {
  const Quadrature rule(operands, function);
  return fused_wide(function, operands, [&](const Arrays& in) {
    const Array undefined = ~((in[0] > 0) & (in[1] > 0) & (in[2] >= 0) & (in[2] <= 1));
    const Array at_edge = undefined | (in[2] == 0) | (in[2] == 1);
    const Array p = lax::select(at_edge, 1, in[0]), q = lax::select(at_edge, 1, in[1]);
    const Array t = lax::select(at_edge, 0.5, in[2]);
    // The upper tail is the lower one of the mirrored density. It too is first integrated by parts.
    const Array below = t * (p + q + 2) < p + 1;
    const Array a = lax::select(below, p, q), x = lax::select(below, t, 1 - t), total = p + q + 1;
    const Array width = 1 / (a + 1 - total * x + lax::sqrt(total * t * (1 - t)));
    // log(1 - x + x * exp(v)) is also v + log(x + (1 - x) * exp(-v)), which cancels less when x is near 1.
    const Array direct = below == (t < 0.5);
    const Array slope = lax::select(direct, a + 1, a + 1 - total), share = lax::select(t < 0.5, t, 1 - t);
    const Array integral = rule.integrate(-width, [&](const Array& v) {
      constexpr double kNegligible = -60;
      const Array u = lax::max(v, kNegligible);
      const Array growth = lax::expm1(lax::select(lax::expand_dims(direct, {direct.ndim()}), u, -u));
      return rule.at_nodes(slope) * u - rule.at_nodes(total) * lax::log1p(rule.at_nodes(share) * growth);
    });
    const Array tail = lax::exp(p * lax::log(t) + q * lax::log1p(-t) - betaln(p, q)) * (1 + (p + q) * x * integral) / a;
    const Array inside = lax::select(upper ? below : ~below, 1 - tail, tail);
    return lax::select(undefined, kNan, lax::select(at_edge, cast(in[2] == (upper ? 0 : 1), {float64}), inside));
  });
}

}  // namespace

Array gammainc(const ArrayLike& a, const ArrayLike& x) { return incomplete_gamma("gammainc", a, x, false); }

Array gammaincc(const ArrayLike& a, const ArrayLike& x) { return incomplete_gamma("gammaincc", a, x, true); }

Array betainc(const ArrayLike& a, const ArrayLike& b, const ArrayLike& x) {
  return incomplete_beta("betainc", {a, b, x}, false);
}

Array betaincc(const ArrayLike& a, const ArrayLike& b, const ArrayLike& x) {
  return incomplete_beta("betaincc", {a, b, x}, true);
}

Array exp1(const ArrayLike& x) {
  const Quadrature rule({x}, "exp1");
  return fused_wide("exp1", {x}, [&](const Arrays& in) {
    std::vector<double> series{-std::numbers::egamma};
    double term = -1;
    for (int k = 1; k < 19; ++k) {
      term /= -k;
      series.push_back(term / k);
    }
    const Array small = in[0] < 1;
    constexpr double kUnderflows = 800;
    const Array near = lax::select(small, in[0], 1), far = lax::select(small, 1, lax::min(in[0], kUnderflows));
    const Array tail = gamma_tail(rule, Array::scalar(0, {float64}), far, Array::scalar(false, {bool_}));
    return lax::select(small, polynomial(near, series) - lax::log(near), lax::exp(-far) * tail);
  });
}

}  // namespace lisse::scipy::special
