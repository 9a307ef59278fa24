// Sorting and searching. Sorts are stable, and NaN counts as the greatest value.
#pragma once

#include "lisse/numpy/arguments.h"

namespace lisse {
inline namespace numpy {

// With `std::nullopt` for the axis, these work on the flattened array.
Array sort(const ArrayLike& x, OptionalAxis axis = -1, bool descending = false);
Array argsort(const ArrayLike& x, OptionalAxis axis = -1, bool descending = false);
// The positions that sort by all of `keys`. The last key counts most.
Array lexsort(Span<Array> keys, int64_t axis = -1, Caller = {});

enum class Side : uint8_t { kLeft, kRight };
// Where each of `values` would go in the sorted vector: before its equals, or after them.
Array searchsorted(const ArrayLike& sorted, const ArrayLike& values, Side side = Side::kLeft);

}  // namespace numpy
}  // namespace lisse
