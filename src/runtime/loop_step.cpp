#include "runtime/loop_step.h"

#include <algorithm>

#include "runtime/rounds.h"

namespace lisse {
namespace {

// A task takes several microseconds.
constexpr int64_t kTasksPerRound = 8192;

class LoopStep final : public Step {
 public:
  LoopStep(LoopCall call, const TaskGrid& grid, size_t scratch_bytes, bool parallel)
      : call_(std::move(call)),
        grid_(grid),
        first_(grid.box(0)),
        tasks_(grid.tasks()),
        scratch_bytes_(scratch_bytes),
        parallel_(parallel) {}

  void run(std::byte* const* data) const override {
    const auto run_task = [&](int64_t task) {
      const Box box = task == 0 ? first_ : grid_.box(task);
      std::byte* scratch = scratch_bytes_ == 0 ? nullptr : thread_scratch(scratch_bytes_);
      function_at<LoopFunction>(call_.code)(call_.parameters.data(), data, &box, scratch);
    };
    if (parallel_) return parallel_for_in_rounds(tasks_, kTasksPerRound, run_task);
    for (int64_t task = 0; task < tasks_; ++task) run_task(task);
  }

 private:
  LoopCall call_;
  TaskGrid grid_;
  Box first_;  // most small kernels have one task, and finding a box takes several divisions
  int64_t tasks_;
  size_t scratch_bytes_;
  bool parallel_;
};

}  // namespace

Box TaskGrid::box(int64_t task) const {
  const int64_t tile = task % tiles(), block = task / tiles();
  const int64_t period_begin = block / blocks_per_period() * period;
  const int64_t row = period_begin + block % blocks_per_period() * rows_per_task, column = tile * columns_per_task;
  return {row, std::min(row + rows_per_task, period_begin + period), column,
          std::min(column + columns_per_task, columns), parts_are_columns ? tile : block};
}

std::unique_ptr<Step> loop_step(LoopCall call, const TaskGrid& grid, size_t scratch_bytes, bool parallel) {
  return std::make_unique<LoopStep>(std::move(call), grid, scratch_bytes, parallel);
}

std::byte* thread_scratch(size_t bytes) {
  thread_local Buffer scratch;
  if (scratch.is_null() || scratch.size() < bytes) scratch = Buffer(bytes + bytes / 2);
  return scratch.data();
}

}  // namespace lisse
