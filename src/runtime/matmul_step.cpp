#include "runtime/matmul_step.h"

#include <algorithm>
#include <cstring>

#include "base/array_types.h"
#include "runtime/matmul_tasks.h"
#include "runtime/packed_copies.h"
#include "runtime/rounds.h"

namespace lisse {
namespace {

// A kept copy of the rhs saves too little when it is small, or when many rows share the cost of packing it.
constexpr int64_t kLeastKeptBytes = 16 << 10, kMostRowsToKeep = 1024;
// An rhs that this many tasks would each pack is packed once for them all, if it is small enough.
constexpr int64_t kLeastSharers = 3, kMostSharedBytes = 16 << 20;
// A producer of the rhs computes this many of its lines at a time, which stay in L1 or near it.
constexpr int64_t kProducedLines = 32;
// More prefetches than this at once would hold up the tile that follows them.
constexpr int64_t kMostLinesAtOnce = 16;
constexpr int64_t kLine = 64, kLeastPrefetchedBlock = 16 << 10;
// An epilogue's arrays are prefetched if they are too large to be in L2, and the tiles long enough to hide it.
constexpr int64_t kLeastPrefetchedArray = 1 << 19, kDepthPerPrefetchedArray = 24;

// A part of an operand: ranges of its free index and of its depth, in one matrix of the batch.
struct Block {
  int64_t matrix, free, width, k, depth;
};

// For each range of depth, a task has its columns of the rhs packed in L2, and sweeps them once for each few rows of
// the lhs, which stay in L1. Meanwhile the tiles prefetch the block that comes next.
class MatmulStep final : public Step {
 public:
  explicit MatmulStep(MatmulPlan plan)
      : plan_(std::move(plan)),
        shape_(plan_.shape),
        blocking_(plan_.blocking),
        bytes_(shape_.element_bytes),
        padded_columns_(round_up(shape_.columns, blocking_.tile_columns)),
        // Packing an lhs reads a short run of memory for each step of depth, and longer runs are read faster.
        strip_(blocking_.strip_rows() * (shape_.packs_lhs() && !plan_.lhs_producer ? 6 : 1)),
        packing_tasks_(plan_, false),
        packed_tasks_(plan_, true) {
    const auto take = [&](int64_t bytes) {
      return std::exchange(scratch_bytes_, scratch_bytes_ + round_up(bytes, static_cast<int64_t>(kAlignment)));
    };
    const int64_t most_rows = std::max(packing_tasks_.rows, packed_tasks_.rows);
    const int64_t produced_lines = std::max({kProducedLines, blocking_.tile_columns, blocking_.strip_rows()});
    take(blocking_.depth * packing_tasks_.columns * bytes_);
    lhs_at_ = take(shape_.packs_lhs() ? blocking_.depth * strip_ * bytes_ : 0);
    offsets_at_ = take(shape_.lhs.is_even() ? 0 : (blocking_.depth + strip_) * static_cast<int64_t>(sizeof(int64_t)));
    edge_at_ = take(blocking_.tile_rows * blocking_.tile_columns * bytes_);
    produced_at_ = take(plan_.lhs_producer || plan_.rhs_producer
                            ? produced_lines * std::max(blocking_.depth, blocking_.columns) * bytes_
                            : 0);
    sums_at_ = take(plan_.epilogue ? most_rows * blocking_.columns * bytes_ : 0);
  }

  void run(std::byte* const* data) const override {
    const Buffer packed = packed_rhs(data);
    const Run run{data, packed.is_null() ? nullptr : packed.data(), packed.is_null() ? packing_tasks_ : packed_tasks_};
    const auto task = [&](int64_t number) { run_task(run, number); };
    if (run.tasks.parallel || run.tasks.count > run.tasks.per_round)
      return parallel_for_in_rounds(run.tasks.count, run.tasks.per_round, task);
    for (int64_t number = 0; number < run.tasks.count; ++number) task(number);
  }

 private:
  struct Run {
    std::byte* const* data;
    const std::byte* packed;  // the whole rhs, or null
    const MatmulTasks& tasks;
  };

  // The first is of the next block of the rhs.
  using Prefetches = SmallVector<Prefetch, 8>;

  // ---- The rhs

