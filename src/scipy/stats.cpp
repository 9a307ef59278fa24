// The families of distributions of one number.
#include <cmath>
#include <numbers>

#include "scipy/family.h"

namespace lisse::scipy::stats {
namespace {

using detail::Family;
using P = detail::Parameters;
using Z = const Array&;
using special::betaln;
using special::xlog1py;
using special::xlogy;
using std::numbers::ln2;
using std::numbers::pi;

Array mirrored(Z z, bool upper) { return upper ? -z : z; }

// log(1 - exp(x)) for a negative x.
Array log_complement(Z x) {
  const Array near_zero = x > -ln2;
  return lax::select(near_zero, lax::log(-lax::expm1(x)), lax::log1p(-lax::exp(lax::select(near_zero, -1, x))));
}

// These three serve a family whose upper tail is exp(-hazard).
Array hazard_tail(Z hazard, bool upper) { return upper ? lax::exp(-hazard) : -lax::expm1(-hazard); }
Array hazard_log_tail(Z hazard, bool upper) { return upper ? -hazard : log_complement(-hazard); }
Array hazard_at(Z probability, bool upper) { return -(upper ? lax::log(probability) : lax::log1p(-probability)); }

// A tail of a symmetric family, from the probability of being farther from 0 than z is.
Array symmetric_tail(Z z, bool upper, Z farther) {
  return lax::select(upper ? z >= 0 : z < 0, 0.5 * farther, 1 - 0.5 * farther);
}

Array gamma_probability(Z a, Z x, bool upper) { return upper ? special::gammaincc(a, x) : special::gammainc(a, x); }
Array beta_tail(Z a, Z b, Z x, bool upper) { return upper ? special::betaincc(a, b, x) : special::betainc(a, b, x); }
Array gamma_log_density(Z z, Z a) { return xlogy(a - 1, z) - z - log_gamma(a); }
Array normal_log_density(Z z, P /*parameters*/) { return -0.5 * lax::square(z) - 0.5 * std::log(2 * pi); }
Array is_probability(Z p) { return (p >= 0) & (p <= 1); }

// The logarithm of the normal probability of [a, b], taken in the lower tail, where it has all its digits.
Array log_normal_mass(Z a, Z b) {
  const Array flipped = a > 0, start = lax::select(flipped, -b, a);
  const Array up_to_end = special::log_ndtr(lax::select(flipped, -a, b)), unbounded = start == -kInfinity;
  const Array gap = lax::select(unbounded, -1, special::log_ndtr(lax::select(unbounded, 0, start)) - up_to_end);
  return up_to_end + lax::select(unbounded, 0, log_complement(gap));
}

constexpr Family kNorm{
    .name = "norm",
    .log_density = normal_log_density,
    .tail = [](Z z, P, bool upper) { return special::ndtr(mirrored(z, upper)); },
    .log_tail = [](Z z, P, bool upper) { return special::log_ndtr(mirrored(z, upper)); },
    .quantile = [](Z q, P, bool upper) { return mirrored(special::ndtri(q), upper); },
};

Array laplace_log_cdf(Z z) { return lax::select(z < 0, z - ln2, lax::log1p(-0.5 * lax::exp(-lax::abs(z)))); }
Array laplace_quantile(Z q) { return lax::select(q < 0.5, lax::log(2 * q), -lax::log(2 - 2 * q)); }
constexpr Family kLaplace{
    .name = "laplace",
    .log_density = [](Z z, P) { return -lax::abs(z) - ln2; },
    .tail = [](Z z, P, bool upper) { return symmetric_tail(z, upper, lax::exp(-lax::abs(z))); },
    .log_tail = [](Z z, P, bool upper) { return laplace_log_cdf(mirrored(z, upper)); },
    .quantile = [](Z q, P, bool upper) { return mirrored(laplace_quantile(q), upper); },
};

constexpr Family kLogistic{
    .name = "logistic",
    .log_density = [](Z z, P) { return -2 * lax::logaddexp(0.5 * z, -0.5 * z); },
    .tail = [](Z z, P, bool upper) { return lax::logistic(mirrored(z, upper)); },
    .log_tail = [](Z z, P, bool upper) { return special::log_expit(mirrored(z, upper)); },
    .quantile = [](Z q, P, bool upper) { return mirrored(special::logit(q), upper); },
};

Array cauchy_log_density(Z z) {
  const Array is_huge = lax::abs(z) > 1e18;  // its square might overflow
  return -lax::log1p(lax::square(lax::select(is_huge, 0, z))) - 2 * lax::log(lax::select(is_huge, lax::abs(z), 1)) -
         std::log(pi);
}
// tan(pi * (q - 1/2)), written so that neither the middle nor the ends lose digits.
Array cauchy_quantile(Z q) { return lax::sin(pi * (q - 0.5)) / lax::sin(pi * lax::select(q < 0.5, q, 1 - q)); }
constexpr Family kCauchy{
    .name = "cauchy",
    .log_density = [](Z z, P) { return cauchy_log_density(z); },
    .tail = [](Z z, P, bool upper) { return lax::atan2(1, mirrored(z, !upper)) / pi; },
    .quantile = [](Z q, P, bool upper) { return mirrored(cauchy_quantile(q), upper); },
};

constexpr Family kUniform{
    .name = "uniform",
    .log_density = [](Z z, P) { return lax::full_like(z, 0); },
    .tail = [](Z z, P, bool upper) { return upper ? 1 - z : z; },
    .quantile = [](Z q, P, bool upper) { return upper ? 1 - q : q; },
    .low = 0,
    .high = 1,
};

constexpr Family kExpon{
    .name = "expon",
    .log_density = [](Z z, P) { return -z; },
    .tail = [](Z z, P, bool upper) { return hazard_tail(z, upper); },
    .log_tail = [](Z z, P, bool upper) { return hazard_log_tail(z, upper); },
    .quantile = [](Z q, P, bool upper) { return hazard_at(q, upper); },
    .low = 0,
};

Array gumbel_log_density(Z z) { return lax::select(z == kInfinity, -kInfinity, z - lax::exp(z)); }
constexpr Family kGumbelLeft{
    .name = "gumbel_l",
    .log_density = [](Z z, P) { return gumbel_log_density(z); },
    .tail = [](Z z, P, bool upper) { return hazard_tail(lax::exp(z), upper); },
    .log_tail = [](Z z, P, bool upper) { return hazard_log_tail(lax::exp(z), upper); },
    .quantile = [](Z q, P, bool upper) { return lax::log(hazard_at(q, upper)); },
};

constexpr Family kGumbelRight{
    .name = "gumbel_r",
    .log_density = [](Z z, P) { return gumbel_log_density(-z); },
    .tail = [](Z z, P, bool upper) { return hazard_tail(lax::exp(-z), !upper); },
    .log_tail = [](Z z, P, bool upper) { return hazard_log_tail(lax::exp(-z), !upper); },
    .quantile = [](Z q, P, bool upper) { return -lax::log(hazard_at(q, !upper)); },
};

constexpr Family kPareto{
    .name = "pareto",
    .log_density = [](Z z, P p) { return lax::log(p[0]) - (p[0] + 1) * lax::log(z); },
    .tail = [](Z z, P p, bool upper) { return hazard_tail(p[0] * lax::log(z), upper); },
    .log_tail = [](Z z, P p, bool upper) { return hazard_log_tail(p[0] * lax::log(z), upper); },
    .quantile = [](Z q, P p, bool upper) { return lax::exp(hazard_at(q, upper) / p[0]); },
    .low = 1,
};

constexpr Family kGamma{
    .name = "gamma",
    .log_density = [](Z z, P p) { return gamma_log_density(z, p[0]); },
    .tail = [](Z z, P p, bool upper) { return gamma_probability(p[0], z, upper); },
    .low = 0,
    .cancels = true,
};

constexpr Family kChi2{
    .name = "chi2",
    .log_density = [](Z z, P p) { return gamma_log_density(0.5 * z, 0.5 * p[0]) - ln2; },
    .tail = [](Z z, P p, bool upper) { return gamma_probability(0.5 * p[0], 0.5 * z, upper); },
    .low = 0,
    .cancels = true,
};

// With infinitely many degrees of freedom, it is the normal distribution.
Array student_log_density(Z z, P p) {
  const Array is_normal = p[0] == kInfinity, df = lax::select(is_normal, 1, p[0]);
  return lax::select(is_normal, normal_log_density(z, p),
                     -0.5 * ((df + 1) * lax::log1p(lax::square(z) / df) + lax::log(df)) - betaln(0.5 * df, 0.5));
}
Array student_tail(Z z, P p, bool upper) {
  const Array is_normal = p[0] == kInfinity, df = lax::select(is_normal, 1, p[0]);
  // Near 0, df + z^2 loses z. But there the density at z / sqrt(3) is its mean between 0 and z, up to a term in z^4.
  const Array near_zero = lax::abs(z) < 1e-3, near = lax::select(near_zero, z, 0);
  const Array mean_density = lax::exp(student_log_density(near * std::numbers::inv_sqrt3, p));
  const Array farther = special::betainc(0.5 * df, 0.5, df / (df + lax::square(lax::select(near_zero, 1, z))));
  const Array far = lax::select(is_normal, special::ndtr(mirrored(z, upper)), symmetric_tail(z, upper, farther));
  return lax::select(near_zero, 0.5 + mirrored(near, upper) * mean_density, far);
}
constexpr Family kStudent{.name = "t", .log_density = student_log_density, .tail = student_tail, .cancels = true};

constexpr Family kGennorm{
    .name = "gennorm",
    .log_density = [](Z z, P p) { return -lax::pow(lax::abs(z), p[0]) - log_gamma(1 + 1 / p[0]) - ln2; },
    .tail =
        [](Z z, P p, bool upper) {
          // The incomplete gamma function is infinitely steep at 0, so there the slope is given directly.
          const Array at_zero = z == 0, power = lax::pow(lax::abs(lax::select(at_zero, 1, z)), p[0]);
          const Array tangent = 0.5 + 0.5 * mirrored(z, upper) * lax::exp(-log_gamma(1 + 1 / p[0]));
          return lax::select(at_zero, tangent, symmetric_tail(z, upper, special::gammaincc(1 / p[0], power)));
        },
};

constexpr Family kBeta{
    .name = "beta",
    .log_density = [](Z z, P p) { return xlogy(p[0] - 1, z) + xlog1py(p[1] - 1, -z) - betaln(p[0], p[1]); },
    .tail = [](Z z, P p, bool upper) { return beta_tail(p[0], p[1], z, upper); },
    .low = 0,
    .high = 1,
    .cancels = true,
};

constexpr Family kTruncnorm{
    .name = "truncnorm",
    .log_density = [](Z z, P p) { return normal_log_density(z, p) - log_normal_mass(p[0], p[1]); },
    .log_tail =
        [](Z z, P p, bool upper) {
          return (upper ? log_normal_mass(z, p[1]) : log_normal_mass(p[0], z)) - log_normal_mass(p[0], p[1]);
        },
    .support = [](P p) { return std::pair(p[0], p[1]); },
    .is_valid = [](P p) { return p[0] < p[1]; },
    .cancels = true,
};

constexpr Family kBernoulli{
    .name = "bernoulli",
    .log_density = [](Z k, P p) { return xlogy(k, p[0]) + xlog1py(1 - k, -p[0]); },
    .tail = [](Z, P p, bool upper) { return upper ? p[0] : 1 - p[0]; },
    .low = 0,
    .high = 1,
    .is_valid = [](P p) { return is_probability(p[0]); },
    .is_discrete = true,
};

constexpr Family kGeom{
    .name = "geom",
    .log_density = [](Z k, P p) { return xlog1py(k - 1, -p[0]) + lax::log(p[0]); },
    .tail = [](Z k, P p, bool upper) { return hazard_tail(-k * lax::log1p(-p[0]), upper); },
    .low = 1,
    .is_valid = [](P p) { return (p[0] > 0) & (p[0] <= 1); },
    .is_discrete = true,
};

constexpr Family kPoisson{
    .name = "poisson",
    .log_density = [](Z k, P p) { return xlogy(k, p[0]) - p[0] - log_gamma(k + 1); },
    .tail = [](Z k, P p, bool upper) { return gamma_probability(k + 1, p[0], !upper); },
    .low = 0,
    .is_valid = [](P p) { return p[0] >= 0; },
    .is_discrete = true,
    .cancels = true,
};

Array binomial_log_density(Z k, P p) {
  // Exactly 0 at the ends, so that a certain outcome has a probability of exactly 1.
  const Array log_orders = lax::select((k == 0) | (k == p[0]), 0, -betaln(k + 1, p[0] - k + 1) - lax::log1p(p[0]));
  return xlogy(k, p[1]) + xlog1py(p[0] - k, -p[1]) + log_orders;
}
constexpr Family kBinom{
    .name = "binom",
    .log_density = binomial_log_density,
    .tail = [](Z k, P p, bool upper) { return beta_tail(k + 1, p[0] - k, p[1], !upper); },
    .support = [](P p) { return std::pair(Array::scalar(0, {float64}), p[0]); },
    .is_valid = [](P p) { return (p[0] >= 0) & is_probability(p[1]); },
    .is_discrete = true,
    .cancels = true,
};

Array negative_binomial_log_density(Z k, P p) {
  return p[0] * lax::log(p[1]) + xlog1py(k, -p[1]) + lax::select(k == 0, 0, -betaln(k + 1, p[0]) - lax::log(p[0] + k));
}
constexpr Family kNbinom{
    .name = "nbinom",
    .log_density = negative_binomial_log_density,
    .tail = [](Z k, P p, bool upper) { return beta_tail(p[0], k + 1, p[1], upper); },
    .low = 0,
    .is_valid = [](P p) { return (p[0] > 0) & (p[1] > 0) & (p[1] <= 1); },
    .is_discrete = true,
    .cancels = true,
};

}  // namespace

const Invertible<> norm{{kNorm}}, laplace{{kLaplace}}, logistic{{kLogistic}}, cauchy{{kCauchy}}, uniform{{kUniform}},
    expon{{kExpon}}, gumbel_l{{kGumbelLeft}}, gumbel_r{{kGumbelRight}};
const Invertible<ArrayLike> pareto{{kPareto}};
const Continuous<ArrayLike> gamma{kGamma}, chi2{kChi2}, t{kStudent}, gennorm{kGennorm};
const Continuous<ArrayLike, ArrayLike> beta{kBeta}, truncnorm{kTruncnorm};
const Discrete<ArrayLike> bernoulli{kBernoulli}, geom{kGeom}, poisson{kPoisson};
const Discrete<ArrayLike, ArrayLike> binom{kBinom}, nbinom{kNbinom};

}  // namespace lisse::scipy::stats
