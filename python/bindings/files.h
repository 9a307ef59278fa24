// Paths, and dicts such as metadata, for the bindings that deal with files.
#pragma once

#include "bind.h"
#include "lisse/io.h"

namespace lisse::python {

// The bytes of a str, bytes or os.PathLike, as open() would pass them to the system.
std::string to_path(nb::handle path);

template <class T>
struct Caster<std::map<std::string, T>> {
  static std::map<std::string, T> load(nb::handle object) {
    std::map<std::string, T> entries;
    for (const auto [key, value] : Caster<nb::dict>::load(object)) entries[to_text(key)] = Caster<T>::load(value);
    return entries;
  }
  static nb::object dump(const std::map<std::string, T>& entries) {
    nb::dict dict;
    for (const auto& [key, value] : entries) dict[to_python(key)] = Caster<T>::dump(value);
    return dict;
  }
};

}  // namespace lisse::python
