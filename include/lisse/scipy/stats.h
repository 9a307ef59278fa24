// Probability distributions, as in scipy.stats: `stats::norm.logpdf(x, mean, deviation)`, `stats::gamma.cdf(x, a)`.
// All the arguments broadcast together, and can be differentiated by. A parameter out of its range gives NaN.
#pragma once

#include "lisse/array.h"

namespace lisse::scipy::stats {
namespace detail {

struct Family;
enum class Quantity : uint8_t { kLogPdf, kPdf, kLogCdf, kCdf, kLogSf, kSf, kPpf, kIsf };
// The arguments are x, loc, scale, and then the family's own parameters.
Array evaluate(const Family& family, Quantity quantity, Span<ArrayLike> arguments);

}  // namespace detail

// The distribution of loc + scale * z, where that of z has the given parameters.
template <class... Parameters>
struct Continuous {
#define LISSE_QUANTITY(name, quantity)                                                                 \
  Array name(const ArrayLike& x, const Parameters&... parameters, const ArrayLike& loc = {0, nullptr}, \
             const ArrayLike& scale = {1, nullptr}) const {                                            \
    return evaluate(this->family, detail::Quantity::quantity, {x, loc, scale, parameters...});         \
  }
  LISSE_QUANTITY(pdf, kPdf)  // the density
  LISSE_QUANTITY(cdf, kCdf)  // the probability up to x
  LISSE_QUANTITY(sf, kSf)    // the probability above x
  LISSE_QUANTITY(logpdf, kLogPdf)
  LISSE_QUANTITY(logcdf, kLogCdf)
  LISSE_QUANTITY(logsf, kLogSf)

  const detail::Family& family;
};

template <class... Parameters>
struct Invertible : Continuous<Parameters...> {
  LISSE_QUANTITY(ppf, kPpf)  // the inverse of cdf
  LISSE_QUANTITY(isf, kIsf)  // the inverse of sf
#undef LISSE_QUANTITY
};

// The distribution of loc + a whole number.
template <class... Parameters>
struct Discrete {
#define LISSE_QUANTITY(name, quantity)                                                                         \
  Array name(const ArrayLike& k, const Parameters&... parameters, const ArrayLike& loc = {0, nullptr}) const { \
    return evaluate(family, detail::Quantity::quantity, {k, loc, {1, nullptr}, parameters...});                \
  }
  LISSE_QUANTITY(pmf, kPdf)  // the probability of k
  LISSE_QUANTITY(logpmf, kLogPdf)
  LISSE_QUANTITY(cdf, kCdf)
  LISSE_QUANTITY(sf, kSf)
#undef LISSE_QUANTITY

  const detail::Family& family;
};

extern const Invertible<> norm, laplace, logistic, cauchy, uniform, expon, gumbel_l, gumbel_r;
extern const Invertible<ArrayLike> pareto;                  // b
extern const Continuous<ArrayLike> gamma;                   // a
extern const Continuous<ArrayLike> chi2, t;                 // df
extern const Continuous<ArrayLike> gennorm;                 // beta
extern const Continuous<ArrayLike, ArrayLike> beta;         // a, b
extern const Continuous<ArrayLike, ArrayLike> truncnorm;    // the bounds a and b
extern const Discrete<ArrayLike> bernoulli, geom;           // p
extern const Discrete<ArrayLike> poisson;                   // mu
extern const Discrete<ArrayLike, ArrayLike> binom, nbinom;  // n, p

struct MultivariateNormal {
  // The last axis of x holds the coordinates. `cov` is positive definite matrices, or one variance for every
  // coordinate.
  Array logpdf(const ArrayLike& x, const ArrayLike& mean, const ArrayLike& cov) const;
  Array pdf(const ArrayLike& x, const ArrayLike& mean, const ArrayLike& cov) const;
};
inline constexpr MultivariateNormal multivariate_normal;

struct Dirichlet {
  // The first axis of x holds the shares, of which the last may be left out. `alpha` is a vector.
  Array logpdf(const ArrayLike& x, const ArrayLike& alpha) const;
  Array pdf(const ArrayLike& x, const ArrayLike& alpha) const;
};
inline constexpr Dirichlet dirichlet;

struct Multinomial {
  // The last axis of x holds the counts of n trials, and that of p their probabilities.
  Array logpmf(const ArrayLike& x, const ArrayLike& n, const ArrayLike& p) const;
  Array pmf(const ArrayLike& x, const ArrayLike& n, const ArrayLike& p) const;
};
inline constexpr Multinomial multinomial;

}  // namespace lisse::scipy::stats
