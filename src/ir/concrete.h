// Getting at the value of a traced array.
#pragma once

#include <string>

#include "ir/stored.h"

namespace lisse {

// What jit's trace offers besides recording: it can run what it has recorded, and then go on. That is a graph break.
class Breakable {
 public:
  Breakable() = default;
  Breakable(const Breakable&) = delete;
  Breakable& operator=(const Breakable&) = delete;
  virtual ~Breakable() = default;

  virtual bool may_break() const = 0;
  // Whether the function is known to depend on values, so that its graph won't be kept for another call.
  virtual bool has_broken() const = 0;
  // `cause` is what wants a value, such as "bool() of bool[]".
  virtual void note_break(std::string cause) = 0;
  // What one of this trace's tracers is in the terms of the parent trace. The break must have been noted.
  virtual Array compute(const Array& tracer) = 0;
};

// The stored array that `array` stands for: itself, the primal value of a tracer of grad, or what a graph break gives.
// Otherwise throws a ConcretizationError that names `use`, such as "bool()". `hint` says what to write instead.
Array concrete_value(const Array& array, const char* use, const char* hint);
Array concrete_value(const Array& array, const char* use);
// The same, or a null array where that would throw a ConcretizationError.
Array concrete_value_or_null(const Array& array, const char* use);

}  // namespace lisse
