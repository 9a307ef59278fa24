#include "compiler/gpu/scalar_ops.h"

#include <cmath>

#include "compiler/gpu/source.h"

namespace lisse::gpu {
namespace {

using enum ScalarOp;
using Text = const std::string&;

int width_of(DType dtype) { return static_cast<int>(8 * itemsize(dtype)); }
bool is_plain_bits(DType dtype) { return dtype == bool_ || is_integer(dtype) || is_half(dtype); }
std::string cast(DType dtype, Text x) { return fmt::format("(({}){})", type_of(dtype), x); }
std::string as_unsigned(DType dtype, Text x) { return cast(unsigned_dtype(itemsize(dtype)), x); }
// C computes narrower integers as int, where they could overflow.
std::string as_wrapping(DType dtype, Text x) { return cast(itemsize(dtype) == 8 ? uint64 : uint32, x); }

std::string wrapped(DType dtype, Text x, const char* sign, Text y) {
  return cast(dtype, fmt::format("({} {} {})", as_wrapping(dtype, x), sign, as_wrapping(dtype, y)));
}

std::string converted(Text x, DType from, DType to) {
  if (from == to) return x;
  if (is_half(from)) return converted(fmt::format("f32_of_{}({})", type_of(from), x), float32, to);
  if (from == float64 && to == float16) return fmt::format("f16_of_f64({})", x);
  if (is_half(to)) return fmt::format("{}_of_f32({})", type_of(to), converted(x, from, float32));
  if (to == bool_) return fmt::format("({} != 0)", x);
  if (!is_floating(from) || is_floating(to)) return cast(to, x);
  const double past_highest = std::ldexp(1.0, width_of(to) - (is_signed(to) ? 1 : 0));
  return fmt::format("({0} != {0} ? {1} : {0} <= {2} ? {3} : {0} >= {4} ? {5} : {6})", x, cast(to, "0"),
                     literal_text(from, Scalar::lowest(to).real()), literal_text(to, Scalar::lowest(to)),
                     literal_text(from, past_highest), literal_text(to, Scalar::highest(to)), cast(to, x));
}

std::string bits_of(Text x, DType dtype) {
  return is_plain_bits(dtype) ? as_unsigned(dtype, x) : fmt::format("bits_of_{}({})", type_of(dtype), x);
}

std::string integer_quotient(Text x, Text y, DType dtype) {
  const std::string negated = is_signed(dtype) ? fmt::format("{} == -1 ? {} : ", y, wrapped(dtype, "0", "-", x)) : "";
  return cast(dtype, fmt::format("({1} == 0 ? {2} : {3}{0} / {1})", x, y, cast(dtype, "-1"), negated));
}

std::string shifted(ScalarOp op, Text x, Text y, DType dtype) {
  const std::string amount = as_unsigned(dtype, y);
  const int width = width_of(dtype);
  if (op == kShiftRightArithmetic) {
    return cast(dtype, fmt::format("({0} >> ({1} < {2} ? {1} : {2} - 1))", cast(signed_dtype(itemsize(dtype)), x),
                                   amount, width));
  }
  return cast(dtype, fmt::format("({0} < {1} ? {2} {3} {0} : 0)", amount, width,
                                 as_wrapping(dtype, as_unsigned(dtype, x)), op == kShiftLeft ? "<<" : ">>"));
}

std::string on_floats(ScalarOp op, Text x, Text y, DType dtype) {
  switch (op) {
    case kNeg: return fmt::format("(-{})", x);
    case kAbs: return fmt::format("fabs({})", x);
    case kSquare: return fmt::format("({0} * {0})", x);
    case kRound: return fmt::format("rint({})", x);
    case kRsqrt: return fmt::format("(1 / sqrt({}))", x);
    case kLogistic: return fmt::format("(1 / (1 + exp(-{})))", x);
    case kErfInv: return fmt::format("erf_inv_{}({})", type_of(dtype), x);
    case kAdd: return fmt::format("({} + {})", x, y);
    case kSub: return fmt::format("({} - {})", x, y);
    case kMul: return fmt::format("({} * {})", x, y);
    case kDiv: return fmt::format("({} / {})", x, y);
    case kRem: return fmt::format("fmod({}, {})", x, y);
    case kMax: return fmt::format("({0} != {0} || {0} > {1} ? {0} : {1})", x, y);
    case kMin: return fmt::format("({0} != {0} || {0} < {1} ? {0} : {1})", x, y);
    // The gap is NaN for a NaN operand or for equal infinities, and the sum is then the answer.
    case kLogAddExp:
      return fmt::format("(fabs({0} - {1}) >= 0 ? ({0} > {1} ? {0} : {1}) + log1p(exp(-fabs({0} - {1}))) : {0} + {1})",
                         x, y);
    default: return fmt::format("{}({})", name_of(op), arity_of(op) == 1 ? x : x + ", " + y);
  }
}

std::string on_integers(ScalarOp op, Text x, Text y, DType dtype) {
  const auto plain = [&](const char* sign) { return cast(dtype, fmt::format("({} {} {})", x, sign, y)); };
  switch (op) {
    case kNeg: return wrapped(dtype, "0", "-", x);
    case kAbs: return is_signed(dtype) ? fmt::format("({0} < 0 ? {1} : {0})", x, wrapped(dtype, "0", "-", x)) : x;
    case kSquare: return wrapped(dtype, x, "*", x);
    case kNot: return cast(dtype, (dtype == bool_ ? "!" : "~") + x);
    case kPopulationCount: return cast(dtype, fmt::format("POPCOUNT((u64){})", as_unsigned(dtype, x)));
    case kClz: return cast(dtype, fmt::format("(CLZ((u64){}) - {})", as_unsigned(dtype, x), 64 - width_of(dtype)));
    case kAdd: return dtype == bool_ ? plain("^") : wrapped(dtype, x, "+", y);
    case kSub: return dtype == bool_ ? plain("^") : wrapped(dtype, x, "-", y);
    case kMul: return wrapped(dtype, x, "*", y);
    case kDiv: return integer_quotient(x, y, dtype);
    case kRem: return wrapped(dtype, x, "-", wrapped(dtype, integer_quotient(x, y, dtype), "*", y));
    case kMax: return fmt::format("({0} > {1} ? {0} : {1})", x, y);
    case kMin: return fmt::format("({0} < {1} ? {0} : {1})", x, y);
    case kAnd: return plain("&");
    case kOr: return plain("|");
    case kXor: return plain("^");
    case kShiftLeft:
    case kShiftRightLogical:
    case kShiftRightArithmetic: return shifted(op, x, y, dtype);
    default: throw InternalError(fmt::format("a GPU kernel met {} of {}", name_of(op), dtype));
  }
}

}  // namespace

std::string scalar_text(ScalarOp op, Span<std::string> operands, DType operand, DType result) {
  Text x = operands[0];
  Text y = operands.back();
  switch (op) {
    case kEq: return fmt::format("({} == {})", x, y);
    case kNe: return fmt::format("({} != {})", x, y);
    case kLt: return fmt::format("({} < {})", x, y);
    case kLe: return fmt::format("({} <= {})", x, y);
    case kSign: return fmt::format("({0} > 0 ? {1} : {0} < 0 ? {2} : {0})", x, cast(result, "1"), cast(result, "-1"));
    case kReal: return x + ".re";
    case kImag: return x + ".im";
    case kComplex: return fmt::format("make_{}({}, {})", type_of(result), x, y);
    case kSelect: return fmt::format("({} ? {} : {})", x, operands[1], y);
    case kConvert: return converted(x, operand, result);
    case kBitcast: return element_of_bits(result, {bits_of(x, operand)});
    default: return is_floating(operand) ? on_floats(op, x, y, operand) : on_integers(op, x, y, operand);
  }
}

std::string combined_text(ScalarOp op, Text x, Text y, DType dtype) { return scalar_text(op, {x, y}, dtype, dtype); }

std::string element_of_bits(DType dtype, Span<std::string> bits) {
  if (dtype == complex128) return fmt::format("make_c128(f64_of_bits({}), f64_of_bits({}))", bits[0], bits[1]);
  return is_plain_bits(dtype) ? cast(dtype, bits[0]) : fmt::format("{}_of_bits({})", type_of(dtype), bits[0]);
}

std::string literal_text(DType dtype, const int64_t* bits) {
  if (dtype == float32 || dtype == float64) {
    const double value = Scalar::load(dtype, bits).real();
    if (std::isfinite(value)) return fmt::format("({:#}{})", value, dtype == float32 ? "f" : "");
  }
  const auto hex = [&](int word) { return fmt::format("{:#x}u", static_cast<uint64_t>(bits[word])); };
  return element_of_bits(dtype, {hex(0), hex(dtype == complex128 ? 1 : 0)});
}

std::string literal_text(DType dtype, const Scalar& value) {
  int64_t bits[2] = {};
  value.store(dtype, bits);
  return literal_text(dtype, bits);
}

}  // namespace lisse::gpu
