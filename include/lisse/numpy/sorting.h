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
// By the real parts, and then by the imaginary ones.
Array sort_complex(const ArrayLike& x);
// Puts element `kth` where a sort would, with none greater before it and none less after it.
Array partition(const ArrayLike& x, int64_t kth, int64_t axis = -1);
Array argpartition(const ArrayLike& x, int64_t kth, int64_t axis = -1);

enum class Side : uint8_t { kLeft, kRight };
// Where each of `values` would go in the sorted vector: before its equals, or after them.
Array searchsorted(const ArrayLike& sorted, const ArrayLike& values, Side side = Side::kLeft);
// The bin that each element falls in. The edges may rise or fall; `right` puts an edge in the bin below it.
Array digitize(const ArrayLike& x, const ArrayLike& bins, bool right = false);

}  // namespace numpy
}  // namespace lisse
