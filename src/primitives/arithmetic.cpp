// The elementwise functions of lax, and the operators.

#include <limits>

#include "primitives/elementwise.h"
#include "primitives/rules.h"

namespace lisse {
namespace {

using enum ScalarOp;

Array unary(ScalarOp op, const Array& x) { return Elementwise::of(op).bind_one({&x, 1}); }

// Weakness alone needs no conversion, since a primitive's result is strong if any operand is.
Array in_dtype(const ArrayLike& x, ElementType element) {
  return x.dtype() == element.dtype ? Array(x) : cast(x, element);
}

// A bare number counts as weak and of the default width, even one so large that it is held in 64 bits.
ElementType element_of(const ArrayLike& x) { return x.number() ? x.number()->element() : x.type().element(); }

ElementType common_type(const ArrayLike& a, const ArrayLike& b) { return promote(element_of(a), element_of(b)); }

Array promoted(ScalarOp op, const ArrayLike& a, const ArrayLike& b, ElementType element) {
  return Elementwise::of(op).bind_one({in_dtype(a, element), in_dtype(b, element)});
}

Array promoted(ScalarOp op, const ArrayLike& a, const ArrayLike& b) { return promoted(op, a, b, common_type(a, b)); }

// The strict form: only a weak operand gives way.
Array binary(ScalarOp op, const ArrayLike& x, const ArrayLike& y) {
  return x.weak() || y.weak() ? promoted(op, x, y) : Elementwise::of(op).bind_one({x, y});
}

// Whether every integer of one dtype is also one of another.
bool holds(DType wide, DType narrow) {
  return wide == narrow || (itemsize(wide) > itemsize(narrow) && (is_signed(wide) || !is_signed(narrow)));
}

// No dtype holds both uint64 and a signed type. But a negative integer is less than any uint64, and the rest fit one.
Array compare_across_signs(ScalarOp op, const Array& a, const Array& b) {
  const bool is_first_signed = is_signed(a.dtype());
  const Array as_unsigned = promoted(op, a, b, {uint64});
  const Array& with_sign = is_first_signed ? a : b;
  const bool holds_if_negative = op == kNe || (op != kEq && is_first_signed);
  return holds_if_negative ? as_unsigned | (with_sign < 0) : as_unsigned & (with_sign >= 0);
}

// Integers are compared by value, even if their common dtype can't hold one, as in `bytes < 256` or uint32 with int32.
Array compare(ScalarOp op, const ArrayLike& a, const ArrayLike& b) {
  const ElementType element = common_type(a, b);
  const auto are_exact_in = [&](DType dtype) {
    const auto is_exact = [&](const ArrayLike& x) {
      return x.number() ? x.number()->fits(dtype) : x.dtype() == bool_ || holds(dtype, x.dtype());
    };
    return is_integer(dtype) && is_exact(a) && is_exact(b);
  };
  if (!is_integer(element.dtype) && (!is_integer(a.dtype()) || !is_integer(b.dtype())))
    return promoted(op, a, b, element);
  for (const DType candidate : {element.dtype, int32, int64, uint64}) {
    if (are_exact_in(candidate)) return promoted(op, a, b, {candidate, element.weak});
  }
  return compare_across_signs(op, a, b);
}

Array shift(ScalarOp signed_op, ScalarOp unsigned_op, const ArrayLike& a, const ArrayLike& b) {
  ElementType element = common_type(a, b);
  if (element.dtype == bool_) element.dtype = default_int();
  return promoted(is_signed(element.dtype) ? signed_op : unsigned_op, a, b, element);
}

}  // namespace

Array cast(const ArrayLike& x, ElementType element) {
  if (x.type().element() == element) return x;
  if (x.number() && element.dtype != DType::key) return Array::scalar(*x.number(), element);
  return make_op<Convert>(element, false)->bind_one({x});
}

std::pair<Array, Array> promote(const ArrayLike& a, const ArrayLike& b) {
  const ElementType element = common_type(a, b);
  return {in_dtype(a, element), in_dtype(b, element)};
}

Array operator-(const ArrayLike& x) { return unary(kNeg, x); }
Array operator~(const ArrayLike& x) { return unary(kNot, x); }

Array operator+(const ArrayLike& a, const ArrayLike& b) {
  const ElementType element = common_type(a, b);
  return promoted(element.dtype == bool_ ? kOr : kAdd, a, b, element);
}

Array operator*(const ArrayLike& a, const ArrayLike& b) {
  const ElementType element = common_type(a, b);
  return promoted(element.dtype == bool_ ? kAnd : kMul, a, b, element);
}

Array operator/(const ArrayLike& a, const ArrayLike& b) {
  const ElementType element = common_type(a, b);
  return promoted(kDiv, a, b, {inexact_dtype(element.dtype), element.weak});
}

Array operator-(const ArrayLike& a, const ArrayLike& b) { return promoted(kSub, a, b); }
Array operator&(const ArrayLike& a, const ArrayLike& b) { return promoted(kAnd, a, b); }
Array operator|(const ArrayLike& a, const ArrayLike& b) { return promoted(kOr, a, b); }
Array operator^(const ArrayLike& a, const ArrayLike& b) { return promoted(kXor, a, b); }
Array operator<<(const ArrayLike& a, const ArrayLike& b) { return shift(kShiftLeft, kShiftLeft, a, b); }
Array operator>>(const ArrayLike& a, const ArrayLike& b) {
  return shift(kShiftRightArithmetic, kShiftRightLogical, a, b);
}
Array operator==(const ArrayLike& a, const ArrayLike& b) { return compare(kEq, a, b); }
Array operator!=(const ArrayLike& a, const ArrayLike& b) { return compare(kNe, a, b); }
Array operator<(const ArrayLike& a, const ArrayLike& b) { return compare(kLt, a, b); }
Array operator<=(const ArrayLike& a, const ArrayLike& b) { return compare(kLe, a, b); }
Array operator>(const ArrayLike& a, const ArrayLike& b) { return compare(kLt, b, a); }
Array operator>=(const ArrayLike& a, const ArrayLike& b) { return compare(kLe, b, a); }

namespace lax {

Array neg(const ArrayLike& x) { return unary(kNeg, x); }
Array abs(const ArrayLike& x) { return unary(kAbs, x); }
Array sign(const ArrayLike& x) { return unary(kSign, x); }
Array square(const ArrayLike& x) { return unary(kSquare, x); }
Array floor(const ArrayLike& x) { return unary(kFloor, x); }
Array ceil(const ArrayLike& x) { return unary(kCeil, x); }
Array sqrt(const ArrayLike& x) { return unary(kSqrt, x); }
Array rsqrt(const ArrayLike& x) { return unary(kRsqrt, x); }
Array cbrt(const ArrayLike& x) { return unary(kCbrt, x); }
Array exp(const ArrayLike& x) { return unary(kExp, x); }
Array expm1(const ArrayLike& x) { return unary(kExpm1, x); }
Array log(const ArrayLike& x) { return unary(kLog, x); }
Array log1p(const ArrayLike& x) { return unary(kLog1p, x); }
Array logistic(const ArrayLike& x) { return unary(kLogistic, x); }
Array sin(const ArrayLike& x) { return unary(kSin, x); }
Array cos(const ArrayLike& x) { return unary(kCos, x); }
Array tan(const ArrayLike& x) { return unary(kTan, x); }
Array asin(const ArrayLike& x) { return unary(kAsin, x); }
Array acos(const ArrayLike& x) { return unary(kAcos, x); }
Array atan(const ArrayLike& x) { return unary(kAtan, x); }
Array sinh(const ArrayLike& x) { return unary(kSinh, x); }
Array cosh(const ArrayLike& x) { return unary(kCosh, x); }
Array tanh(const ArrayLike& x) { return unary(kTanh, x); }
Array asinh(const ArrayLike& x) { return unary(kAsinh, x); }
Array acosh(const ArrayLike& x) { return unary(kAcosh, x); }
Array atanh(const ArrayLike& x) { return unary(kAtanh, x); }
Array erf(const ArrayLike& x) { return unary(kErf, x); }
Array erfc(const ArrayLike& x) { return unary(kErfc, x); }
Array erf_inv(const ArrayLike& x) { return unary(kErfInv, x); }
Array bitwise_not(const ArrayLike& x) { return unary(kNot, x); }
Array population_count(const ArrayLike& x) { return unary(kPopulationCount, x); }
Array clz(const ArrayLike& x) { return unary(kClz, x); }
Array real(const ArrayLike& x) { return unary(kReal, x); }
Array imag(const ArrayLike& x) { return unary(kImag, x); }
Array stop_gradient(const ArrayLike& x) { return unary(kStopGradient, x); }

Array conj(const ArrayLike& x) {
  return is_complex(x.dtype()) ? unary(kConj, x) : cast(x, {complex_dtype(x.dtype()), x.weak()});
}
Array is_finite(const ArrayLike& x) { return lt(abs(x), std::numeric_limits<double>::infinity()); }

Array round(const ArrayLike& x, RoundingMethod method) {
  Array even = unary(kRound, x);
  if (method == RoundingMethod::kToNearestEven) return even;
  return select(abs(x - even) == 0.5, stop_gradient(x + 0.5 * sign(x)), even);
}

Array add(const ArrayLike& x, const ArrayLike& y) { return binary(kAdd, x, y); }
Array sub(const ArrayLike& x, const ArrayLike& y) { return binary(kSub, x, y); }
Array mul(const ArrayLike& x, const ArrayLike& y) { return binary(kMul, x, y); }
Array div(const ArrayLike& x, const ArrayLike& y) { return binary(kDiv, x, y); }
Array rem(const ArrayLike& x, const ArrayLike& y) { return binary(kRem, x, y); }
Array pow(const ArrayLike& x, const ArrayLike& y) { return binary(kPow, x, y); }
Array atan2(const ArrayLike& x, const ArrayLike& y) { return binary(kAtan2, x, y); }
Array logaddexp(const ArrayLike& x, const ArrayLike& y) { return binary(kLogAddExp, x, y); }
Array max(const ArrayLike& x, const ArrayLike& y) { return binary(kMax, x, y); }
Array min(const ArrayLike& x, const ArrayLike& y) { return binary(kMin, x, y); }
Array bitwise_and(const ArrayLike& x, const ArrayLike& y) { return binary(kAnd, x, y); }
Array bitwise_or(const ArrayLike& x, const ArrayLike& y) { return binary(kOr, x, y); }
Array bitwise_xor(const ArrayLike& x, const ArrayLike& y) { return binary(kXor, x, y); }
Array shift_left(const ArrayLike& x, const ArrayLike& y) { return binary(kShiftLeft, x, y); }
Array shift_right_logical(const ArrayLike& x, const ArrayLike& y) { return binary(kShiftRightLogical, x, y); }
Array shift_right_arithmetic(const ArrayLike& x, const ArrayLike& y) { return binary(kShiftRightArithmetic, x, y); }
Array eq(const ArrayLike& x, const ArrayLike& y) { return binary(kEq, x, y); }
Array ne(const ArrayLike& x, const ArrayLike& y) { return binary(kNe, x, y); }
Array lt(const ArrayLike& x, const ArrayLike& y) { return binary(kLt, x, y); }
Array le(const ArrayLike& x, const ArrayLike& y) { return binary(kLe, x, y); }
Array complex(const ArrayLike& real, const ArrayLike& imag) { return binary(kComplex, real, imag); }
Array gt(const ArrayLike& x, const ArrayLike& y) { return lt(y, x); }
Array ge(const ArrayLike& x, const ArrayLike& y) { return le(y, x); }

Array select(const ArrayLike& pred, const ArrayLike& on_true, const ArrayLike& on_false) {
  if (!on_true.weak() && !on_false.weak()) return Elementwise::of(kSelect).bind_one({pred, on_true, on_false});
  const auto [x, y] = promote(on_true, on_false);
  return Elementwise::of(kSelect).bind_one({pred, x, y});
}

Array clamp(const ArrayLike& low, const ArrayLike& x, const ArrayLike& high) { return min(max(x, low), high); }

Array convert_element_type(const ArrayLike& x, DType dtype) { return cast(x, {dtype}); }

Array bitcast_convert_type(const ArrayLike& x, DType dtype) {
  return x.dtype() == dtype ? cast(x, {dtype}) : make_op<Convert>(ElementType{dtype}, true)->bind_one({x});
}

}  // namespace lax
}  // namespace lisse
