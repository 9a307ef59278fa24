// Works out what an index means for an array of a given type: the part that reads and updates share.
#pragma once

#include <vector>

#include "lisse/indexing.h"

namespace lisse {

// What is taken from one axis: `size` elements `step` apart, or those at `positions`.
struct AxisChoice {
  Dim start = 0, size = 0;
  int64_t step = 1;
  Array positions{};      // null for a slice or an integer
  bool in_range = false;  // whether `positions` are known to be
  bool is_kept = true;    // whether this is a slice, whose axis is in the result
};

struct IndexPlan {
  Shape source;                  // the array's shape, with an axis of size 1 for each 0-d mask
  std::vector<AxisChoice> axes;  // one for each of those
  Shape advanced;                // what all the `positions` broadcast to
  int64_t slices_before = 0;     // how many of the slices' axes precede the advanced ones in the result
  Shape result;                  // new axes included

  // The axes that are sliced, and those that are indexed by arrays.
  Axes kept_axes() const;
  Axes advanced_axes() const;
  // Permutes [advanced..., kept...] into the order of the result.
  Axes result_order() const;
};

// Masks are read on the host. An integer out of range throws, unless `options` has a mode for it.
IndexPlan plan_index(const ArrayType& type, const Indexer& index, const IndexOptions& options);

// `options` with the mode that applies. kDefault is left only where it means an error; `lenient` is JAX's rule.
IndexOptions with_mode(IndexOptions options, OutOfBounds lenient);

// Positions along one axis of `type` as a wide signed integer, counted from the start, and checked or moved as the mode
// says. With kFill and kPromiseInBounds they may still be out of range. `hint` replaces the error's usual one.
Array normalize_positions(const Array& positions, const ArrayType& type, int64_t axis, const IndexOptions& options,
                          const char* hint = nullptr);

// The coordinates of the true elements of a mask, an array for each axis. Reads the mask on the host.
Arrays true_coordinates(const Array& mask);

// For indices that the library has computed itself.
inline const IndexOptions kUnchecked{.mode = OutOfBounds::kPromiseInBounds};

}  // namespace lisse
