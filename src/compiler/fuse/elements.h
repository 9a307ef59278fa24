// The expression for one element of a value, with everything that is inlined in it.
#pragma once

#include <unordered_map>

#include "compiler/fuse/roots.h"
#include "compiler/program.h"
#include "loops/builder.h"

namespace lisse {

// Builds the expressions of one kernel.
class Elements {
 public:
  // `tensor_of` gives the memory of a value that is neither inlined nor computed in this kernel.
  Elements(const Graph& graph, const Roots& roots, std::function<TensorId(ValueId)> tensor_of)
      : graph_(graph), roots_(roots), tensor_of_(std::move(tensor_of)) {}

  LoopBuilder& loops() { return loops_; }
  // The tensors that the kernel touches, in the order of its buffers.
  const std::vector<TensorId>& buffers() const { return buffers_; }
  int buffer_for(TensorId tensor);

  // The position of the element at `offset` in a value.
  Index position(ValueId value, Expr offset);
  Expr element(ValueId value, const Index& at);
  std::vector<Operand> operands(const Node& node);
  // Applies the lowering rule of the value's own operation.
  Expr compute(ValueId value, const Index& at);
  // Says that a root is computed in this kernel. Its users in the group read it only at that position.
  void define(ValueId value, Expr expr) { defined_[value] = expr; }

 private:
  struct Known {
    Index at;
    Expr guard, expr;
  };

  Expr literal_operand(const Node& node, size_t operand);

  const Graph& graph_;
  const Roots& roots_;
  std::function<TensorId(ValueId)> tensor_of_;
  LoopBuilder loops_;
  std::vector<TensorId> buffers_;
  std::unordered_map<ValueId, Expr> defined_;
  std::unordered_multimap<ValueId, Known> known_;
  std::unordered_map<const ValueId*, Expr> literals_;
};

}  // namespace lisse
