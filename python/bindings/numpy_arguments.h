// What the bindings of lisse.numpy share.
#pragma once

#include <initializer_list>

#include "bind.h"
#include "lisse/numpy.h"

namespace lisse::python {

// An array argument that may be None.
struct ArrayOrNone {
  operator const ArrayLike&() const { return value; }
  bool is_null() const { return value.is_null(); }

  ArrayLike value;
};

template <>
struct Caster<ArrayOrNone> {
  static ArrayOrNone load(nb::handle object);
};
template <>
struct Caster<AxisSet> {
  static AxisSet load(nb::handle object);
};
template <>
struct Caster<Subscript> {
  static Subscript load(nb::handle object);
};
// Python's `mode` of indexing.
template <>
struct Caster<OutOfBounds> {
  static OutOfBounds load(nb::handle object);
};

// The position of a string among the `choices` for `parameter`.
size_t choice_among(nb::handle given, const char* parameter, Span<const char*> choices);
// Makes functions of `m` methods of Array too.
void define_methods(const Scope& m, std::initializer_list<const char*> names);

}  // namespace lisse::python
