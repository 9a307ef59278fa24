// What linear algebra is written with. Every function takes stacks of matrices, in the last two axes.
#pragma once

#include <functional>

#include "lisse/linalg/lax.h"
#include "lisse/numpy.h"
#include "numpy/common.h"

namespace lisse {

void require_matrices(const ArrayType& type, std::string_view operation);
void require_square(const ArrayType& type, std::string_view operation);
// Throws unless a is square and b has as many rows: one vector, or matrices whose leading axes broadcast with a's.
void require_system(const ArrayType& a, const ArrayType& b, std::string_view operation);

// f(arguments) as one program, with the arguments in a common dtype that LAPACK has. Results go back to 16 bits if the
// arguments came in them.
Arrays on_floats_all(Span<Array> arguments, const std::function<Arrays(const Arrays&)>& f);
Array on_floats(Span<Array> arguments, const std::function<Array(const Arrays&)>& f);

// The gap above 1, for 32 or 64-bit parts.
double epsilon_of(DType dtype);
// The axes before the last `core` ones.
Shape stack_shape(const Array& x, int64_t core = 2);
// x, broadcast to a stack of that shape.
Array stacked_as(const Array& x, const Shape& stack, int64_t core = 2);
int64_t shorter_side(const Array& a);
int64_t longer_side(const Array& a);
// `factor` times the first of the singular values s, to compare with them all.
Array relative_to_largest(const Array& s, const Array& factor);

Array adjoint(const Array& a);
Array diagonal_of(const Array& a);
Array identity_like(const Array& a);
// True on the diagonal of an n-by-n matrix.
Array on_diagonal(Dim n);
// Vectors as one row or one column, so that multiplying a matrix by them scales its columns or its rows.
Array as_row(const Array& v);
Array as_column(const Array& v);
Array first_rows(const Array& a, Dim count);
Array first_columns(const Array& a, Dim count);
// a with zeros below it and to its right.
Array padded_to(const Array& a, Dim rows, Dim columns);
Array rows_in_order(const Array& a, const Array& order);
// (a + adjoint(a)) / 2
Array hermitian_part(const Array& a);
// The Hermitian matrix with a's lower triangle.
Array hermitian_from_lower(const Array& a);

// The x with a x = b. Its derivatives are solves with the same factors.
Array solve_by_lu(const Array& a, const Array& b);

}  // namespace lisse
