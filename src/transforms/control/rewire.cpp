#include "transforms/control/rewire.h"

#include <algorithm>

#include "ir/graph_copier.h"
#include "ir/stage.h"
#include "ir/verifier.h"
#include "transforms/control/primitives.h"
#include "transforms/masks.h"

namespace lisse {
namespace {

struct Liveness {
  Mask values;
  std::vector<std::optional<ControlFlow::Needs>> nodes;  // empty for a dead one
};

Liveness find_live(const Graph& graph, const Positions& outputs) {
  Liveness live{Mask(graph.value_count()), {}};
  live.nodes.resize(graph.nodes().size());
  for (const size_t output : outputs) live.values[graph.outputs()[output]] = true;
  for (size_t n = graph.nodes().size(); n-- > 0;) {
    const Node& node = graph.nodes()[n];
    Mask wanted;
    for (const ValueId output : node.outputs) wanted.push_back(live.values[output]);
    if (count_set(wanted) == 0 && !node.op->has_effect()) continue;
    const auto* flow = node.op->as<ControlFlow>();
    const ControlFlow::Needs& needs = live.nodes[n].emplace(
        flow != nullptr ? flow->needs(wanted)
                        : ControlFlow::Needs{Mask(node.inputs.size(), true), Mask(wanted.size(), true)});
    for (const ValueId input : selected(node.inputs, needs.operands)) live.values[input] = true;
  }
  return live;
}

Op without_effects(const Op& op) {
  if (const auto* inlined = op->as<InlinedPrimitive>())
    return inlined->with_body(without_effects(graphs_of(*op).at(0)));
  if (op->as<ControlFlow>() == nullptr && op->as<Call>() == nullptr) return op;
  const Attributes attributes = op->attributes();
  Attributes quiet;
  for (const Attribute& attribute : attributes.items()) {
    const auto* graph = std::get_if<GraphPtr>(&attribute.value);
    quiet.add(graph == nullptr ? attribute : Attribute(attribute.name, without_effects(*graph)));
  }
  return find_primitive(op->name())->make(quiet);
}

class EffectDropper final : public StageTrace {
 public:
  EffectDropper() : StageTrace(nullptr) {}

  Arrays process(const Primitive& op, Inputs in) override {
    if (!op.has_effect()) return record(op, in);
    return op.infer(types_of(in)).empty() ? Arrays() : record(*without_effects(op.shared_from_this()), in);
  }
};

}  // namespace

Positions positions_below(size_t count) { return positions_of(Mask(count, true)); }

Positions positions_of(const Mask& mask) {
  Positions positions;
  for (size_t i = 0; i < mask.size(); ++i) {
    if (mask[i]) positions.push_back(i);
  }
  return positions;
}

Mask either(Mask first, const Mask& second) {
  for (const size_t i : positions_of(second)) first[i] = true;
  return first;
}

Mask part_of(const Mask& mask, size_t start, size_t count) {
  Mask part(count);
  for (size_t i = 0; i < count; ++i) part[i] = mask[start + i];
  return part;
}

std::optional<size_t> forwarded_input(const Graph& graph, size_t output) {
  const ValueId value = graph.outputs()[output];
  if (graph.producer(value) != nullptr) return std::nullopt;
  return std::find(graph.inputs().begin(), graph.inputs().end(), value) - graph.inputs().begin();
}

Mask needed_inputs(const Graph& graph, const Mask& wanted) {
  return *graph.derived<Mask>("needed" + to_string(wanted), [&] {
    const Liveness live = find_live(graph, positions_of(wanted));
    Mask needed;
    for (const ValueId input : graph.inputs()) needed.push_back(live.values[input]);
    return needed;
  });
}

GraphPtr rewired(const Graph& graph, const Positions& inputs, const Positions& outputs) {
  const Liveness live = find_live(graph, outputs);
  const auto copy = std::make_shared<Graph>();
  GraphCopier copier(graph, *copy);
  for (const size_t input : inputs) copier.add_inputs({graph.inputs()[input]});
  for (size_t n = 0; n < graph.nodes().size(); ++n) {
    if (!live.nodes[n]) continue;
    const Node& node = graph.nodes()[n];
    const ControlFlow::Needs& needs = *live.nodes[n];
    if (count_set(needs.operands) == node.inputs.size() && count_set(needs.results) == node.outputs.size()) {
      copier.copy(node);
      continue;
    }
    const std::vector<ValueId> results = selected(node.outputs, needs.results);
    const Node& pruned =
        copy->add_node(node.op->as<ControlFlow>()->pruned(needs),
                       copier.names_of(selected(node.inputs, needs.operands)), graph.types(results), node.where);
    copier.name(results, pruned.outputs);
  }
  std::vector<ValueId> values;
  for (const size_t output : outputs) values.push_back(graph.outputs()[output]);
  copier.set_outputs(values);
  return copy;
}

GraphPtr with_outputs(const Graph& graph, const Positions& outputs) {
  return rewired(graph, positions_below(graph.inputs().size()), outputs);
}

GraphPtr without_unused(const Graph& graph) { return with_outputs(graph, positions_below(graph.outputs().size())); }

GraphPtr without_effects(const GraphPtr& graph) {
  if (!graph->has_effect()) return graph;
  return *graph->derived<GraphPtr>("without effects", [&] {
    const auto trace = std::make_shared<EffectDropper>();
    const TraceRun run(*trace);
    Arrays inputs;
    for (const ValueId input : graph->inputs()) inputs.push_back(trace->new_input(graph->type(input)));
    return trace->finish(evaluate(*graph, inputs)).graph;
  });
}

Arrays apply_traced(Inputs operands, const flat::Function& f) {
  return evaluate(*without_unused(*stage_closed(f, types_of(operands))), operands);
}

}  // namespace lisse
