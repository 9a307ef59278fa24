// Running a matrix product: the blocking and threading round generated register tiles.
#pragma once

#include <optional>

#include "runtime/loop_step.h"

namespace lisse {

// The arguments of a generated tile: out[i, j] = or += the sum over k of lhs[i, k] * rhs[k, j], for i < rows and
// each of `tiles` packed panels of the rhs. Strides count elements.
struct TileArguments {
  const std::byte *lhs, *rhs;
  std::byte* out;
  int64_t rows, depth, tiles;
  int64_t lhs_row_stride, lhs_depth_stride;
  int64_t out_row_stride;
  int64_t accumulate;
};
using TileFunction = void(const TileArguments*);

// The arguments of a generated packing routine, which copies a `depth` by `width` block into panels of a fixed
// width, each contiguous. The last panel is filled with zeros.
struct PackArguments {
  const std::byte* source;
  std::byte* panels;
  int64_t depth, width;
  int64_t depth_stride, width_stride;
};
using PackFunction = void(const PackArguments*);

// An operand as a strided view of a buffer. `free` is its rows if it is on the left, and its columns if on the right.
struct MatrixView {
  int64_t offset = 0;
  int64_t free_stride = 0, depth_stride = 0;
  Ints batch_strides;
};

struct MatmulShape {
  Ints batch;
  int64_t rows = 0, columns = 0, depth = 0;
  MatrixView lhs, rhs;
  int64_t element_bytes = 0;
};

struct MatmulBlocking {
  int64_t tile_rows = 0, tile_columns = 0;
  int64_t depth = 0;    // the only block size that the result's bits depend on
  int64_t columns = 0;  // a multiple of tile_columns, and the row stride of the block that an epilogue reads
  bool pack_lhs = false;
};

// The step's arrays are the lhs, the rhs, and then the result or the epilogue's arrays.
struct MatmulPlan {
  MatmulShape shape;
  MatmulBlocking blocking;
  Code tile, pack_lhs, pack_rhs;
  // Runs on each finished block while it is in cache. Its rows are those of all the batch's products, and its
  // array 0 is the product, which is never stored whole.
  std::optional<LoopCall> epilogue;
  size_t epilogue_arrays = 0;
};

std::unique_ptr<Step> matmul_step(MatmulPlan plan);

}  // namespace lisse
