// The passes that only drop or splice nodes.

#include <algorithm>

#include "base/hash.h"
#include "base/id_table.h"
#include "compiler/simplify/passes.h"
#include "compiler/simplify/rewrite.h"
#include "ir/graph_copier.h"
#include "transforms/call.h"

namespace lisse {
namespace {

std::optional<Arrays> inline_call(Rewriter& /*graph*/, const Primitive& op, Inputs in) {
  if (const auto* inlined = op.as<InlinedPrimitive>()) return inlined->expand(in);
  const auto* call = op.as<Call>();
  return call == nullptr ? std::nullopt : std::optional(evaluate(*call->body(), in));
}

}  // namespace

GraphPtr inline_calls(const GraphPtr& graph) {
  const auto is_call = [](const Node& node) { return node.op->lowering() == Lowering::kInlined; };
  return std::any_of(graph->nodes().begin(), graph->nodes().end(), is_call) ? rewrite(*graph, {inline_call}) : graph;
}

GraphPtr merge_common_nodes(const GraphPtr& graph) {
  if (graph->nodes().size() < 2) return graph;
  const auto result = std::make_shared<Graph>();
  GraphCopier copier(*graph, *result);
  copier.add_inputs(graph->inputs());
  IdTable seen;
  for (const Node& node : graph->nodes()) {
    const ValueIds inputs = copier.names_of(node.inputs);
    size_t hash = node.op->hash();
    for (const ValueId input : inputs) hash = hash_combine(hash, input);
    const std::vector<Node>& kept = result->nodes();
    const int32_t twin =
        seen.find(hash, [&](int32_t id) { return kept[id].inputs == inputs && kept[id].op->equals(*node.op); });
    if (twin != IdTable::kNone) {
      copier.name(node.outputs, kept[twin].outputs);
      continue;
    }
    if (!node.op->has_effect()) seen.insert(hash, static_cast<int32_t>(kept.size()));
    copier.copy(node);
  }
  copier.set_outputs(graph->outputs());
  return result;
}

GraphPtr remove_dead_code(const GraphPtr& graph) {
  const std::vector<Node>& nodes = graph->nodes();
  Mask needed(graph->value_count()), live(nodes.size());
  for (const ValueId output : graph->outputs()) needed[output] = true;
  for (size_t i = nodes.size(); i-- > 0;) {
    const Node& node = nodes[i];
    live[i] = node.op->has_effect() ||
              std::any_of(node.outputs.begin(), node.outputs.end(), [&](ValueId output) { return needed[output]; });
    if (!live[i]) continue;
    for (const ValueId input : node.inputs) needed[input] = true;
  }
  if (std::find(live.begin(), live.end(), false) == live.end()) return graph;
  const auto result = std::make_shared<Graph>();
  GraphCopier copier(*graph, *result);
  copier.add_inputs(graph->inputs());
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (live[i]) copier.copy(nodes[i]);
  }
  copier.set_outputs(graph->outputs());
  return result;
}

}  // namespace lisse
