// What the bindings of the transforms share.
#pragma once

#include "bind.h"
#include "lisse/flat.h"

namespace lisse::python {

// These borrow the Python function, which outlives the call that is given it.
template <>
struct Caster<flat::Function> {
  static flat::Function load(nb::handle function) {
    return [function](const Arrays& arguments) { return to_arrays(function(to_list(arguments))); };
  }
};

template <>
struct Caster<ArrayType> {
  static ArrayType load(nb::handle object) { return to_array_type(object); }
  static nb::object dump(const ArrayType& type) {
    return nb::make_tuple(to_python(type.shape), to_python(type.dtype), type.weak);
  }
};

// None stands for zeros. A bare number takes the dtype of the array that it belongs to.
Arrays to_tangents(const nb::list& tangents, const std::vector<DType>& dtypes);
std::vector<DType> dtypes_of(const Arrays& arrays);

}  // namespace lisse::python
