// The compiler's own view of what a Report describes.
#pragma once

#include "compiler/plan/memory.h"
#include "ir/graph.h"
#include "lisse/explain.h"

namespace lisse {

// A segment, or the body of a loop or a branch, at each stage.
struct Lowered {
  std::string title;
  GraphPtr graph;  // simplified
  Program program;
  MemoryPlan memory;
  std::vector<std::string> gpu_sources{};  // of each launch, on a GPU
};

struct Report::Programs {
  std::vector<std::unique_ptr<const Lowered>> all;
  std::vector<const Launch*> launches;          // one for each of the report's kernels
  std::vector<const std::string*> gpu_sources;  // likewise, and null on the CPU
};

// The totals, in a line.
std::string headline(const Report& report);

// "all_gather over data, 12 times"
std::string collective_text(const Report::Collective& collective);

// "f32[8,4] from tanh", and the line of that operation.
Report::Buffer describe_tensor(const Lowered& lowered, TensorId tensor, const Launch& writer);

// The arrays that pass between launches. `producer` and `consumer` are positions in the program.
std::vector<Report::Unfused> find_unfused(const Lowered& lowered);

struct MemoryUse {
  std::vector<int64_t> live_bytes;  // at each launch
  int64_t peak_bytes = 0, allocated_bytes = 0, peak_launch = -1;
  std::vector<Report::Buffer> buffers;  // at the peak
};
// `argument_names` may be empty.
MemoryUse measure_memory(const Lowered& lowered, const std::vector<std::string>& argument_names);

}  // namespace lisse
