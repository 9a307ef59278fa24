#include "compiler/fuse/nest.h"

#include <algorithm>
#include <cstdlib>

namespace lisse {
namespace {

// Adding this many numbers in one chain loses little accuracy. Longer sums go in blocks.
constexpr int64_t kSplitLength = 8192;
constexpr int64_t kMostRowsInBlock = 512;
// The accumulators of a column reduction stay in L1.
constexpr int64_t kMostAccumulators = 2048;

int64_t product_after(const Ints& extents, int axis) {
  int64_t product = 1;
  for (size_t later = axis + 1; later < extents.size(); ++later) product *= extents[later];
  return product;
}

// Whether some access steps through memory a row at a time along the last axis, as a transpose does.
bool crosses_rows(const Kernel& kernel) {
  const int last = static_cast<int>(kernel.extents.size()) - 1;
  return std::any_of(kernel.exprs.begin(), kernel.exprs.end(), [&](const ExprNode& node) {
    for (size_t i = 0; node.kind == ExprKind::kAffine && i < node.operands.size(); ++i) {
      const ExprNode& term = kernel.exprs[node.operands[i]];
      if (term.kind == ExprKind::kAxis && term.slot == last && std::abs(node.numbers[i]) >= 16) return true;
    }
    return false;
  });
}

// More than 16 rows always make several blocks, so that no further kernel is needed when a batch grows.
int64_t rows_in_block(const Domain& domain) {
  constexpr int64_t kFewRows = 16, kWantedBlocks = 64, kLeastRows = 32, kLeastElements = 16384;
  if (domain.is_streamed) return std::max(ceil_divide(domain.period, kWantedBlocks), kLeastRows / 4);
  if (domain.period <= (domain.is_last_stage ? kMostRowsInBlock : kFewRows)) return domain.period;
  const int64_t wanted =
      std::max({ceil_divide(domain.period, kWantedBlocks), kLeastRows, kLeastElements / domain.row_length});
  return std::min({wanted, kMostRowsInBlock, ceil_divide(domain.period, 2)});
}

// A task takes several microseconds: long enough to hide the cost of handing it out.
int64_t elements_in_task(const Kernel& kernel) {
  constexpr int64_t kInstructionsPerTask = 200'000, kLeastElements = 1024, kMostElements = 32768, kLine = 64;
  return std::clamp(kInstructionsPerTask / kernel.cost(), kLeastElements, kMostElements) / kLine * kLine;
}

}  // namespace

Nest::Nest(int64_t rows, int64_t row_length) : row_axes_(rows > 1 ? 1 : 0) {
  if (rows > 1) extents_.push_back(rows);
  if (row_length > 1) extents_.push_back(row_length);
}

Nest::Nest(const Ints& extents) {
  for (const int64_t extent : extents) {
    if (extent > 1) extents_.push_back(extent);
  }
}

Expr Nest::offset(LoopBuilder& loops, int begin, int end) const {
  Index at;
  for (int axis = begin; axis < end; ++axis) at.push_back(loops.axis(axis, extents_[axis]));
  return loops.linearize(at, {extents_.begin() + begin, extents_.begin() + end});
}

bool Nest::refine(const Kernel& kernel, int splittable) {
  Ints inner(extents_.size(), 0);
  for (const ExprNode& quotient : kernel.exprs) {
    if (quotient.kind != ExprKind::kQuotient) continue;
    const ExprNode& sum = kernel.exprs[quotient.operands[0]];
    for (size_t i = 0; i < sum.operands.size(); ++i) {
      const ExprNode& term = kernel.exprs[sum.operands[i]];
      const int64_t step = std::abs(sum.numbers[i]), divisor = quotient.numbers[0];
      if (term.kind != ExprKind::kAxis || term.slot >= splittable || divisor % step != 0) continue;
      const int64_t length = divisor / step, extent = extents_[term.slot];
      if (length > 1 && length < extent && extent % length == 0 && inner[term.slot] == 0) inner[term.slot] = length;
    }
  }
  const size_t before = extents_.size();
  for (int axis = axes(); axis-- > 0;) {
    if (inner[axis] == 0) continue;
    extents_[axis] /= inner[axis];
    extents_.insert(extents_.begin() + axis + 1, inner[axis]);
    if (axis < row_axes_) ++row_axes_;
  }
  return extents_.size() > before;
}

int Nest::split_axis() const {
  int axis = row_axes_;
  while (product_after(extents_, axis) > kSplitLength) ++axis;
  return axis;
}

int64_t split_tiles(const Nest& nest) {
  const int axis = nest.split_axis();
  return ceil_divide(nest.extents()[axis], kSplitLength / product_after(nest.extents(), axis));
}

int64_t column_parts(const Domain& domain) { return ceil_divide(domain.period, rows_in_block(domain)); }

TaskGrid ordered_grid(const Kernel& kernel, int64_t period, bool may_split_rows) {
  // Narrower strips would read memory less well.
  constexpr int64_t kLeastStrip = 256, kWantedTasks = 8;
  const int64_t rest = product_after(kernel.extents, kernel.row_axes), grain = elements_in_task(kernel);
  TaskGrid grid{.rows = kernel.rows(), .columns = kernel.columns(), .period = kernel.rows(), .rows_together = period};
  const int64_t strips = ceil_divide(kWantedTasks, grid.rows / period);
  const int64_t strip = std::max(std::min(kernel.row_length() / strips, kMostAccumulators), grain / period);
  grid.columns_per_task = may_split_rows ? ceil_divide(round_up(strip, kLeastStrip), rest) : grid.columns;
  grid.columns_per_task = std::clamp<int64_t>(grid.columns_per_task, 1, grid.columns);
  grid.rows_per_task = period * std::max<int64_t>(grain / (period * grid.columns_per_task * rest), 1);
  return grid;
}

TaskGrid grid_for(const Kernel& kernel, const Domain& domain) {
  const int64_t grain = elements_in_task(kernel), rest = product_after(kernel.extents, kernel.row_axes);

  TaskGrid grid{.rows = kernel.rows(),
                .columns = kernel.columns(),
                .period = kernel.rows(),
                .rows_per_task = std::max<int64_t>(grain / kernel.row_length(), 1),
                .columns_per_task = kernel.columns()};
  if (kernel.in_bands) {
    // A band of this width stays in L1.
    constexpr int64_t kBandColumns = 256;
    grid.columns_per_task = std::min(kBandColumns, grid.columns);
    grid.rows_per_task = round_up(grain / grid.columns_per_task, kBandRows);
    grid.rows_together = kBandRows;
  } else if (domain.splits_rows()) {
    grid.columns_per_task = kSplitLength / rest;
    grid.parts_are_columns = true;
  } else if (domain.period != 0) {
    grid.period = domain.period;
    grid.rows_per_task = rows_in_block(domain);
    const int64_t accumulators = kMostAccumulators * (domain.is_streamed ? 4 : 1);
    if (!domain.reduces_rows) grid.columns_per_task = std::max<int64_t>(accumulators / rest, 1);
  } else if (!domain.reduces_rows && grid.rows > 1 && crosses_rows(kernel)) {
    // In a narrow strip, the cache lines that one row touches are still there for the next.
    constexpr int64_t kStrip = 16;
    grid.columns_per_task = kStrip;
    grid.rows_per_task = grain / std::min(kStrip, grid.columns);
  } else if (!domain.reduces_rows) {
    grid.columns_per_task = grain;
  }
  grid.columns_per_task = std::min(grid.columns_per_task, grid.columns);
  return grid;
}

}  // namespace lisse
