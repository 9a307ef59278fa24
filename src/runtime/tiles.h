// The generated routines that products are made of: register tiles, and the packing of their operands.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lisse {

// Memory for a tile routine to fetch into the cache while it computes: `spans` runs of `bytes`, `stride` bytes apart,
// `spans_per_tile` of them before each tile.
struct Prefetch {
  const std::byte* address = nullptr;
  int64_t stride = 0, bytes = 0;
  int64_t spans = 0, spans_per_tile = 0;
};

// The arguments of a generated tile: out[i, j] = or += the sum over k of lhs[i, k] * rhs[k, j], for i < rows and
// each of `tiles` packed panels of the rhs. Strides and offsets count elements.
struct TileArguments {
  const std::byte *lhs, *rhs;
  std::byte* out;
  int64_t rows, depth, tiles;
  int64_t lhs_row_stride, lhs_depth_stride;
  int64_t out_row_stride;
  int64_t accumulate;
  // In place of the strides, for a tile that reads tables: lhs[i, k] is at row_offsets[i] + depth_offsets[k].
  const int64_t *row_offsets = nullptr, *depth_offsets = nullptr;
  Prefetch next_rhs{};
};
using TileFunction = void(const TileArguments*);

// The arguments of a generated packing routine, which copies a `depth` by `width` block into panels of a fixed
// width, each contiguous. The last panel is filled with zeros.
struct PackArguments {
  const std::byte* source;
  std::byte* panels;
  int64_t depth, width;
  int64_t depth_stride, width_stride;
  int64_t skipped_depth = 0;  // how much deeper the panels are than this block
};
using PackFunction = void(const PackArguments*);

}  // namespace lisse
