#include "runtime/projection_step.h"

#include <algorithm>

#include "base/integers.h"
#include "runtime/rounds.h"

namespace lisse {
namespace {

constexpr int64_t kLine = 64;
// A tile's rows of x stay in L1 for this much depth. The result's bits depend on it.
constexpr int64_t kMostBlockDepth = 1024;
// The weights that several tiles share stay in L2, beside those that come next.
constexpr int64_t kSharedBytes = 144 << 10;
// Reading less than this takes about as long as handing it to another thread.
constexpr int64_t kLeastTaskBytes = 24 << 10;
constexpr int64_t kTasksPerThread = 2, kMostTaskRows = 384, kTasksPerRound = 1024;
// Tiles take 1, 2, 3, 4, 6 or 8 float panels at once.
constexpr int64_t kFloatPanelsTogether = 24;
constexpr int64_t kRowsRoundedTogether = 8;

class ProjectionStep final : public Step {
 public:
  explicit ProjectionStep(ProjectionPlan plan)
      : plan_(std::move(plan)),
        shape_(plan_.shape),
        is_quantized_(shape_.bits != 0),
        depth_(is_quantized_ ? round_up(shape_.depth, kGroupDepth) : shape_.depth),
        block_depth_(is_quantized_ ? depth_
                                   : round_up(ceil_divide(depth_, ceil_divide(depth_, kMostBlockDepth)), kLine)),
        panel_width_(is_quantized_ ? kPanelWidth : 1),
        panels_(ceil_divide(shape_.columns, panel_width_)),
        step_bytes_(is_quantized_ ? kPanelWidth * shape_.bits / 8 : static_cast<int64_t>(itemsize(shape_.dtype))),
        last_array_((shape_.bits == 0   ? 2
                     : shape_.bits == 8 ? 5
                                        : 6) +
                    (shape_.is_counted ? 1 : 0)) {}

  void run(std::byte* const* data) const override {
    Run run{.data = data, .x = data[kX], .x_stride = depth_, .out = reinterpret_cast<float*>(data[last_array_])};
    run.rows = shape_.rows;
    if (shape_.is_counted)
      run.rows = std::clamp<int64_t>(*reinterpret_cast<const int32_t*>(data[last_array_ - 1]), 0, shape_.rows);
    std::fill(run.out + run.rows * shape_.columns, run.out + shape_.rows * shape_.columns, 0.0F);
    if (run.rows == 0) return;
    const Buffer rounded = is_quantized_ ? round_rows(run) : Buffer();

    const int64_t together = is_quantized_ ? 1 : kFloatPanelsTogether, bunches = ceil_divide(panels_, together);
    const int64_t across = std::min(column_tasks(run.rows), bunches), down = ceil_divide(run.rows, kMostTaskRows);
    const auto first_panel = [&](int64_t part) { return std::min(bunches * part / across * together, panels_); };
    parallel_for_in_rounds(across * down, kTasksPerRound, [&](int64_t task) {
      const int64_t i = task / across, j = task % across;
      run_task(run, run.rows * i / down, run.rows * (i + 1) / down, first_panel(j), first_panel(j + 1));
    });
  }

 private:
  enum Operand : uint8_t { kX, kWeights, kOutputScales, kInputScales, kInputOffsets, kGroupScales };

  struct Run {
    std::byte* const* data;
    const std::byte* x;
    int64_t x_stride;
    float* out;
    int64_t rows = 0;
    const float *row_scales = nullptr, *row_offsets = nullptr;

    const float* floats(Operand operand) const { return reinterpret_cast<const float*>(data[operand]); }
  };

  // Points the run at its rows as 16-bit integers, which the buffer holds.
  Buffer round_rows(Run& run) const {
    run.x_stride = round_up(depth_, kLine) + kLine / 2;  // so that rows don't share cache sets
    const int64_t integer_bytes = run.rows * run.x_stride * 2;
    Buffer memory(integer_bytes + 2 * run.rows * sizeof(float));
    auto* integers = reinterpret_cast<int16_t*>(memory.data());
    auto* scales = reinterpret_cast<float*>(memory.data() + integer_bytes);
    parallel_for(ceil_divide(run.rows, kRowsRoundedTogether), [&](int64_t task) {
      const int64_t end = std::min((task + 1) * kRowsRoundedTogether, run.rows);
      for (int64_t row = task * kRowsRoundedTogether; row < end; ++row) {
        const RoundRowArguments arguments{run.floats(kX) + row * shape_.depth,
                                          run.floats(kInputScales),
                                          run.floats(kInputOffsets),
                                          shape_.depth,
                                          integers + row * run.x_stride,
                                          scales + row,
                                          scales + run.rows + row};
        function_at<RoundRowFunction>(plan_.round_row)(&arguments);
      }
    });
    run.x = memory.data();
    run.row_scales = scales;
    run.row_offsets = scales + run.rows;
    return memory;
  }

