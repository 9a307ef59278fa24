#include "transforms/split.h"

#include <algorithm>

#include "transforms/masks.h"

namespace lisse {

Arrays SplitTrace::process(const Primitive& op, Inputs in) {
  const TraceScope scope(*parent());
  if (std::none_of(in.begin(), in.end(), [&](const Array& array) { return owns(array); })) return op.bind(in);
  std::optional<Arrays> results = op.split(*this, in);
  return results ? std::move(*results) : record(op, in);
}

Mask SplitTrace::unknown(Inputs arrays) const {
  Mask mask;
  for (const Array& array : arrays) mask.push_back(owns(array));
  return mask;
}

Staged stage_linear(const std::function<Arrays(const Arrays&)>& f, Types arguments) {
  const auto trace = std::make_shared<SplitTrace>();
  const TraceRun run(*trace);
  Arrays inputs;
  for (const ArrayType& type : arguments) inputs.push_back(trace->new_input(type));
  return trace->finish(f(inputs));
}

std::shared_ptr<const SplitGraph> split_graph(const Graph& graph, const Mask& unknown_inputs, const Mask& forced) {
  return graph.derived<SplitGraph>("split" + to_string(unknown_inputs) + to_string(forced), [&] {
    const std::vector<ArrayType> types = graph.types(graph.inputs());
    SplitGraph result;
    const auto known_part = [&](const Arrays& known) {
      const auto trace = std::make_shared<SplitTrace>();
      const TraceRun run(*trace);
      Arrays unknown;
      for (const ArrayType& type : selected(types, unknown_inputs)) unknown.push_back(trace->new_input(type));
      const Arrays outputs = evaluate(graph, interleaved(unknown_inputs, unknown, known));
      for (size_t i = 0; i < outputs.size(); ++i) {
        result.unknown_outputs.push_back(trace->owns(outputs[i]) || is_set(forced, i));
      }
      const Staged rest = trace->finish(selected(outputs, result.unknown_outputs));
      result.unknown = rest.graph;
      return concatenated(selected(outputs, negated(result.unknown_outputs)), rest.captured);
    };
    result.known = stage_closed(known_part, selected(types, negated(unknown_inputs)));
    return result;
  });
}

}  // namespace lisse
