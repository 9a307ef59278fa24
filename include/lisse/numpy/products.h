// Products of vectors, matrices and tensors.
// Where a `dtype` is taken, it is Python's `preferred_element_type`: the type to accumulate in and to return.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "lisse/numpy/arguments.h"

namespace lisse {
inline namespace numpy {

// Broadcasts over the axes before the last two. A vector is a row on the left and a column on the right.
Array matmul(const ArrayLike& a, const ArrayLike& b, OptionalDType dtype = {});
// Sums over the last axis of a and the last but one of b.
Array dot(const ArrayLike& a, const ArrayLike& b, OptionalDType dtype = {});
// Sums over the last axis of each.
Array inner(const ArrayLike& a, const ArrayLike& b, OptionalDType dtype = {});
// These three conjugate a. vdot flattens its operands; the others broadcast them.
Array vdot(const ArrayLike& a, const ArrayLike& b, OptionalDType dtype = {});
Array vecdot(const ArrayLike& a, const ArrayLike& b, int64_t axis = -1, OptionalDType dtype = {});
Array vecmat(const ArrayLike& a, const ArrayLike& b);
Array matvec(const ArrayLike& a, const ArrayLike& b);
// The product of each element of a with each of b: as a matrix, or in blocks.
Array outer(const ArrayLike& a, const ArrayLike& b);
Array kron(const ArrayLike& a, const ArrayLike& b);
// Sums over the last `count` axes of a and the first `count` of b, or over the listed axes.
Array tensordot(const ArrayLike& a, const ArrayLike& b, int64_t count = 2, OptionalDType dtype = {});
Array tensordot(const ArrayLike& a, const ArrayLike& b, const Axes& a_axes, const Axes& b_axes,
                OptionalDType dtype = {});
// `einsum("bij,bjk->bik", {a, b})`. Operands are contracted in pairs, in an order that keeps the work small.
Array einsum(std::string_view subscripts, Span<Array> operands, OptionalDType dtype = {}, Caller = {});
// That order. Each step takes the operands at two positions out of the list, and puts their product at its end.
using EinsumPath = std::vector<std::pair<size_t, size_t>>;
EinsumPath einsum_path(std::string_view subscripts, Span<Array> operands, Caller = {});

struct CrossAxes {
  int64_t a = -1, b = -1, result = -1;
};
// The cross product of vectors.
Array cross(const ArrayLike& a, const ArrayLike& b, const CrossAxes& axes = {});
// The sum along a diagonal.
Array trace(const ArrayLike& x, int64_t offset = 0, int64_t axis1 = 0, int64_t axis2 = 1, OptionalDType dtype = {});

}  // namespace numpy
}  // namespace lisse
