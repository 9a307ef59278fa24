#include "runtime/matmul_step.h"

#include <algorithm>
#include <cstring>

#include "base/integers.h"
#include "runtime/rounds.h"

namespace lisse {
namespace {

// Multiply-adds that take about as long as waking a thread.
constexpr int64_t kLeastWorkPerTask = 200'000;
// Rows of the lhs are packed this many tiles at a time, which fills whole cache lines.
constexpr int64_t kPackedLhsTiles = 8;
constexpr int64_t kMostRowsPerTask = 512;
// What a thread does between looks for an interrupt: a few tenths of a second, but tasks enough to share out evenly.
constexpr int64_t kWorkPerRound = 10'000'000'000, kLeastRound = 8;

// A task computes one block of one product. For each range of depth it packs the rhs, which then stays in L2, and
// sweeps it once for each few rows of the lhs, which stay in L1.
class MatmulStep final : public Step {
 public:
  explicit MatmulStep(MatmulPlan plan) : plan_(std::move(plan)), shape_(plan_.shape), blocking_(plan_.blocking) {
    for (const int64_t size : shape_.batch) products_ *= size;
    choose_tasks();
    const int64_t bytes = shape_.element_bytes;
    const auto room = [&](int64_t elements) { return round_up(elements * bytes, static_cast<int64_t>(kAlignment)); };
    lhs_at_ = room(blocking_.depth * columns_per_task_);
    edge_at_ = lhs_at_ + room(blocking_.pack_lhs ? blocking_.depth * kPackedLhsTiles * blocking_.tile_rows : 0);
    block_at_ = edge_at_ + room(blocking_.tile_rows * blocking_.tile_columns);
    scratch_bytes_ = block_at_ + room(plan_.epilogue ? rows_per_task_ * blocking_.columns : 0);
  }

  void run(std::byte* const* data) const override {
    const int64_t row_blocks = ceil_divide(shape_.rows, rows_per_task_);
    const int64_t column_blocks = ceil_divide(shape_.columns, columns_per_task_);
    const auto run_task = [&](int64_t task) {
      const int64_t row = task / column_blocks % row_blocks * rows_per_task_;
      const int64_t column = task % column_blocks * columns_per_task_;
      run_block(data, task / column_blocks / row_blocks,
                {row, std::min(row + rows_per_task_, shape_.rows), column,
                 std::min(column + columns_per_task_, shape_.columns), 0});
    };
    const int64_t tasks = products_ * row_blocks * column_blocks;
    if (parallel_ || tasks > tasks_per_round_) return parallel_for_in_rounds(tasks, tasks_per_round_, run_task);
    for (int64_t task = 0; task < tasks; ++task) run_task(task);
  }

 private:
  struct Destination {
    std::byte* data;
    int64_t row_stride;
    bool is_padded;  // whole tiles may be written past the last column
  };

  // How the blocks are cut changes no bits, so it may follow the thread count. Each task packs its own rhs and reads
  // its own lhs, so blocks stay as large and as square as keeping every thread busy allows.
  void choose_tasks() {
    const double work =
        static_cast<double>(products_ * shape_.rows) * static_cast<double>(shape_.columns * shape_.depth);
    const auto threads = static_cast<int64_t>(std::clamp<double>(work / kLeastWorkPerTask, 1, thread_count()));
    parallel_ = threads > 1;
    const int64_t row_tiles = ceil_divide(shape_.rows, blocking_.tile_rows);
    const int64_t column_tiles = ceil_divide(shape_.columns, blocking_.tile_columns);
    int64_t row_blocks = ceil_divide(shape_.rows, kMostRowsPerTask);
    int64_t column_blocks = ceil_divide(shape_.columns, blocking_.columns);
    const auto is_balanced = [&] {
      const int64_t tasks = products_ * row_blocks * column_blocks;
      return tasks % threads == 0 || tasks >= 8 * threads;
    };
    while (!is_balanced() && (row_blocks < row_tiles || column_blocks < column_tiles)) {
      const bool is_wide = shape_.columns / column_blocks * 2 >= shape_.rows / row_blocks;
      ++((is_wide && column_blocks < column_tiles) || row_blocks == row_tiles ? column_blocks : row_blocks);
    }
    rows_per_task_ = ceil_divide(row_tiles, row_blocks) * blocking_.tile_rows;
    columns_per_task_ = ceil_divide(column_tiles, column_blocks) * blocking_.tile_columns;
    tasks_per_round_ = std::max(kWorkPerRound / (rows_per_task_ * columns_per_task_) / shape_.depth, kLeastRound);
  }

  // The first element that a block reads of an operand.
  const std::byte* start_of(const MatrixView& view, const std::byte* data, int64_t product, int64_t free) const {
    int64_t offset = view.offset + free * view.free_stride;
    for (size_t axis = shape_.batch.size(); axis-- > 0; product /= shape_.batch[axis]) {
      offset += product % shape_.batch[axis] * view.batch_strides[axis];
    }
    return data + offset * shape_.element_bytes;
  }