  // The whole rhs in panels, if that is worth having.
  Buffer packed_rhs(std::byte* const* data) const {
    const int64_t bytes = shape_.batch * shape_.depth * padded_columns_ * bytes_;
    const auto fill = [&](std::byte* packed) {
      const int64_t across = ceil_divide(shape_.columns, blocking_.columns);
      const int64_t down = ceil_divide(shape_.depth, blocking_.depth);
      parallel_for(shape_.batch * down * across, [&](int64_t number) {
        const Block block = rhs_block(number / across / down, number % across * blocking_.columns, blocking_.columns,
                                      number / across % down * blocking_.depth);
        pack_rhs(data, block, packed + packed_offset(block), thread_scratch(scratch_bytes_));
      });
    };
    if (plan_.rhs_layout && bytes >= kLeastKeptBytes && shape_.rows <= kMostRowsToKeep) {
      Buffer kept = StableMemory::packed_copy(data[plan_.rhs_array], *plan_.rhs_layout, bytes, fill);
      if (!kept.is_null()) return kept;
    }
    if (packing_tasks_.row_blocks < kLeastSharers || bytes > kMostSharedBytes) return {};
    Buffer shared(bytes);
    fill(shared.data());
    return shared;
  }

  Block rhs_block(int64_t matrix, int64_t column, int64_t most_columns, int64_t k) const {
    return {matrix, column, std::min(most_columns, shape_.columns - column), k,
            std::min(blocking_.depth, shape_.depth - k)};
  }

  Block first_rhs_block(const MatmulTasks& tasks, int64_t number) const {
    return rhs_block(number / tasks.column_blocks / tasks.row_blocks, number % tasks.column_blocks * tasks.columns,
                     tasks.columns, 0);
  }

  // In the whole packed rhs, whose layout depends on neither the rows nor the tasks.
  int64_t packed_offset(const Block& block) const {
    return ((block.matrix * shape_.depth + block.k) * padded_columns_ + block.free * block.depth) * bytes_;
  }

  const std::byte* start_of(const MatrixView& view, const std::byte* data, const Block& block) const {
    return data + (view.offset + view.batch.offset(block.matrix) + block.free * view.free.stride() +
                   block.k * view.depth.stride()) *
                      bytes_;
  }

  void pack_rhs(std::byte* const* data, const Block& block, std::byte* panels, std::byte* scratch) const {
    const MatrixView& view = shape_.rhs;
    const auto pack = [&](const std::byte* source, const Block& part) {
      const int64_t before = (part.free - block.free) * block.depth + (part.k - block.k) * blocking_.tile_columns;
      const PackArguments arguments{source,
                                    panels + before * bytes_,
                                    part.depth,
                                    part.width,
                                    view.depth.stride(),
                                    view.free.stride(),
                                    block.depth - part.depth};
      function_at<PackFunction>(plan_.pack_rhs)(&arguments);
    };
    if (!plan_.rhs_producer) return pack(start_of(view, data[plan_.rhs_array], block), block);
    const bool along_width = view.free.stride() == 1;
    const int64_t width = along_width ? block.width : std::max(kProducedLines, blocking_.tile_columns);
    const int64_t depth = along_width ? kProducedLines : block.depth;
    for (int64_t j = 0; j < block.width; j += width) {
      for (int64_t k = 0; k < block.depth; k += depth) {
        const Block part{block.matrix, block.free + j, std::min(width, block.width - j), block.k + k,
                         std::min(depth, block.depth - k)};
        pack(produce(*plan_.rhs_producer, view, shape_.columns, data, part, scratch), part);
      }
    }
  }

  // Has so many tiles fetch a block of the rhs, either as they go or between one and the next.
  void fetch_rhs(const Run& run, const Block& block, int64_t tiles, TileArguments& tile, Prefetch& between) const {
    const int64_t bytes = block.width * block.depth * bytes_;
    if (bytes < kLeastPrefetchedBlock || tiles == 0 || !plan_.schedule.prefetches) return;
    if (run.packed != nullptr) {
      if (const int64_t lines = ceil_divide(bytes / kLine, tiles); lines <= kMostLinesAtOnce) {
        between = {run.packed + packed_offset(block), bytes / kLine / lines, lines * kLine, lines, kLine};
        return;
      }
      tile.upcoming = run.packed + packed_offset(block);
      tile.upcoming_pace =
          std::min(ceil_divide(bytes, tiles * tile.depth), fastest_pace(blocking_.tile_columns * bytes_));
      return;
    }
    const MatrixView& view = shape_.rhs;
    const bool along_width = view.free.stride() == 1;
    if (plan_.rhs_producer || (!along_width && view.depth.stride() != 1)) return;
    between = {start_of(view, run.data[plan_.rhs_array], block), along_width ? block.depth : block.width,
               (along_width ? view.depth : view.free).stride() * bytes_,
               ceil_divide((along_width ? block.width : block.depth) * bytes_, kLine), kLine};
  }

  // ---- Generated kernels on blocks

