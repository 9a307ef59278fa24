#include "compiler/simplify/splice.h"

#include <algorithm>

#include "ir/stage.h"

namespace lisse {
namespace {

// Copies nodes from one graph to the end of another. A value keeps the first name that it is given.
class Splicer {
 public:
  Splicer(const Graph& source, Graph& target) : source_(source), target_(target), names_(source.value_count(), kNone) {}

  bool is_named(ValueId value) const { return names_[value] != kNone; }

  ValueIds names_of(Span<ValueId> values) const {
    ValueIds names;
    for (const ValueId value : values) names.push_back(names_[value]);
    return names;
  }

  void name(Span<ValueId> values, Span<ValueId> names) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (!is_named(values[i])) names_[values[i]] = names[i];
    }
  }

  void add_inputs(Span<ValueId> values) {
    for (const ValueId value : values) name({value}, {target_.add_input(source_.type(value))});
  }

  void copy(const Node& node) {
    name(node.outputs,
         target_.add_node(node.op, names_of(node.inputs), source_.types(node.outputs), node.where).outputs);
  }

  void set_outputs(Span<ValueId> values) { target_.set_outputs(Span(names_of(values)).to_vector()); }

 private:
  static constexpr ValueId kNone = -1;

  const Graph& source_;
  Graph& target_;
  std::vector<ValueId> names_;
};

}  // namespace

GraphPtr extracted(const Graph& graph, Span<ValueId> inputs, Span<ValueId> outputs, bool with_effects) {
  const auto part = std::make_shared<Graph>();
  Splicer splicer(graph, *part);
  splicer.add_inputs(inputs);
  Mask needed(graph.value_count());
  for (const ValueId output : outputs) needed[output] = true;
  const auto is_lacking = [&](ValueId value) { return needed[value] && !splicer.is_named(value); };
  std::vector<const Node*> live;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!(with_effects && node->op->has_effect()) &&
        std::none_of(node->outputs.begin(), node->outputs.end(), is_lacking))
      continue;
    live.push_back(&*node);
    for (const ValueId input : node->inputs) needed[input] = true;
  }
  for (; !live.empty(); live.pop_back()) splicer.copy(*live.back());
  splicer.set_outputs(outputs);
  return part;
}

GraphPtr with_replacements(const GraphPtr& graph, const std::function<std::optional<Replacement>(const Node&)>& find) {
  const std::vector<Node>& nodes = graph->nodes();
  if (std::none_of(nodes.begin(), nodes.end(), [&](const Node& node) { return find(node).has_value(); })) return graph;
  const auto result = std::make_shared<Graph>();
  Splicer splicer(*graph, *result);
  splicer.add_inputs(graph->inputs());
  for (const Node& node : nodes) {
    const std::optional<Replacement> replacement = find(node);
    if (!replacement) {
      splicer.copy(node);
      continue;
    }
    const LocationScope scope(node.where);
    const GraphPtr part = stage_closed(replacement->compute, graph->types(replacement->operands));
    Splicer inner(*part, *result);
    inner.name(part->inputs(), splicer.names_of(replacement->operands));
    for (const Node& made : part->nodes()) inner.copy(made);
    splicer.name(node.outputs, inner.names_of(part->outputs()));
  }
  splicer.set_outputs(graph->outputs());
  return result;
}

}  // namespace lisse
