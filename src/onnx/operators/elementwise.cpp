// Arithmetic, logic, activations and casts.
#include "lisse/numpy/elementwise.h"

#include "lisse/nn.h"
#include "lisse/numpy/creation.h"
#include "numpy/common.h"
#include "onnx/operator.h"

namespace lisse::onnx {
namespace {

template <Array (*F)(const ArrayLike&)>
Results unary(const Use& use) {
  return F(use[0]);
}

template <Array (*F)(const ArrayLike&, const ArrayLike&)>
Results binary(const Use& use) {
  return F(use[0], use[1]);
}

Array combine_all(const Use& use, Array (*combine)(const ArrayLike&, const ArrayLike&)) {
  Array result = use[0];
  for (size_t i = 1; i < use.inputs().size(); ++i) result = combine(result, use[i]);
  return result;
}

Results power_of(const Use& use) {
  const Array x = use[0], y = use[1];
  // Squares are common, and by multiplying they have a derivative where x is negative.
  const std::optional<Dims> known = y.size() == 1 && y.ndim() <= x.ndim() ? use.value(1).sizes() : std::nullopt;
  if (known && (*known)[0].is_static()) {
    const int64_t exponent = (*known)[0].value();
    if (exponent >= 0 && exponent <= 8) return lax::integer_pow(x, exponent);
  }
  if (is_floating(x.dtype())) return cast_like(lax::pow(widened(x), cast_like(y, widened(x))), x);
  if (is_floating(y.dtype())) return cast_like(lax::pow(astype(x, float64), astype(y, float64)), x);
  return power(x, cast_like(y, x));
}

Results clipped(const Use& use) {
  Array x = use[0];
  if (use.has("min")) x = lax::max(x, use.real("min"));
  if (use.has(1)) x = lax::max(x, use.scalar(1));
  if (use.has("max")) x = lax::min(x, use.real("max"));
  return use.has(2) ? lax::min(x, use.scalar(2)) : x;
}

Results is_infinite(const Use& use) {
  const bool positive = use.flag("detect_positive", true), negative = use.flag("detect_negative", true);
  if (positive == negative) return isinf(use[0]) & positive;
  return positive ? isposinf(use[0]) : isneginf(use[0]);
}

Results shrink(const Use& use) {
  const Array x = use[0];
  const double bias = use.real("bias", 0), limit = use.real("lambd", 0.5);
  return cast_like(where(x < -limit, x + bias, where(x > limit, x - bias, 0)), x);
}

Results bit_cast(const Use& use) {
  const DType dtype = use.dtype("to");
  use.require(itemsize(dtype) == itemsize(use[0].dtype()), "cannot read {} as {}, which has another width",
              use[0].type(), dtype);
  return view(use[0], dtype);
}

constexpr Operator kElementwiseOperators[] = {
    {"Abs", unary<numpy::abs>},
    {"Acos", unary<lax::acos>},
    {"Acosh", unary<lax::acosh>},
    {"Add", binary<lax::add>},
    {"And", binary<logical_and>},
    {"Asin", unary<lax::asin>},
    {"Asinh", unary<lax::asinh>},
    {"Atan", unary<lax::atan>},
    {"Atanh", unary<lax::atanh>},
    {"BitCast", bit_cast},
    {"BitShift",
     [](const Use& use) -> Results {
       return use.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? use[0] << use[1] : use[0] >> use[1];
     }},
    {"BitwiseAnd", binary<lax::bitwise_and>},
    {"BitwiseNot", unary<lax::bitwise_not>},
    {"BitwiseOr", binary<lax::bitwise_or>},
    {"BitwiseXor", binary<lax::bitwise_xor>},
    {"Cast", [](const Use& use) -> Results { return astype(use[0], use.dtype("to")); }},
    {"CastLike", [](const Use& use) -> Results { return astype(use[0], use.value(1).type().dtype); }, {.typed = {1}}},
    {"Ceil", unary<numpy::ceil>},
    {"Celu", [](const Use& use) -> Results { return nn::celu(use[0], use.real("alpha", 1)); }},
    {"Clip", clipped},
    {"Cos", unary<lax::cos>},
    {"Cosh", unary<lax::cosh>},
    {"Div", binary<lax::div>},
    {"Elu", [](const Use& use) -> Results { return nn::elu(use[0], use.real("alpha", 1)); }},
    {"Equal", binary<equal>},
    {"Erf", [](const Use& use) -> Results { return cast_like(lax::erf(as_inexact(use[0])), use[0]); }},
    {"Exp", unary<lax::exp>},
    {"Floor", unary<numpy::floor>},
    {"Gelu",
     [](const Use& use) -> Results { return nn::gelu(use[0], use.choice("approximate", {"none", "tanh"}) == "tanh"); }},
    {"Greater", binary<greater>},
    {"GreaterOrEqual", binary<greater_equal>},
    {"HardSigmoid",
     [](const Use& use) -> Results { return clip(use[0] * use.real("alpha", 0.2) + use.real("beta", 0.5), 0, 1); }},
    {"HardSwish", unary<nn::hard_silu>},
    {"IsInf", is_infinite},
    {"IsNaN", unary<numpy::isnan>},
    {"LeakyRelu", [](const Use& use) -> Results { return nn::leaky_relu(use[0], use.real("alpha", 0.01)); }},
    {"Less", binary<less>},
    {"LessOrEqual", binary<less_equal>},
    {"Log", unary<lax::log>},
    {"Max", [](const Use& use) -> Results { return combine_all(use, lax::max); }},
    {"Mean", [](const Use& use) -> Results { return combine_all(use, lax::add) / std::ssize(use.inputs()); }},
    {"Min", [](const Use& use) -> Results { return combine_all(use, lax::min); }},
    {"Mish", unary<nn::mish>},
    {"Mod", [](const Use& use) -> Results { return use.flag("fmod") ? lax::rem(use[0], use[1]) : use[0] % use[1]; }},
    {"Mul", binary<lax::mul>},
    {"Neg", unary<lax::neg>},
    {"Not", unary<logical_not>},
    {"Or", binary<logical_or>},
    {"PRelu", [](const Use& use) -> Results { return where(use[0] < 0, use[0] * use[1], use[0]); }},
    {"Pow", power_of},
    {"Reciprocal", unary<reciprocal>},
    {"Relu", unary<nn::relu>},
    {"Round", unary<numpy::rint>},
    {"Selu",
     [](const Use& use) -> Results {
       return use.real("gamma", 1.05070102) * nn::elu(use[0], use.real("alpha", 1.67326319));
     }},
    {"Shrink", shrink},
    {"Sigmoid", unary<nn::sigmoid>},
    {"Sign", unary<numpy::sign>},
    {"Sin", unary<lax::sin>},
    {"Sinh", unary<lax::sinh>},
    {"Softplus", unary<nn::softplus>},
    {"Softsign", unary<nn::soft_sign>},
    {"Sqrt", unary<lax::sqrt>},
    {"Sub", binary<lax::sub>},
    {"Sum", [](const Use& use) -> Results { return combine_all(use, lax::add); }},
    {"Swish", [](const Use& use) -> Results { return use[0] * nn::sigmoid(use[0] * use.real("alpha", 1)); }},
    {"Tan", unary<lax::tan>},
    {"Tanh", unary<lax::tanh>},
    {"ThresholdedRelu", [](const Use& use) -> Results { return where(use[0] > use.real("alpha", 1), use[0], 0); }},
    {"Where", [](const Use& use) -> Results { return lax::select(use[0], use[1], use[2]); }, {.moved = {1, 2}}},
    {"Xor", binary<logical_xor>},
};

}  // namespace

Span<Operator> elementwise_operators() { return {kElementwiseOperators, std::size(kElementwiseOperators)}; }

}  // namespace lisse::onnx
