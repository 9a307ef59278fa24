// NumPy's other names for the same functions.
#pragma once

#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/reductions.h"
#include "lisse/numpy/shapes.h"

namespace lisse {
inline namespace numpy {

inline Array absolute(const ArrayLike& x) { return numpy::abs(x); }
inline Array arcsin(const ArrayLike& x) { return numpy::asin(x); }
inline Array arccos(const ArrayLike& x) { return numpy::acos(x); }
inline Array arctan(const ArrayLike& x) { return numpy::atan(x); }
inline Array arcsinh(const ArrayLike& x) { return numpy::asinh(x); }
inline Array arccosh(const ArrayLike& x) { return numpy::acosh(x); }
inline Array arctanh(const ArrayLike& x) { return numpy::atanh(x); }
inline Array radians(const ArrayLike& x) { return deg2rad(x); }
inline Array conjugate(const ArrayLike& x) { return numpy::conj(x); }
inline Array invert(const ArrayLike& x) { return bitwise_not(x); }
inline Array bitwise_invert(const ArrayLike& x) { return bitwise_not(x); }
inline Array around(const ArrayLike& x, int64_t decimals = 0) { return numpy::round(x, decimals); }

inline Array arctan2(const ArrayLike& y, const ArrayLike& x) { return numpy::atan2(y, x); }
inline Array true_divide(const ArrayLike& x, const ArrayLike& y) { return divide(x, y); }
inline Array mod(const ArrayLike& x, const ArrayLike& y) { return numpy::remainder(x, y); }
inline Array bitwise_left_shift(const ArrayLike& x, const ArrayLike& y) { return left_shift(x, y); }
inline Array bitwise_right_shift(const ArrayLike& x, const ArrayLike& y) { return right_shift(x, y); }

inline Array amax(const ArrayLike& x, const AxisSet& axis = {}, const ReduceOptions& options = {}) {
  return numpy::max(x, axis, options);
}
inline Array amin(const ArrayLike& x, const AxisSet& axis = {}, const ReduceOptions& options = {}) {
  return numpy::min(x, axis, options);
}
inline Array permute_dims(const ArrayLike& x, const AxisSet& axes) { return transpose(x, axes); }
inline Array concat(Span<Array> arrays, OptionalAxis axis = 0, Caller = {}) {
  return concatenate(arrays, axis, {}, {nullptr});
}

}  // namespace numpy
}  // namespace lisse
