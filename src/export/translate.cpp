#include "export/translate.h"

#include "compiler/simplify/passes.h"
#include "export/vocabulary.h"
#include "lisse/operators.h"

namespace lisse::exporting {

Arrays Translator::process(const Primitive& op, Inputs in) {
  std::optional<Arrays> results = rule_(*this, op, in);
  return results ? std::move(*results) : record(op, in);
}

GraphPtr translate(const std::function<Arrays(const Arrays&)>& f, Types inputs, Translator::Rule rule) {
  const auto trace = std::make_shared<Translator>(std::move(rule));
  const TraceRun run(*trace);
  Arrays arguments;
  for (const ArrayType& type : inputs) arguments.push_back(trace->new_input(type));
  const Staged staged = trace->finish(f(arguments));
  if (!staged.captured.empty()) staged.captured[0].state()->trace()->throw_escaped(staged.captured[0]);
  return remove_dead_code(staged.graph);
}

GraphPtr translate(const Graph& graph, Types inputs, Translator::Rule rule) {
  const auto run = [&](const Arrays& in) {
    Arrays out = evaluate(graph, in);
    for (size_t i = 0; i < out.size(); ++i) out[i] = cast(out[i], graph.type(graph.outputs()[i]).element());
    return out;
  };
  return translate(run, inputs, std::move(rule));
}

Op with_attributes(const Primitive& op, const std::function<void(Attribute::Value&)>& change) {
  const Attributes old = op.attributes();
  Attributes changed;
  for (Attribute attribute : old.items()) {
    change(attribute.value);
    changed.add(std::move(attribute));
  }
  return make_operation(op.name(), changed);
}

Op with_graphs(const Primitive& op, const std::function<GraphPtr(const Graph&)>& replace) {
  return with_attributes(op, [&](Attribute::Value& value) {
    if (auto* graph = std::get_if<GraphPtr>(&value)) *graph = replace(**graph);
  });
}

}  // namespace lisse::exporting