  void run_block(std::byte* const* data, int64_t product, Box box) const {
    const int64_t bytes = shape_.element_bytes;
    const int64_t rows = box.row_end - box.row_begin, columns = box.column_end - box.column_begin;
    const std::byte* lhs = start_of(shape_.lhs, data[0], product, box.row_begin);
    const std::byte* rhs = start_of(shape_.rhs, data[1], product, box.column_begin);
    box.row_begin += product * shape_.rows;
    box.row_end += product * shape_.rows;

    std::byte* scratch = thread_scratch(scratch_bytes_);
    const Destination out =
        plan_.epilogue
            ? Destination{scratch + block_at_, blocking_.columns, true}
            : Destination{data[2] + (box.row_begin * shape_.columns + box.column_begin) * bytes, shape_.columns, false};
    for (int64_t k = 0; k < shape_.depth; k += blocking_.depth) {
      const int64_t depth = std::min(blocking_.depth, shape_.depth - k);
      const PackArguments panels{rhs + k * shape_.rhs.depth_stride * bytes,
                                 scratch,
                                 depth,
                                 columns,
                                 shape_.rhs.depth_stride,
                                 shape_.rhs.free_stride};
      function_at<PackFunction>(plan_.pack_rhs)(&panels);
      sweep(lhs + k * shape_.lhs.depth_stride * bytes, out, rows, columns, depth, k > 0, scratch);
    }
    if (plan_.epilogue) run_epilogue(data, box, out.data);
  }

  // Multiplies `rows` rows of the lhs by the packed rhs.
  void sweep(const std::byte* lhs, const Destination& out, int64_t rows, int64_t columns, int64_t depth,
             bool accumulate, std::byte* scratch) const {
    const int64_t bytes = shape_.element_bytes, height = blocking_.tile_rows, width = blocking_.tile_columns;
    TileArguments tile{.lhs = nullptr,
                       .rhs = scratch,
                       .out = nullptr,
                       .rows = 0,
                       .depth = depth,
                       .tiles = out.is_padded ? ceil_divide(columns, width) : columns / width,
                       .lhs_row_stride = blocking_.pack_lhs ? 1 : shape_.lhs.free_stride,
                       .lhs_depth_stride = blocking_.pack_lhs ? height : shape_.lhs.depth_stride,

                       .out_row_stride = out.row_stride,
                       .accumulate = accumulate ? 1 : 0};
    for (int64_t row = 0; row < rows; row += height) {
      tile.lhs = lhs + row * shape_.lhs.free_stride * bytes;
      if (blocking_.pack_lhs) {
        const int64_t panel = row / height % kPackedLhsTiles;
        const PackArguments panels{tile.lhs,
                                   scratch + lhs_at_,
                                   depth,
                                   std::min(kPackedLhsTiles * height, rows - row),
                                   shape_.lhs.depth_stride,
                                   shape_.lhs.free_stride};
        if (panel == 0) function_at<PackFunction>(plan_.pack_lhs)(&panels);
        tile.lhs = scratch + lhs_at_ + panel * depth * height * bytes;
      }
      tile.rows = std::min(height, rows - row);
      tile.out = out.data + row * out.row_stride * bytes;
      function_at<TileFunction>(plan_.tile)(&tile);
      if (tile.tiles * width < columns) run_edge(tile, columns - tile.tiles * width, scratch + edge_at_);
    }
  }

  // The last, partial tile of a row of tiles goes through a whole one.
  void run_edge(TileArguments tile, int64_t columns, std::byte* whole) const {
    const int64_t bytes = shape_.element_bytes, width = blocking_.tile_columns, stride = tile.out_row_stride;
    std::byte* out = tile.out + tile.tiles * width * bytes;
    tile.rhs += tile.tiles * tile.depth * width * bytes;
    tile.tiles = 1;
    tile.out = whole;
    tile.out_row_stride = width;
    for (int64_t row = 0; tile.accumulate != 0 && row < tile.rows; ++row) {
      std::memcpy(whole + row * width * bytes, out + row * stride * bytes, columns * bytes);
    }
    function_at<TileFunction>(plan_.tile)(&tile);
    for (int64_t row = 0; row < tile.rows; ++row) {
      std::memcpy(out + row * stride * bytes, whole + row * width * bytes, columns * bytes);
    }
  }

  void run_epilogue(std::byte* const* data, const Box& box, std::byte* block) const {
    // The epilogue indexes the whole product, so it is told where that would start.
    const int64_t before = (box.row_begin * blocking_.columns + box.column_begin) * shape_.element_bytes;
    SmallVector<std::byte*, 16> arrays(data + 1, data + 1 + plan_.epilogue_arrays);
    arrays[0] = reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(block) - before);
    const LoopCall& epilogue = *plan_.epilogue;
    function_at<LoopFunction>(epilogue.code)(epilogue.parameters.data(), arrays.data(), &box, nullptr);
  }

  MatmulPlan plan_;
  const MatmulShape& shape_;
  const MatmulBlocking& blocking_;
  int64_t products_ = 1;
  int64_t rows_per_task_ = 0, columns_per_task_ = 0, tasks_per_round_ = 0;
  bool parallel_ = false;
  // The scratch memory holds the packed rhs, then the packed lhs, an edge tile, and the epilogue's block.
  int64_t lhs_at_ = 0, edge_at_ = 0, block_at_ = 0, scratch_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Step> matmul_step(MatmulPlan plan) { return std::make_unique<MatmulStep>(std::move(plan)); }

}  // namespace lisse
