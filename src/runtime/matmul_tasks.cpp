#include "runtime/matmul_tasks.h"

#include <algorithm>
#include <cmath>

#include "runtime/thread_pool.h"

namespace lisse {
namespace {

// Multiply-adds that take about as long as waking a thread.
constexpr int64_t kLeastWorkPerTask = 200'000;
// A round takes a few tenths of a second, but has tasks enough to share out evenly.
constexpr int64_t kWorkPerRound = 10'000'000'000, kLeastRound = 8;

// The kernels before and after a product share out its rows. When it is short, as a step of a recurrent network is,
// passing rows between cores costs more than each core reading all of a small rhs.
bool is_best_shared_by_rows(const MatmulShape& shape, int64_t threads) {
  constexpr int64_t kLeastRowsEach = 16, kMostRowsEach = 48, kMostRhsBytes = 2 << 20;
  return shape.batch == 1 && !shape.packs_lhs() && shape.rows >= kLeastRowsEach * threads &&
         shape.rows <= kMostRowsEach * threads && shape.depth * shape.columns * shape.element_bytes <= kMostRhsBytes;
}

}  // namespace

// Each task reads its own rows and columns, so blocks stay as large and as square as keeping every thread busy allows.
MatmulTasks::MatmulTasks(const MatmulPlan& plan, bool rhs_is_packed) {
  const MatmulShape& shape = plan.shape;
  const MatmulBlocking& blocking = plan.blocking;
  const auto most_rows = static_cast<int64_t>((rhs_is_packed ? 384 : 512) * plan.schedule.row_scale);
  const auto most_columns =
      std::max<int64_t>(std::llround(static_cast<double>(blocking.columns) * plan.schedule.column_scale), 1);
  const auto threads =
      static_cast<int64_t>(std::clamp<double>(shape.multiplications() / kLeastWorkPerTask, 1, thread_count()));
  parallel = threads > 1;
  const int64_t row_tiles = ceil_divide(shape.rows, blocking.tile_rows);
  const int64_t column_tiles = ceil_divide(shape.columns, blocking.tile_columns);
  int64_t row_parts = ceil_divide(shape.rows, most_rows), column_parts = ceil_divide(shape.columns, most_columns);
  // A task packs or computes its own rows and columns, which needs more of the other to be cheap.
  const int64_t least_rows = rhs_is_packed ? 96 : 256;
  const int64_t least_columns = shape.packs_lhs() || plan.lhs_producer ? 256 : 64;
  while (true) {
    rows = ceil_divide(row_tiles, row_parts) * blocking.tile_rows;
    columns = ceil_divide(column_tiles, column_parts) * blocking.tile_columns;
    row_blocks = ceil_divide(shape.rows, rows);
    column_blocks = ceil_divide(shape.columns, columns);
    count = shape.batch * row_blocks * column_blocks;
    // The busiest thread may have a sixteenth more than its share.
    const double busiest = static_cast<double>(ceil_divide(count, threads)) * static_cast<double>(rows * columns);
    const double all = static_cast<double>(shape.batch * row_tiles * blocking.tile_rows) *
                       static_cast<double>(column_tiles * blocking.tile_columns);
    const bool is_balanced = busiest * static_cast<double>(threads) <= all * (17.0 / 16) || count >= 8 * threads;
    if (threads == 1) break;
    if (is_balanced) {
      // Cores seldom run at one speed, so a few tasks each let the faster ones take more, where that is cheap.
      if (count >= 4 * threads || rows * columns * shape.depth < 8 * kLeastWorkPerTask) break;
      const bool splits_columns = columns >= 2 * least_columns, splits_rows = rows >= 2 * least_rows;
      if (!splits_columns && !splits_rows) break;
      ++(splits_columns && (!splits_rows || columns * least_rows >= rows * least_columns) ? column_parts : row_parts);
      continue;
    }
    if (row_parts >= row_tiles && column_parts >= column_tiles) break;
    const bool is_wide = shape.packs_lhs() ? columns >= 2 * rows : 2 * columns >= rows;
    const bool splits_columns = column_parts < column_tiles && (is_wide || row_parts >= row_tiles);
    ++(splits_columns ? column_parts : row_parts);
  }
  if (parallel && rhs_is_packed && is_best_shared_by_rows(shape, threads)) {
    rows = ceil_divide(shape.rows, threads);
    columns = ceil_divide(column_tiles, ceil_divide(shape.columns, most_columns)) * blocking.tile_columns;
    row_blocks = ceil_divide(shape.rows, rows);
    column_blocks = ceil_divide(shape.columns, columns);
    count = row_blocks * column_blocks;
  }
  per_round = std::max(kWorkPerRound / (rows * columns) / shape.depth, kLeastRound);
}

}  // namespace lisse
