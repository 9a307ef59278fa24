// Choosing a kernel's axes, and cutting them into tasks.
#pragma once

#include <functional>

#include "compiler/fuse/groups.h"
#include "compiler/program.h"
#include "loops/builder.h"

namespace lisse {

// The axes of a kernel. It starts flat, with at most one axis for the rows and one along a row, and an axis is split
// only where some access divides by part of it, as a broadcast or a transpose does. So arrays that are all
// contiguous get one long loop whatever their shape, and one kernel serves every rank.
class Nest {
 public:
  Nest(int64_t rows, int64_t row_length);
  // One row, with these axes to begin with.
  explicit Nest(const Ints& extents);

  const Ints& extents() const { return extents_; }
  int row_axes() const { return row_axes_; }
  // The row-major offset over the axes from `begin` up to `end`.
  Expr offset(LoopBuilder& loops, int begin, int end) const;
  Expr row(LoopBuilder& loops) const { return offset(loops, 0, row_axes_); }
  Expr column(LoopBuilder& loops) const { return offset(loops, row_axes_, axes()); }
  Expr element(LoopBuilder& loops) const { return offset(loops, 0, axes()); }
  int axes() const { return static_cast<int>(extents_.size()); }

  // Splits axes, among the first `splittable`, so that `kernel` would need fewer divisions. Says whether it did.
  bool refine(const Kernel& kernel, int splittable);

  // When rows are shared among tasks: the axis that is cut up. Those after it fit in one task.
  int split_axis() const;

 private:
  Ints extents_;
  int row_axes_ = 0;
};

// Tasks for a kernel whose reductions are those of `domain`.
TaskGrid grid_for(const Kernel& kernel, const Domain& domain);
// Tasks for a kernel in which each `period` rows must run in order.
TaskGrid ordered_grid(const Kernel& kernel, int64_t period, bool may_split_rows);
// The number of partial results that each result of a column reduction, or of a split row, is combined from.
int64_t column_parts(const Domain& domain);
int64_t split_tiles(const Nest& nest);

}  // namespace lisse
