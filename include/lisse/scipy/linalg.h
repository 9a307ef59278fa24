// Linear algebra, as in jax.scipy.linalg. What NumPy has too is in lisse/linalg.h.
//
// These take a matrix or a stack of them, in the last two axes. A right-hand side b is one vector, or matrices. Except
// in `solve`, it is a stack of vectors if it has one axis fewer than the matrices, and its last axis fits them.
#pragma once

#include <tuple>
#include <utility>

#include "lisse/numpy/arguments.h"

namespace lisse::scipy::linalg {

// Which system is solved: that of a, of its transpose, or of its conjugate transpose.
enum class Transpose : uint8_t { kNo, kYes, kConjugate };

// Reads only the factor's triangle of a.
Array cholesky(const ArrayLike& a, bool lower = false);
// The Cholesky factor and `lower`, for cho_solve.
std::pair<Array, bool> cho_factor(const ArrayLike& a, bool lower = false);
// The x with a x = b, from a's factor.
Array cho_solve(const std::pair<Array, bool>& factor, const ArrayLike& b);

// p, l and u, with a = p l u.
std::tuple<Array, Array, Array> lu(const ArrayLike& a);
// l and u in one matrix, and the pivots, for lu_solve.
std::pair<Array, Array> lu_factor(const ArrayLike& a);
Array lu_solve(const std::pair<Array, Array>& factors, const ArrayLike& b, Transpose trans = Transpose::kNo);

struct TriangularOptions {
  Transpose trans = Transpose::kNo;
  bool lower = false;
  bool unit_diagonal = false;
};
// The x with a x = b, reading only one triangle of a.
Array solve_triangular(const ArrayLike& a, const ArrayLike& b, const TriangularOptions& options = {});

struct SolveOptions {
  bool positive_definite = false;
  bool lower = false;  // the triangle that is then read
};
// The x with a x = b.
Array solve(const ArrayLike& a, const ArrayLike& b, const SolveOptions& options = {});

// The rising w and the columns v with a v = w b v, for a Hermitian a and a positive definite b.
std::pair<Array, Array> eigh(const ArrayLike& a, const ArrayLike& b = none);
// The same for the real symmetric matrix with a diagonal d, and e beside it.
std::pair<Array, Array> eigh_tridiagonal(const ArrayLike& d, const ArrayLike& e);
// An isometry u and a positive semidefinite p, with a = u p, or a = p u if `left`.
std::pair<Array, Array> polar(const ArrayLike& a, bool left = false);

// The exponential, by scaling and squaring. It is NaN if a's norm is too large for `max_squarings`.
Array expm(const ArrayLike& a, int64_t max_squarings = 16);
// expm(a), and its derivative in the direction e.
std::pair<Array, Array> expm_frechet(const ArrayLike& a, const ArrayLike& e);

// Special matrices.

// Single matrices along a diagonal. A vector is a row.
Array block_diag(Span<Array> blocks, Caller = {});
// With the first column c, and the first row r or else conj(c).
Array toeplitz(const ArrayLike& c, const ArrayLike& r = none);
// With the first column c, and the last row r or else zeros.
Array hankel(const ArrayLike& c, const ArrayLike& r = none);
// With the first column c, and each further one rolled down by one.
Array circulant(const ArrayLike& c);
// 1 / (i + j + 1) at row i and column j.
Array hilbert(int64_t n, Caller = {});

}  // namespace lisse::scipy::linalg
