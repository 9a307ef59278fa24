// Describing a graph of operations to cuDNN, which runs it fused if it is one that an engine knows.
#pragma once

#include "runtime/gpu/cudnn.h"

namespace lisse::gpu::cuda {

class DnnGraph {
 public:
  // Thrown wherever cuDNN doesn't take the description.
  struct Refusal {};
  using Four = std::array<int64_t, 4>;

  struct Tensor {
    DType dtype = float32;
    Four sizes{1, 1, 1, 1};
    Four strides{};      // row-major, if they are left out
    int array = -1;      // of the routine; negative for a tensor that is never stored, or is a number
    int64_t offset = 0;  // in bytes
    void* descriptor = nullptr;

    // With the last two axes exchanged. It has no descriptor yet.
    Tensor transposed() const;
  };

  // Every operand and result must have come from one of these. A number is a float32, or an int32.
  Tensor add(Tensor tensor);
  Tensor number(DType dtype, double value);

  // Each gives its result. Sums are of float32.
  Tensor pointwise(int mode, Span<Tensor> operands, const Tensor& result, DType working = float32, int64_t axis = -1);
  // To a float32 that isn't stored, with the sizes of the first operand.
  Tensor pointwise(int mode, Span<Tensor> operands);
  Tensor product(const Tensor& left, const Tensor& right, const Tensor& result);
  Tensor reduce(int mode, const Tensor& operand, const Tensor& result);
  Tensor transpose(const Tensor& operand, DType dtype);

  // The routine's array number `workspace` has `reserved` bytes for the graph's own tensors, and then the engine's,
  // which may be up to `most_bytes`. Throws Refusal if there is no such engine.
  PlannedRoutine plan(void* handle, int workspace, int64_t reserved, int64_t most_bytes) &&;

 private:
  struct Argument {
    int64_t number;
    int array;
    int64_t offset;
    uint32_t bits;  // if there is no array
  };

  void* keep(Handle descriptor) { return kept_.emplace_back(std::move(descriptor)).get(); }
  Tensor add(Tensor tensor, std::optional<uint32_t> bits);

  std::vector<Handle> kept_;
  std::vector<void*> steps_;
  std::vector<Argument> arguments_;
  int64_t tensors_ = 0;
};

}  // namespace lisse::gpu::cuda
