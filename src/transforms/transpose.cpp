#include "transforms/transpose.h"

#include <algorithm>

#include "base/scopes.h"
#include "ir/stage.h"
#include "primitives/rules.h"
#include "transforms/masks.h"

namespace lisse {
namespace {

Arrays values_at(const Arrays& values, const ValueIds& ids) {
  Arrays found;
  found.reserve(ids.size());
  for (const ValueId id : ids) found.push_back(values[id]);
  return found;
}

// Computes the values that don't depend on a linear input, and returns the other nodes.
std::vector<const Node*> run_known(const Graph& graph, Arrays& values) {
  std::vector<const Node*> linear;
  for (const Node& node : graph.nodes()) {
    if (std::any_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) { return values[id].is_null(); })) {
      linear.push_back(&node);
      continue;
    }
    Arrays results = evaluate(node, values_at(values, node.inputs));
    for (size_t i = 0; i < results.size(); ++i) values[node.outputs[i]] = std::move(results[i]);
  }
  return linear;
}

}  // namespace

Arrays run_transposed(const Graph& graph, Inputs known, Inputs cotangents) {
  Arrays values(graph.value_count()), sums(graph.value_count());
  for (size_t i = 0; i < known.size(); ++i) values[graph.inputs()[i]] = known[i];
  const std::vector<const Node*> linear = run_known(graph, values);

  const auto accumulate = [&](ValueId id, const Array& cotangent) {
    if (values[id].is_null()) sums[id] = add_tangents(sums[id], cotangent);
  };
  for (size_t i = 0; i < cotangents.size(); ++i) accumulate(graph.outputs()[i], cotangents[i]);
  for (auto node = linear.rbegin(); node != linear.rend(); ++node) {
    const auto& [op, inputs, outputs, where] = **node;
    Arrays incoming;
    for (const ValueId output : outputs) incoming.push_back(std::move(sums[output]));
    if (std::all_of(incoming.begin(), incoming.end(), [](const Array& sum) { return sum.is_null(); })) continue;
    const LocationScope scope(in_backward_pass(where));
    const Arrays outgoing = op->transpose(incoming, values_at(values, inputs), graph.types(inputs));
    for (size_t i = 0; i < inputs.size(); ++i) accumulate(inputs[i], outgoing[i]);
  }
  Arrays results;
  for (const ValueId input : graph.inputs()) results.push_back(sums[input]);
  return results;
}

std::shared_ptr<const TransposedGraph> transpose_graph(const Graph& graph, const Mask& known_inputs,
                                                       const Mask& nonzero_outputs, const Mask& forced) {
  const std::string key = "transpose" + to_string(known_inputs) + to_string(nonzero_outputs) + to_string(forced);
  return graph.derived<TransposedGraph>(key, [&] {
    const std::vector<ArrayType> types = graph.types(graph.inputs()), known = selected(types, known_inputs);
    TransposedGraph result;
    const auto backward = [&](const Arrays& arguments) {
      const Inputs in(arguments);
      Arrays cotangents = run_transposed(graph, interleaved(known_inputs, in.first(known.size())),
                                         interleaved(nonzero_outputs, in.from(known.size())));
      for (size_t i = 0; i < cotangents.size(); ++i) {
        if (is_set(forced, i)) cotangents[i] = or_zeros(cotangents[i], types[i]);
      }
      result.nonzero_inputs = non_null(cotangents);
      return selected(cotangents, result.nonzero_inputs);
    };
    result.graph = stage_closed(backward, concatenated(known, selected(graph.types(graph.outputs()), nonzero_outputs)));
    return result;
  });
}

}  // namespace lisse
