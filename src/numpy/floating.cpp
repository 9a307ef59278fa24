// Elementwise functions of floats: the elementary ones, and those that look at the representation.
#include <cmath>
#include <limits>
#include <numbers>

#include "base/float_format.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "numpy/common.h"
#include "numpy/series.h"

namespace lisse {
inline namespace numpy {
namespace {

using std::numbers::ln2;
using std::numbers::pi;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

DType bits_dtype(DType dtype) { return signed_dtype(itemsize(dtype)); }

// Runs `f` as one program, on floats of 32 bits or more.
Array float_unary(const ArrayLike& x, Array (*f)(const Array&)) {
  return fuse(as_inexact(x), [&](const Array& x) { return cast_like(f(widened(x)), x); });
}

Array float_binary(const ArrayLike& x, const ArrayLike& y, std::string_view operation,
                   Array (*f)(const Array&, const Array&)) {
  require_real(x, operation);
  require_real(y, operation);
  const auto [a, b] = promote_inexact(x, y);
  return fuse(a, b, [&](const Array& x, const Array& y) { return cast_like(f(widened(x), widened(y)), x); });
}

// For formulas that magnify rounding errors by more than float32 can spare.
Array in_float64(const Array& x) { return astype(x, is_complex(x.dtype()) ? complex128 : float64); }

Array bits_of(const Array& x) { return lax::bitcast_convert_type(lax::stop_gradient(x), bits_dtype(x.dtype())); }

// 2 ** exponent, which must be a normal number.
Array power_of_two(const Array& exponent, DType dtype) {
  const FloatFormat format(dtype);
  return lax::bitcast_convert_type((astype(exponent, bits_dtype(dtype)) + format.bias) << format.fraction_bits, dtype);
}

// x * 2 ** exponent, in three steps, since the power alone may be out of range.
Array scaled(const Array& x, const Array& exponent) {
  const int most = FloatFormat(x.dtype()).bias - 1;
  Array result = x, left = exponent;
  for (int step = 0; step < 3; ++step) {
    const Array part = clip(left, -most, most);
    result = result * power_of_two(part, x.dtype());
    left = left - part;
  }
  return result;
}

Array precise_exp2(const Array& x) {
  if (is_complex(x.dtype())) return exp(x * ln2);
  // The rounding of x * ln2 would be magnified, so the whole part goes straight to the exponent.
  const Array whole = rint(clip(x, -2000, 2000));
  return scaled(exp((x - whole) * ln2), astype(whole, int32));
}

Array precise_log2(const Array& x) {
  const Array estimate = log(x) / ln2;
  if (is_complex(x.dtype())) return estimate;
  // Programs count on floor(log2(8)) being 3.
  const int bias = FloatFormat(x.dtype()).bias;
  const Array whole = rint(clip(estimate, 1 - bias, bias));
  return estimate + where(x == power_of_two(whole, x.dtype()), lax::stop_gradient(whole - estimate), 0);
}

Array precise_log10(const Array& x) {
  if (x.dtype() != float32) return log(x) / std::numbers::ln10;
  return astype(log(astype(x, float64)) / std::numbers::ln10, float32);  // exact at powers of ten
}

Array normalized_sinc(const Array& x) {
  // Near 0 the quotient's derivatives cancel badly, and at 0 they don't exist.
  const Array angle = x * pi, is_near = abs(angle) < 0.5;
  const Array near = where(is_near, angle, 0), far = where(is_near, 1, angle);
  // Whole half turns come off exactly. The rounding of x * pi would swamp the result near its zeros.
  const Array turns = rint(lax::stop_gradient(real(x))), sign = 1 - 2 * abs(turns - 2 * rint(turns / 2));
  const Array sine = sign * sin((x - turns) * pi);
  std::vector<double> series{1};
  for (int k = 1; k <= 7; ++k) series.push_back(-series.back() / (2 * k * (2 * k + 1)));
  return where(is_near, polynomial(near * near, series), sine / far);
}

Array scaled_hypot(const Array& x, const Array& y) {
  const Array larger = lax::stop_gradient(maximum(abs(x), abs(y))), ordinary = (larger > 0) & (larger < kInfinity);
  const Array scale = where(ordinary, larger, 1);
  const Array length = scale * sqrt(where(ordinary, square(x / scale) + square(y / scale), 1));
  return where(isinf(x) | isinf(y), kInfinity, where(ordinary, length, larger));
}

// Works on the bits alone, since arithmetic may flush subnormal numbers.
Array next_float(const Array& x, const Array& toward) {
  const Array sign_bit = Array::scalar(Scalar::lowest(bits_dtype(x.dtype())), {bits_dtype(x.dtype())});
  const auto rank = [&](const Array& bits) { return where(bits < 0, sign_bit - bits, bits); };
  const Array bits = bits_of(x), target = bits_of(toward), from = rank(bits), to = rank(target);
  const Array moved = where(from == 0, (target & sign_bit) | 1, where((from < to) == (bits >= 0), bits + 1, bits - 1));
  const Array next = lax::bitcast_convert_type(where(from == to, target, moved), x.dtype());
  return where(isnan(x) | isnan(toward), std::nan(""), cast_like(next, x));
}

Array everywhere(const Array& x, bool value) { return filled(x.shape(), value, {bool_}); }

}  // namespace

Array sqrt(const ArrayLike& x) { return lax::sqrt(as_inexact(x)); }
Array cbrt(const ArrayLike& x) { return lax::cbrt(as_inexact(x)); }
Array exp(const ArrayLike& x) { return lax::exp(as_inexact(x)); }
Array expm1(const ArrayLike& x) { return lax::expm1(as_inexact(x)); }
Array log(const ArrayLike& x) { return lax::log(as_inexact(x)); }
Array log1p(const ArrayLike& x) { return lax::log1p(as_inexact(x)); }
Array sin(const ArrayLike& x) { return lax::sin(as_inexact(x)); }
Array cos(const ArrayLike& x) { return lax::cos(as_inexact(x)); }
Array tan(const ArrayLike& x) { return lax::tan(as_inexact(x)); }
Array asin(const ArrayLike& x) { return lax::asin(as_inexact(x)); }
Array acos(const ArrayLike& x) { return lax::acos(as_inexact(x)); }
Array atan(const ArrayLike& x) { return lax::atan(as_inexact(x)); }
Array sinh(const ArrayLike& x) { return lax::sinh(as_inexact(x)); }
Array cosh(const ArrayLike& x) { return lax::cosh(as_inexact(x)); }
Array tanh(const ArrayLike& x) { return lax::tanh(as_inexact(x)); }
Array asinh(const ArrayLike& x) { return lax::asinh(as_inexact(x)); }
Array acosh(const ArrayLike& x) { return lax::acosh(as_inexact(x)); }
Array atanh(const ArrayLike& x) { return lax::atanh(as_inexact(x)); }
Array exp2(const ArrayLike& x) { return float_unary(x, precise_exp2); }
Array log2(const ArrayLike& x) { return float_unary(x, precise_log2); }
Array log10(const ArrayLike& x) { return float_unary(x, precise_log10); }
Array sinc(const ArrayLike& x) { return float_unary(x, normalized_sinc); }
Array deg2rad(const ArrayLike& x) { return as_inexact(x) * (pi / 180); }
Array rad2deg(const ArrayLike& x) { return as_inexact(x) * (180 / pi); }

Array i0(const ArrayLike& x) {
  require_real(x, "i0");
  return float_unary(x, [](const Array& x) { return bessel_i(in_float64(x), 0, /*scaled=*/false); });
}

Array atan2(const ArrayLike& y, const ArrayLike& x) {
  const auto [a, b] = promote_inexact(y, x);
  return lax::atan2(a, b);
}

Array angle(const ArrayLike& x, bool degrees) {
  return fuse(as_inexact(x), [&](const Array& z) {
    const Array radians = atan2(imag(z), real(z));
    return degrees ? rad2deg(radians) : radians;
  });
}

Array hypot(const ArrayLike& x, const ArrayLike& y) { return float_binary(x, y, "hypot", scaled_hypot); }

Array logaddexp(const ArrayLike& x, const ArrayLike& y) {
  const auto [a, b] = promote_inexact(x, y);
  return lax::logaddexp(a, b);
}

Array logaddexp2(const ArrayLike& x, const ArrayLike& y) {
  return float_binary(x, y, "logaddexp2", [](const Array& x, const Array& y) {
    return logaddexp(in_float64(x) * ln2, in_float64(y) * ln2) / ln2;
  });
}

Array heaviside(const ArrayLike& x, const ArrayLike& at_zero) {
  return float_binary(x, at_zero, "heaviside",
                      [](const Array& x, const Array& at_zero) { return where(x == 0, at_zero, maximum(sign(x), 0)); });
}

Array isfinite(const ArrayLike& x) {
  if (!is_complex(x.dtype())) return is_floating(x.dtype()) ? lax::is_finite(x) : everywhere(x, true);
  return fuse(x, [](const Array& z) { return isfinite(real(z)) & isfinite(imag(z)); });
}

Array isinf(const ArrayLike& x) {
  if (!is_inexact(x.dtype())) return everywhere(x, false);
  return fuse(
      x, [](const Array& x) { return is_complex(x.dtype()) ? isinf(real(x)) | isinf(imag(x)) : abs(x) == kInfinity; });
}

Array isposinf(const ArrayLike& x) {
  require_real(x, "isposinf");
  return is_floating(x.dtype()) ? x == kInfinity : everywhere(x, false);
}

Array isneginf(const ArrayLike& x) {
  require_real(x, "isneginf");
  return is_floating(x.dtype()) ? x == -kInfinity : everywhere(x, false);
}

Array isnan(const ArrayLike& x) { return not_equal(x, x); }

Array signbit(const ArrayLike& x) {
  require_real(x, "signbit");
  return is_floating(x.dtype()) ? fuse(x, [](const Array& x) { return bits_of(x) < 0; }) : x < 0;
}

Array copysign(const ArrayLike& x, const ArrayLike& y) {
  return float_binary(x, y, "copysign",
                      [](const Array& x, const Array& y) { return where(signbit(x) == signbit(y), x, -x); });
}

Array nextafter(const ArrayLike& x, const ArrayLike& y) {
  require_real(x, "nextafter");
  require_real(y, "nextafter");
  const auto [a, b] = promote_inexact(x, y);
  return fuse(a, b, [](const Array& x, const Array& y) { return next_float(x, y); });
}

Array spacing(const ArrayLike& x) {
  require_real(x, "spacing");
  return fuse(as_inexact(x), [](const Array& x) {
    const Array next = next_float(x, cast_like(where(x < 0, -kInfinity, kInfinity), x));
    return where(x == 0, next, next - lax::stop_gradient(x));
  });
}

Array ldexp(const ArrayLike& x, const ArrayLike& exponent) {
  require_real(x, "ldexp");
  require_integer(exponent, "ldexp", "the exponent");
  return fuse(as_inexact(x), exponent, [](const Array& x, const Array& exponent) {
    return cast_like(scaled(widened(x), astype(clip(exponent, -4000, 4000), int32)), x);
  });
}

std::pair<Array, Array> frexp(const ArrayLike& x) {
  require_real(x, "frexp");
  const Array value = as_inexact(x);
  const Array exponent = fuse(value, [](const Array& x) {
    const Array wide = widened(x);
    const FloatFormat format(wide.dtype());
    const Array field = astype(bits_of(abs(wide)) >> format.fraction_bits, int32);
    return where(isfinite(wide) & (wide != 0), field - (format.bias - 1), 0);
  });
  return {ldexp(value, -exponent), exponent};
}

Array nan_to_num(const ArrayLike& x, const ArrayLike& nan, const ArrayLike& posinf, const ArrayLike& neginf) {
  if (!is_inexact(x.dtype())) return x;
  if (is_complex(x.dtype())) {
    return lax::complex(nan_to_num(real(x), nan, posinf, neginf), nan_to_num(imag(x), nan, posinf, neginf));
  }
  const double largest = FloatFormat(x.dtype()).largest();
  const auto given_or = [&](const ArrayLike& given, double usual) {
    return given.is_null() ? cast_like(usual, x) : cast_like(given, x);
  };
  return fuse_list({x, given_or(nan, 0), given_or(posinf, largest), given_or(neginf, -largest)}, [](const Arrays& in) {
    return where(isnan(in[0]), in[1], where(isposinf(in[0]), in[2], where(isneginf(in[0]), in[3], in[0])));
  });
}

}  // namespace numpy
}  // namespace lisse