  // The kernel indexes a whole matrix with this row stride, so it is told where that would start.
  void run_on_block(const BlockKernel& kernel, std::byte* const* data, const Box& box, std::byte* block,
                    int64_t row_stride) const {
    const int64_t before = (box.row_begin * row_stride + box.column_begin) * bytes_;
    SmallVector<std::byte*, 16> arrays{reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(block) - before)};
    for (size_t i = 0; i < kernel.arrays; ++i) arrays.push_back(data[kernel.first_array + i]);
    function_at<LoopFunction>(kernel.call.code)(kernel.call.parameters.data(), arrays.data(), &box, nullptr);
  }

  const std::byte* produce(const BlockKernel& producer, const MatrixView& view, int64_t whole_width,
                           std::byte* const* data, const Block& block, std::byte* scratch) const {
    const int64_t k = block.matrix * shape_.depth + block.k, free = block.matrix * whole_width + block.free;
    if (view.free.stride() == 1) {
      run_on_block(producer, data, {k, k + block.depth, block.free, block.free + block.width, 0},
                   scratch + produced_at_, view.depth.stride());
    } else {
      run_on_block(producer, data, {free, free + block.width, block.k, block.k + block.depth, 0},
                   scratch + produced_at_, view.free.stride());
    }
    return scratch + produced_at_;
  }

  // ---- Tasks

  void run_task(const Run& run, int64_t number) const {
    const MatmulTasks& tasks = run.tasks;
    const int64_t first_row = number / tasks.column_blocks % tasks.row_blocks * tasks.rows;
    const int64_t rows = std::min(tasks.rows, shape_.rows - first_row);
    std::byte* scratch = thread_scratch(scratch_bytes_);
    for (Block rhs = first_rhs_block(tasks, number); rhs.depth > 0;) {
      const Block deeper = rhs_block(rhs.matrix, rhs.free, rhs.width, rhs.k + rhs.depth);
      TileArguments tile{};
      tile.rhs = run.packed != nullptr ? run.packed + packed_offset(rhs) : scratch;
      if (run.packed == nullptr) pack_rhs(run.data, rhs, scratch, scratch);
      tile.depth = rhs.depth;
      tile.accumulate = rhs.k > 0 ? 1 : 0;
      // A block for the epilogue has room for whole tiles.
      tile.tiles = plan_.epilogue ? ceil_divide(rhs.width, blocking_.tile_columns) : rhs.width / blocking_.tile_columns;
      tile.out_row_stride = plan_.epilogue ? blocking_.columns : shape_.columns;
      // A thread mostly takes the tasks in order.
      Prefetches prefetches{Prefetch{}};
      if (deeper.depth > 0 || number + 1 < tasks.count) {
        fetch_rhs(run, deeper.depth > 0 ? deeper : first_rhs_block(tasks, number + 1),
                  tile.tiles * ceil_divide(rows, blocking_.tile_rows), tile, prefetches[0]);
      }
      if (deeper.depth <= 0) {
        add_epilogue_prefetches(run.data, (rhs.matrix * shape_.rows + first_row) * shape_.columns + rhs.free, tile,
                                prefetches);
      }
      if (!shape_.lhs.is_even()) shape_.lhs.depth.write_offsets(rhs.k, rhs.depth, offsets(scratch) + strip_);

      for (int64_t row = 0; row < rows; row += strip_) {
        const Block lhs{rhs.matrix, first_row + row, std::min(strip_, rows - row), rhs.k, rhs.depth};
        const int64_t top = rhs.matrix * shape_.rows + lhs.free;
        // With one range of depth, each strip is done with before the next begins.
        const int64_t kept_rows = shape_.depth > blocking_.depth ? row : 0;
        std::byte* out = plan_.epilogue ? scratch + sums_at_ + kept_rows * blocking_.columns * bytes_
                                        : run.data[plan_.result_array] + (top * shape_.columns + rhs.free) * bytes_;
        multiply_strip(run.data, lhs, rhs.width, out, tile, prefetches, scratch);
        if (plan_.epilogue && deeper.depth <= 0) {
          run_on_block(*plan_.epilogue, run.data, {top, top + lhs.width, rhs.free, rhs.free + rhs.width, 0}, out,
                       blocking_.columns);
        }
      }
      rhs = deeper;
    }
  }

  // Each tile asks for its own part of the arrays that the epilogue will read and write, from element `first` on.
  void add_epilogue_prefetches(std::byte* const* data, int64_t first, const TileArguments& tile,
                               Prefetches& prefetches) const {
    for (const auto& [array, bytes] : plan_.aligned_arrays) {
      if (shape_.batch * shape_.rows * shape_.columns * bytes < kLeastPrefetchedArray) continue;
      for (int64_t line = 0; line < blocking_.tile_columns * bytes; line += kLine) {
        if (std::ssize(prefetches) * kDepthPerPrefetchedArray > tile.depth) return;
        prefetches.push_back({data[array] + first * bytes + line, tile.tiles, blocking_.tile_columns * bytes,
                              blocking_.tile_rows, shape_.columns * bytes});
      }
    }
  }

