// The passes that only drop or splice nodes.

#include <algorithm>

#include "base/hash.h"
#include "base/id_table.h"
#include "compiler/simplify/passes.h"
#include "compiler/simplify/rewrite.h"
#include "transforms/call.h"

namespace lisse {
namespace {

// Copies chosen nodes of a graph into a new one.
class GraphCopier {
 public:
  explicit GraphCopier(const Graph& source) : source_(source), renamed_(source.value_count()) {
    for (const ValueId input : source.inputs()) renamed_[input] = copy_.add_input(source.type(input));
  }

  const Graph& copy() const { return copy_; }

  ValueIds inputs_of(const Node& node) const {
    ValueIds inputs;
    for (const ValueId input : node.inputs) inputs.push_back(renamed_[input]);
    return inputs;
  }

  void keep(const Node& node) {
    // A node's results are numbered in a row.
    const Types types = node.outputs.empty() ? Types() : Types(&source_.type(node.outputs[0]), node.outputs.size());
    replace(node, copy_.add_node(node.op, inputs_of(node), types, node.where));
  }

  void replace(const Node& node, const Node& copied) {
    for (size_t i = 0; i < node.outputs.size(); ++i) renamed_[node.outputs[i]] = copied.outputs[i];
  }

  GraphPtr finish() {
    std::vector<ValueId> outputs;
    for (const ValueId output : source_.outputs()) outputs.push_back(renamed_[output]);
    copy_.set_outputs(std::move(outputs));
    return std::make_shared<Graph>(std::move(copy_));
  }

 private:
  const Graph& source_;
  Graph copy_;
  std::vector<ValueId> renamed_;
};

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
  GraphCopier copier(*graph);
  IdTable seen;
  for (const Node& node : graph->nodes()) {
    const ValueIds inputs = copier.inputs_of(node);
    size_t hash = node.op->hash();
    for (const ValueId input : inputs) hash = hash_combine(hash, input);
    const std::vector<Node>& kept = copier.copy().nodes();
    const int32_t twin =
        seen.find(hash, [&](int32_t id) { return kept[id].inputs == inputs && kept[id].op->equals(*node.op); });
    if (twin != IdTable::kNone) {
      copier.replace(node, kept[twin]);
      continue;
    }
    if (!node.op->has_effect()) seen.insert(hash, static_cast<int32_t>(kept.size()));
    copier.keep(node);
  }
  return copier.finish();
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
  GraphCopier copier(*graph);
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (live[i]) copier.keep(nodes[i]);
  }
  return copier.finish();
}

}  // namespace lisse
