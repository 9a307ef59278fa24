#include "compiler/simplify/rewrite.h"

#include "ir/constant.h"
#include "primitives/elementwise.h"

namespace lisse {

Arrays Rewriter::process(const Primitive& op, Inputs in) {
  for (const Rule rule : rules_) {
    if (std::optional<Arrays> results = rule(*this, op, in)) return std::move(*results);
  }
  return record(op, in);
}

GraphPtr Rewriter::replay(const Graph& graph) {
  const TraceRun run(*this);
  std::vector<int> uses(graph.value_count());
  for (const ValueId output : graph.outputs()) ++uses[output];
  for (const Node& node : graph.nodes()) {
    for (const ValueId input : node.inputs) ++uses[input];
  }
  Arrays values(graph.value_count()), found;
  const auto values_at = [&](Span<ValueId> ids) -> Inputs {
    found.clear();
    for (const ValueId id : ids) found.push_back(values[id]);
    return found;
  };
  for (const ValueId input : graph.inputs()) values[input] = new_input(graph.type(input));
  for (const Node& node : graph.nodes()) {
    if (node.op->lowering() == Lowering::kConstant) {
      values[node.outputs[0]] = *constant_of(graph, node.outputs[0]);
      continue;
    }
    Arrays results = evaluate(node, values_at(node.inputs));
    // Freed while they are in cache, tracers leave the heap small. Shared ones stay, since shared_ knows their address.
    for (const ValueId input : node.inputs) {
      if (uses[input] == 1) values[input] = {};
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (uses[node.outputs[i]] > 1) shared_.insert(results[i].state());
      values[node.outputs[i]] = std::move(results[i]);
    }
  }
  return finish(values_at(graph.outputs())).graph;
}

bool is_elementwise(const Primitive& op) {
  return op.as<Elementwise>() != nullptr || op.as<Convert>() != nullptr || op.name() == "inverse_power";
}

GraphPtr rewrite(const Graph& graph, Span<Rule> rules) { return std::make_shared<Rewriter>(rules)->replay(graph); }

}  // namespace lisse
