// Giving a thread several neighbouring elements, which it loads and stores at once.
#pragma once

#include "compiler/gpu/values.h"

namespace lisse::gpu {

class Vectors {
 public:
  // `sizes` has the number of elements in each of the kernel's buffers.
  Vectors(const Kernel& kernel, const Ints& sizes);

  // Along the last axis: 4, or 1 if vectors would gain nothing.
  int lanes() const { return lanes_; }
  // For each lane from the position of `first` on: computes the `wanted` expressions, calls `use`, and makes the
  // stores.
  void visit(const Values& first, Span<ExprId> wanted, Span<Store> stores,
             const std::function<void(Values&)>& use = {}) const;

 private:
  bool is_aligned(int buffer, DType dtype, ExprId offset) const;
  bool is_vector(const ExprNode& load) const;
  bool is_vector(const Store& store) const;

  const Kernel& kernel_;
  Ints sizes_;
  std::vector<bool> varies_;  // along the last axis
  int lanes_ = 1;
};

}  // namespace lisse::gpu
