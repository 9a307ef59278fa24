// Making indices, and editing arrays at given positions. Every edit returns a new array.
#pragma once

#include "lisse/indexing.h"

namespace lisse {
inline namespace numpy {

// The positions of the main diagonal, along each axis.
Arrays diag_indices(int64_t size, int64_t ndim = 2, Caller = {});
// The rows and the columns of a triangle's elements.
Arrays tril_indices(int64_t rows, int64_t k = 0, std::optional<int64_t> columns = {}, Caller = {});
Arrays triu_indices(int64_t rows, int64_t k = 0, std::optional<int64_t> columns = {}, Caller = {});
// Vectors of positions, or masks, shaped to select every combination.
Arrays ix_(Span<Array> vectors, Caller = {});
// From offsets in the flattened shape to a position along each axis, and back. Offsets out of range are clipped.
Arrays unravel_index(const ArrayLike& offsets, const Shape& shape);
Array ravel_multi_index(Span<Array> coordinates, const Shape& shape, OutOfBounds mode = OutOfBounds::kDefault,
                        OptionalDType dtype = {}, Caller = {});

// Each element from the choice that `indices` names there.
Array choose(const ArrayLike& indices, Span<Array> choices, OutOfBounds mode = OutOfBounds::kDefault);
// These three repeat `values` as often as it takes. `put` counts positions in the flattened array.
Array put(const ArrayLike& x, const ArrayLike& indices, const ArrayLike& values,
          OutOfBounds mode = OutOfBounds::kDefault);
Array place(const ArrayLike& x, const ArrayLike& mask, const ArrayLike& values);
Array fill_diagonal(const ArrayLike& x, const ArrayLike& values, bool wrap = false);
// Without the slices that `which` selects. An array is read on the host, unless its positions are known to differ.
Array delete_(const ArrayLike& x, const Subscript& which, OptionalAxis axis = {}, bool assume_unique_indices = false);
// With `values` before the slices at `before`, which may be the size of the axis.
Array insert(const ArrayLike& x, const Subscript& before, const ArrayLike& values, OptionalAxis axis = {});

// Eight truth values to a byte, and back. The first is the highest bit, unless `little`.
Array packbits(const ArrayLike& x, OptionalAxis axis = {}, bool little = false);
Array unpackbits(const ArrayLike& x, OptionalAxis axis = {}, std::optional<int64_t> count = {}, bool little = false);

}  // namespace numpy
}  // namespace lisse
