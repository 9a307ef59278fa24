// Finding a GPU's kernels: in memory, else on disk, else by compiling them.
#pragma once

#include <map>

#include "compiler/gpu/source.h"

namespace lisse::gpu {

class Gpu;

// The kernels that one compilation needs. A compiler takes long to start, so they go to it together, at the end.
class KernelBatch {
 public:
  explicit KernelBatch(Gpu& gpu) : gpu_(gpu) {}

  // Where the driver's handle of the kernel will be after load(), and for as long as the process lives.
  // Throws DTypeError if it needs a dtype that the device lacks.
  void* const* add(const Call& call);
  void load() const;
  // All the kernels, to follow a prelude.
  std::string text() const;

 private:
  Gpu& gpu_;
  std::map<std::string, std::string> texts_;  // by name
};

// The call's text, with a name that follows from it.
std::string named_text(const Call& call);

}  // namespace lisse::gpu
