#include "ir/substitution.h"

namespace lisse {
namespace {

thread_local uint64_t dropped = 0;

}  // namespace

Arrays Substitution::process(const Primitive& op, Inputs in) {
  const TraceScope scope(*parent());
  return op.bind(replaced(in));
}

Arrays Substitution::replaced(Inputs arrays) const {
  Arrays results;
  results.reserve(arrays.size());
  for (const Array& array : arrays) results.push_back(replacement(array));
  return results;
}

const Array* Substitution::value_of(const Array& tracer) const {
  for (size_t i = 0; i < tracers_.size(); ++i) {
    if (tracers_[i].state() == tracer.state()) return &values_[i];
  }
  return nullptr;
}

Array Substitution::replacement(Array array) const {
  while (array.is_tracer()) {
    if (const Array* value = value_of(array)) return *value;
    for (const Trace* trace = parent(); trace != nullptr; trace = trace->parent()) {
      const auto* outer = dynamic_cast<const Substitution*>(trace);
      if (trace->owns(array) || (outer != nullptr && outer->value_of(array) != nullptr)) return array;
    }
    Array primal = array.state()->trace()->value_in_parent(array);
    if (primal.is_null()) break;
    array = std::move(primal);
    ++dropped;
  }
  return array;
}

bool Substitution::covers(const Array& tracer) {
  const bool has_primal = !tracer.state()->trace()->value_in_parent(tracer).is_null();
  for (const Trace* trace = &current_trace(); trace != nullptr; trace = trace->parent()) {
    const auto* substitution = dynamic_cast<const Substitution*>(trace);
    if (substitution != nullptr && (has_primal || substitution->value_of(tracer) != nullptr)) return true;
  }
  return false;
}

uint64_t Substitution::dropped_tangents() { return dropped; }

Arrays substituting(Inputs tracers, Inputs values, const std::function<Arrays()>& f) {
  const auto trace = std::make_shared<Substitution>(tracers, values);
  const TraceRun run(*trace);
  return trace->replaced(f());
}

}  // namespace lisse
