// How a matrix product reads each of its operands.
#pragma once

#include "compiler/fuse/elements.h"
#include "compiler/fuse/nest.h"

namespace lisse {

// What it costs a kernel that memory isn't in order along its last axis: nothing, gathers, or a division in each lane.
enum class Disorder : uint8_t { kNone, kGathers, kDivides };
Disorder disorder_of(const Kernel& kernel);

// One operand of a dot_general, as a batch of matrices with a free index and a depth.
class Matrices {
 public:
  Matrices(const Graph& graph, const Node& dot, int number, std::function<Elements()> new_elements);

  int64_t batch() const { return batch_; }
  int64_t free() const { return free_; }
  int64_t depth() const { return depth_; }

  // The same operand, with the last axis of its depth taken first. Both operands must agree on that.
  Matrices with_last_depth_first() const;

  // The element at a row-major offset in (batch, free, depth), or else in (batch, depth, free).
  Expr element(Elements& elements, Expr offset, bool along_depth) const;

  struct Strided {
    TensorId tensor;
    MatrixView view;
  };
  // The operand as strides into memory, through any views, if it is that.
  std::optional<Strided> strided() const;

  struct Produced {
    Kernel kernel;                  // as a BlockKernel
    std::vector<TensorId> tensors;  // its buffers from number 1 on
    MatrixView view;                // of a block
  };
  // A kernel that computes blocks of the operand, of up to `width` by `depth`, along whichever index reads memory in
  // order. There is none if both would divide at every element.
  std::optional<Produced> produced(int64_t width, int64_t depth) const;

 private:
  Produced produced_along(bool along_depth, int64_t block_stride) const;

  const Graph& graph_;
  ValueId value_;
  Axes batch_axes_, free_axes_, depth_axes_;
  int64_t batch_, free_, depth_;
  std::function<Elements()> new_elements_;
};

}  // namespace lisse
