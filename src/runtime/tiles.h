// The generated routines that products are made of: register tiles, and the packing of their operands.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lisse {

// Memory for a tile routine to fetch into the cache while it computes. Before each of its first `tiles` tiles, number
// t, it asks for the lines at address + t * tile_stride + i * line_stride, for i < lines.
struct Prefetch {
  const std::byte* address = nullptr;
  int64_t tiles = 0, tile_stride = 0;
  int64_t lines = 0, line_stride = 0;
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
  const Prefetch* prefetches = nullptr;
  int64_t prefetch_count = 0;
  // Contiguous memory is better fetched at an even pace: so many bytes for each step of depth.
  const std::byte* upcoming = nullptr;
  int64_t upcoming_pace = 0;
};
using TileFunction = void(const TileArguments*);
// The greatest upcoming_pace of a tile whose panels have rows of this size.
constexpr int64_t fastest_pace(int64_t row_bytes) { return row_bytes > 128 ? 32 : 16; }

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
