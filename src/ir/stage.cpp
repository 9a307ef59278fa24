#include "ir/stage.h"

#include "base/error.h"
#include "ir/constant.h"

namespace lisse {
namespace {

class StageTracer final : public Tracer {
 public:
  StageTracer(ArrayType type, Trace& trace, ValueId value) : Tracer(std::move(type), trace), value(value) {}

  const ValueId value;
};

ValueId id_of(const Array& tracer) { return static_cast<const StageTracer*>(tracer.state())->value; }

}  // namespace

Arrays StageTrace::record(const Primitive& op, Inputs in) {
  const std::vector<ArrayType> types = op.infer(types_of(in));
  ValueIds inputs;
  for (const Array& array : in) inputs.push_back(value_of(array));
  const Node& node = graph_.add_node(op.shared_from_this(), std::move(inputs), types, current_location());
  Arrays results;
  results.reserve(types.size());
  for (const ValueId output : node.outputs) results.push_back(new_tracer(output));
  return results;
}

Array StageTrace::new_input(const ArrayType& type) { return array_of(graph_.add_input(type)); }

Staged StageTrace::finish(Inputs outputs) {
  std::vector<ValueId> values;
  for (const Array& output : outputs) {
    require_usable(output);
    values.push_back(value_of(output));
  }
  graph_.set_outputs(std::move(values));
  foreign_.clear();
  return {std::make_shared<Graph>(std::exchange(graph_, {})), std::exchange(captured_, {})};
}

const Node* StageTrace::producer(const Array& array) const {
  return owns(array) ? graph_.producer(id_of(array)) : nullptr;
}

Array StageTrace::array_of(ValueId value) {
  if (const Array* constant = constant_of(graph_, value)) return *constant;
  return new_tracer(value);
}

Array StageTrace::new_tracer(ValueId value) { return Array(new StageTracer(graph_.type(value), *this, value)); }

ValueId StageTrace::own_value(const Array& tracer) { return id_of(tracer); }

ValueId StageTrace::capture(const Array& array) {
  captured_.push_back(array);
  return graph_.add_input(array.type());
}

ValueId StageTrace::value_of(const Array& array) {
  if (owns(array)) return own_value(array);
  if (const auto known = foreign_.find(array.state()); known != foreign_.end()) return known->second.second;
  const ValueId value =
      array.is_tracer() ? capture(array) : graph_.add_node(make_op<Constant>(array), {}, {array.type()}, {}).outputs[0];
  foreign_.try_emplace(array.state(), array, value);
  return value;
}

Staged stage(const std::function<Arrays(const Arrays&)>& f, Types arguments, const char* name) {
  const auto trace = std::make_shared<StageTrace>(name);
  const TraceRun run(*trace);
  Arrays inputs;
  inputs.reserve(arguments.size());
  for (const ArrayType& type : arguments) inputs.push_back(trace->new_input(type));
  return trace->finish(f(inputs));
}

GraphPtr stage_closed(const std::function<Arrays(const Arrays&)>& f, Types arguments) {
  Staged staged = stage(f, arguments);
  if (!staged.captured.empty()) staged.captured[0].state()->trace()->throw_escaped(staged.captured[0]);
  return std::move(staged.graph);
}

}  // namespace lisse
