// Convolutions and attention by cuDNN.
#pragma once

#include <mutex>

#include "runtime/gpu/cuda.h"
#include "runtime/gpu/cudnn_api.h"

namespace lisse::gpu::cuda {

// Null if cuDNN isn't installed.
const DnnApi* dnn();
// Throws InternalError unless cuDNN's status is success.
void check_dnn(int status);
// Of a float, a bool or int32.
int dnn_code_of(DType dtype);

// Each plan is the first deterministic one that a heuristic offers. No timing chooses, so it is the same on every run.
class Dnn {
 public:
  // Null if cuDNN isn't there, or can't work with this driver.
  static std::unique_ptr<Dnn> open(const Context& context);
  Dnn(const Context& context, void* handle) : context_(context), handle_(handle) {}

  // See Driver.
  PlannedRoutine plan(const Convolution& convolution);
  PlannedRoutine plan(const Attention& attention);

 private:
  static constexpr size_t kMostWorkspaceBytes = size_t{1} << 30;

  // Makes `call` with the handle to itself, and in this thread's stream.
  Routine in_turn(Routine call);

  const Context& context_;
  void* handle_;
  std::mutex mutex_;
  std::vector<std::pair<Attention, PlannedRoutine>> attentions_;  // cuDNN compiles each, and layers repeat them
};

}  // namespace lisse::gpu::cuda
