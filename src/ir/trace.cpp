#include "ir/trace.h"

#include "base/error.h"
#include "base/format.h"
#include "ir/substitution.h"

namespace lisse {
namespace {

Trace* eager = nullptr;
thread_local Trace* innermost = nullptr;

}  // namespace

Trace::Trace(const char* name) : name_(name), parent_(&current_trace()), began_(current_location()) {}

void Trace::throw_escaped(const Array& tracer) const {
  throw EscapedTracerError(
      fmt::format("a traced {} escaped from {} and was used outside it", tracer.type(), name()),
      {.detail = fmt::format("that call of {} was made at {}", name(), to_string(began_)),
       .hint = "return the value from the transformed function, instead of storing it in an outer variable"});
}

Trace& current_trace() { return innermost != nullptr ? *innermost : eager_trace(); }

Trace& eager_trace() {
  ensure(eager != nullptr, "no array is computed before the library is initialised");
  return *eager;
}

void set_eager_trace(Trace& trace) { eager = &trace; }

TraceScope::TraceScope(Trace& trace) : outer_(std::exchange(innermost, &trace)) {}
TraceScope::~TraceScope() { innermost = outer_; }

void require_usable(const Array& array) {
  array.type();  // throws for a null array
  const Trace* trace = array.state()->trace();
  if (trace != nullptr && trace->has_ended() && !Substitution::covers(array)) trace->throw_escaped(array);
}

}  // namespace lisse
