// Which numbers are compiled into code.
#pragma once

#include <cmath>

#include "lisse/scalar.h"

namespace lisse {

// Numbers that programs mean as structure, such as the 0 of a relu, rather than as data or as a size.
inline bool is_structural(const Scalar& number) {
  const double size = std::abs(number.real());
  return number.imag() == 0 && (size == 0 || size == 0.5 || size == 1 || size == 2 || std::isinf(size));
}

}  // namespace lisse
