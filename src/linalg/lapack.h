// LAPACK's routines, on one row-major matrix of float32, float64, complex64 or complex128. Any size may be 0.
// A factorisation that fails gives NaNs. Pivots are int32, and count from 0.
#pragma once

#include <cstddef>
#include <functional>

#include "lisse/dtype.h"

namespace lisse::lapack {

// Receives the data of the operands, then of the results. Call it under openblas::enter().
using Routine = std::function<void(std::byte* const* data)>;

struct Matrix {
  DType dtype;
  int64_t rows, columns;
};

struct Triangle {
  bool lower, transposed, unit_diagonal;
};

// a -> l, from the lower triangle.
Routine cholesky(Matrix a);
// a -> packed factors, pivots
Routine lu(Matrix a);
// a -> q, r, and if `pivoting` the order of the columns. q has `q_columns` columns.
Routine qr(Matrix a, int64_t q_columns, bool pivoting);
// a -> values, and perhaps vectors, from the lower triangle.
Routine eigh(Matrix a, bool with_vectors);
// a -> values, and perhaps u and vh.
Routine svd(Matrix a, bool with_vectors, bool full_matrices);
// a -> values, then `sides` sets of vectors: the right ones and the left ones. All are complex.
Routine eig(Matrix a, int64_t sides);

// a, b -> x
Routine triangular_solve(Matrix b, Triangle triangle);
// a (unread), its packed factors, their pivots, b -> x
Routine lu_solve(Matrix b, bool transposed);
// The lower, main and upper diagonals as three rows, b -> x
Routine tridiagonal_solve(Matrix b);

}  // namespace lisse::lapack
