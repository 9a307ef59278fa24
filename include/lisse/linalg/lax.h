// The factorisations and solves that the rest of linear algebra is built on, as in jax.lax.linalg.
//
// Each takes a matrix or a stack of them, in the last two axes. Integers become floats, and 16-bit floats are worked on
// in float32. A factorisation that doesn't exist gives NaNs, not an error.
#pragma once

#include "lisse/array.h"

namespace lisse::lax::linalg {

// The lower triangular l with l adjoint(l) = a. Unless `symmetrize_input`, only a's lower triangle is read.
Array cholesky(const ArrayLike& a, bool symmetrize_input = true);

struct Lu {
  Array lu;           // u, with l below the diagonal; l's own diagonal is ones
  Array pivots;       // step i swapped rows i and pivots[i]
  Array permutation;  // a[permutation] = l u
};
// By Gaussian elimination with partial pivoting.
Lu lu(const ArrayLike& a);
// Pivots out of range are clamped.
Array lu_pivots_to_permutation(const ArrayLike& pivots, int64_t permutation_size);

// In `qr` and `svd`, `full_matrices` completes the orthonormal vectors to a basis. Any completion is as good as
// another, so a derivative through the added vectors means something only for a function of their span.
struct QrOptions {
  bool pivoting = false;
  bool full_matrices = true;
};
struct Qr {
  Array q, r;
  Array permutation;  // with pivoting, a[:, permutation] = q r; else null
};
// a = q r, with orthonormal columns in q and r upper triangular.
Qr qr(const ArrayLike& a, const QrOptions& options = {});

struct SvdOptions {
  bool full_matrices = true;
  bool compute_uv = true;  // if not, u and vh are null
};
struct Svd {
  Array u, s, vh;  // a = u diag(s) vh, with s falling
};
// The singular value decomposition.
Svd svd(const ArrayLike& a, const SvdOptions& options = {});

struct EighOptions {
  bool lower = true;  // the triangle that is read, unless `symmetrize_input`
  bool symmetrize_input = true;
  bool compute_eigenvectors = true;  // if not, they are null
};
struct Eigh {
  Array eigenvectors, eigenvalues;  // the vectors are columns, and the values rise
};
// Of a Hermitian matrix.
Eigh eigh(const ArrayLike& a, const EighOptions& options = {});

struct EigOptions {
  bool compute_left_eigenvectors = true, compute_right_eigenvectors = true;  // if not, they are null
};
struct Eig {
  Array eigenvalues, left_eigenvectors, right_eigenvectors;  // always complex
};
// Of any square matrix. The eigenvalues are in no order.
Eig eig(const ArrayLike& a, const EigOptions& options = {});

struct TriangularSolveOptions {
  bool left_side = false;  // solves a x = b; else x a = b
  bool lower = false;      // the triangle that is read
  bool transpose_a = false, conjugate_a = false;
  bool unit_diagonal = false;  // takes the diagonal to be ones
};
// b may have one axis fewer than a, and is then a stack of vectors. Otherwise their leading axes broadcast.
Array triangular_solve(const ArrayLike& a, const ArrayLike& b, const TriangularSolveOptions& options = {});

// Solves lower[i] x[i - 1] + main[i] x[i] + upper[i] x[i + 1] = b[i], for a matrix b.
Array tridiagonal_solve(const ArrayLike& lower, const ArrayLike& main, const ArrayLike& upper, const ArrayLike& b);

}  // namespace lisse::lax::linalg
