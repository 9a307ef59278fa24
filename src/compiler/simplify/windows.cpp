#include <algorithm>

#include "compiler/simplify/passes.h"
#include "compiler/simplify/rewrite.h"
#include "primitives/sliding.h"

namespace lisse {
namespace {

std::optional<Arrays> expand(Rewriter& /*graph*/, const Primitive& op, Inputs in) {
  const auto* windowed = op.as<WindowPrimitive>();
  return windowed == nullptr ? std::nullopt : std::optional(Arrays{windowed->expand(in)});
}

}  // namespace

GraphPtr expand_windows(const GraphPtr& graph) {
  const auto remains = [](const Node& node) { return node.op->lowering() == Lowering::kInlined; };
  return std::any_of(graph->nodes().begin(), graph->nodes().end(), remains) ? rewrite(*graph, {expand}) : graph;
}

}  // namespace lisse
