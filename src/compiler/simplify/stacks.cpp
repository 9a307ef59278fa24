// Passing less from one scan to another.

#include <algorithm>

#include "compiler/simplify/passes.h"
#include "compiler/simplify/splice.h"
#include "ir/graph_copier.h"
#include "ir/stage.h"
#include "primitives/elementwise.h"
#include "transforms/control/primitives.h"
#include "transforms/control/rewire.h"
#include "transforms/masks.h"

namespace lisse {
namespace {

// This much arithmetic takes less time than writing an element to a stack and reading it back.
constexpr int kMostRepeatedCost = 6;

// The slices of a scan that one earlier scan stacked.
struct Handover {
  const Graph* body = nullptr;  // of the earlier scan
  std::vector<ValueId> values;  // in that body
  Positions operands;           // of the later scan
};

Handover handover_to(const Graph& graph, const Node& node, const Scan& scan) {
  Handover handover;
  const Node* source = nullptr;
  for (size_t i = scan.consts() + scan.carries(); i < node.inputs.size(); ++i) {
    const Node* producer = graph.producer(node.inputs[i]);
    const auto* earlier = producer != nullptr ? producer->op->as<Scan>() : nullptr;
    if (earlier == nullptr || (source != nullptr && producer != source)) continue;
    const size_t result = producer->outputs.index_of(node.inputs[i]);
    if (result < earlier->carries()) continue;
    source = producer;
    handover.body = earlier->body().get();
    handover.values.push_back(handover.body->outputs()[result]);
    handover.operands.push_back(i);
  }
  return handover;
}

// Marks those of the values that follow cheaply from the others.
Mask cheaply_derived(const Graph& body, const std::vector<ValueId>& values) {
  constexpr int kTooCostly = kMostRepeatedCost + 1;
  Mask is_passed(body.value_count()), is_derived(body.value_count());
  std::vector<int> costs(body.value_count(), kTooCostly);
  for (const ValueId value : values) {
    is_passed[value] = true;
    costs[value] = 0;
  }
  for (const Node& node : body.nodes()) {
    const Lowering lowering = node.op->lowering();
    if (lowering != Lowering::kConstant && lowering != Lowering::kView && !scalar_op_of(*node.op)) continue;
    int cost = lowering == Lowering::kConstant ? 0 : node.op->cost();
    for (const ValueId input : node.inputs) cost = std::min(cost + costs[input], kTooCostly);
    const ValueId result = node.outputs[0];
    is_derived[result] = is_passed[result] && cost < kTooCostly;
    if (is_derived[result] || !is_passed[result]) costs[result] = cost;
  }
  Mask derived;
  for (const ValueId value : values) derived.push_back(is_derived[value]);
  return derived;
}

std::optional<Replacement> with_fewer_slices(const Graph& graph, const Node& node) {
  const auto* scan = node.op->as<Scan>();
  const Handover handover = scan != nullptr ? handover_to(graph, node, *scan) : Handover();
  if (handover.body == nullptr) return std::nullopt;
  const Mask derived = cheaply_derived(*handover.body, handover.values);
  if (count_set(derived) == 0) return std::nullopt;
  Mask is_kept(node.inputs.size(), true);
  for (const size_t operand : selected(handover.operands, derived)) is_kept[operand] = false;

  const auto body = [=](const Arrays& kept) {
    Arrays all = interleaved(is_kept, kept), sources;
    for (const size_t operand : selected(handover.operands, negated(derived))) sources.push_back(all[operand]);
    const GraphPtr derive =
        extracted(*handover.body, selected(handover.values, negated(derived)), selected(handover.values, derived));
    return evaluate(*scan->body(), interleaved(is_kept, kept, evaluate(*derive, sources)));
  };
  const std::vector<ValueId> operands = selected(node.inputs, is_kept);
  return Replacement{{operands.begin(), operands.end()}, [=](const Arrays& in) {
                       const Graph& old = *scan->body();
                       return make_op<Scan>(stage_closed(body, old.types(selected(old.inputs(), is_kept))),
                                            scan->consts(), scan->carries(), scan->length(), scan->reverse())
                           ->bind(in);
                     }};
}

}  // namespace

GraphPtr recompute_cheap_slices(const GraphPtr& graph) {
  const GraphPtr changed = with_replacements(graph, [&](const Node& node) { return with_fewer_slices(*graph, node); });
  return changed == graph ? graph : without_unused(*changed);
}

}  // namespace lisse
