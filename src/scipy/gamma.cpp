// The gamma function and its relatives.
#include <cmath>
#include <numbers>

#include "base/format.h"
#include "scipy/formulas.h"

namespace lisse::scipy::special {
namespace {

Array is_pole(const Array& x) { return (x <= 0) & (x == lax::floor(x)); }

// (-1)^n for a whole n.
Array alternating(const Array& n) { return lax::select(n == 2 * lax::floor(0.5 * n), lax::full_like(n, 1), -1); }

// The terms of Stirling's series that vanish as x grows: enough of them for float64 from x = 30 up.
Array stirling_tail(const Array& x) {
  const Array inverse = 1 / x;
  return inverse * polynomial(lax::square(inverse), {1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680});
}

// log |gamma(z + m) / gamma(z)|. For a large z the two logarithms would cancel, so their series are subtracted instead.
Array log_rising(const Array& z, const Array& m) {
  constexpr double kLarge = 30;
  const Array large = (z > kLarge) & (z + m > kLarge);
  const Array start = lax::select(large, z, kLarge), step = lax::select(large, m, 0), end = start + step;
  const Array series = (start - 0.5) * lax::log1p(step / start) + step * (lax::log(end) - 1) +
                       (stirling_tail(end) - stirling_tail(start));
  const Array limit = lax::select(m == 0, 0, lax::stop_gradient(m) * kInfinity);
  return lax::select(z == kInfinity, limit, lax::select(large, series, log_gamma(z + m) - log_gamma(z)));
}

// The operands of the beta function, in order. Where the pole of gamma(lesser) cancels that of gamma(lesser + greater),
// beta(lesser, greater) is (-1)^greater * beta(1 - lesser - greater, greater).
struct BetaOperands {
  BetaOperands(const Array& a, const Array& b)
      : lesser(lax::select(a < b, a, b)),
        greater(lax::select(a < b, b, a)),
        mirrored(is_pole(lesser) & is_pole(a + b) & (greater > 0) & lax::is_finite(lesser)) {}

