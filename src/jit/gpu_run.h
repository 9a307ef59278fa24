// Where a computation runs when there are GPUs.
#pragma once

#include "ir/graph.h"
#include "lisse/mesh.h"
#include "runtime/executable.h"

namespace lisse {

namespace gpu {
class LoadedProgram;
}

// Whether an eager operation goes to a GPU although its operands are in host memory. Arithmetic on a few numbers
// doesn't.
bool goes_to_gpu(const Primitive& op, Inputs in);
// The mesh of a computation that names none, if that is a GPU.
std::optional<Mesh> default_gpu_mesh();
// Throws ValueError if one argument was put on a GPU and another elsewhere.
void require_one_place(Inputs arguments, std::string_view name);

// The graph of one device, compiled for each GPU of a mesh.
class GpuPrograms {
 public:
  GpuPrograms(const GraphPtr& graph, Mesh mesh, const Mask& donated, std::string_view name);

  // Of any of them: they lay their buffers out alike.
  const Executable& executable() const;
  // `buffers` has those of each position.
  void run(std::vector<Executable::Buffers>& buffers) const;

 private:
  Mesh mesh_;
  std::vector<std::shared_ptr<const gpu::LoadedProgram>> programs_;
};

}  // namespace lisse
