// Linear algebra, as in jax.numpy.linalg.
//
// Unless they say otherwise, these take a matrix or a stack of them, in the last two axes. Integers become floats. A
// result that doesn't exist is NaN or infinite, not an error.
#pragma once

#include <tuple>
#include <utility>

#include "lisse/linalg/lax.h"
#include "lisse/numpy/arguments.h"

namespace lisse {
inline namespace numpy {
namespace linalg {

// Factorisations. lax::linalg has more options.

struct CholeskyOptions {
  bool upper = false;
  bool symmetrize_input = true;  // else only the factor's triangle is read
};
// The triangular factor of a positive definite matrix: lower, unless `upper`.
Array cholesky(const ArrayLike& a, const CholeskyOptions& options = {});
// q and r. q is square if `complete`.
std::pair<Array, Array> qr(const ArrayLike& a, bool complete = false);
// u, the falling singular values, and vh.
std::tuple<Array, Array, Array> svd(const ArrayLike& a, bool full_matrices = true);
// The falling singular values alone.
Array svdvals(const ArrayLike& a);

struct HermitianOptions {
  bool lower = true;  // the triangle that is read, unless `symmetrize_input`
  bool symmetrize_input = true;
};
// The rising eigenvalues of a Hermitian matrix, and its eigenvectors as columns.
std::pair<Array, Array> eigh(const ArrayLike& a, const HermitianOptions& options = {});
Array eigvalsh(const ArrayLike& a, const HermitianOptions& options = {});
// The same for any square matrix: complex, and in no order.
std::pair<Array, Array> eig(const ArrayLike& a);
Array eigvals(const ArrayLike& a);

// Solving.

// The x with a x = b. b is one vector, or matrices whose leading axes broadcast with a's.
Array solve(const ArrayLike& a, const ArrayLike& b);
// The inverse of a square matrix.
Array inv(const ArrayLike& a);
// Singular values up to `rtol` times the largest count as 0. By default it is 10 max(rows, columns) epsilons.
Array pinv(const ArrayLike& a, const ArrayLike& rtol = none);
// For one matrix: the shortest x that minimises |a x - b|, the squared residual of each column, a's rank, and its
// singular values. Those below `rcond` times the largest count as 0. By default it is max(rows, columns) epsilons.
std::tuple<Array, Array, Array, Array> lstsq(const ArrayLike& a, const ArrayLike& b, const ArrayLike& rcond = none);
// The x with tensordot(a, x, x.ndim()) = b, after a's `axes` have been moved to its end.
Array tensorsolve(const ArrayLike& a, const ArrayLike& b, const Axes& axes = {});
// The inverse under tensordot, with the first `ind` axes as the rows.
Array tensorinv(const ArrayLike& a, int64_t ind = 2);

// Products.

// A negative n takes the power of the inverse.
Array matrix_power(const ArrayLike& a, int64_t n);
// The product of single matrices, in a cheap order. The first and the last may be vectors.
Array multi_dot(Span<Array> matrices, Caller = {});

// Measures.

// Its gradient is right at singular matrices too.
Array det(const ArrayLike& a);
// The determinant's sign, and the logarithm of its magnitude.
std::pair<Array, Array> slogdet(const ArrayLike& a);
// How many singular values are above `tol`, or else above `rtol` times the largest. By default that is
// max(rows, columns) epsilons.
Array matrix_rank(const ArrayLike& a, const ArrayLike& rtol = none, const ArrayLike& tol = none);

struct NormOptions {
  bool keepdims = false;
  std::optional<double> ord{};  // by default the root of the sum of squares: Euclid's norm, or Frobenius's
  bool nuclear = false;         // the sum of the singular values, in place of `ord`
};
// A vector norm over one axis, or a matrix norm over two. The derivative at 0 is 0.
Array norm(const ArrayLike& x, const AxisSet& axis = {}, const NormOptions& options = {});
// Takes all of `axis` as one vector.
Array vector_norm(const ArrayLike& x, const AxisSet& axis = {}, const NormOptions& options = {});
// Over the last two axes.
Array matrix_norm(const ArrayLike& a, const NormOptions& options = {});
// The norm of a times that of its inverse. For the orders 2 and -2, a need not be square.
Array cond(const ArrayLike& a, const NormOptions& options = {.ord = 2});

}  // namespace linalg

// The complex roots of a polynomial, whose highest power comes first. Stripping leading zeros needs their values.
// Without that, as under jit, each gives a NaN at the end.
Array roots(const ArrayLike& p, bool strip_zeros = true);

struct PolyfitOptions {
  ArrayLike rcond = none;    // as in lstsq; by default as many epsilons as there are points
  ArrayLike weights = none;  // multiply the residuals
  enum Covariance : uint8_t { kNone, kScaled, kUnscaled } covariance = kNone;  // kScaled estimates the noise
};
struct Polyfit {
  Array coefficients;                             // the highest power's first
  Array residuals, rank, singular_values, rcond;  // of the system, with its columns scaled to a norm of 1
  Array covariance;                               // of the coefficients, or null
};
// The polynomial that is nearest to the points (x, y) in the least-squares sense, or one for each column of y.
Polyfit polyfit(const ArrayLike& x, const ArrayLike& y, int64_t degree, const PolyfitOptions& options = {});

}  // namespace numpy
}  // namespace lisse
