#include "jit/segments.h"

#include <algorithm>
#include <unordered_map>

#include "ir/constant.h"
#include "ir/graph_copier.h"
#include "loops/structural.h"

namespace lisse {
namespace {

constexpr int64_t kLeastElementsToPutOff = 4096;
// Of a chain of nodes that is put off: an activation and its derivative, which take less time than to store them.
constexpr int kMostChainCost = 60;
constexpr int kLeastNodeCost = 3;         // which bounds the length of a chain
constexpr int64_t kMostViewedExcess = 4;  // a view may keep an array this many times its size

// The values that the roots and the effects need.
Mask needed_values(const Graph& graph, Mask needed) {
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const bool is_needed = node->op->has_effect() || std::any_of(node->outputs.begin(), node->outputs.end(),
                                                                 [&](ValueId output) { return needed[output]; });
    if (!is_needed) continue;
    for (const ValueId input : node->inputs) needed[input] = true;
    for (const ValueId output : node->outputs) needed[output] = true;
  }
  return needed;
}

bool runs(const Node& node, const Mask& needed) {
  return node.op->has_effect() || (!node.outputs.empty() && needed[node.outputs[0]]);
}

// The values that must be in memory whatever is put off, because a matrix product or the like reads them.
Mask stored_anyway(const Graph& graph, const Mask& needed) {
  Mask stored(graph.value_count());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const Lowering lowering = node->op->lowering();
    if (!runs(*node, needed) || lowering == Lowering::kPointwise || lowering == Lowering::kReduction) continue;
    if (lowering == Lowering::kView && !stored[node->outputs[0]]) continue;
    for (const ValueId input : node->inputs) stored[input] = true;
  }
  return stored;
}

int64_t size_of(const Graph& graph, ValueId value) { return element_count(graph.type(value).shape).value(); }

// For each value, the cost of the chain of nodes that makes it from values that are kept, or 0 if it is better
// computed now.
std::vector<int> chain_costs(const Graph& graph, const Mask& held, std::optional<ValueId> wanted) {
  const Mask stored = stored_anyway(graph, needed_values(graph, held));
  std::vector<int> costs(graph.value_count());
  for (const Node& node : graph.nodes()) {
    const Lowering lowering = node.op->lowering();
    if (node.outputs.size() != 1 || node.op->has_effect()) continue;
    const ValueId value = node.outputs[0];
    const int64_t size = size_of(graph, value);
    const bool can_fuse = lowering == Lowering::kConstant || lowering == Lowering::kView ||
                          (lowering == Lowering::kPointwise && !stored[value]);
    if (!can_fuse || value == wanted || (held[value] && size < kLeastElementsToPutOff)) continue;
    int dearest = 0;
    for (const ValueId input : node.inputs) {
      const bool may_keep = lowering == Lowering::kView && size_of(graph, input) / kMostViewedExcess <= size;
      const bool is_at_hand = costs[input] > 0 || held[input] || may_keep;
      dearest = std::max(dearest, is_at_hand ? costs[input] : kMostChainCost);
    }
    const int cost = dearest + std::max(node.op->cost(), kLeastNodeCost);
    if (cost <= kMostChainCost) costs[value] = cost;
  }
  return costs;
}

class SegmentCutter {
 public:
  explicit SegmentCutter(const Graph& recorded) : recorded_(recorded), copier_(recorded, graph_) {}

  void add_operand(ValueId value, const Array& operand, bool is_donated) {
    copier_.add_inputs({value});
    segment_.operands.push_back(operand);
    segment_.donated.push_back(is_donated);
  }

  void add_node(const Node& node) {
    if (node.op->lowering() != Lowering::kConstant || !lift(node)) copier_.copy(node);
  }

  Segment finish(Span<ValueId> outputs) {
    copier_.set_outputs(outputs);
    segment_.graph = std::make_shared<Graph>(std::move(graph_));
    return std::move(segment_);
  }

 private:
  // Equal constants share an operand, so that the compiler still finds their common subexpressions.
  bool lift(const Node& node) {
    const ValueId value = node.outputs[0];
    const Array& constant = *constant_of(recorded_, value);
    if (constant.ndim() == 0 && constant.dtype() != DType::key && is_structural(constant.item({nullptr}))) return false;
    for (auto [twin, end] = lifted_.equal_range(node.op->hash()); twin != end; ++twin) {
      if (!twin->second->op->equals(*node.op)) continue;
      copier_.name(node.outputs, copier_.names_of(twin->second->outputs));
      return true;
    }
    lifted_.emplace(node.op->hash(), &node);
    add_operand(value, constant, false);
    return true;
  }

  const Graph& recorded_;
  std::unordered_multimap<size_t, const Node*> lifted_;
  Graph graph_;
  GraphCopier copier_;
  Segment segment_;
};

}  // namespace

std::vector<Fate> choose_fates(const Graph& graph, const Mask& held, std::optional<ValueId> wanted, bool may_put_off) {
  const std::vector<int> chains = may_put_off ? chain_costs(graph, held, wanted) : std::vector<int>(held.size());
  std::vector<Fate> fates(held.size(), Fate::kDropped);
  Mask outlives = held;
  for (auto value = static_cast<ValueId>(held.size()); value-- > 0;) {
    if (!outlives[value]) continue;
    fates[value] = chains[value] > 0 ? Fate::kPutOff : Fate::kKept;
    if (fates[value] == Fate::kKept) continue;
    for (const ValueId input : graph.producer(value)->inputs) outlives[input] = true;
  }
  return fates;
}

Segment cut_segment(Recording recording, Span<ValueId> outputs, const Mask& spare) {
  const Graph& recorded = *recording.graph;
  Mask roots(recorded.value_count());
  for (const ValueId output : outputs) roots[output] = true;
  const Mask needed = needed_values(recorded, std::move(roots));
  SegmentCutter cutter(recorded);
  for (size_t i = 0; i < recorded.inputs().size(); ++i) {
    const ValueId input = recorded.inputs()[i];
    if (needed[input]) cutter.add_operand(input, recording.operands[i], spare[input]);
  }
  for (const Node& node : recorded.nodes()) {
    if (runs(node, needed)) cutter.add_node(node);
  }
  recording.operands.clear();  // now, so that the segment has the only handles on what it may overwrite
  return cutter.finish(outputs);
}

}  // namespace lisse
