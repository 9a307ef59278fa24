// Samplers that need a factorisation.
#include "linalg/matrices.h"

#include "lisse/linalg.h"
#include "random/draw.h"

namespace lisse::random {
namespace {

// A matrix that, times its transpose, is `cov`.
Array square_root(const Array& cov, Factorisation method) {
  if (method == Factorisation::kCholesky) return linalg::cholesky(cov);
  if (method == Factorisation::kSvd) {
    const auto [u, s, vh] = linalg::svd(cov);
    return u * as_row(sqrt(s));
  }
  const auto [w, v] = linalg::eigh(cov);
  return v * as_row(sqrt(w));
}

}  // namespace

Array multivariate_normal(const ArrayLike& key, const ArrayLike& mean, const ArrayLike& cov, const SampleShape& shape,
                          OptionalDType dtype, Factorisation method) {
  if (mean.ndim() < 1 || cov.ndim() < 2 || cov.dim(-1) != mean.dim(-1) || cov.dim(-2) != mean.dim(-1)) {
    throw ShapeError(
        fmt::format("random.multivariate_normal needs a mean of shape [..., n] and a covariance of shape "
                    "[..., n, n], but got {} and {}",
                    mean.type(), cov.type()));
  }
  require_real(mean, "random.multivariate_normal");
  require_real(cov, "random.multivariate_normal");
  const DType result = float_dtype("multivariate_normal", dtype);
  const Shape stack = sample_shape("multivariate_normal", shape, {stack_shape(mean, 1), stack_shape(cov)});
  return sample(
      "multivariate_normal", key, joined(stack, {mean.dim(-1)}), result, {cast(mean, {result}), cast(cov, {result})},
      [&](const Draw& draw, Span<Array> in) { return in[0] + matvec(square_root(in[1], method), draw.normal()); });
}

// The orthonormal factor of a normal matrix is uniform once r's diagonal is positive (Mezzadri, 2007).
Array orthogonal(const ArrayLike& key, int64_t n, const Shape& shape, OptionalDType dtype, std::optional<int64_t> m) {
  const int64_t columns = m.value_or(n);
  const DType result = dtype && is_complex(*dtype) ? *dtype : float_dtype("orthogonal", dtype);
  const Shape tall = joined(shape, {std::max(n, columns), std::min(n, columns)});
  return sample("orthogonal", key, tall, result, {}, [&](const Draw& draw, Span<Array>) {
    const auto [q, r] = linalg::qr(draw.normal());
    const Array uniform = where(as_row(real(diagonal_of(r))) < 0, -q, q);
    return n < columns ? matrix_transpose(uniform) : uniform;
  });
}

}  // namespace lisse::random
