// The shorter forms of lax's slices and products. An axis may count from the end.
#pragma once

#include "lisse/array.h"

namespace lisse::lax {

// One position along an axis, which must be in range.
Array index_in_dim(const ArrayLike& x, int64_t index, int64_t axis = 0, bool keepdims = true);
// Pieces of these sizes.
Arrays split(const ArrayLike& x, const Ints& sizes, int64_t axis = 0);
// Merges the axes from `start` up to `stop` into one.
Array collapse(const ArrayLike& x, int64_t start, std::optional<int64_t> stop = {});
// Adds leading axes of size 1.
Array broadcast_to_rank(const ArrayLike& x, int64_t rank);

// As dynamic_slice and dynamic_update_slice, these clamp their start.
Array dynamic_slice_in_dim(const ArrayLike& x, const ArrayLike& start, Dim size, int64_t axis = 0);
Array dynamic_index_in_dim(const ArrayLike& x, const ArrayLike& index, int64_t axis = 0, bool keepdims = true);
Array dynamic_update_slice_in_dim(const ArrayLike& x, const ArrayLike& update, const ArrayLike& start, int64_t axis);
// `update` may lack the axis.
Array dynamic_update_index_in_dim(const ArrayLike& x, const ArrayLike& update, const ArrayLike& index, int64_t axis);

// The products of the matrices in the last two axes. The axes before those don't broadcast.
Array batch_matmul(const ArrayLike& lhs, const ArrayLike& rhs);

}  // namespace lisse::lax
