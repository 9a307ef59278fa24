// Running a generated loop nest, shared out among the threads.
#pragma once

#include <vector>

#include "base/integers.h"
#include "runtime/code.h"
#include "runtime/executable.h"

namespace lisse {

// The part of a loop nest that one task runs.
struct Box {
  int64_t row_begin, row_end;
  int64_t column_begin, column_end;
  int64_t part;  // which partial result a split reduction writes
};

using LoopFunction = void(const int64_t* parameters, std::byte* const* data, const Box* box, std::byte* scratch);

// How a nest is cut into tasks. It follows from shapes alone, so sums are grouped alike at any thread count.
struct TaskGrid {
  int64_t rows = 1, columns = 1;
  int64_t period = 1;  // no task holds rows on both sides of a multiple of this
  int64_t rows_per_task = 1, columns_per_task = 1;
  bool parts_are_columns = false;  // parts number the ranges of columns, rather than those of rows
  int64_t rows_together = 1;       // rows_per_task must be a multiple of this

  int64_t blocks_per_period() const { return ceil_divide(period, rows_per_task); }
  int64_t tiles() const { return ceil_divide(columns, columns_per_task); }
  int64_t tasks() const { return rows / period * blocks_per_period() * tiles(); }
  Box box(int64_t task) const;
};

struct LoopCall {
  Code code;
  std::vector<int64_t> parameters;
};

// Tasks that are too small to be worth a thread run on the caller, if `parallel` isn't set.
std::unique_ptr<Step> loop_step(LoopCall call, const TaskGrid& grid, size_t scratch_bytes, bool parallel);

}  // namespace lisse
