// What the bindings of profiles and reports share.
#pragma once

#include "bind.h"

namespace lisse::python {

// A (file, line) pair.
template <>
struct Caster<Location> {
  static nb::object dump(Location where) {
    return nb::make_tuple(checked(PyUnicode_DecodeFSDefault(where.file != nullptr ? where.file : "")), where.line);
  }
};

template <class... T>
nb::object tuple_of(const T&... values) {
  return nb::make_tuple(Caster<T>::dump(values)...);
}

inline std::string path_of(const nb::bytes& path) { return {path.c_str(), path.size()}; }

}  // namespace lisse::python
