// The common float32 functions are inline: reduce the argument to a short interval, evaluate a polynomial there, and
// scale back. They count on fused multiply-add and on subnormals being flushed. Everything else goes through libm.
// docs/numerics.md has the measured errors.
#include "compiler/cpu/vector_math.h"

#include <bit>
#include <limits>
#include <numbers>
#include <optional>

#include "compiler/cpu/polynomials.h"

namespace lisse::cpu {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
constexpr float kLargest = std::numeric_limits<float>::max();
constexpr int kFractionBits = 23;

// ln(2) in two parts. The first is short, so that its product with an exponent is exact.
constexpr float kLn2High = 0x1.62e4p-1F;
constexpr auto kLn2Low = static_cast<float>(ln2 - kLn2High);

Value as_bits(const Value& x) { return bitcast(x, int32); }
Value float_of(const Value& bits) { return bitcast(bits, float32); }
Value magnitude_of(const Value& x) { return intrinsic("llvm.fabs", {x}); }
Value square_root(const Value& x) { return intrinsic("llvm.sqrt", {x}); }
Value with_sign_of(const Value& x, const Value& sign) { return intrinsic("llvm.copysign", {x, sign}); }
// Keeps NaN.
Value clamp(const Value& x, float low, float high) { return greater(low, lesser(high, x)); }

template <size_t N>
Value polynomial(const float (&coefficients)[N], const Value& x) {
  Value sum = multiply_add(x, coefficients[N - 1], coefficients[N - 2]);
  for (size_t power = N - 2; power-- > 0;) sum = multiply_add(sum, x, coefficients[power]);
  return sum;
}

// The integer nearest to a * b. Adding a large constant rounds the product, and leaves the integer in the low bits.
class Nearest {
 public:
  Nearest(const Value& a, const Term& b) : sum_(multiply_add(a, b, kShifter)) {}

  Value value() const { return sum_ - kShifter; }
  // The low bits of these are the integer plus 127.
  Value biased_bits() const { return as_bits(sum_); }
  // For integers from -127, which gives 0, to 128, which gives infinity.
  Value power_of_two() const { return float_of(biased_bits() << kFractionBits); }
  // The largest float stands in for 2^128, so that a product with less than 1 stays finite.
  Value finite_power_of_two() const { return lesser(power_of_two(), kLargest); }

