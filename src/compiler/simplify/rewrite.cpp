#include "compiler/simplify/rewrite.h"

namespace lisse {

Arrays Rewriter::process(const Primitive& op, Inputs in) {
  for (const Rule rule : rules_) {
    if (std::optional<Arrays> results = rule(*this, op, in)) return std::move(*results);
  }
  return record(op, in);
}

GraphPtr rewrite(const Graph& graph, Span<Rule> rules) {
  const auto rewriter = std::make_shared<Rewriter>(rules);
  const TraceRun run(*rewriter);
  Arrays inputs;
  for (const ValueId input : graph.inputs()) inputs.push_back(rewriter->new_input(graph.type(input)));
  return rewriter->finish(evaluate(graph, inputs)).graph;
}

}  // namespace lisse
