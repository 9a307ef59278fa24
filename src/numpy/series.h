// Functions that are sums of powers.
#pragma once

#include "lisse/array.h"

namespace lisse {

// coefficients[0] + coefficients[1] * x + ...
Array polynomial(const Array& x, Span<double> coefficients);

// The Bessel function I of order 0 or 1, of float32 or float64. If `scaled`, it is divided by exp(|x|).
Array bessel_i(const Array& x, int order, bool scaled);

}  // namespace lisse
