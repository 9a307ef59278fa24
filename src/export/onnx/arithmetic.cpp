// Arithmetic that ONNX lacks, leaves undefined, or that its runtimes have only for some dtypes, in terms of the rest.
#include <cmath>
#include <numbers>

#include "base/float_format.h"
#include "export/portable.h"
#include "numpy/common.h"
#include "primitives/elementwise.h"
#include "primitives/reduce.h"
#include "primitives/windows.h"

namespace lisse::exporting {
namespace {

using enum ScalarOp;
using lax::select;
using std::numbers::pi;

constexpr double kInfinity = std::numeric_limits<double>::infinity(), kNan = std::numeric_limits<double>::quiet_NaN();

int64_t width_of(DType dtype) { return 8 * static_cast<int64_t>(itemsize(dtype)); }
Array as_unsigned(const Array& x) { return cast(x, {unsigned_dtype(itemsize(x.dtype()))}); }

// ---- Floats

// A product, since a runtime's Where may lose the sign of a zero.
Array negated_where(const Array& condition, const Array& x) { return x * select(condition, cast_like(-1, x), 1); }
Array has_sign_bit(const Array& x) { return (x < 0) | (1 / x < 0); }

// The rounding of 1 + x cancels in the quotient.
Array plain_log1p(const Array& x) {
  const Array sum = 1 + x;
  return select((sum == 1) | (x == kInfinity), x, lax::log(sum) * (x / (sum - 1)));
}

Array plain_expm1(const Array& x) {
  const Array grown = lax::exp(x);
  return select(grown == 1, x, select(lax::abs(x) < 1, (grown - 1) * (x / lax::log(grown)), grown - 1));
}

// exp(-x^2) / sqrt(pi)
Array bell(const Array& x) { return std::numbers::inv_sqrtpi * lax::exp(-(x * x)); }

constexpr double kTail = 1.5;

// erfc(x) for x beyond kTail, by the even part of Laplace's continued fraction.
Array erfc_tail(const Array& x) {
  const Array far = lax::clamp(kTail, x, 30), base = 2 * far * far;
  const int depth = x.dtype() == float64 ? 50 : 10;
  Array fraction = base + (4 * depth + 1);
  for (int k = depth; k > 0; --k) fraction = base + (4 * k - 3) - (2 * k - 1) * (2 * k) / fraction;
  return 2 * far * bell(far) / fraction;
}

// By its power series.
Array wide_erf(const Array& x) {
  const Array ratio = 2 * x * x, size = lax::abs(x);
  Array series = lax::full_like(x, 1);
  for (int k = 28; k > 0; --k) series = 1 + series * ratio / (2 * k + 1);
  return select(size > kTail, negated_where(x < 0, 1 - erfc_tail(size)), 2 * x * bell(x) * series);
}

// Winitzki's estimate, which has three digits, and then Halley's steps, each of which triples them.
Array plain_erf_inv(const Array& x) {
  constexpr double kFit = 0.147;
  const Array y = lax::abs(x), depth = -(lax::log1p(-y) + lax::log1p(y)), middle = 2 / (pi * kFit) - depth / 2;
  Array root = lax::sqrt(lax::max(lax::sqrt(middle * middle + depth / kFit) - middle, 0));
  for (int step = 0; step < (x.dtype() == float64 ? 3 : 2); ++step) {
    const Array excess = select(y < 0.5, lax::erf(root) - y, (1 - y) - lax::erfc(root));
    root = root - excess / (2 * bell(root) + root * excess);
  }
  return negated_where(x < 0, select(y == 1, kInfinity, root));
}

Array plain_atan2(const Array& y, const Array& x) {
  const Array a = lax::abs(y), b = lax::abs(x);
  const Array acute = lax::atan(select(a == b, select(a == 0, a, 1), a / b));
  return negated_where(has_sign_bit(y), select(has_sign_bit(x), pi - acute, acute));
}

// The estimate in float32 is corrected by the angle between it and the truth.
Array wide_atan(const Array& x) {
  const Array near = cast(lax::atan(cast(x, {float32})), {float64}), slope = lax::clamp(-1e100, x, 1e100);
  const Array sine = lax::sin(near), cosine = lax::cos(near);
  return near + (slope * cosine - sine) / (cosine + slope * sine);
}

// What ONNX Runtime has only for float32.
std::optional<Array> wide_function(ScalarOp op, const Array& x) {
  switch (op) {
    case kErf: return wide_erf(x);
    case kAtan: return wide_atan(x);
    case kCos: return select(x == 0, 1, lax::sin(2 * x) / (2 * lax::sin(x)));
    case kTan: return lax::sin(x) / lax::cos(x);
    case kAsin: return lax::atan2(x, lax::sqrt((1 - x) * (1 + x)));
    case kAcos: return lax::atan2(lax::sqrt((1 - x) * (1 + x)), x);
    case kSinh: return (lax::expm1(x) - lax::expm1(-x)) / 2;
    case kCosh: return (lax::exp(x) + lax::exp(-x)) / 2;
    case kAtanh: return (lax::log1p(x) - lax::log1p(-x)) / 2;
    case kAcosh: return lax::log1p(x - 1 + lax::sqrt(x - 1) * lax::sqrt(x + 1));
    case kAsinh: {
      const Array size = lax::abs(x), usual = lax::log1p(size + x * x / (1 + lax::sqrt(1 + x * x)));
      return negated_where(x < 0, select(size > 1e9, lax::log(size) + std::numbers::ln2, usual));
    }
    default: return std::nullopt;
  }
}

std::optional<Array> float_function(ScalarOp op, Inputs in) {
  const Array& x = in[0];
  switch (op) {
    case kSign: return select(x > 0, 1, select(x < 0, -1, x));
    case kRsqrt: return 1 / lax::sqrt(x);
    case kCbrt: return negated_where(x < 0, lax::pow(lax::abs(x), 1.0 / 3));
    case kLog1p: return plain_log1p(x);
    case kExpm1: return plain_expm1(x);
    case kErfc: return select(x > kTail, erfc_tail(x), 1 - lax::erf(x));
    case kErfInv: return plain_erf_inv(x);
    case kAtan2: return plain_atan2(x, in[1]);
    default: return x.dtype() == float64 && in.size() == 1 ? wide_function(op, x) : std::nullopt;
  }
}

// ---- Bits

Array two_to(const Array& exponent) { return lax::pow(Array::scalar(2, {float64}), cast(exponent, {float64})); }

Array bits_of_float(const Array& x) {
  const FloatFormat format(x.dtype());
  const int64_t unit = int64_t{1} << format.fraction_bits;
  const Array wide = cast(x, {float64}), size = lax::abs(wide);
  const Array guess = lax::clamp(1 - format.bias, lax::floor(lax::log(size) * std::numbers::log2e), format.bias);
  const Array exponent =
      lax::max(guess + select(size < two_to(guess), -1, cast(size >= two_to(guess + 1), {float64})), 1 - format.bias);
  const Array finite =
      (cast(exponent, {int64}) + (format.bias - 1)) * unit + cast(size / two_to(exponent) * unit, {int64});
  const Array special = format.top_exponent() * unit + cast(wide != wide, {int64}) * (unit / 2);
  return select(size < kInfinity, finite, special) | (cast(has_sign_bit(wide), {int64}) << (width_of(x.dtype()) - 1));
}

Array float_of_bits(const Array& bits, DType dtype) {
  const FloatFormat format(dtype);
  const int64_t unit = int64_t{1} << format.fraction_bits;
  const Array wide = cast(cast(bits, {signed_dtype(itemsize(dtype))}), {int64});
  const Array exponent = lax::shift_right_logical(wide, format.fraction_bits) & format.top_exponent(),
              fraction = wide & (unit - 1);
  const Array significand = cast(fraction, {float64}) / unit + cast(exponent > 0, {float64});
  const Array special = select(fraction == 0, Array::scalar(kInfinity, {float64}), kNan);
  const Array size =
      select(exponent == format.top_exponent(), special, significand * two_to(lax::max(exponent, 1) - format.bias));
  return cast(negated_where(wide < 0, size), {dtype});
}

Array plain_bitcast(const Array& x, DType to) {
  const Array bits = is_floating(x.dtype()) ? bits_of_float(x) : x;
  return is_floating(to) ? float_of_bits(bits, to) : cast(bits, {to});
}

// Sums of ever wider groups of bits.
Array plain_population_count(const Array& x) {
  Array sums = as_unsigned(x);
  for (int64_t group = 1; group < width_of(x.dtype()); group *= 2) {
    const uint64_t alternate = UINT64_MAX / ((uint64_t{1} << group) + 1) >> (64 - width_of(x.dtype()));
    const Array mask = Array::scalar(alternate, {sums.dtype()});
    sums = (sums & mask) + ((sums >> group) & mask);
  }
  return cast_like(sums, x);
}

Array plain_clz(const Array& x) {
  Array smeared = as_unsigned(x);
  for (int64_t by = 1; by < width_of(x.dtype()); by *= 2) smeared = smeared | (smeared >> by);
  return cast_like(lax::population_count(~smeared), x);
}

// ---- Integers

Array guarded_quotient(Translator& graph, const Array& x, const Array& y) {
  const Array all_ones = ~cast_like(0, y), may_trap = is_signed(x.dtype()) ? (y == 0) | (y == -1) : y == 0;
  const Array quotient = graph.record(Elementwise::of(kDiv), {x, select(may_trap, 1, y)})[0];
  return select(y == 0, all_ones, select(may_trap, -x, quotient));
}

std::optional<Array> guarded_shift(Translator& graph, const Primitive& op, const Array& x, const Array& by) {
  const int64_t width = width_of(x.dtype());
  if (!by.is_tracer() && by.ndim() == 0 && by.item().real() >= 0 && by.item().real() < static_cast<double>(width))
    return std::nullopt;
  return select(as_unsigned(by) < width, graph.record(op, {x, by & (width - 1)})[0], 0);
}

std::optional<Array> integer_function(Translator& graph, ScalarOp op, Inputs in) {
  const Array &x = in[0], &y = in.back();
  switch (op) {
    case kDiv: return guarded_quotient(graph, x, y);
    case kRem: return x - lax::div(x, y) * y;
    case kPopulationCount: return plain_population_count(x);
    case kClz: return plain_clz(x);
    case kShiftLeft:
    case kShiftRightLogical: return guarded_shift(graph, Elementwise::of(op), x, y);
    case kShiftRightArithmetic: {
      const Array sign = -lax::shift_right_logical(x, width_of(x.dtype()) - 1);
      return lax::shift_right_logical(x ^ sign, y) ^ sign;
    }
    // Not every runtime has Max and Min for all the integers.
    case kMax: return select(x < y, y, x);
    case kMin: return select(y < x, y, x);
    default: return std::nullopt;
  }
}

Array saturated(Translator& graph, const Convert& convert, const Array& given) {
  const Array x = widened(given);
  const Array lowest = Array::scalar(Scalar::lowest(convert.to()), {convert.to()}), highest = ~lowest;
  const double bottom = Scalar::lowest(convert.to()).real(), top = Scalar::highest(convert.to()).real() + 1;
  const Array inside = graph.record(convert, {select((x > bottom) & (x < top), x, 0)})[0];
  return select(x >= top, highest, select(x <= bottom, lowest, inside));
}

// ---- Reductions

// Each bit is a truth value of its own.
Array reduced_bitwise(const Reduce& reduce, const Array& x) {
  if (x.dtype() == bool_) {
    const Array count = lax::reduce_sum(cast(reduce.op() == kAnd ? ~x : x, {int64}), reduce.axes());
    return reduce.op() == kAnd ? count == 0 : (reduce.op() == kOr ? count : count & 1) != 0;
  }
  const Array places = lax::iota(x.dtype(), width_of(x.dtype()));
  const Array bits = reduce.bind_one({((lax::expand_dims(x, {x.ndim()}) >> places) & 1) != 0});
  return lax::reduce_sum(cast_like(bits, x) << places, {bits.ndim() - 1});
}

// A runtime may reduce integers through floats, which neither keep every digit nor wrap. A product with ones does.
Array integer_sum(const Reduce& reduce, const Array& x) {
  const Array ones = lax::full(pick(x.shape(), reduce.axes()), 1, x.dtype());
  return lax::dot_general(x, ones, {reduce.axes(), axis_range(0, ones.ndim())});
}

// The last of the running results.
Array by_running(const Reduce& reduce, Array x) {
  for (const int64_t axis : reduce.axes())
    x = span_of(make_op<Cumulative>(reduce.op(), axis, true)->bind_one({x}), axis, 0, 1);
  return lax::squeeze(x, reduce.axes());
}

std::optional<Array> plain_reduction(Translator& graph, const Reduce& reduce, const Array& x) {
  const ScalarOp op = reduce.op();
  if (op == kAnd || op == kOr || op == kXor) return reduced_bitwise(reduce, x);
  if (is_integer(x.dtype()) && op == kAdd) return integer_sum(reduce, x);
  if (is_integer(x.dtype()) && (op == kMul || itemsize(x.dtype()) == 8 || x.dtype() == uint32))
    return by_running(reduce, x);
  if (!is_floating(x.dtype()) || op == kAdd || op == kMul) return std::nullopt;
  // ONNX doesn't say that a NaN wins.
  return select(lax::reduce_max(cast(x != x, {int32}), reduce.axes()) > 0, kNan, graph.record(reduce, {x})[0]);
}

// Truth values are ordered, chosen and combined as integers.
std::optional<Array> on_truth_values(const Primitive& op, Inputs in) {
  const std::optional<ScalarOp> scalar = scalar_op_of(op);
  const auto* reduce = op.as<Reduce>();
  const auto* scatter = op.as<Scatter>();
  if (scalar == kSelect)
    return in[1].dtype() == bool_ ? std::optional((in[0] & in[1]) | (~in[0] & in[2])) : std::nullopt;
  const bool orders = scalar == kMax || scalar == kMin || scalar == kLt || scalar == kLe ||
                      (scatter != nullptr && scatter->combine()) ||
                      (reduce != nullptr && (reduce->op() == kMax || reduce->op() == kMin));
  if (!orders || in[0].dtype() != bool_) return std::nullopt;
  Arrays operands = in.to_vector();
  for (Array& x : operands) x = x.dtype() == bool_ ? cast(x, {int32}) : x;
  return cast(op.bind_one(operands), {bool_});
}

}  // namespace

std::optional<Array> onnx_arithmetic(Translator& graph, const Primitive& op, Inputs in) {
  if (std::optional<Array> result = on_truth_values(op, in)) return result;
  if (const auto* reduce = op.as<Reduce>()) return plain_reduction(graph, *reduce, in[0]);
  if (const auto* convert = op.as<Convert>()) {
    if (convert->is_bitcast()) return plain_bitcast(in[0], convert->to());
    if (is_floating(in[0].dtype()) && is_integer(convert->to())) return saturated(graph, *convert, in[0]);
    return convert->to() == bool_ ? std::optional(in[0] != 0) : std::nullopt;
  }
  const std::optional<ScalarOp> scalar = scalar_op_of(op);
  if (!scalar) return std::nullopt;
  if (scalar == kNe) return ~(in[0] == in[1]);
  if (is_integer(in[0].dtype())) return integer_function(graph, *scalar, in);
  return is_floating(in[0].dtype()) ? float_function(*scalar, in) : std::nullopt;
}

}  // namespace lisse::exporting