 private:
  static constexpr float kShifter = 0x1.8p23F + 127;
  Value sum_;
};

// ---- Exponentials

// x = n ln(2) + r, with x clamped to where exp(x) is neither 0 nor infinite, and a little beyond.
struct ExpArgument {
  Nearest n;
  Value r;
};

ExpArgument reduce_for_exp(const Value& x) {
  const Value clamped = clamp(x, -88, 89);
  const Nearest n(clamped, log2e);
  const Value whole = n.value();
  return {n, multiply_add(whole, -kLn2Low, multiply_add(whole, -kLn2High, clamped))};
}

Value exp_near_zero(const Value& r) { return multiply_add(polynomial(polynomials::kExp, r), r, 1); }
Value expm1_near_zero(const Value& r) { return multiply_add(polynomial(polynomials::kExpm1, r), r * r, r); }
// One instruction longer than exp_near_zero and an ulp closer, for functions that have other errors to add.
Value precise_exp_near_zero(const Value& r) {
  return multiply_add(multiply_add(polynomial(polynomials::kExpm1, r), r, 1), r, 1);
}

Value inline_exp(const Value& x) {
  const auto [n, r] = reduce_for_exp(x);
  return exp_near_zero(r) * n.finite_power_of_two();
}

Value inline_expm1(const Value& x) {
  const auto [n, r] = reduce_for_exp(x);
  const Value scale = n.finite_power_of_two();
  return with_sign_of(multiply_add(expm1_near_zero(r), scale, scale - 1), x);
}

Value inline_logistic(const Value& x) {
  const auto [n, r] = reduce_for_exp(-x);
  return 1 / multiply_add(precise_exp_near_zero(r), n.power_of_two(), 1);
}

// With x = n ln(2)/2 + r and s = 2^n, the addition formula gives
//
//   tanh(x) = ((s + 1) tanh(r) + (s - 1)) / ((s - 1) tanh(r) + (s + 1))
//
// Rounding can't make the numerator the larger, and the two are equal once s swamps 1.
Value inline_tanh(const Value& x) {
  const Value clamped = clamp(x, -10, 10);
  const Nearest n(clamped, 2 * log2e);
  const Value r = multiply_add(n.value(), -ln2 / 2, clamped), r2 = r * r;
  const Value tanh_r = r * multiply_add(polynomial(polynomials::kTanh, r2), r2, 1);
  const Value s = n.power_of_two(), above = s + 1;
  const Value below = -(1 - s);  // -0 where s is 1, which keeps the sign of a zero x
  return multiply_add(above, tanh_r, below) / multiply_add(below, tanh_r, above);
}

// ---- Logarithms

// What to add to the bits of a positive x to bring it between sqrt(1/2) and sqrt(2): a multiple of 2^23.
Value exponent_step(const Value& x) {
  return (std::bit_cast<int32_t>(std::numbers::sqrt2_v<float>) - as_bits(x)) & -(1 << kFractionBits);
}

// log(x), where 1 + f is x after `step`.
Value log_from_parts(const Value& f, const Value& step) {
  const Value log1p_f = multiply_add(polynomial(polynomials::kLog, f), f * f, f);
  return multiply_add(convert(step, float32), -ln2 / (1 << kFractionBits), log1p_f);
}

Value log_of_positive(const Value& x) {
  const Value step = exponent_step(x);
  return log_from_parts(float_of(as_bits(x) + step) - 1, step);
}

// Corrects `logarithm` where x isn't positive and finite.
Value with_log_limits(const Value& logarithm, const Value& x) {
  const Value passing_infinity_and_nan = greater(logarithm, x - kLargest);
  return select(x < 0, kNaN, select(x == 0, -kInfinity, passing_infinity_and_nan));
}

Value inline_log(const Value& x) { return with_log_limits(log_of_positive(x), x); }

// 1 + x only picks the step. The two terms are scaled apart, so no bit of x is lost.
Value inline_log1p(const Value& x) {
  const Value sum = x + 1, step = exponent_step(sum);
  const Value scaled_four = float_of(step + std::bit_cast<int32_t>(4.0F));  // a scaled 1 could underflow
  const Value f = float_of(as_bits(x) + step) - multiply_add(scaled_four, -0.25, 1);
  return with_log_limits(log_from_parts(f, step), sum);
}

// log(1 + exp(x)) for x <= 0.
Value inline_softplus_of_negative(const Value& x) {
  const auto [n, r] = reduce_for_exp(x);
  const Value f = precise_exp_near_zero(r) * n.power_of_two();
  return multiply_add(polynomial(polynomials::kLog1pOfFraction, f), f * f, f);
}

// ---- The error function

// 1 - 2^(a P(a)), by way of expm1, so that small arguments lose nothing.
Value inline_erf(const Value& x) {
  const Value a = lesser(4, magnitude_of(x)), slope = polynomial(polynomials::kErf, a);
  const Nearest n(a, slope);
  const Value r = multiply_add(a, slope, -n.value()), scale = n.power_of_two();
  const Value power_minus_one = polynomial(polynomials::kExp2m1, r) * r;
  return with_sign_of(multiply_add(power_minus_one, scale, scale - 1), x);
}

Value inline_erfc(const Value& x) {
  const Value a = lesser(9.4, magnitude_of(x)), q = a / (a + 2);
  const Nearest n(a * a, -log2e);
  // Rounding a^2 would cost up to 64 ulp, so n ln(2) is taken from the exact product.
  const Value whole = n.value(), r = multiply_add(whole, -kLn2Low, multiply_add(-a, a, whole * -kLn2High));
  const Value gaussian = precise_exp_near_zero(r) * n.power_of_two();
  const Value tail = multiply_add(polynomial(polynomials::kErfc, q) * q, gaussian, gaussian) / multiply_add(a, 2, 1);
  return select(x < 0, 2 - tail, tail);
}

// M. Giles's change of variable, w = -log(1 - x^2), makes the function nearly linear. Of uniform samples, 0.3% fall in
// the tail.
Value inline_erf_inv(const Value& x) {
  const Value gap = multiply_add(-x, x, 1), w = -log_of_positive(gap);
  const auto tail = [&] {
    const Value ratio = polynomial(polynomials::kErfInvTail, square_root(w) - 3);
    return select(gap < 0, kNaN, select(gap == 0, kInfinity, ratio));
  };
  constexpr double kExpOfMinusFive = 0.006737947;
  return x * select_rarely(gap < kExpOfMinusFive, tail, polynomial(polynomials::kErfInv, w));
}

// ---- Sine and cosine

Value call_libm(std::string_view name, Span<Value> operands) {
  return call_per_lane(std::string(name) + (operands[0].dtype == float32 ? "f" : ""), operands);
}

Value inline_sin_or_cos(ScalarOp op, const Value& x) {
  // pi/2 to 72 bits, which is enough for angles up to 2^20. All parts are positive, so that -0 stays -0.
  constexpr float kHalfPi[] = {0x1.921fb4p0F, 0x1.4442dp-24F, 0x1.84698ap-48F};
  const Nearest n(x, 2 / std::numbers::pi);
  const Value whole = n.value();
  Value r = x;
  for (const float part : kHalfPi) r = multiply_add(whole, -part, r);
  const Value r2 = r * r;
  const Value sin_r = r * multiply_add(polynomial(polynomials::kSin, r2), r2, 1);
  const Value cos_r = multiply_add(polynomial(polynomials::kCos, r2), r2, 1);
  // Adding 1 undoes the bias, modulo 4. The cosine is a quadrant ahead.
  const Value quadrant = n.biased_bits() + (op == ScalarOp::kSin ? 1 : 2);
  const Value sign = (quadrant << 30) & std::numeric_limits<int32_t>::min();
  const Value result = float_of(as_bits(select((quadrant << 31) < 0, cos_r, sin_r)) ^ sign);
  return select_rarely(magnitude_of(x) > 0x1p20, [&] { return call_libm(name_of(op), {x}); }, result);
}

// ---- What libm lacks, in either precision

// Winitzki's estimate is within 0.3%, and each of Halley's steps triples the correct digits.
Value refined_erf_inv(const Value& x) {
  constexpr double kShape = 0.147, kSlopeAtZero = 2 * std::numbers::inv_sqrtpi;
  const Value a = magnitude_of(x), w = -call_libm("log", {(1 - a) * (1 + a)});
  const Value t = 2 / (std::numbers::pi * kShape) - w / 2;
  const Value estimate = square_root(square_root(t * t + w / kShape) - t);
  const auto halley_step = [&](const Value& /*i*/, const Emitter::Values& carried) -> Emitter::Values {
    const Value& y = carried[0];
    const Value excess = select(a < 0.5, call_libm("erf", {y}) - a, (1 - a) - call_libm("erfc", {y}));
    return {y - excess / (kSlopeAtZero * call_libm("exp", {-(y * y)}) + y * excess)};
  };
  // Near zero the estimate drowns in rounding, and the tangent is better.
  const Value start = select(a < 0.05, a / kSlopeAtZero, estimate);
  const Value root = x.emitter->loop(0, x.emitter->constant(3), 1, {start}, halley_step)[0];
  return with_sign_of(select(a == 1, kInfinity, root), x);
}

Value logaddexp(const Value& a, const Value& b, bool is_inline) {
  const Value gap = -magnitude_of(a - b);
  const Value excess = is_inline ? inline_softplus_of_negative(gap) : call_libm("log1p", {call_libm("exp", {gap})});
  // The gap is NaN for a NaN operand or for equal infinities, and the sum is then the answer.
  return select(gap <= 0, greater(a, b) + excess, a + b);
}

bool has_fused_multiply_add(const Target& target) {
  return target.triple.starts_with("aarch64") || (target.features + ",").find("+fma,") != std::string::npos;
}

std::optional<Value> emit_inline(ScalarOp op, const Value& x) {
  switch (op) {
    case ScalarOp::kExp: return inline_exp(x);
    case ScalarOp::kExpm1: return inline_expm1(x);
    case ScalarOp::kLogistic: return inline_logistic(x);
    case ScalarOp::kTanh: return inline_tanh(x);
    case ScalarOp::kLog: return inline_log(x);
    case ScalarOp::kLog1p: return inline_log1p(x);
    case ScalarOp::kErf: return inline_erf(x);
    case ScalarOp::kErfc: return inline_erfc(x);
    case ScalarOp::kErfInv: return inline_erf_inv(x);
    case ScalarOp::kSin:
    case ScalarOp::kCos: return inline_sin_or_cos(op, x);
    default: return std::nullopt;
  }
}

}  // namespace

Value emit_math(ScalarOp op, Span<Value> operands) {
  const Value& x = operands[0];
  const bool may_inline = x.dtype == float32 && has_fused_multiply_add(x.emitter->target());
  if (const auto result = may_inline ? emit_inline(op, x) : std::nullopt) return *result;
  switch (op) {
    case ScalarOp::kLogistic: return 1 / (1 + call_libm("exp", {-x}));
    case ScalarOp::kLogAddExp: return logaddexp(x, operands[1], may_inline);
    case ScalarOp::kErfInv: return refined_erf_inv(x);
    case ScalarOp::kRem: return call_libm("fmod", operands);
    default: return call_libm(name_of(op), operands);
  }
}

}  // namespace lisse::cpu
