// Paths and metadata, for the bindings that deal with files.
#pragma once

#include "bind.h"
#include "lisse/io.h"

namespace lisse::python {

// The bytes of a str, bytes or os.PathLike, as open() would pass them to the system.
std::string to_path(nb::handle path);

template <>
struct Caster<io::Metadata> {
  static io::Metadata load(nb::handle object);
  static nb::object dump(const io::Metadata& metadata);
};

}  // namespace lisse::python
