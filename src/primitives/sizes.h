// Sizes as the operands of array functions, for code that must trace with named sizes too.
#pragma once

#include "lisse/array.h"

namespace lisse {

// A bare number; or for a symbolic size, a weak integer that will hold its value.
ArrayLike size_operand(Dim size);

// lax::pad, by amounts that may be symbolic. `value` has the dtype of x, or is weak.
Array pad_by(const Array& x, const ArrayLike& value, const Shape& low, const Shape& high, const Ints& interior);
// The same, along one axis.
Array pad_along(const Array& x, const ArrayLike& value, int64_t axis, Dim low, Dim high, int64_t interior = 0);

}  // namespace lisse
