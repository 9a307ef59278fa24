// Elementwise arithmetic, rounding, choice and logic.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/reductions.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"

namespace lisse {
inline namespace numpy {
namespace {

// Arithmetic that makes no sense on bools counts them as integers.
ElementType numeric_element(ElementType element) { return element.dtype == bool_ ? ElementType{int32} : element; }

Array as_numeric(const ArrayLike& x) { return cast(x, numeric_element(x.type().element())); }

// Promotes real operands, and runs `f` on them as one program.
Array real_binary(const ArrayLike& x, const ArrayLike& y, std::string_view operation,
                  Array (*f)(const Array&, const Array&)) {
  require_real(x, operation);
  require_real(y, operation);
  const ElementType element = numeric_element(common_element(x, y));
  return fuse(cast(x, element), cast(y, element),
              [&](const Array& x, const Array& y) { return cast(f(widened(x), widened(y)), element); });
}

// Whether a division that rounded toward zero, leaving `rest`, rounded up.
Array rounded_up(const Array& rest, const Array& divisor) { return (rest != 0) & ((rest < 0) != (divisor < 0)); }

Array floored_quotient(const Array& x, const Array& y) {
  if (is_integer(x.dtype())) {
    Array quotient = lax::div(x, y);
    if (is_signed(x.dtype())) quotient = where(rounded_up(x - quotient * y, y), quotient - 1, quotient);
    return where(y == 0, 0, quotient);
  }
  // floor(x / y) would be wrong where the division rounds up to a whole number.
  const Array top = lax::stop_gradient(x), bottom = lax::stop_gradient(y);
  const Array rest = lax::rem(top, bottom), whole = (top - rest) / bottom, ratio = top / bottom;
  const Array quotient = rint(where(rounded_up(rest, bottom), whole - 1, whole));
  return where(bottom == 0, ratio, copysign(quotient, ratio));
}

Array truncated_remainder(const Array& x, const Array& y) {
  return lax::rem(x, is_integer(y.dtype()) ? where(y == 0, 1, y) : y);
}

Array floored_remainder(const Array& x, const Array& y) {
  const Array rest = truncated_remainder(x, y);
  if (is_unsigned(x.dtype())) return rest;
  const Array result = where(rounded_up(rest, y), rest + y, rest);
  // Gives a zero the sign of y, and changes nothing else.
  return is_integer(x.dtype()) ? result : where(y < 0, -(0 - result), result + 0);
}

// Squares and multiplies, wrapping on overflow. A negative power rounds toward zero.
Array integer_power(const Array& base, const Array& exponent) {
  Array result = cast_like(1, base), factor = base;
  for (size_t bit = 0; bit < 8 * itemsize(base.dtype()); ++bit) {
    result = where(((exponent >> bit) & 1) != 0, result * factor, result);
    factor = factor * factor;
  }
  return is_signed(base.dtype()) ? where((exponent < 0) & (abs(base) != 1), 0, result) : result;
}

// Each product rounds, and that of a negative power may underflow, so narrow floats are multiplied in a wider type.
Array multiplied_out(const Array& base, int64_t exponent) {
  const DType dtype = base.dtype();
  const bool is_short = exponent >= -1 && exponent <= (is_half(dtype) ? 2 : 4);
  if (is_short || !is_floating(dtype) || dtype == float64) return lax::integer_pow(base, exponent);
  return fuse(base, [&](const Array& x) {
    return cast_like(lax::integer_pow(cast(x, {is_half(dtype) ? float32 : float64}), exponent), x);
  });
}

Array euclid(const Array& x, const Array& y) {
  const ElementType magnitude{unsigned_dtype(itemsize(x.dtype()))};
  Array a = cast(abs(x), magnitude), b = cast(abs(y), magnitude);
  // Taking the nearer multiple shrinks b by 1 + sqrt(2) a step in the worst case, which bounds the steps.
  const auto steps =
      static_cast<int>(8 * static_cast<double>(itemsize(x.dtype())) / std::log2(1 + std::numbers::sqrt2));
  for (int step = 0; step < steps + 2; ++step) {
    const Array rest = lax::rem(a, b);
    const Array done = b == 0;
    a = where(done, a, b);
    b = where(done, b, minimum(rest, b - rest));
  }
  return cast_like(a, x);
}

// Rounds to a multiple of 10 ** digits.
Array round_integer(const Array& x, int64_t digits) {
  if (digits > 19 || !Scalar(std::pow(10.0, digits)).fits(x.dtype())) return zeros_like(x);
  uint64_t unit = 1;
  for (int64_t i = 0; i < digits; ++i) unit *= 10;
  const Array quotient = floor_divide(x, unit), rest = x - quotient * unit;
  const Array up = (rest > unit / 2) | ((rest == unit / 2) & ((quotient & 1) != 0));
  return where(up, quotient + 1, quotient) * unit;
}

Array round_float(const Array& x, int64_t decimals) {
  if (is_complex(x.dtype())) return lax::complex(round_float(real(x), decimals), round_float(imag(x), decimals));
  const Array wide = widened(x);
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  if (decimals < 0) {
    const Array units = rint(wide / scale);
    return cast_like(where(units == 0, units, units * scale), x);
  }
  const Array scaled = wide * scale;
  return cast_like(where(isfinite(scaled), rint(scaled) / scale, lax::stop_gradient(wide)), x);
}

bool is_whole(const Array& x) { return is_integer(x.dtype()) || x.dtype() == bool_; }

}  // namespace

Array negative(const ArrayLike& x) { return -x; }
Array positive(const ArrayLike& x) { return x; }
Array abs(const ArrayLike& x) { return x.dtype() == bool_ || is_unsigned(x.dtype()) ? Array(x) : lax::abs(x); }
Array sign(const ArrayLike& x) { return lax::sign(x); }
Array square(const ArrayLike& x) { return lax::square(as_numeric(x)); }
Array reciprocal(const ArrayLike& x) { return 1 / as_inexact(x); }

Array fabs(const ArrayLike& x) {
  require_real(x, "fabs");
  return lax::abs(as_inexact(x));
}

Array add(const ArrayLike& x, const ArrayLike& y) { return x + y; }
Array subtract(const ArrayLike& x, const ArrayLike& y) { return x - y; }
Array multiply(const ArrayLike& x, const ArrayLike& y) { return x * y; }
Array divide(const ArrayLike& x, const ArrayLike& y) { return x / y; }

Array floor_divide(const ArrayLike& x, const ArrayLike& y) {
  return real_binary(x, y, "floor_divide", floored_quotient);
}

Array remainder(const ArrayLike& x, const ArrayLike& y) { return real_binary(x, y, "remainder", floored_remainder); }
Array fmod(const ArrayLike& x, const ArrayLike& y) { return real_binary(x, y, "fmod", truncated_remainder); }
std::pair<Array, Array> divmod(const ArrayLike& x, const ArrayLike& y) { return {floor_divide(x, y), remainder(x, y)}; }

Array power(const ArrayLike& x, const ArrayLike& y) {
  const ElementType element = numeric_element(common_element(x, y));
  const Array base = cast(x, element);
  if (const auto& number = y.number(); number && number->kind() != Scalar::Kind::kComplex) {
    const double exponent = number->real();
    if (is_integer(element.dtype) && exponent < 0) {
      throw DTypeError(fmt::format("power cannot raise the integers {} to the negative power {}", x.type(), *number),
                       {.hint = "make the base or the exponent a float"});
    }
    // Each multiplication rounds, so floats are multiplied out only for small exponents.
    const double most = number->kind() == Scalar::Kind::kFloat ? 4 : is_integer(element.dtype) ? 0x1p62 : 64;
    if (exponent == std::trunc(exponent) && std::abs(exponent) <= most) return multiplied_out(base, number->to_int64());
    if (exponent == 0.5) return lax::sqrt(base);
  }
  if (is_integer(element.dtype)) return real_binary(base, y, "power", integer_power);
  return lax::pow(base, cast(y, element));
}

Array pow(const ArrayLike& x, const ArrayLike& y) { return power(x, y); }

Array float_power(const ArrayLike& x, const ArrayLike& y) {
  return power(cast(x, inexact_element(common_element(x, y))), y);
}

Array gcd(const ArrayLike& x, const ArrayLike& y) {
  require_integer(x, "gcd", "its operands");
  require_integer(y, "gcd", "its operands");
  return real_binary(x, y, "gcd", euclid);
}

Array lcm(const ArrayLike& x, const ArrayLike& y) {
  require_integer(x, "lcm", "its operands");
  require_integer(y, "lcm", "its operands");
  return real_binary(x, y, "lcm",
                     [](const Array& x, const Array& y) { return floored_quotient(abs(x), euclid(x, y)) * abs(y); });
}

Array maximum(const ArrayLike& x, const ArrayLike& y) {
  const auto [a, b] = promote(x, y);
  return lax::max(a, b);
}

Array minimum(const ArrayLike& x, const ArrayLike& y) {
  const auto [a, b] = promote(x, y);
  return lax::min(a, b);
}

Array fmax(const ArrayLike& x, const ArrayLike& y) {
  const auto [a, b] = promote(x, y);
  return fuse(a, b, [](const Array& x, const Array& y) { return where((x > y) | isnan(y), x, y); });
}

Array fmin(const ArrayLike& x, const ArrayLike& y) {
  const auto [a, b] = promote(x, y);
  return fuse(a, b, [](const Array& x, const Array& y) { return where((x < y) | isnan(y), x, y); });
}

Array clip(const ArrayLike& x, const ArrayLike& min, const ArrayLike& max) {
  ElementType element = own_element(x);
  for (const ArrayLike* operand : {&x, &min, &max}) {
    if (operand->is_null()) continue;
    require_real(*operand, "clip");
    element = promote(element, own_element(*operand));
  }
  // A bare bound beyond the range of an integer dtype, on its own side, bounds nothing.
  const auto bound = [&](const ArrayLike& limit, double side) {
    const bool idle = limit.number() && !limit.number()->fits(element.dtype) && limit.number()->real() * side > 0;
    return limit.is_null() || idle ? Array() : cast(limit, element);
  };
  return fuse(cast(x, element), bound(min, -1), bound(max, 1), [](const Array& x, const Array& low, const Array& high) {
    const Array raised = low.is_null() ? x : lax::max(low, x);
    return high.is_null() ? raised : lax::min(high, raised);
  });
}

Array where(const ArrayLike& condition, const ArrayLike& x, const ArrayLike& y) {
  const auto [a, b] = promote(x, y);
  return lax::select(as_bool(condition), a, b);
}

Array select(Span<Array> conditions, Span<Array> choices, const ArrayLike& otherwise, Caller) {
  require_some(conditions, "select");
  if (conditions.size() != choices.size()) {
    throw ValueError(fmt::format("select was given {} conditions but {} choices", conditions.size(), choices.size()));
  }
  const ElementType element = promote(common_element(choices), own_element(otherwise));
  Array result = cast(otherwise, element);
  for (size_t i = conditions.size(); i-- > 0;) result = where(conditions[i], cast(choices[i], element), result);
  return result;
}

Array floor(const ArrayLike& x) { return is_whole(x) ? Array(x) : lax::floor(x); }
Array ceil(const ArrayLike& x) { return is_whole(x) ? Array(x) : lax::ceil(x); }

Array trunc(const ArrayLike& x) {
  require_real(x, "trunc");
  return is_whole(x) ? Array(x) : fuse(x, [](const Array& x) { return where(x < 0, ceil(x), floor(x)); });
}

Array rint(const ArrayLike& x) {
  if (is_complex(x.dtype())) return fuse(x, [](const Array& z) { return lax::complex(rint(real(z)), rint(imag(z))); });
  return lax::round(as_inexact(x), lax::RoundingMethod::kToNearestEven);
}

Array round(const ArrayLike& x, int64_t decimals) {
  if (is_whole(x) && decimals >= 0) return x;
  if (decimals == 0) return rint(x);
  decimals = std::max<int64_t>(decimals, -400);  // no dtype has more digits
  return fuse(as_numeric(x),
              [&](const Array& x) { return is_whole(x) ? round_integer(x, -decimals) : round_float(x, decimals); });
}

std::pair<Array, Array> modf(const ArrayLike& x) {
  const Array value = as_inexact(x), whole = trunc(value);
  return {fuse(value, whole, [](const Array& x, const Array& whole) { return where(isinf(x), 0, x - whole); }), whole};
}

Array real(const ArrayLike& x) { return is_complex(x.dtype()) ? lax::real(x) : Array(x); }
Array imag(const ArrayLike& x) { return is_complex(x.dtype()) ? lax::imag(x) : zeros_like(x); }
Array conj(const ArrayLike& x) { return is_complex(x.dtype()) ? lax::conj(x) : Array(x); }
Array isreal(const ArrayLike& x) { return imag(x) == 0; }
Array iscomplex(const ArrayLike& x) { return imag(x) != 0; }

Array equal(const ArrayLike& x, const ArrayLike& y) { return x == y; }
Array not_equal(const ArrayLike& x, const ArrayLike& y) { return x != y; }
Array less(const ArrayLike& x, const ArrayLike& y) { return x < y; }
Array less_equal(const ArrayLike& x, const ArrayLike& y) { return x <= y; }
Array greater(const ArrayLike& x, const ArrayLike& y) { return x > y; }
Array greater_equal(const ArrayLike& x, const ArrayLike& y) { return x >= y; }
Array logical_not(const ArrayLike& x) { return ~as_bool(x); }
Array logical_and(const ArrayLike& x, const ArrayLike& y) { return as_bool(x) & as_bool(y); }
Array logical_or(const ArrayLike& x, const ArrayLike& y) { return as_bool(x) | as_bool(y); }
Array logical_xor(const ArrayLike& x, const ArrayLike& y) { return as_bool(x) ^ as_bool(y); }

Array isclose(const ArrayLike& x, const ArrayLike& y, const Tolerance& tolerance) {
  if (x.dtype() == DType::key) return x == y;
  const auto [a, b] = promote_inexact(x, y);
  const ElementType magnitude{working_dtype(real_dtype(a.dtype()))};
  return fuse_list({a, b, cast(tolerance.rtol, magnitude), cast(tolerance.atol, magnitude)}, [&](const Arrays& in) {
    const Array x = widened(in[0]), y = widened(in[1]);
    const Array close = ((abs(x - y) <= in[3] + in[2] * abs(y)) & isfinite(y)) | (x == y);
    return tolerance.equal_nan ? close | (isnan(x) & isnan(y)) : close;
  });
}

Array allclose(const ArrayLike& x, const ArrayLike& y, const Tolerance& tolerance) {
  return all(isclose(x, y, tolerance));
}

Array array_equal(const ArrayLike& x, const ArrayLike& y, bool equal_nan) {
  if (x.shape() != y.shape()) return Array::scalar(false, {bool_});
  return all(equal_nan ? (x == y) | (isnan(x) & isnan(y)) : x == y);
}

Array array_equiv(const ArrayLike& x, const ArrayLike& y) {
  for (int64_t axis = -std::min(x.ndim(), y.ndim()); axis < 0; ++axis) {
    if (x.dim(axis) != y.dim(axis) && x.dim(axis) != 1 && y.dim(axis) != 1) return Array::scalar(false, {bool_});
  }
  return all(x == y);
}

Array bitwise_not(const ArrayLike& x) { return ~x; }
Array bitwise_and(const ArrayLike& x, const ArrayLike& y) { return x & y; }
Array bitwise_or(const ArrayLike& x, const ArrayLike& y) { return x | y; }
Array bitwise_xor(const ArrayLike& x, const ArrayLike& y) { return x ^ y; }
Array left_shift(const ArrayLike& x, const ArrayLike& y) { return x << y; }
Array right_shift(const ArrayLike& x, const ArrayLike& y) { return x >> y; }

Array bitwise_count(const ArrayLike& x) {
  return fuse(as_numeric(x), [](const Array& x) { return astype(lax::population_count(abs(x)), uint8); });
}

}  // namespace numpy

Array operator%(const ArrayLike& a, const ArrayLike& b) { return remainder(a, b); }

}  // namespace lisse
