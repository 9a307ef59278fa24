#include <algorithm>

#include "compiler/simplify/passes.h"
#include "compiler/simplify/rewrite.h"
#include "primitives/views.h"

namespace lisse {
namespace {

// A polynomial and a few operations round it take less time than to write an array and read it back.
constexpr int kMostCost = 48;

// Kernels don't fuse across these, so what is made before one and read after it goes through memory.
bool is_barrier(const Node& node) {
  return node.op->lowering() == Lowering::kContraction || node.op->lowering() == Lowering::kHost;
}

class Recomputer {
 public:
  explicit Recomputer(const Graph& graph) : graph_(graph), facts_(graph.value_count()) {
    mark_stored();
    find_anchors();
  }

  bool is_worthwhile() const {
    for (ValueId value = 0; value < std::ssize(facts_); ++value) {
      if (facts_[value].is_read_late && is_recomputed(value)) return true;
    }
    return false;
  }

  GraphPtr run() {
    for (const ValueId input : graph_.inputs()) facts_[input].first = result_.add_input(graph_.type(input));
    int epoch = 0;
    for (const Node& node : graph_.nodes()) {
      ValueIds inputs;
      for (const ValueId input : node.inputs)
        inputs.push_back(facts_[input].epoch < epoch ? recomputed(input) : facts_[input].first);
      const Node& copy = result_.add_node(node.op, std::move(inputs), graph_.types(node.outputs), node.where);
      for (size_t i = 0; i < node.outputs.size(); ++i) facts_[node.outputs[i]].first = copy.outputs[i];
      epoch += is_barrier(node) ? 1 : 0;
    }
    std::vector<ValueId> outputs;
    for (const ValueId output : graph_.outputs()) outputs.push_back(facts_[output].first);
    result_.set_outputs(std::move(outputs));
    return remove_dead_code(std::make_shared<const Graph>(std::move(result_)));
  }

 private:
  struct Facts {
    bool is_stored = false;  // whatever this pass does
    bool is_read_late = false;
    int epoch = 0;                    // the barriers before it
    ValueId anchor = -1;              // the only array of its size that it is computed from
    int cost = 0;                     // of the longest way from there
    size_t late_bytes = 0;            // of an anchor: those of each element of what is read late, and computed from it
    ValueId first = -1, second = -1;  // in the new graph
  };

  void mark_stored() {
    for (const ValueId input : graph_.inputs()) facts_[input].is_stored = true;
    for (const ValueId output : graph_.outputs()) facts_[output].is_stored = true;
    for (const Node& node : graph_.nodes()) {
      if (is_elementwise(*node.op) || node.op->lowering() == Lowering::kReduction) continue;
      for (const ValueId input : node.inputs) facts_[input].is_stored = true;
    }
  }

  void find_anchors() {
    int epoch = 0;
    for (const Node& node : graph_.nodes()) {
      for (const ValueId input : node.inputs) {
        Facts& read = facts_[input];
        if (read.epoch == epoch || std::exchange(read.is_read_late, true) || read.is_stored) continue;
        facts_[anchor_of(input)].late_bytes += itemsize(graph_.type(input).dtype);
      }
      epoch += is_barrier(node) ? 1 : 0;
      for (const ValueId output : node.outputs) facts_[output].epoch = epoch;
      if (is_elementwise(*node.op) && !facts_[node.outputs[0]].is_stored) find_anchor(node);
    }
  }

  void find_anchor(const Node& node) {
    const Shape& shape = graph_.type(node.outputs[0]).shape;
    ValueId anchor = -1;
    int cost = 0;
    for (const ValueId input : node.inputs) {
      if (shape.empty() || graph_.type(input).shape != shape) continue;
      if (anchor >= 0 && anchor != anchor_of(input)) return;
      anchor = anchor_of(input);
      cost = std::max(cost, facts_[input].cost);
    }
    cost += std::max(node.op->cost(), 1);
    if (anchor < 0 || cost > kMostCost) return;
    facts_[node.outputs[0]].anchor = anchor;
    facts_[node.outputs[0]].cost = cost;
  }

  ValueId anchor_of(ValueId value) const { return facts_[value].anchor < 0 ? value : facts_[value].anchor; }

  bool is_recomputed(ValueId value) const {
    const ValueId anchor = facts_[value].anchor;
    return anchor >= 0 && facts_[anchor].late_bytes > itemsize(graph_.type(anchor).dtype);
  }

  // kMostCost bounds the depth of this recursion.
  ValueId recomputed(ValueId value) {
    if (!is_recomputed(value)) return facts_[value].first;
    if (facts_[value].second >= 0) return facts_[value].second;
    const Node& node = *graph_.producer(value);
    ValueIds inputs;
    for (const ValueId input : node.inputs)
      inputs.push_back(input == facts_[value].anchor ? behind_barrier(input, node.where) : recomputed(input));
    return facts_[value].second =
               result_.add_node(node.op, std::move(inputs), {graph_.type(value)}, node.where).outputs[0];
  }

  // Else fusion would put the second computation back with the first.
  ValueId behind_barrier(ValueId anchor, Location where) {
    Facts& facts = facts_[anchor];
    if (facts.second < 0)
      facts.second = result_.add_node(make_op<Barrier>(), {facts.first}, {graph_.type(anchor)}, where).outputs[0];
    return facts.second;
  }

  const Graph& graph_;
  std::vector<Facts> facts_;
  Graph result_;
};

}  // namespace

GraphPtr recompute_cheap_values(const GraphPtr& graph) {
  if (std::count_if(graph->nodes().begin(), graph->nodes().end(), is_barrier) < 2) return graph;
  Recomputer recomputer(*graph);
  return recomputer.is_worthwhile() ? recomputer.run() : graph;
}

}  // namespace lisse
