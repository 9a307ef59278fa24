// How the bits of a real float are laid out.
#pragma once

#include <cmath>

#include "lisse/dtype.h"

namespace lisse {

struct FloatFormat {
  explicit FloatFormat(DType dtype)
      : fraction_bits(dtype == float64   ? 52
                      : dtype == float32 ? 23
                      : dtype == float16 ? 10
                                         : 7),
        bias(dtype == float64   ? 1023
             : dtype == float16 ? 15
                                : 127) {}

  // The exponent's bits in an infinity or a NaN.
  int top_exponent() const { return 2 * bias + 1; }
  // The gap above 1.
  double epsilon() const { return std::ldexp(1.0, -fraction_bits); }
  // The least normal number.
  double tiny() const { return std::ldexp(1.0, 1 - bias); }
  double largest() const { return std::ldexp(2 - epsilon(), bias); }

  int fraction_bits, bias;
};

}  // namespace lisse
