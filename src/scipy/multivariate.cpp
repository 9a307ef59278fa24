// Distributions of vectors.
#include "lisse/linalg.h"
#include "lisse/numpy.h"
#include "lisse/scipy/linalg.h"
#include "lisse/scipy/stats.h"
#include "scipy/formulas.h"

namespace lisse::scipy::stats {
namespace {

using special::xlogy;

// The solution of factor . z = x for each vector x. One factor for them all is not repeated.
Array whitened(const Array& x, const Array& factor) {
  if (factor.ndim() > 2) {
    const Shape shape = broadcast_shapes(expand_dims(x, -1).shape(), with_size(factor.shape(), factor.ndim() - 1, 1));
    return squeeze(linalg::solve_triangular(factor, broadcast_to(expand_dims(x, -1), shape), {.lower = true}), -1);
  }
  const Array columns =
      transpose(lax::reshape(x, {element_count(Shape(x.shape().begin(), x.shape().end() - 1)), x.dim(-1)}));
  return lax::reshape(transpose(linalg::solve_triangular(factor, columns, {.lower = true})), x.shape());
}

Array normal_density(const ArrayLike& x, const ArrayLike& mean, const ArrayLike& cov, bool logarithm) {
  if (cov.ndim() > 0 &&
      (cov.ndim() < 2 || mean.ndim() == 0 || cov.dim(-1) != mean.dim(-1) || cov.dim(-2) != mean.dim(-1))) {
    throw ShapeError(fmt::format("multivariate_normal cannot pair the mean, {}, with cov, {}", mean.type(), cov.type()),
                     {.detail = "for a mean of shape [..., n], cov has the shape [..., n, n] or is one number"});
  }
  return fused_real("multivariate_normal", {x, mean, cov}, [&](const Arrays& in) {
    Array terms;
    if (in[2].ndim() == 0) {
      terms = norm.logpdf(in[0], in[1], lax::sqrt(in[2]));
    } else {
      const Array factor = numpy::linalg::cholesky(in[2]);
      terms = norm.logpdf(whitened(in[0] - in[1], factor)) - lax::log(diagonal(factor, 0, -2, -1));
    }
    const Array result = in[1].ndim() == 0 ? terms : sum(terms, -1);
    return logarithm ? result : lax::exp(result);
  });
}

Array dirichlet_density(const ArrayLike& x, const ArrayLike& alpha, bool logarithm) {
  if (alpha.ndim() != 1 || x.ndim() == 0 || (x.dim(0) != alpha.dim(0) && x.dim(0) + 1 != alpha.dim(0))) {
    throw ShapeError(fmt::format("dirichlet cannot pair x, {}, with alpha, {}", x.type(), alpha.type()),
                     {.detail = "alpha is a vector, and the first axis of x has its size, or one less"});
  }
  return fused_wide("dirichlet", {x, alpha}, [&](const Arrays& in) {
    Array shares = in[0];
    if (shares.dim(0) != in[1].dim(0)) {
      shares = lax::concatenate({shares, lax::expand_dims(1 - lax::reduce_sum(shares, {0}), {0})}, 0);
    }
    // Shares that were rounded to float32 sum to 1 only this closely.
    const Array outside = lax::reduce_or(shares < 0, {0}) | (lax::abs(lax::reduce_sum(shares, {0}) - 1) > 1e-6);
    const Array exponents = lax::expand_dims(in[1] - 1, axis_range(1, shares.ndim()));
    const Array value = lax::reduce_sum(xlogy(exponents, lax::select(outside, 1, shares)), {0}) +
                        log_gamma(lax::reduce_sum(in[1], {0})) - lax::reduce_sum(log_gamma(in[1]), {0});
    const Array result = lax::select(lax::reduce_and(in[1] > 0, {0}), lax::select(outside, -kInfinity, value), kNan);
    return logarithm ? result : lax::exp(result);
  });
}

Array multinomial_density(const ArrayLike& x, const ArrayLike& n, const ArrayLike& p, bool logarithm) {
  if (x.ndim() == 0 || p.ndim() == 0 || x.dim(-1) != p.dim(-1)) {
    throw ShapeError(
        fmt::format("multinomial needs a probability for each count, but x is {} and p is {}", x.type(), p.type()));
  }
  return fused_wide("multinomial", {x, n, p}, [&](const Arrays& in) {
    const auto total = [](const Array& terms) { return lax::reduce_sum(terms, {terms.ndim() - 1}); };
    const Array counts = lax::max(in[0], 0);
    const Array outside = (total(in[0]) != in[1]) | (total(lax::floor(counts)) != in[1]);
    const Array value = log_gamma(in[1] + 1) + total(xlogy(counts, in[2]) - log_gamma(counts + 1));
    const Array result = lax::select(outside, -kInfinity, value);
    return logarithm ? result : lax::exp(result);
  });
}

}  // namespace

Array MultivariateNormal::logpdf(const ArrayLike& x, const ArrayLike& mean, const ArrayLike& cov) const {
  return normal_density(x, mean, cov, true);
}
Array MultivariateNormal::pdf(const ArrayLike& x, const ArrayLike& mean, const ArrayLike& cov) const {
  return normal_density(x, mean, cov, false);
}

Array Dirichlet::logpdf(const ArrayLike& x, const ArrayLike& alpha) const { return dirichlet_density(x, alpha, true); }
Array Dirichlet::pdf(const ArrayLike& x, const ArrayLike& alpha) const { return dirichlet_density(x, alpha, false); }

Array Multinomial::logpmf(const ArrayLike& x, const ArrayLike& n, const ArrayLike& p) const {
  return multinomial_density(x, n, p, true);
}
Array Multinomial::pmf(const ArrayLike& x, const ArrayLike& n, const ArrayLike& p) const {
  return multinomial_density(x, n, p, false);
}

}  // namespace lisse::scipy::stats
