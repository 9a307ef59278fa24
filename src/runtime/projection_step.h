// Running x times the transpose of a weight that is read where it lies. A row of the result has the same bits
// whatever rows come with it. docs/compiler/products.md has the design.
#pragma once

#include "lisse/dtype.h"
#include "runtime/code.h"
#include "runtime/executable.h"

namespace lisse {

// Quantised weights lie in panels of kPanelWidth outputs, and their depth is padded to whole groups.
inline constexpr int64_t kPanelWidth = 16, kGroupDepth = 16;

// The step's arrays are x; the weight's; the count of live rows, if there is one; and the result.
struct ProjectionShape {
  int64_t rows = 0, columns = 0, depth = 0;
  DType dtype = float32;  // of weights that aren't quantised
  int bits = 0;           // 8 or 4, of those that are
  bool is_counted = false;

  double multiplications() const { return static_cast<double>(rows) * static_cast<double>(columns * depth); }
};

// Makes 16-bit integers of one row of x, for quantised weights.
struct RoundRowArguments {
  const float *x, *input_scales, *input_offsets;
  int64_t depth;
  int16_t* rounded;  // x * input_scales / scale, and zeros to the end of the last group
  float *scale, *offset;
};
using RoundRowFunction = void(const RoundRowArguments*);

// Multiplies a few rows by `panels` panels. A panel of float weights is the weights of one output.
struct ProjectionTileArguments {
  const void *x, *weights;
  float* out;
  int64_t rows, panels, depth;
  int64_t x_stride, panel_bytes, out_stride;
  // For each line that it reads of a panel, the tile asks for another: the first lies `ahead` bytes from the panel's
  // start, and each next one `ahead_step` bytes further.
  int64_t ahead, ahead_step;

  // Float weights. Each block of the depth is summed by itself, and added to the result.
  int64_t block_depth, accumulate;

  // Quantised weights.
  const int8_t* group_scales;
  const float *output_scales, *row_scales, *row_offsets;
  int64_t columns;  // the last panel may reach past them
  float* sums;      // room for kMostTileSums
};
using ProjectionTileFunction = void(const ProjectionTileArguments*);
inline constexpr int64_t kMostTileSums = 512;

struct ProjectionPlan {
  ProjectionShape shape;
  int64_t tile_rows = 0;
  Code tile, round_row;
};

std::unique_ptr<Step> projection_step(ProjectionPlan plan);

}  // namespace lisse
