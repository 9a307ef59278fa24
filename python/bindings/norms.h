// Python's `ord` of a norm, which is a number or a name.
#pragma once

#include "base/format.h"
#include "lisse/linalg.h"
#include "numpy_arguments.h"

namespace lisse::python {

inline linalg::NormOptions norm_named(nb::handle ord, bool keepdims) {
  if (!nb::isinstance<nb::str>(ord)) return {keepdims, Caster<std::optional<double>>::load(ord)};
  return {.keepdims = keepdims, .nuclear = choice_among(ord, "a norm's name", {"fro", "nuc"}) == 1};
}

// The same, for a norm over these axes of x. Only that of a matrix has a name.
inline linalg::NormOptions norm_over(const Array& x, nb::handle ord, const AxisSet& axis, bool keepdims) {
  const linalg::NormOptions options = norm_named(ord, keepdims);
  if (nb::isinstance<nb::str>(ord) && (axis.listed() ? axis.listed()->size() : x.shape().size()) != 2) {
    throw ShapeError(fmt::format("the norm {} needs two axes, of {}", repr_of(ord), x.type()));
  }
  return options;
}

}  // namespace lisse::python
