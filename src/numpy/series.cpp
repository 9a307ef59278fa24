#include "numpy/series.h"

#include <cmath>
#include <numbers>
#include <vector>

#include "lisse/lax.h"
#include "lisse/operators.h"

namespace lisse {

Array polynomial(const Array& x, Span<double> coefficients) {
  Array total = Array::scalar(coefficients.back(), x.type().element());
  for (size_t i = coefficients.size() - 1; i-- > 0;) total = total * x + coefficients[i];
  return total;
}

// The power series near 0, and the asymptotic one from where its least term is below the rounding error.
Array bessel_i(const Array& x, int order, bool scaled) {
  const bool is_wide = x.dtype() == float64;
  const double limit = is_wide ? 19 : 9;
  std::vector<double> power_series{order == 0 ? 1 : 0.5}, asymptotic{1 / std::sqrt(2 * std::numbers::pi)};
  for (int k = 1; k < (is_wide ? 38 : 18); ++k) {
    power_series.push_back(power_series.back() * limit * limit / (4 * k * (k + order)));
  }
  for (int k = 1; k < (is_wide ? 30 : 12); ++k) {
    asymptotic.push_back(asymptotic.back() * ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k));
  }
  const Array is_small = lax::abs(x) < limit;
  const Array small = lax::select(is_small, x, 0), large = lax::select(is_small, limit, lax::abs(x));
  Array near = polynomial(lax::square(small / limit), power_series);
  Array far = polynomial(1 / large, asymptotic) * lax::rsqrt(large);
  if (order == 1) {
    near *= small;
    far *= lax::sign(x);
  }
  if (scaled) return lax::select(is_small, near * lax::exp(-small * lax::sign(small)), far);
  // In two halves, since the whole exponential overflows before the result does.
  const Array half = lax::exp(0.5 * large);
  return lax::select(is_small, near, lax::select(large == HUGE_VAL, order == 0 ? large : x, far * half * half));
}

}  // namespace lisse