  // Weights that one tile reads once come fastest in long runs. Those that several tiles read must fit in the cache.
  int64_t column_tasks(int64_t rows) const {
    const int64_t threads = thread_count(), tiles = ceil_divide(rows, plan_.tile_rows);
    const int64_t worthwhile = std::max<int64_t>(panels_ * depth_ * step_bytes_ * tiles / kLeastTaskBytes, 1);
    const int64_t fitting = tiles == 1 ? 1 : ceil_divide(panels_ * block_depth_ * step_bytes_, kSharedBytes);
    return std::min(round_up(std::max(fitting, kTasksPerThread * threads), threads), worthwhile);
  }

  // The processor's own prefetching draws twice as much from memory as instructions can, given several streams. So
  // they pay only beside much arithmetic, or for a quantised tile of so many rows that it has room for one stream.
  bool fetches_ahead(int64_t rows) const {
    constexpr int64_t kLeastRowsPerByte = 4;
    return is_quantized_ ? 2 * rows > plan_.tile_rows : rows > kLeastRowsPerByte * step_bytes_;
  }

  void run_task(const Run& run, int64_t first_row, int64_t end_row, int64_t first_panel, int64_t end_panel) const {
    const int64_t rows = end_row - first_row, tiles = ceil_divide(rows, plan_.tile_rows);
    const int64_t column = first_panel * panel_width_, x_bytes = is_quantized_ ? 2 : 4;
    alignas(kLine) float sums[kMostTileSums];
    ProjectionTileArguments tile{};
    tile.panels = end_panel - first_panel;
    tile.x_stride = run.x_stride;
    tile.panel_bytes = depth_ * step_bytes_;
    tile.out_stride = shape_.columns;
    tile.block_depth = block_depth_;
    const bool fetches = fetches_ahead(rows);
    tile.ahead_step = fetches ? ceil_divide(kLine, tiles) : 0;
    tile.columns = shape_.columns - column;
    tile.sums = sums;
    if (is_quantized_) tile.output_scales = run.floats(kOutputScales) + column;
    if (shape_.bits == 4) tile.group_scales = reinterpret_cast<int8_t*>(run.data[kGroupScales]) + first_panel * depth_;

    const int64_t reach = tiles == 1 ? depth_ : block_depth_;
    for (int64_t k = 0; k < depth_; k += reach) {
      tile.weights = run.data[kWeights] + first_panel * tile.panel_bytes + k * step_bytes_;
      tile.depth = std::min(reach, depth_ - k);
      tile.accumulate = k > 0 ? 1 : 0;
      // Each of several tiles fetches its share of the next block. A thread mostly takes the tasks in order.
      constexpr int64_t kLoneTileAhead = 64 * kLine;
      const int64_t next = k + reach < depth_ ? reach * step_bytes_ : tile.panels * tile.panel_bytes - k * step_bytes_;
      for (int64_t i = 0; i < tiles; ++i) {
        const int64_t row = first_row + rows * i / tiles;
        tile.rows = first_row + rows * (i + 1) / tiles - row;
        tile.x = run.x + (row * run.x_stride + k) * x_bytes;
        tile.out = run.out + row * shape_.columns + column;
        if (fetches) tile.ahead = tiles == 1 ? kLoneTileAhead : next + tile.depth * step_bytes_ * i / tiles;
        if (is_quantized_) {
          tile.row_scales = run.row_scales + row;
          tile.row_offsets = run.row_offsets + row;
        }
        function_at<ProjectionTileFunction>(plan_.tile)(&tile);
      }
    }
  }

  const ProjectionPlan plan_;
  const ProjectionShape& shape_;
  const bool is_quantized_;
  const int64_t depth_, block_depth_, panel_width_, panels_;
  const int64_t step_bytes_;  // of a panel, for one step of depth
  const int last_array_;
};

}  // namespace

std::unique_ptr<Step> projection_step(ProjectionPlan plan) { return std::make_unique<ProjectionStep>(std::move(plan)); }

}  // namespace lisse
