// A `lisse.models.Model` as an argument or a result. Its Python classes are made from the C++ lists of fields.
#pragma once

#include "bind.h"
#include "lisse/models.h"

namespace lisse::python {

template <>
struct Caster<models::Model> {
  static models::Model load(nb::handle object);
  static nb::object dump(const models::Model& model);
};

}  // namespace lisse::python