  Array lesser, greater, mirrored;
};

// zeta(s, q) for a positive q: the first terms as they are, and the rest by the Euler-Maclaurin formula.
Array hurwitz_sum(const Array& s, const Array& q) {
  constexpr int kTerms = 10;
  const Array z = q + kTerms, inverse_square = 1 / lax::square(z);
  const auto count = static_cast<int>(std::size(kEulerMaclaurin));
  Array corrections = Array::scalar(kEulerMaclaurin[count - 1], {float64});
  for (int k = count - 1; k > 0; --k) {
    corrections = kEulerMaclaurin[k - 1] + corrections * ((s + (2 * k - 1)) * (s + 2 * k) * inverse_square);
  }
  const Array rest = lax::pow(z, 1 - s) * (1 / (s - 1) + 0.5 / z + corrections * s * inverse_square);
  const Array bases = lax::expand_dims(q, {q.ndim()}) + lax::iota(float64, kTerms);
  const Array terms = lax::pow(bases, -lax::expand_dims(s, {s.ndim()}));
  return lax::reduce_sum(terms, {terms.ndim() - 1}) + rest;
}

// For a negative q, the terms with negative bases are the difference of two more such sums.
Array hurwitz_zeta(const Array& s, const Array& q) {
  const Array pole = is_pole(q), reflected = (q < 0) & ~pole;
  const Array fraction = lax::select(reflected, q - lax::floor(q), 0.5);
  const Array negative_part = hurwitz_sum(s, 1 - fraction) - hurwitz_sum(s, 1 - lax::select(reflected, q, -1));
  const Array value =
      hurwitz_sum(s, lax::select(q <= 0, fraction, q)) + lax::select(reflected, alternating(s) * negative_part, 0);
  const Array undefined = (s < 1) | (reflected & (s != lax::floor(s)));
  return lax::select(undefined, kNan, lax::select(pole | (s == 1), kInfinity, value));
}

Array log_gamma_derivative(std::string_view function, const ArrayLike& x, int64_t order) {
  return fused_real(function, {x}, [&](const Arrays& in) { return log_gamma(in[0], order); });
}

}  // namespace

Array gammaln(const ArrayLike& x) { return log_gamma_derivative("gammaln", x, 0); }

Array digamma(const ArrayLike& x) { return log_gamma_derivative("digamma", x, 1); }

Array polygamma(const ArrayLike& n, const ArrayLike& x) {
  if (!is_integer(n.dtype())) throw DTypeError(fmt::format("polygamma needs an integer order, but got {}", n.type()));
  // Half the orders are left for derivatives.
  if (const auto& order = n.number(); order && order->real() >= 0 && 2 * order->real() < kMaxLogGammaOrder) {
    return log_gamma_derivative("polygamma", x, order->to_int64() + 1);
  }
  return fused_wide("polygamma", {n, x}, [](const Arrays& in) {
    const Array s = lax::max(in[0], 1) + 1;
    const Array higher = alternating(s) * lax::exp(log_gamma(s)) * hurwitz_zeta(s, in[1]);
    return lax::select(in[0] < 0, kNan, lax::select(in[0] == 0, log_gamma(in[1], 1), higher));
  });
}

Array zeta(const ArrayLike& x, const ArrayLike& q) {
  const bool is_positive = q.number() && q.number()->real() > 0;
  return fused_wide("zeta", {x, q}, [&](const Arrays& in) {
    return is_positive ? lax::select(in[0] < 1, kNan, hurwitz_sum(in[0], in[1])) : hurwitz_zeta(in[0], in[1]);
  });
}

Array gammasgn(const ArrayLike& x) {
  return fused_real("gammasgn", {x}, [](const Arrays& in) {
    const Array v = lax::stop_gradient(in[0]);
    const Array below_zero = lax::select(is_pole(v), kNan, alternating(lax::floor(v)));
    return lax::select(v < 0, below_zero, lax::sign(lax::select(v == 0, 1 / v, v)));
  });
}

Array gamma(const ArrayLike& x) {
  return fused_wide("gamma", {x}, [](const Arrays& in) { return gammasgn(in[0]) * lax::exp(log_gamma(in[0])); });
}

Array factorial(const ArrayLike& n) {
  return fused_wide("factorial", {n}, [](const Arrays& in) {
    const Array negative = in[0] < 0;
    return lax::select(negative, 0, lax::exp(log_gamma(lax::select(negative, 0, in[0]) + 1)));
  });
}

Array multigammaln(const ArrayLike& a, int64_t d) {
  if (d < 0) throw ValueError(fmt::format("multigammaln got a negative dimension, {}", d));
  return fused_wide("multigammaln", {a}, [&](const Arrays& in) {
    const int64_t last = in[0].ndim();
    const Array terms = log_gamma(lax::expand_dims(in[0], {last}) - 0.5 * lax::iota(float64, d));
    const auto size = static_cast<double>(d);
    return lax::reduce_sum(terms, {last}) + size * (size - 1) / 4 * std::log(std::numbers::pi);
  });
}

Array poch(const ArrayLike& z, const ArrayLike& m) {
  return fused_wide("poch", {z, m}, [](const Arrays& in) {
    const Array &start = in[0], &count = in[1], end = start + count;
    // Between two poles the product is finite: it is that of the same numbers negated.
    const Array from_pole = is_pole(start), to_pole = is_pole(end), mirrored = from_pole & to_pole;
    const Array sign =
        lax::select(mirrored, alternating(count), lax::select(from_pole | to_pole, 1, gammasgn(start) * gammasgn(end)));
    return sign * lax::exp(log_rising(lax::select(mirrored, 1 - end, start), count));
  });
}

Array betaln(const ArrayLike& a, const ArrayLike& b) {
  return fused_wide("betaln", {a, b}, [](const Arrays& in) {
    const BetaOperands given(in[0], in[1]);
    const BetaOperands used(lax::select(given.mirrored, 1 - in[0] - in[1], given.lesser), given.greater);
    const Array is_infinite = (is_pole(used.lesser) | is_pole(used.greater)) & ~is_nan(in[0] + in[1]);
    return lax::select(is_infinite, kInfinity, log_gamma(used.lesser) - log_rising(used.greater, used.lesser));
  });
}

Array beta(const ArrayLike& a, const ArrayLike& b) {
  return fused_wide("beta", {a, b}, [](const Arrays& in) {
    const auto sign = [](const Array& x) { return lax::select(is_pole(x), 1, gammasgn(x)); };
    const BetaOperands given(in[0], in[1]);
    const Array usual = sign(in[0]) * sign(in[1]) * sign(in[0] + in[1]);
    return lax::select(given.mirrored, alternating(given.greater), usual) * lax::exp(betaln(in[0], in[1]));
  });
}

Array comb(const ArrayLike& n, const ArrayLike& k, bool repetition) {
  return fused_wide("comb", {n, k}, [&](const Arrays& in) {
    // There is one way to pick nothing, even from nothing.
    const Array total = repetition ? lax::select((in[0] == 0) & (in[1] == 0), 0, in[0] + in[1] - 1) : in[0];
    const Array impossible = (in[1] < 0) | (in[1] > total);
    const Array picked = lax::select(impossible, 0, in[1]), left = lax::select(impossible, 0, total - in[1]);
    return lax::select(impossible, 0, lax::exp(-betaln(picked + 1, left + 1)) / (picked + left + 1));
  });
}

}  // namespace lisse::scipy::special
