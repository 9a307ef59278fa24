// From the launches that fusion made to those that a GPU runs.
#pragma once

#include "compiler/gpu/source.h"
#include "compiler/program.h"
#include "ir/graph.h"

namespace lisse::gpu {

class Gpu;

// What one launch does: calls of generated kernels, or else a routine.
struct Work {
  std::vector<Call> calls{};
  Routine routine{};
  bool waits = false;  // for the device
};

// The launches tell the memory plan what is read and written. Where no other kind describes one, it is a HostLaunch.
struct Plan {
  Program program;
  std::vector<Work> work;  // of each launch

  TensorId new_tensor(DType dtype, int64_t size);
  // Schedules a kernel of any kind but a scatter or a running value, which `like` describes. It drops the expressions
  // and the arrays that the stores don't need.
  void add_loops(const Launch& like, Kernel kernel, const TaskGrid& grid, const std::vector<TensorId>& arrays,
                 const Properties& device);
  void add(Launch launch, Work own);
  Ints sizes_of(const std::vector<TensorId>& arrays) const;
};

// `program` is `graph`, lowered. The routines of its index checks are added to `checks`.
Plan plan_launches(const Graph& graph, Program program, Gpu& gpu, std::vector<Routine>& checks);

// Hands a large product to the vendor's library, with kernels before and after it as needed. Says whether it could.
bool add_library_product(const Launch& launch, Gpu& gpu, Plan& plan);

}  // namespace lisse::gpu
