#include "ir/concrete.h"

#include "base/format.h"
#include "ir/trace.h"

namespace lisse {
namespace {

// The innermost value under an array's tracers: a stored array, or else the tracer that stands in the way.
struct Unwrapped {
  Array value;
  bool is_forbidden = false;  // by fullgraph
};

// The jits from `from` out to `owner`, whose traces all come to depend on a value of the owner's. Nothing is returned
// if the owner isn't among the ancestors.
std::optional<std::vector<Breakable*>> jits_up_to(Trace& owner, Trace* from) {
  std::vector<Breakable*> jits;
  for (Trace* trace = from; trace != nullptr; trace = trace->parent()) {
    if (auto* jit = dynamic_cast<Breakable*>(trace)) jits.push_back(jit);
    if (trace == &owner) return jits;
  }
  return std::nullopt;
}

Unwrapped unwrap(const Array& array, const char* use) {
  require_usable(array);
  Array value = array;
  for (Trace* from = nullptr; value.is_tracer();) {
    Trace& owner = *value.state()->trace();
    Array primal = owner.value_in_parent(value);
    auto* owning_jit = dynamic_cast<Breakable*>(&owner);
    if (primal.is_null() && owning_jit == nullptr) break;
    if (const auto jits = jits_up_to(owner, from != nullptr ? from : &current_trace())) {
      for (const Breakable* jit : *jits) {
        if (!jit->may_break()) return {value, true};
      }
      for (Breakable* jit : *jits) jit->note_break(fmt::format("{} of {}", use, array.type()));
      from = owner.parent();
    } else if (owning_jit != nullptr) {
      break;  // it is recording on another thread, or beneath a callback
    }
    value = owning_jit != nullptr ? owning_jit->compute(value) : std::move(primal);
  }
  return {std::move(value)};
}

}  // namespace

Array concrete_value(const Array& array, const char* use, const char* hint) {
  if (!array.is_tracer()) return array;
  const auto [value, is_forbidden] = unwrap(array, use);
  if (!value.is_tracer()) return value;
  const std::string need = fmt::format("{} needs the value of a traced {}", use, array.type());
  if (is_forbidden) {
    throw ConcretizationError(need + ", which would break the graph of a function jitted with fullgraph",
                              {.hint = fmt::format("{}; or make the argument static; or drop fullgraph", hint)});
  }
  throw ConcretizationError(fmt::format("{}, which isn't known inside {}", need, value.state()->trace()->name()),
                            {.hint = hint});
}

Array concrete_value(const Array& array, const char* use) {
  return concrete_value(array, use,
                        "choose with where or lax.cond, loop with lax.while_loop, and print with debug.print");
}

Array concrete_value_or_null(const Array& array, const char* use) {
  Array value = unwrap(array, use).value;
  return value.is_tracer() ? Array() : value;
}

}  // namespace lisse
