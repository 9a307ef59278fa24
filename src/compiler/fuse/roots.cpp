#include "compiler/fuse/roots.h"

#include <algorithm>

#include "compiler/fuse/attention.h"
#include "primitives/elementwise.h"
#include "primitives/mix.h"
#include "primitives/reduce.h"
#include "primitives/views.h"

namespace lisse {
namespace {

// Bounds the time to compile one kernel, and the depth of recursion over inlined operations.
constexpr int kMostInlinedWeight = 64;
// A reshape of a view may leave a division in every later index, and each takes much code.
constexpr int kRegroupingWeight = 7;
// An operation this cheap is repeated along a broadcast rather than stored and read back.
constexpr int kCheapCost = 2;
// An expression of positions and of broadcast operands alone, such as a causal mask or an outer product, is repeated
// in every user up to this cost.
constexpr int kFreeCost = 8;

bool is_function_of_index(const Node& node) {
  return node.op->lowering() == Lowering::kView || node.op->lowering() == Lowering::kPointwise;
}

// Whether the node is a reshape that does more than add or drop axes of size 1.
bool regroups_axes(const Graph& graph, const Node& node) {
  if (node.op->as<Reshape>() == nullptr) return false;
  const auto walked = [&](ValueId value) {
    Shape sizes;
    for (const Dim size : graph.type(value).shape) {
      if (size != 1) sizes.push_back(size);
    }
    return sizes;
  };
  return walked(node.inputs[0]) != walked(node.outputs[0]);
}

// How a value is wanted by the roots that it ends up in.
struct Demand {
  int uses = 0;
  bool repeated = false;    // some use reads each element many times
  bool multiplied = false;  // some use is an operand of a matrix product, which reads each block several times
  bool in_memory = false;
};

// For each value, its cost if it reads no array as large as itself, or else none but the graph's inputs; otherwise
// more than kFreeCost.
std::vector<int> costs_without_memory(const Graph& graph, bool but_for_inputs) {
  std::vector<int> costs(graph.value_count(), but_for_inputs ? 0 : kFreeCost + 1);
  for (const Node& node : graph.nodes()) {
    int cost = is_function_of_index(node) ? node.op->cost() : kFreeCost + 1;
    if (node.op->lowering() == Lowering::kConstant && (but_for_inputs || graph.type(node.outputs[0]).ndim() == 0))
      cost = 0;
    const bool broadcasts =
        !but_for_inputs && (node.op->as<Elementwise>() != nullptr || node.op->as<Broadcast>() != nullptr);
    for (const ValueId input : node.inputs) {
      if (broadcasts && size_of(graph, input) < size_of(graph, node.outputs[0])) continue;
      cost = std::min(cost + costs[input], kFreeCost + 1);
    }
    for (const ValueId output : node.outputs) costs[output] = cost;
  }
  return costs;
}

// Its operand is the smaller to store and to read.
bool widens(const Graph& graph, const Node& node) {
  return node.op->as<Convert>() != nullptr && is_inexact(graph.type(node.outputs[0]).dtype) &&
         itemsize(graph.type(node.outputs[0]).dtype) > itemsize(graph.type(node.inputs[0]).dtype);
}

}  // namespace

Roots::Roots(const Graph& graph)
    : graph_(graph), overwrites_(graph), is_root_(graph.nodes().size()), weights_(graph.nodes().size()) {
  mark_heavy(mark_shared());
}

bool Roots::is_inlined(ValueId value) const {
  const Node* node = graph_.producer(value);
  return node != nullptr && is_function_of_index(*node) && !is_root(*node);
}

// Users come first, so that an inlined node can pass on what is asked of it.
Mask Roots::mark_shared() {
  const std::vector<int> costs = costs_without_memory(graph_, false), from_inputs = costs_without_memory(graph_, true);
  std::vector<Demand> demands(graph_.value_count());
  Mask is_computed(graph_.nodes().size());
  for (const ValueId output : graph_.outputs()) demands[memory_source(graph_, output)].in_memory = true;
  for (size_t n = graph_.nodes().size(); n-- > 0;) {
    const Node& node = graph_.nodes()[n];
    const Lowering lowering = node.op->lowering();
    if (lowering == Lowering::kConstant) continue;
    Demand wanted;
    for (const ValueId output : node.outputs) {
      const Demand& demand = demands[output];
      wanted = {std::max(wanted.uses, demand.uses), wanted.repeated || demand.repeated,
                wanted.multiplied || demand.multiplied, wanted.in_memory || demand.in_memory};
    }
    is_root_[n] =
        !is_function_of_index(node) || wanted.in_memory || (wanted.uses > 0 && overwrites_.is_small_read(node));
    if (lowering == Lowering::kPointwise && !is_root_[n]) {
      const ValueId result = node.outputs[0];
      const bool repeats_work =
          wanted.uses > 1 || (wanted.repeated && node.op->cost() > kCheapCost && size_of(graph_, result) > 1);
      // A product computes a cheap operand as it packs it. Any other is better made once, with what it reads.
      const bool is_produced =
          widens(graph_, node) || node.op->as<Mix>() != nullptr || from_inputs[result] <= kFreeCost;
      is_root_[n] = (wanted.multiplied && (!is_produced || wanted.repeated)) ||
                    (repeats_work && costs[result] > kFreeCost && !widens(graph_, node));
    }
    if (is_root_[n]) wanted = {.uses = 1, .multiplied = lowering == Lowering::kContraction};
    is_computed[n] = wanted.uses > 0;

    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      if (needs_in_memory(node, i)) {
        demands[operand_memory(graph_, node, i)].in_memory = true;
        continue;
      }
      Demand& demand = demands[input];
      demand.uses = std::min(demand.uses + wanted.uses, 2);
      demand.multiplied = demand.multiplied || wanted.multiplied;
      demand.repeated = demand.repeated || wanted.repeated ||
                        (is_function_of_index(node) && size_of(graph_, input) < size_of(graph_, node.outputs[0]));
    }
  }
  return is_computed;
}

void Roots::mark_heavy(const Mask& is_computed) {
  for (size_t n = 0; n < graph_.nodes().size(); ++n) {
    if (!is_computed[n]) continue;
    const Node& node = graph_.nodes()[n];
    weights_[n] = 1 + std::min(node.op->cost(), 64) / 8;
    if (regroups_axes(graph_, node) && is_inlined(node.inputs[0])) weights_[n] += kRegroupingWeight;
    for (const ValueId input : node.inputs) {
      if (is_inlined(input)) weights_[n] += weight(*graph_.producer(input));
    }
    if (weights_[n] > kMostInlinedWeight) is_root_[n] = true;
  }
}

int64_t size_of(const Graph& graph, ValueId value) { return element_count(graph.type(value).shape).value(); }

ValueId memory_source(const Graph& graph, ValueId value) {
  for (const Node* node = graph.producer(value); node != nullptr && node->inputs.size() == 1;
       node = graph.producer(value)) {
    if (!node->op->keeps_layout({&graph.type(node->inputs[0]), 1})) break;
    value = node->inputs[0];
  }
  return value;
}

ValueId operand_memory(const Graph& graph, const Node& node, size_t operand) {
  const std::optional<PlacedAttention> attention = place_attention(graph, node);
  return memory_source(graph, attention ? attention->sources[operand] : node.inputs[operand]);
}

bool needs_in_memory(const Node& node, size_t operand) {
  const Lowering lowering = node.op->lowering();
  return lowering == Lowering::kHost ||
         (lowering == Lowering::kUpdate && operand == 0 && node.op->as<Cumulative>() == nullptr);
}

}  // namespace lisse
