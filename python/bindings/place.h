// The `device` parameter of the functions that make arrays.
#pragma once

#include <functional>

#include "bind.h"
#include "lisse/mesh.h"

namespace lisse::python {

// A device, a sharding, or None for wherever the array would be anyway.
struct Place {
  Array moved(const Array& x) const;
  // Each device makes only its own part.
  Array made(const std::function<Array()>& make) const;

  std::optional<Sharding> sharding;
};

template <>
struct Caster<Place> {
  static Place load(nb::handle object);
};

}  // namespace lisse::python
