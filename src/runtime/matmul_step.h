// Running a matrix product: the blocking and threading round generated register tiles.
#pragma once

#include <optional>

#include "runtime/loop_step.h"
#include "runtime/tiles.h"
#include "runtime/walk.h"

namespace lisse {

// An operand as a strided view of a buffer. `free` is its rows if it is on the left, and its columns if on the right.
// Only the lhs may have a free index or a depth that isn't even, as the windows of a convolution do.
struct MatrixView {
  int64_t offset = 0;
  Walk batch, free, depth;

  bool is_even() const { return free.is_even() && depth.is_even(); }
};

struct MatmulShape {
  int64_t batch = 1, rows = 0, columns = 0, depth = 0;
  MatrixView lhs, rhs;
  int64_t element_bytes = 0;

  double multiplications() const {
    return static_cast<double>(batch * rows) * static_cast<double>(columns) * static_cast<double>(depth);
  }
  // The tiles read an lhs where it is, unless it lies along its rows.
  bool packs_lhs() const { return lhs.is_even() && lhs.free.stride() == 1; }
};

struct MatmulBlocking {
  int64_t tile_rows = 0, tile_columns = 0;
  int64_t depth = 0;    // the only block size that the result's bits depend on
  int64_t columns = 0;  // a multiple of tile_columns, and the row stride of the block that an epilogue reads

  // The lhs is packed or computed, and the epilogue is run, for this many rows at a time. They fill whole cache lines.
  int64_t strip_rows() const { return 8 * tile_rows; }
};

// Departures from the usual way to run a product, none of which changes a bit.
struct MatmulSchedule {
  double row_scale = 1, column_scale = 1;  // of a task; the second is at most 1
  bool prefetches = true;
};

// A kernel that works on one block of a matrix at a time. Its buffer 0 is that block, in scratch memory, and the others
// are the step's arrays from `first_array` on. Its rows go through all the matrices of the batch.
struct BlockKernel {
  LoopCall call;
  size_t first_array = 0, arrays = 0;
};

// The step's arrays are those of the lhs, those of the rhs, and then the result or the epilogue's.
struct MatmulPlan {
  MatmulShape shape;
  MatmulBlocking blocking;
  MatmulSchedule schedule;
  Code tile, pack_lhs, pack_rhs;
  size_t rhs_array = 1, result_array = 2;
  // They compute an operand that is never stored whole. Its view then gives the strides of a block.
  std::optional<BlockKernel> lhs_producer, rhs_producer;
  // Runs on each finished block while it is in cache.
  std::optional<BlockKernel> epilogue;
  // Those of its arrays that have an element for each of the product's, in the same order, and the elements' size.
  std::vector<std::pair<size_t, int64_t>> aligned_arrays;
  // Equal for products that pack their rhs array alike. Without one, no packed copy is kept.
  std::optional<uint64_t> rhs_layout;
};

std::unique_ptr<Step> matmul_step(MatmulPlan plan);

}  // namespace lisse
