#include "ir/graph_copier.h"

#include <algorithm>

#include "base/error.h"

namespace lisse {

ValueIds GraphCopier::names_of(Span<ValueId> values) const {
  ValueIds names;
  for (const ValueId value : values) {
    ensure(is_named(value), "a value is copied before its uses");
    names.push_back(names_[value]);
  }
  return names;
}

void GraphCopier::name(Span<ValueId> values, Span<ValueId> names) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (!is_named(values[i])) names_[values[i]] = names[i];
  }
}

void GraphCopier::add_inputs(Span<ValueId> values) {
  for (const ValueId value : values) name({value}, {target_.add_input(source_.type(value))});
}

void GraphCopier::copy(const Node& node) {
  // A node's results are numbered in a row.
  const Types types = node.outputs.empty() ? Types() : Types(&source_.type(node.outputs[0]), node.outputs.size());
  name(node.outputs, target_.add_node(node.op, names_of(node.inputs), types, node.where).outputs);
}

void GraphCopier::set_outputs(Span<ValueId> values) { target_.set_outputs(Span(names_of(values)).to_vector()); }

GraphPtr extracted(const Graph& graph, Span<ValueId> inputs, Span<ValueId> outputs, bool with_effects) {
  const auto part = std::make_shared<Graph>();
  GraphCopier copier(graph, *part);
  copier.add_inputs(inputs);
  Mask needed(graph.value_count());
  for (const ValueId output : outputs) needed[output] = true;
  const auto is_lacking = [&](ValueId value) { return needed[value] && !copier.is_named(value); };
  std::vector<const Node*> live;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!(with_effects && node->op->has_effect()) &&
        std::none_of(node->outputs.begin(), node->outputs.end(), is_lacking))
      continue;
    live.push_back(&*node);
    for (const ValueId input : node->inputs) needed[input] = true;
  }
  for (; !live.empty(); live.pop_back()) copier.copy(*live.back());
  copier.set_outputs(outputs);
  return part;
}

}  // namespace lisse
