// Symbolic sizes, which the shapes of arrays have while a function is being exported.
#pragma once

#include "bind.h"

namespace lisse::python {

// The size inside a `SymbolicSize`, or null for any other object.
const Dim* as_symbolic(nb::handle object);
// An integer or a symbolic size.
Dim to_size(nb::handle object);

// The type of a parameter that takes either.
struct Size : Dim {};
template <>
struct Caster<Size> {
  static Size load(nb::handle object) { return {to_size(object)}; }
};

}  // namespace lisse::python
