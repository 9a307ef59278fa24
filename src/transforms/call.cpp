#include "transforms/call.h"

#include <algorithm>

#include "base/format.h"
#include "transforms/batch.h"
#include "transforms/control/rewire.h"
#include "transforms/jvp.h"
#include "transforms/masks.h"
#include "transforms/split.h"
#include "transforms/transpose.h"

namespace lisse {
namespace {

const RegisterPrimitives kCallPrimitives({
    {"call", [](const Attributes& a) { return make_op<Call>(a.graph("body")); }, PrimitiveEntry::kAnyOperands,
     "call{body=graph(%0: f32[3], %1: f32[3]) {\n%2: f32[3] = mul %0 %1\n%3: f32[3] = sin %2\nreturn %3 %1\n}} f32[3] "
     "f32[3]"},
});

}  // namespace

DimRule GraphPrimitive::dims(Types in) const {
  DimRule rule;
  for (const ArrayType& type : in) rule.operand(rule.factors(type.shape));
  for (const ArrayType& type : infer(in)) rule.result(rule.factors(type.shape));
  return rule;
}

void GraphPrimitive::require_inputs(const Graph& graph, Types in) const {
  bool fits = in.size() == graph.inputs().size();
  for (size_t i = 0; fits && i < in.size(); ++i) {
    const ArrayType& expected = graph.type(graph.inputs()[i]);
    fits = in[i].dtype == expected.dtype && in[i].shape == expected.shape;
  }
  if (fits) return;
  throw ShapeError(fmt::format("{} has a graph that takes {}, but got {}", name(),
                               describe(graph.types(graph.inputs())), describe(in)));
}

std::vector<ArrayType> Call::infer(Types in) const {
  require_inputs(*body_, in);
  return body_->types(body_->outputs());
}

Duals Call::jvp(Inputs primals, Inputs tangents) const {
  const Mask nonzero = non_null(tangents);
  const auto derived = jvp_graph(*body_, nonzero);
  const Arrays results = call(derived->graph, concatenated(primals.to_vector(), selected(tangents, nonzero)));
  const size_t count = body_->outputs().size();
  return {Inputs(results).first(count).to_vector(), interleaved(derived->nonzero_outputs, Inputs(results).from(count))};
}

Arrays Call::transpose(Inputs cotangents, Inputs known, Types /*in*/) const {
  const Mask is_known = non_null(known), nonzero = non_null(cotangents);
  const auto derived = transpose_graph(*body_, is_known, nonzero);
  return interleaved(derived->nonzero_inputs,
                     call(derived->graph, concatenated(selected(known, is_known), selected(cotangents, nonzero))));
}

std::optional<Arrays> Call::split(SplitTrace& trace, Inputs in) const {
  const Mask unknown = trace.unknown(in);
  const auto parts = split_graph(*body_, unknown);
  const Arrays known = selected(in, negated(unknown));
  const size_t known_outputs = count_set(negated(parts->unknown_outputs));
  Arrays early = call(parts->known, known);
  // A loop around the call need not stack a residual that it can see is one of its own operands.
  for (size_t i = known_outputs; i < early.size(); ++i) {
    if (const std::optional<size_t> input = forwarded_input(*parts->known, i)) early[i] = known[*input];
  }
  const Inputs residuals = Inputs(early).from(known_outputs);
  const Arrays late = trace.record(*make_op<Call>(parts->unknown), concatenated(selected(in, unknown), residuals));
  return interleaved(parts->unknown_outputs, late, early);
}

std::optional<Batched> Call::batch(Inputs in, const Mask& mapped, Dim size) const {
  const auto derived = batch_graph(*body_, mapped, size);
  return Batched{call(derived->graph, in), derived->mapped_outputs};
}

std::vector<GraphPtr> graphs_of(const Primitive& op) {
  std::vector<GraphPtr> graphs;
  const Attributes attributes = op.attributes();
  for (const Attribute& attribute : attributes.items()) {
    if (const auto* graph = std::get_if<GraphPtr>(&attribute.value)) graphs.push_back(*graph);
  }
  return graphs;
}

bool can_repeat(const Primitive& op) {
  if (!op.has_effect() || op.name() == "check" || op.name() == "assert") return true;
  const std::vector<GraphPtr> graphs = graphs_of(op);
  return !graphs.empty() && std::all_of(graphs.begin(), graphs.end(), [](const GraphPtr& graph) {
    return std::all_of(graph->nodes().begin(), graph->nodes().end(), [](const Node& n) { return can_repeat(*n.op); });
  });
}

Arrays call(const GraphPtr& graph, Inputs arguments) { return make_op<Call>(graph)->bind(arguments); }

}  // namespace lisse
