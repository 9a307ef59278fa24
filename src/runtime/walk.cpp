#include "runtime/walk.h"

#include <algorithm>

namespace lisse {

void Walk::append(int64_t extent, int64_t stride) {
  if (extent == 1) return;
  if (!extents_.empty() && strides_.back() == extent * stride) {
    extents_.back() *= extent;
    strides_.back() = stride;
    return;
  }
  extents_.push_back(extent);
  strides_.push_back(stride);
}

void Walk::write_offsets(int64_t first, int64_t count, int64_t* offsets) const {
  const int64_t length = extents_.empty() ? 1 : extents_.back(), step = stride();
  for (int64_t done = 0, run = length - first % length; done < count; done += run, run = length) {
    const int64_t start = offset(first + done), end = std::min(run, count - done);
    for (int64_t i = 0; i < end; ++i) offsets[done + i] = start + i * step;
  }
}

}  // namespace lisse
