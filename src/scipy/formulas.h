// What the special functions and the densities are written with.
//
// Each is a formula of array operations, so it fuses and differentiates like a user's code. Where a formula has
// branches, the one not taken is given a harmless input, so that an infinity in it can't turn the gradient into NaN.
#pragma once

#include <limits>

#include "lisse/lax.h"
#include "lisse/operators.h"
#include "lisse/scipy/special.h"
#include "numpy/formula.h"
#include "numpy/series.h"

namespace lisse::scipy {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// B(2k) / (2k)! for k = 1, 2, ...: the Bernoulli numbers, as the Euler-Maclaurin formula uses them.
inline constexpr double kEulerMaclaurin[] = {1.0 / 12,          -1.0 / 720,
                                             1.0 / 30240,       -1.0 / 1209600,
                                             1.0 / 47900160,    -691.0 / 1307674368e3,
                                             1.0 / 74724249600, -3617.0 / 1067062284288e4};

using Formula = std::function<Array(const Arrays&)>;

// fused_inexact, for real operands only.
Array fused_real(std::string_view function, Span<ArrayLike> operands, const Formula& formula);
// The same in float64, for a formula whose terms cancel.
Array fused_wide(std::string_view function, Span<ArrayLike> operands, const Formula& formula);

inline Array is_nan(const Array& x) { return x != x; }  // NOLINT(misc-redundant-expression)

// Derivative number `order` of log |gamma(x)|, for a float x.
inline constexpr int64_t kMaxLogGammaOrder = 100;
Array log_gamma(const Array& x, int64_t order = 0);

}  // namespace lisse::scipy
