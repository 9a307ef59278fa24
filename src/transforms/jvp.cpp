#include "transforms/jvp.h"

#include "ir/stage.h"
#include "primitives/rules.h"
#include "transforms/attention/recognize.h"
#include "transforms/control/rewire.h"
#include "transforms/masks.h"
#include "transforms/split.h"

namespace lisse {
namespace {

class JvpTracer final : public Tracer {
 public:
  JvpTracer(Trace& trace, const Array& primal, Array tangent)
      : Tracer(primal.type(), trace), primal(primal), tangent(std::move(tangent)) {}

  const Array primal, tangent;
};

// The same operation on the tangents. Integer operands, such as indices, stay as they are.
Duals linear_jvp(const Primitive& op, Inputs primals, Inputs tangents) {
  Arrays operands = primals.to_vector();
  for (size_t i = 0; i < operands.size(); ++i) {
    if (is_inexact(primals[i].dtype())) operands[i] = or_zeros(tangents[i], primals[i].type());
  }
  return {op.bind(primals), op.bind(operands)};
}

// Whether the primal operations are only being recorded, so that those which end up unused cost nothing.
bool is_staged(const Trace& trace) {
  for (const Trace* outer = trace.parent(); outer != nullptr; outer = outer->parent()) {
    if (dynamic_cast<const StageTrace*>(outer) != nullptr && dynamic_cast<const SplitTrace*>(outer) == nullptr)
      return true;
  }
  return false;
}

}  // namespace

Arrays JvpTrace::process(const Primitive& op, Inputs in) {
  if (history_ == nullptr) return differentiate(op, in);
  if (std::optional<Array> output = recognize_attention(*history_, op, in)) return {std::move(*output)};
  Arrays results = differentiate(op, in);
  history_->add(op, in, results);
  return results;
}

Arrays JvpTrace::differentiate(const Primitive& op, Inputs in) {
  const TraceScope scope(*parent());
  bool has_tangent = false;
  for (const Array& array : in) has_tangent = has_tangent || owns(array);
  if (!has_tangent) return op.bind(in);
  const auto [primals, tangents] = unwrap(in);
  const Duals out = op.is_linear() ? linear_jvp(op, primals, tangents) : op.jvp(primals, tangents);
  return wrap(out.primals, out.tangents);
}

Array JvpTrace::value_in_parent(const Array& tracer) const { return static_cast<JvpTracer*>(tracer.state())->primal; }

Arrays JvpTrace::wrap(Inputs primals, Inputs tangents) {
  Arrays arrays = primals.to_vector();
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (!tangents[i].is_null()) arrays[i] = Array(new JvpTracer(*this, primals[i], tangents[i]));
  }
  return arrays;
}

Duals JvpTrace::unwrap(Inputs arrays) const {
  Duals duals{arrays.to_vector(), Arrays(arrays.size())};
  for (size_t i = 0; i < arrays.size(); ++i) {
    require_usable(arrays[i]);
    if (!owns(arrays[i])) continue;
    const auto* tracer = static_cast<const JvpTracer*>(arrays[i].state());
    duals.primals[i] = tracer->primal;
    duals.tangents[i] = tracer->tangent;
  }
  return duals;
}

Duals run_jvp(const flat::Function& f, Inputs primals, Inputs tangents, const char* name) {
  const auto trace = std::make_shared<JvpTrace>(name);
  const TraceRun run(*trace);
  RecentHistory history;
  if (is_staged(*trace)) trace->keep_history(history);
  return trace->unwrap(f(trace->wrap(primals, tangents)));
}

std::shared_ptr<const JvpGraph> jvp_graph(const Graph& graph, const Mask& nonzero_inputs, const Mask& forced) {
  return graph.derived<JvpGraph>("jvp" + to_string(nonzero_inputs) + to_string(forced), [&] {
    const std::vector<ArrayType> types = graph.types(graph.inputs());
    JvpGraph result;
    const auto differentiated = [&](const Arrays& arguments) {
      const Inputs in(arguments);
      Duals out = run_jvp([&](const Arrays& x) { return evaluate(graph, x); }, in.first(types.size()),
                          interleaved(nonzero_inputs, in.from(types.size())));
      for (size_t i = 0; i < out.tangents.size(); ++i) {
        if (is_set(forced, i)) out.tangents[i] = or_zeros(out.tangents[i], out.primals[i].type());
      }
      result.nonzero_outputs = non_null(out.tangents);
      return concatenated(out.primals, selected(out.tangents, result.nonzero_outputs));
    };
    // Unused tangents would make residuals of what they are computed from, such as the scores of attention.
    result.graph = without_unused(*stage_closed(differentiated, concatenated(types, selected(types, nonzero_inputs))));
    return result;
  });
}

}  // namespace lisse
