#include "compiler/simplify/passes.h"
#include "compiler/simplify/rewrite.h"
#include "primitives/elementwise.h"
#include "primitives/rules.h"
#include "primitives/windows.h"

namespace lisse {
namespace {

// The dtype that the operation must compute in, if that isn't the dtype of its operand 0.
std::optional<DType> working_dtype(const Primitive& op, const ArrayType& operand) {
  const DType dtype = operand.dtype;
  if (op.lowering() == Lowering::kContraction && !is_inexact(dtype) && itemsize(dtype) < 4) return int32;
  if (!is_half(dtype)) return std::nullopt;
  const auto* scatter = op.as<Scatter>();
  const bool computes = op.lowering() == Lowering::kReduction || op.lowering() == Lowering::kContraction ||
                        (op.lowering() == Lowering::kUpdate && (scatter == nullptr || scatter->combine())) ||
                        scalar_op_of(op).value_or(ScalarOp::kStopGradient) != ScalarOp::kStopGradient;
  return computes ? std::optional(float32) : std::nullopt;
}

std::optional<Arrays> widen(Rewriter& /*graph*/, const Primitive& op, Inputs in) {
  const std::optional<DType> wide = in.empty() ? std::nullopt : working_dtype(op, in[0].type());
  if (!wide) return std::nullopt;
  const DType narrow = in[0].dtype();
  Arrays operands;
  for (const Array& operand : in) operands.push_back(operand.dtype() == narrow ? cast(operand, {*wide}) : operand);
  const Array result = op.bind_one(operands);
  return Arrays{result.dtype() == wide ? cast(result, {narrow}) : result};
}

}  // namespace

GraphPtr widen_arithmetic(const GraphPtr& graph) {
  for (const Node& node : graph->nodes()) {
    if (!node.inputs.empty() && working_dtype(*node.op, graph->type(node.inputs[0]))) return rewrite(*graph, {widen});
  }
  return graph;
}

}  // namespace lisse
