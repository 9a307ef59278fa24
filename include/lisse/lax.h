// The primitive operations, as in jax.lax. They are strict: operands must share a dtype, unless one is weak.
// Elementwise operations broadcast as NumPy does. Axes count from 0.
#pragma once

#include "lisse/array.h"

namespace lisse::lax {

// Elementwise, one operand.
Array neg(const ArrayLike& x);
Array abs(const ArrayLike& x);
Array sign(const ArrayLike& x);
Array square(const ArrayLike& x);
Array floor(const ArrayLike& x);
Array ceil(const ArrayLike& x);
enum class RoundingMethod : uint8_t { kAwayFromZero, kToNearestEven };
Array round(const ArrayLike& x, RoundingMethod method = RoundingMethod::kAwayFromZero);
Array sqrt(const ArrayLike& x);
Array rsqrt(const ArrayLike& x);
Array cbrt(const ArrayLike& x);
Array exp(const ArrayLike& x);
Array expm1(const ArrayLike& x);
Array log(const ArrayLike& x);
Array log1p(const ArrayLike& x);
Array logistic(const ArrayLike& x);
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
Array erf(const ArrayLike& x);
Array erfc(const ArrayLike& x);
Array erf_inv(const ArrayLike& x);
Array is_finite(const ArrayLike& x);
Array bitwise_not(const ArrayLike& x);
Array population_count(const ArrayLike& x);
Array clz(const ArrayLike& x);
Array real(const ArrayLike& x);  // of a complex array, as is imag
Array imag(const ArrayLike& x);
Array conj(const ArrayLike& x);
Array integer_pow(const ArrayLike& x, int64_t exponent);
// The identity, with a derivative of zero.
Array stop_gradient(const ArrayLike& x);

// Elementwise, two operands. Integers wrap on overflow.
Array add(const ArrayLike& x, const ArrayLike& y);
Array sub(const ArrayLike& x, const ArrayLike& y);
Array mul(const ArrayLike& x, const ArrayLike& y);
// Integers round toward zero, and x / 0 has every bit set.
Array div(const ArrayLike& x, const ArrayLike& y);
// Has the sign of x. For integers, x % 0 is x.
Array rem(const ArrayLike& x, const ArrayLike& y);
Array pow(const ArrayLike& x, const ArrayLike& y);  // floats and complex numbers
Array atan2(const ArrayLike& x, const ArrayLike& y);
Array logaddexp(const ArrayLike& x, const ArrayLike& y);
Array max(const ArrayLike& x, const ArrayLike& y);  // NaN wins, as in min
Array min(const ArrayLike& x, const ArrayLike& y);
Array bitwise_and(const ArrayLike& x, const ArrayLike& y);
Array bitwise_or(const ArrayLike& x, const ArrayLike& y);
Array bitwise_xor(const ArrayLike& x, const ArrayLike& y);
// A shift by the width or more, or by a negative amount, shifts every bit out.
Array shift_left(const ArrayLike& x, const ArrayLike& y);
Array shift_right_logical(const ArrayLike& x, const ArrayLike& y);
Array shift_right_arithmetic(const ArrayLike& x, const ArrayLike& y);
Array eq(const ArrayLike& x, const ArrayLike& y);
Array ne(const ArrayLike& x, const ArrayLike& y);
Array lt(const ArrayLike& x, const ArrayLike& y);
Array le(const ArrayLike& x, const ArrayLike& y);
Array gt(const ArrayLike& x, const ArrayLike& y);
Array ge(const ArrayLike& x, const ArrayLike& y);
Array complex(const ArrayLike& real, const ArrayLike& imag);

// on_true where `pred` holds, and on_false elsewhere.
Array select(const ArrayLike& pred, const ArrayLike& on_true, const ArrayLike& on_false);
// x, held between `low` and `high`.
Array clamp(const ArrayLike& low, const ArrayLike& x, const ArrayLike& high);

// Floats become integers by truncation, saturating at the ends of the range; NaN becomes 0.
Array convert_element_type(const ArrayLike& x, DType dtype);
// The same bits as another real dtype of the same width.
Array bitcast_convert_type(const ArrayLike& x, DType dtype);

// Making arrays.
Array full(const Shape& shape, const ArrayLike& value, DType dtype);
Array full_like(const ArrayLike& x, const ArrayLike& value);
// 0, 1, 2... as a vector, or along one axis of a shape.
Array iota(DType dtype, Dim size, Caller = {});
Array broadcasted_iota(DType dtype, const Shape& shape, int64_t axis, Caller = {});

// Moving elements. Under jit none of these copies anything.

// Axis i of x becomes axis axes[i] of the result. The axes must increase.
Array broadcast_in_dim(const ArrayLike& x, const Shape& shape, const Axes& axes);
// Adds leading axes.
Array broadcast(const ArrayLike& x, const Shape& sizes);
Array reshape(const ArrayLike& x, const Shape& shape);
// `axes` are positions in the result.
Array expand_dims(const ArrayLike& x, const Axes& axes);
Array squeeze(const ArrayLike& x, const Axes& axes);
// Axis i of the result is axis permutation[i] of x.
Array transpose(const ArrayLike& x, const Axes& permutation);
// From `starts` up to, but not including, `limits`.
Array slice(const ArrayLike& x, const Shape& starts, const Shape& limits, const Ints& strides = {});
Array slice_in_dim(const ArrayLike& x, Dim start, Dim limit, int64_t stride = 1, int64_t axis = 0);
// Reverses these axes.
Array rev(const ArrayLike& x, const Axes& axes);
struct Padding {
  int64_t low = 0, high = 0;  // negative ones crop
  int64_t interior = 0;
};
// Puts `value` before, after and between the elements. There is one Padding for each axis.
Array pad(const ArrayLike& x, const ArrayLike& value, Span<Padding> padding);
Array concatenate(Span<Array> pieces, int64_t axis, Caller = {});
// A negative start counts from the end. Starts are then clamped, so that the window lies inside x.
Array dynamic_slice(const ArrayLike& x, Span<Array> starts, const Shape& sizes);
Array dynamic_update_slice(const ArrayLike& x, const ArrayLike& update, Span<Array> starts);

// Reductions drop their axes.
Array reduce_sum(const ArrayLike& x, const Axes& axes);
Array reduce_prod(const ArrayLike& x, const Axes& axes);
Array reduce_max(const ArrayLike& x, const Axes& axes);
Array reduce_min(const ArrayLike& x, const Axes& axes);
Array reduce_and(const ArrayLike& x, const Axes& axes);
Array reduce_or(const ArrayLike& x, const Axes& axes);
Array reduce_xor(const ArrayLike& x, const Axes& axes);
// The first position of the extreme, or of a NaN.
Array argmax(const ArrayLike& x, int64_t axis, DType index_dtype);
Array argmin(const ArrayLike& x, int64_t axis, DType index_dtype);

// Running totals and extremes, from the start of the axis or from its end.
Array cumsum(const ArrayLike& x, int64_t axis = 0, bool reverse = false);
Array cumprod(const ArrayLike& x, int64_t axis = 0, bool reverse = false);
Array cummax(const ArrayLike& x, int64_t axis = 0, bool reverse = false);
Array cummin(const ArrayLike& x, int64_t axis = 0, bool reverse = false);

// Sorts every operand by the first `num_keys`, stably. NaNs go last.
Arrays sort(Span<Array> operands, int64_t axis = -1, int64_t num_keys = 1, Caller = {});

struct DotDimensions {
  Axes lhs_contracting{}, rhs_contracting{};
  Axes lhs_batch{}, rhs_batch{};
};
// The result's axes are the batch ones, then the rest of lhs, then the rest of rhs.
Array dot_general(const ArrayLike& lhs, const ArrayLike& rhs, const DotDimensions& dimensions);

}  // namespace lisse::lax
