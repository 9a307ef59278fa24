// Functions of single elements. Operands are broadcast, and promoted to a common type.
#pragma once

#include <utility>

#include "lisse/numpy/arguments.h"

namespace lisse {
inline namespace numpy {

// Arithmetic. Integers stay integers, except in `divide`, `reciprocal`, `fabs` and `float_power`.
Array negative(const ArrayLike& x);
Array positive(const ArrayLike& x);
Array abs(const ArrayLike& x);
Array fabs(const ArrayLike& x);
Array sign(const ArrayLike& x);
Array square(const ArrayLike& x);
Array reciprocal(const ArrayLike& x);
Array add(const ArrayLike& x, const ArrayLike& y);
Array subtract(const ArrayLike& x, const ArrayLike& y);
Array multiply(const ArrayLike& x, const ArrayLike& y);
Array divide(const ArrayLike& x, const ArrayLike& y);
// These round down, as Python does, so a remainder has the sign of y.
Array floor_divide(const ArrayLike& x, const ArrayLike& y);
Array remainder(const ArrayLike& x, const ArrayLike& y);
std::pair<Array, Array> divmod(const ArrayLike& x, const ArrayLike& y);
Array fmod(const ArrayLike& x, const ArrayLike& y);  // has the sign of x
// A bare integer exponent is worked out by multiplying, and keeps the dtype of x.
Array power(const ArrayLike& x, const ArrayLike& y);
Array pow(const ArrayLike& x, const ArrayLike& y);
Array float_power(const ArrayLike& x, const ArrayLike& y);
Array gcd(const ArrayLike& x, const ArrayLike& y);
Array lcm(const ArrayLike& x, const ArrayLike& y);
// NaN wins in these two, and loses in the next two.
Array maximum(const ArrayLike& x, const ArrayLike& y);
Array minimum(const ArrayLike& x, const ArrayLike& y);
Array fmax(const ArrayLike& x, const ArrayLike& y);
Array fmin(const ArrayLike& x, const ArrayLike& y);
// x, held between the bounds that are given.
Array clip(const ArrayLike& x, const ArrayLike& min = none, const ArrayLike& max = none);
// x where the condition holds, and y elsewhere.
Array where(const ArrayLike& condition, const ArrayLike& x, const ArrayLike& y);
// The choice that goes with the first condition that holds.
Array select(Span<Array> conditions, Span<Array> choices, const ArrayLike& otherwise = {0, nullptr}, Caller = {});

// Rounding. Halves go to the even neighbour.
Array floor(const ArrayLike& x);
Array ceil(const ArrayLike& x);
Array trunc(const ArrayLike& x);
Array rint(const ArrayLike& x);
Array round(const ArrayLike& x, int64_t decimals = 0);
std::pair<Array, Array> modf(const ArrayLike& x);  // the fraction, then the whole part

// These turn integers into floats.
Array sqrt(const ArrayLike& x);
Array cbrt(const ArrayLike& x);
Array exp(const ArrayLike& x);
Array exp2(const ArrayLike& x);
Array expm1(const ArrayLike& x);
Array log(const ArrayLike& x);
Array log2(const ArrayLike& x);
Array log10(const ArrayLike& x);
Array log1p(const ArrayLike& x);
Array sin(const ArrayLike& x);
Array cos(const ArrayLike& x);
Array tan(const ArrayLike& x);
Array asin(const ArrayLike& x);
Array acos(const ArrayLike& x);
Array atan(const ArrayLike& x);
Array sinh(const ArrayLike& x);
Array cosh(const ArrayLike& x);
Array tanh(const ArrayLike& x);
Array asinh(const ArrayLike& x);
Array acosh(const ArrayLike& x);
Array atanh(const ArrayLike& x);
Array sinc(const ArrayLike& x);
Array i0(const ArrayLike& x);
Array deg2rad(const ArrayLike& x);
Array rad2deg(const ArrayLike& x);
Array atan2(const ArrayLike& y, const ArrayLike& x);
Array hypot(const ArrayLike& x, const ArrayLike& y);
Array logaddexp(const ArrayLike& x, const ArrayLike& y);
Array logaddexp2(const ArrayLike& x, const ArrayLike& y);
Array heaviside(const ArrayLike& x, const ArrayLike& at_zero);

// The representation of floats.
Array isfinite(const ArrayLike& x);
Array isinf(const ArrayLike& x);
Array isposinf(const ArrayLike& x);
Array isneginf(const ArrayLike& x);
Array isnan(const ArrayLike& x);
Array signbit(const ArrayLike& x);
Array spacing(const ArrayLike& x);
Array copysign(const ArrayLike& x, const ArrayLike& y);
Array nextafter(const ArrayLike& x, const ArrayLike& y);
Array ldexp(const ArrayLike& x, const ArrayLike& exponent);
std::pair<Array, Array> frexp(const ArrayLike& x);
// By default NaN becomes 0, and an infinity the largest finite number of its sign.
Array nan_to_num(const ArrayLike& x, const ArrayLike& nan = none, const ArrayLike& posinf = none,
                 const ArrayLike& neginf = none);

// Complex numbers. Real ones are accepted too.
Array real(const ArrayLike& x);
Array imag(const ArrayLike& x);
Array conj(const ArrayLike& x);
Array isreal(const ArrayLike& x);
Array iscomplex(const ArrayLike& x);
Array angle(const ArrayLike& x, bool degrees = false);

// Comparisons and logic.
Array equal(const ArrayLike& x, const ArrayLike& y);
Array not_equal(const ArrayLike& x, const ArrayLike& y);
Array less(const ArrayLike& x, const ArrayLike& y);
Array less_equal(const ArrayLike& x, const ArrayLike& y);
Array greater(const ArrayLike& x, const ArrayLike& y);
Array greater_equal(const ArrayLike& x, const ArrayLike& y);
Array logical_not(const ArrayLike& x);
Array logical_and(const ArrayLike& x, const ArrayLike& y);
Array logical_or(const ArrayLike& x, const ArrayLike& y);
Array logical_xor(const ArrayLike& x, const ArrayLike& y);
struct Tolerance {
  ArrayLike rtol{1e-5, nullptr};
  ArrayLike atol{1e-8, nullptr};
  bool equal_nan = false;
};
// |x - y| <= atol + rtol * |y|
Array isclose(const ArrayLike& x, const ArrayLike& y, const Tolerance& tolerance = {});
Array allclose(const ArrayLike& x, const ArrayLike& y, const Tolerance& tolerance = {});
// False if the shapes differ.
Array array_equal(const ArrayLike& x, const ArrayLike& y, bool equal_nan = false);
// False if the shapes don't broadcast.
Array array_equiv(const ArrayLike& x, const ArrayLike& y);

// Bits.
Array bitwise_not(const ArrayLike& x);
Array bitwise_count(const ArrayLike& x);
Array bitwise_and(const ArrayLike& x, const ArrayLike& y);
Array bitwise_or(const ArrayLike& x, const ArrayLike& y);
Array bitwise_xor(const ArrayLike& x, const ArrayLike& y);
Array left_shift(const ArrayLike& x, const ArrayLike& y);
Array right_shift(const ArrayLike& x, const ArrayLike& y);

}  // namespace numpy

// `remainder`: the result has the sign of b, as in Python and unlike C++'s own operator.
Array operator%(const ArrayLike& a, const ArrayLike& b);

}  // namespace lisse