  int64_t* offsets(std::byte* scratch) const { return reinterpret_cast<int64_t*>(scratch + offsets_at_); }

  // Where the tiles find the strip, which is packed or computed here if it must be.
  const std::byte* prepare_strip(std::byte* const* data, const Block& lhs, std::byte* scratch) const {
    const MatrixView& view = shape_.lhs;
    if (!view.is_even()) {
      view.free.write_offsets(lhs.free, lhs.width, offsets(scratch));
      return start_of(view, data[0], {lhs.matrix, 0, 0, 0, 0});
    }
    const std::byte* source = plan_.lhs_producer ? produce(*plan_.lhs_producer, view, shape_.rows, data, lhs, scratch)
                                                 : start_of(view, data[0], lhs);
    if (!shape_.packs_lhs()) return source;
    const PackArguments arguments{source, scratch + lhs_at_, lhs.depth, lhs.width, view.depth.stride(), 1};
    function_at<PackFunction>(plan_.pack_lhs)(&arguments);
    return scratch + lhs_at_;
  }

  void multiply_strip(std::byte* const* data, const Block& lhs, int64_t columns, std::byte* out, TileArguments& tile,
                      Prefetches& prefetches, std::byte* scratch) const {
    const MatrixView& view = shape_.lhs;
    const int64_t height = blocking_.tile_rows;
    const bool is_packed = shape_.packs_lhs();
    const std::byte* strip = prepare_strip(data, lhs, scratch);
    const int64_t row_bytes = (is_packed ? lhs.depth : view.is_even() ? view.free.stride() : 0) * bytes_;
    tile.prefetches = prefetches.data();
    tile.prefetch_count = plan_.schedule.prefetches ? std::ssize(prefetches) : 0;
    tile.lhs_row_stride = view.free.stride();
    tile.lhs_depth_stride = view.depth.stride();
    tile.depth_offsets = offsets(scratch) + strip_;
    for (int64_t row = 0; row < lhs.width; row += tile.rows) {
      // A tile of one or two rows has too few sums to keep the multipliers busy, so the last two share their rows.
      const int64_t left = lhs.width - row;
      tile.rows = left <= height ? left : left < 2 * height && !is_packed ? ceil_divide(left, 2) : height;
      tile.lhs = strip + row * row_bytes;
      tile.row_offsets = offsets(scratch) + row;
      tile.out = out + row * tile.out_row_stride * bytes_;
      function_at<TileFunction>(plan_.tile)(&tile);
      tile.upcoming += tile.tiles * tile.depth * tile.upcoming_pace;
      Prefetch& next_rhs = prefetches[0];
      next_rhs.address += std::min(next_rhs.tiles, tile.tiles) * next_rhs.tile_stride;
      next_rhs.tiles -= std::min(next_rhs.tiles, tile.tiles);
      for (size_t i = 1; i < prefetches.size(); ++i) prefetches[i].address += tile.rows * prefetches[i].line_stride;
      const int64_t rest = columns - tile.tiles * blocking_.tile_columns;
      if (rest > 0) run_edge(tile, rest, scratch + edge_at_);
    }
  }

  // The last, partial tile of a row of tiles goes through a whole one.
  void run_edge(TileArguments tile, int64_t columns, std::byte* whole) const {
    const int64_t width = blocking_.tile_columns, stride = tile.out_row_stride;
    std::byte* out = tile.out + tile.tiles * width * bytes_;
    tile.rhs += tile.tiles * tile.depth * width * bytes_;
    tile.tiles = 1;
    tile.out = whole;
    tile.out_row_stride = width;
    tile.prefetch_count = tile.upcoming_pace = 0;
    for (int64_t row = 0; tile.accumulate != 0 && row < tile.rows; ++row) {
      std::memcpy(whole + row * width * bytes_, out + row * stride * bytes_, columns * bytes_);
    }
    function_at<TileFunction>(plan_.tile)(&tile);
    for (int64_t row = 0; row < tile.rows; ++row) {
      std::memcpy(out + row * stride * bytes_, whole + row * width * bytes_, columns * bytes_);
    }
  }

  MatmulPlan plan_;
  const MatmulShape& shape_;
  const MatmulBlocking& blocking_;
  const int64_t bytes_, padded_columns_, strip_;
  const MatmulTasks packing_tasks_, packed_tasks_;
  // The scratch memory begins with the packed block of the rhs.
  int64_t lhs_at_ = 0, offsets_at_ = 0, edge_at_ = 0, produced_at_ = 0, sums_at_ = 0, scratch_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Step> matmul_step(MatmulPlan plan) { return std::make_unique<MatmulStep>(std::move(plan)); }

}  // namespace lisse
