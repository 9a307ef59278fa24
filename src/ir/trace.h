// A trace decides what binding an operation means: run it, record it, differentiate it or batch it.
#pragma once

#include <memory>

#include "base/context.h"
#include "ir/primitive.h"

namespace lisse {

// Traces nest. Each unwraps only its own tracers, and runs an operation's rule under its parent; the tracers of
// other traces are constants to it. Make them with std::make_shared: a tracer keeps its trace alive.
class Trace : public std::enable_shared_from_this<Trace> {
 public:
  // `name` is the transform as the user knows it, or null for Lisse's own use. The parent is the current trace.
  explicit Trace(const char* name);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  virtual ~Trace() = default;

  virtual Arrays process(const Primitive& op, Inputs in) = 0;
  // What a tracer of this trace is in its parent's terms, or null if it has no single value there.
  virtual Array value_in_parent(const Array& /*tracer*/) const { return {}; }

  const char* name() const { return name_ != nullptr ? name_ : "a transform"; }
  Trace* parent() const { return parent_; }
  bool owns(const Array& array) const { return !array.is_null() && array.state()->trace() == this; }
  bool has_ended() const { return ended_; }
  [[noreturn]] void throw_escaped(const Array& tracer) const;

 protected:
  struct Root {};
  Trace(const char* name, Root /*tag*/) : name_(name) {}

 private:
  friend class TraceRun;
  const char* name_;
  Trace* parent_ = nullptr;
  Location began_;
  bool ended_ = false;
};

class Tracer : public ArrayState {
 public:
  Tracer(ArrayType type, Trace& trace) : ArrayState(std::move(type), &trace), owner_(trace.shared_from_this()) {}

 private:
  std::shared_ptr<Trace> owner_;
};

Trace& current_trace();
// The trace at the root, which compiles and runs each operation. src/jit supplies it.
Trace& eager_trace();
void set_eager_trace(Trace& trace);

// Makes a trace current for its lifetime.
class TraceScope {
 public:
  explicit TraceScope(Trace& trace);
  TraceScope(const TraceScope&) = delete;
  TraceScope& operator=(const TraceScope&) = delete;
  ~TraceScope();

 private:
  Trace* outer_;
};

// The life of a transform: its trace is current until this ends, and any later use of its tracers is an error.
class TraceRun {
 public:
  explicit TraceRun(Trace& trace) : trace_(trace), current_(trace), named_(trace.name_) {}
  TraceRun(const TraceRun&) = delete;
  TraceRun& operator=(const TraceRun&) = delete;
  ~TraceRun() { trace_.ended_ = true; }

 private:
  Trace& trace_;
  TraceScope current_;
  TransformScope named_;
};

// Throws if the array is null, or is a tracer whose transform has returned.
void require_usable(const Array& array);

}  // namespace lisse
