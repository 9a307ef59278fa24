// One index of a matrix, which may stand for several axes of an array.
#pragma once

#include "lisse/shape.h"

namespace lisse {

// Counts through some axes in row-major order, and gives the offset in memory of each position.
class Walk {
 public:
  Walk() = default;
  Walk(int64_t extent, int64_t stride) { append(extent, stride); }
  // Adds a faster axis, or lengthens the last one if the two are evenly spaced together.
  void append(int64_t extent, int64_t stride);

  const Ints& extents() const { return extents_; }
  const Ints& strides() const { return strides_; }
  // Whether one stride describes it.
  bool is_even() const { return extents_.size() <= 1; }
  // That of the fastest axis.
  int64_t stride() const { return strides_.empty() ? 0 : strides_.back(); }

  int64_t offset(int64_t position) const {
    if (is_even()) return position * stride();
    int64_t total = 0;
    for (size_t axis = extents_.size(); axis-- > 0; position /= extents_[axis])
      total += position % extents_[axis] * strides_[axis];
    return total;
  }
  // Those of `count` positions from `first` on.
  void write_offsets(int64_t first, int64_t count, int64_t* offsets) const;

 private:
  Ints extents_, strides_;
};

}  // namespace lisse
