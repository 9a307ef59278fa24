#include "compiler/fuse/elements.h"

#include <algorithm>

#include "ir/constant.h"

namespace lisse {

int Elements::buffer_for(TensorId tensor) {
  auto found = std::find(buffers_.begin(), buffers_.end(), tensor);
  if (found == buffers_.end()) found = buffers_.insert(found, tensor);
  return static_cast<int>(found - buffers_.begin());
}

Index Elements::position(ValueId value, Expr offset) {
  return loops_.delinearize(offset, static_sizes(graph_.type(value).shape));
}

Expr Elements::element(ValueId value, const Index& at) {
  if (const auto defined = defined_.find(value); defined != defined_.end()) return defined->second;
  if (!roots_.is_inlined(value)) {
    const ArrayType& type = graph_.type(value);
    return loops_.load(buffer_for(tensor_of_(value)), type.dtype, loops_.linearize(at, static_sizes(type.shape)));
  }
  for (auto [known, end] = known_.equal_range(value); known != end; ++known) {
    if (known->second.at == at && known->second.guard == loops_.guard()) return known->second.expr;
  }
  const Expr expr = compute(value, at);
  known_.emplace(value, Known{at, loops_.guard(), expr});
  return expr;
}

std::vector<Operand> Elements::operands(const Node& node) {
  std::vector<Operand> operands;
  operands.reserve(node.inputs.size());
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    operands.emplace_back(graph_.type(node.inputs[i]), [this, &node, i](const Index& at) {
      const bool is_literal = at.empty() && constant_of(graph_, node.inputs[i]) != nullptr;
      return is_literal ? literal_operand(node, i) : element(node.inputs[i], at);
    });
  }
  return operands;
}

Expr Elements::compute(ValueId value, const Index& at) {
  const Node& node = *graph_.producer(value);
  return node.op->lower(loops_, operands(node), at, static_cast<int>(node.outputs.index_of(value)));
}

// Each use of a number is its own parameter, so that the kernel is the same when two uses happen to be equal.
Expr Elements::literal_operand(const Node& node, size_t operand) {
  Expr& expr = literals_[&node.inputs[operand]];
  if (expr.is_null()) {
    const Array& constant = *constant_of(graph_, node.inputs[operand]);
    expr = loops_.constant(constant.data(), constant.dtype());
  }
  return expr;
}

}  // namespace lisse
