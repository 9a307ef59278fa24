// The generated routines that attention over a cache, and sampling, are made of.
#pragma once

#include <cstdint>

#include "runtime/code.h"

namespace lisse {

// The cache lies in panels of this many keys, or of this many features of values.
inline constexpr int64_t kCachePanel = 16;

// out[i, 16 p + j] = the sum over k of lhs[i, k] * panels[p * panel_stride + 16 k + j]. Each sum runs along the depth
// in order, so its bits depend neither on the other rows nor on further terms that are zero.
struct CacheTileArguments {
  const float* lhs;
  const void* panels;
  float* out;
  int64_t rows, depth, panel_count;
  int64_t lhs_stride, panel_stride, out_stride;
};
using CacheTileFunction = void(const CacheTileArguments*);

// weights[i] = exp((scores[i] - peak) * scale), and zeros to the end of the last panel. The two may be the same memory.
// The total is NaN unless the peak is finite and no score is NaN.
struct WeighArguments {
  const float* scores;
  float* weights;
  int64_t count;
  float *peak, *total;
  float scale;
};
using WeighFunction = void(const WeighArguments*);

struct DecodingCode {
  Code tile, weigh;
  int64_t tile_rows = 0;
};

}  // namespace lisse
