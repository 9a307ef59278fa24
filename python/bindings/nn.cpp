// The functions of lisse.nn, and lisse.nn.initializers.
#include "lisse/nn.h"

#include "base/format.h"
#include "numpy_arguments.h"
#include "sizes.h"

namespace lisse::python {
namespace {

namespace init = nn::initializers;

void bind_activations(Scope& m) {
  const auto unary = [&](const char* name, const char* doc, Array (*function)(const ArrayLike&)) {
    m.def(name, "(x: ArrayLike) -> Array", doc, function);
  };
  unary("identity", "x, as an array.", nn::identity);
  unary("relu", "max(x, 0), with a derivative of 0 at 0.", nn::relu);
  unary("relu6", "min(relu(x), 6), with a derivative of 0 at both corners.", nn::relu6);
  unary("selu", "The multiple of elu that keeps a mean of 0 and a variance of 1.", nn::selu);
  unary("sigmoid", "1 / (1 + exp(-x)).", nn::sigmoid);
  unary("log_sigmoid", "log(sigmoid(x)), accurate in both tails.", nn::log_sigmoid);
  unary("silu", "x * sigmoid(x).", nn::silu);
  unary("softplus", "log(1 + exp(x)), accurate in both tails.", nn::softplus);
  unary("mish", "x * tanh(softplus(x)).", nn::mish);
  unary("soft_sign", "x / (1 + |x|).", nn::soft_sign);
  unary("sparse_plus", "0 below -1, x above 1, and (x + 1)**2 / 4 between.", nn::sparse_plus);
  unary("sparse_sigmoid", "The derivative of sparse_plus.", nn::sparse_sigmoid);
  unary("hard_tanh", "x clipped to [-1, 1].", nn::hard_tanh);
  unary("hard_sigmoid", "relu6(x + 3) / 6.", nn::hard_sigmoid);
  unary("hard_silu", "x * hard_sigmoid(x).", nn::hard_silu);
  unary("log1mexp", "log(1 - exp(-x)), accurate for any positive x.", nn::log1mexp);
  m.alias("swish", "silu");
  m.alias("hard_swish", "hard_silu");
  m.def("leaky_relu", "(x: ArrayLike, negative_slope: ArrayLike = 0.01) -> Array",
        "x where it isn't negative, else negative_slope * x.", nn::leaky_relu);
  constexpr const char* kWithAlpha = "(x: ArrayLike, alpha: ArrayLike = 1.0) -> Array";
  m.def("elu", kWithAlpha, "x where it is positive, else alpha * (exp(x) - 1).", nn::elu);
  m.def("celu", kWithAlpha, "x where it is positive, else alpha * (exp(x / alpha) - 1).", nn::celu);
  m.def("squareplus", "(x: ArrayLike, b: ArrayLike = 4) -> Array", "(x + sqrt(x**2 + b)) / 2.", nn::squareplus);
  m.def("gelu", "(x: ArrayLike, approximate: bool = True) -> Array",
        "x times the normal distribution function of x, or times its usual approximation by tanh.", nn::gelu);
  m.def("glu", "(x: ArrayLike, axis: int = -1) -> Array", "The first half of an axis times the sigmoid of the second.",
        nn::glu);
}

nb::object logsumexp(const ArrayLike& a, const AxisSet& axis, const ArrayOrNone& b, bool keepdims, bool return_sign,
                     const ArrayOrNone& where) {
  const nn::LogSumExpOptions options{b, keepdims, where};
  if (!return_sign) return wrap(nn::logsumexp(a, axis, options));
  const auto [magnitude, sign] = nn::logsumexp_with_sign(a, axis, options);
  return to_tuple({magnitude, sign});
}

Array standardize(const ArrayLike& x, const AxisSet& axis, const ArrayOrNone& mean, const ArrayOrNone& variance,
                  const ArrayLike& epsilon, const ArrayOrNone& where, nb::handle algorithm) {
  choice_among(algorithm, "algorithm", {"fast", "stable"});
  return nn::standardize(x, axis, {mean, variance, epsilon, where});
}

nb::object attention(const ArrayLike& query, const ArrayLike& key, const ArrayLike& value, const ArrayOrNone& bias,
                     const ArrayOrNone& mask, const ArrayOrNone& scale, bool is_causal,
                     const ArrayOrNone& query_lengths, const ArrayOrNone& key_lengths,
                     const std::optional<Ints>& window, Ignored /*implementation*/, bool return_residual) {
  nn::AttentionOptions options{bias, mask, scale, is_causal, query_lengths, key_lengths};
  if (window) {
    if (window->empty() || window->size() > 2) {
      throw ValueError(fmt::format("local_window_size must be one size or a pair, but got {}", *window));
    }
    options.local_window_size = {window->front(), window->back()};
  }
  if (!return_residual) return wrap(nn::dot_product_attention(query, key, value, options));
  const auto [output, residual] = nn::dot_product_attention_with_residual(query, key, value, options);
  return to_tuple({output, residual});
}

void bind_along_axes(Scope& m) {
  constexpr const char* kMasked = "(x: ArrayLike, axis: Axis = -1, where: ArrayLike | None = None) -> Array";
  m.def("softmax", kMasked, "exp(x) / sum(exp(x)) along axes. Gives 0 where `where` is false.",
        [](const ArrayLike& x, const AxisSet& axis, const ArrayOrNone& where) { return nn::softmax(x, axis, where); });
  m.def("log_softmax", kMasked, "x - logsumexp(x) along axes. Gives -inf where `where` is false.",
        [](const ArrayLike& x, const AxisSet& axis, const ArrayOrNone& where) {
          return nn::log_softmax(x, axis, where);
        });
  m.def("logsumexp",
        "(a: ArrayLike, axis: Axis = None, b: ArrayLike | None = None, keepdims: bool = False, "
        "return_sign: bool = False, where: ArrayLike | None = None) -> Any",
        "log(sum(b * exp(a))), without overflow. With return_sign, the logarithm of the sum's magnitude, and its sign.",
        logsumexp);
  m.def("logmeanexp",
        "(x: ArrayLike, axis: Axis = None, where: ArrayLike | None = None, keepdims: bool = False) -> Array",
        "log(mean(exp(x))), without overflow.",
        [](const ArrayLike& x, const AxisSet& axis, const ArrayOrNone& where, bool keepdims) {
          return nn::logmeanexp(x, axis, where, keepdims);
        });
  m.def("standardize",
        "(x: ArrayLike, axis: Axis = -1, mean: ArrayLike | None = None, variance: ArrayLike | None = None, "
        "epsilon: ArrayLike = 1e-5, where: ArrayLike | None = None, *, algorithm: str = 'fast') -> Array",
        "(x - mean) / sqrt(variance + epsilon). Either algorithm takes the variance about the mean, in two passes.",
        standardize);
  m.def("one_hot", "(x: ArrayLike, num_classes: int, *, dtype: DTypeLike | None = None, axis: int = -1) -> Array",
        "Adds an axis that is 1 at position x and 0 elsewhere. An x out of range gives only zeros.",
        [](const ArrayLike& x, Size classes, OptionalDType dtype, int64_t axis) {
          return nn::one_hot(x, classes, dtype, axis);
        });
  m.def("dot_product_attention",
        "(query: ArrayLike, key: ArrayLike, value: ArrayLike, bias: ArrayLike | None = None, "
        "mask: ArrayLike | None = None, *, scale: ArrayLike | None = None, is_causal: bool = False, "
        "query_seq_lengths: ArrayLike | None = None, key_value_seq_lengths: ArrayLike | None = None, "
        "local_window_size: int | tuple[int, int] | None = None, implementation: str | None = None, "
        "return_residual: bool = False) -> Any",
        "softmax(scale * query . key + bias) . value, for arrays of shape [batch, length, heads, features] or without "
        "the batch. Keys and values may have fewer heads. bias and mask broadcast to [batch, heads, queries, keys]. "
        "return_residual adds the logsumexp of each query's scores.",
        attention);
}

template <init::Initializer (*Make)(const init::FanAxes&, OptionalDType)>
init::Initializer with_fans(const Axes& in_axis, const Axes& out_axis, const Axes& batch_axis, OptionalDType dtype) {
  return Make({in_axis, out_axis, batch_axis}, dtype);
}

init::Initializer variance_scaling(const ArrayLike& scale, nb::handle mode, nb::handle distribution,
                                   const Axes& in_axis, const Axes& out_axis, const Axes& batch_axis,
                                   OptionalDType dtype) {
  const auto fan =
      static_cast<init::FanMode>(choice_among(mode, "mode", {"fan_in", "fan_out", "fan_avg", "fan_geo_avg"}));
  const auto kind = static_cast<init::Distribution>(
      choice_among(distribution, "distribution", {"truncated_normal", "normal", "uniform"}));
  return init::variance_scaling(scale, fan, kind, {in_axis, out_axis, batch_axis}, dtype);
}

void bind_initializers(Scope& m) {
  Scope type(nb::class_<init::Initializer>(m.object(), "Initializer", "Makes weights from a key and a shape."));
  type.def("__call__", "(self, key: ArrayLike, shape: Shape, dtype: DTypeLike | None = None) -> Array", "The weights.",
           [](const init::Initializer& self, const ArrayLike& key, const Shape& shape, OptionalDType dtype) {
             return self(key, shape, dtype);
           });
  type.def("__deepcopy__", "(self, memo: Any) -> Any", "Itself, as it can't change.",
           [](nb::handle self, Ignored) { return self; });

  constexpr const char* kKeyless = "(key: Any, shape: Shape, dtype: DTypeLike | None = None) -> Array";
  m.def("zeros", kKeyless, "Zeros. The key is unused.",
        [](Ignored, const Shape& shape, OptionalDType dtype) { return init::zeros(none, shape, dtype); });
  m.def("ones", kKeyless, "Ones. The key is unused.",
        [](Ignored, const Shape& shape, OptionalDType dtype) { return init::ones(none, shape, dtype); });
  m.def("constant", "(value: ArrayLike, dtype: DTypeLike | None = None) -> Initializer",
        "A value, broadcast to the shape.", init::constant);
  m.def("uniform", "(scale: ArrayLike = 0.01, dtype: DTypeLike | None = None) -> Initializer", "Uniform in [0, scale).",
        init::uniform);
  m.def("normal", "(stddev: ArrayLike = 0.01, dtype: DTypeLike | None = None) -> Initializer",
        "Normal, with a mean of 0.", init::normal);
  m.def("truncated_normal",
        "(stddev: ArrayLike = 0.01, dtype: DTypeLike | None = None, lower: ArrayLike = -2.0, upper: ArrayLike = 2.0) "
        "-> Initializer",
        "stddev times a standard normal that is cut off at lower and upper.", init::truncated_normal);
  constexpr const char* kOrthogonal =
      "(scale: ArrayLike = 1.0, column_axis: int = -1, dtype: DTypeLike | None = None) -> Initializer";
  m.def("orthogonal", kOrthogonal, "scale times a uniform orthogonal matrix, whose columns run along column_axis.",
        init::orthogonal);
  m.def("delta_orthogonal", kOrthogonal,
        "A convolution's kernel that is orthogonal at the centre of its window, and 0 elsewhere.",
        init::delta_orthogonal);

#define LISSE_FAN_PARAMETERS                                                \
  "in_axis: int | Sequence[int] = -2, out_axis: int | Sequence[int] = -1, " \
  "batch_axis: int | Sequence[int] = (), dtype: DTypeLike | None = None) -> Initializer"
  m.def("variance_scaling", "(scale: ArrayLike, mode: str, distribution: str, " LISSE_FAN_PARAMETERS,
        "A mean of 0 and a variance of scale / fan. mode is 'fan_in', 'fan_out', 'fan_avg' or 'fan_geo_avg', and "
        "distribution is 'truncated_normal', 'normal' or 'uniform'.",
        variance_scaling);
  constexpr const char* kFans = "(" LISSE_FAN_PARAMETERS;
  m.def("lecun_normal", kFans, "Truncated normal, of variance 1 / fan_in.", with_fans<init::lecun_normal>);
  m.def("lecun_uniform", kFans, "Uniform, of variance 1 / fan_in.", with_fans<init::lecun_uniform>);
  m.def("he_normal", kFans, "Truncated normal, of variance 2 / fan_in.", with_fans<init::he_normal>);
  m.def("he_uniform", kFans, "Uniform, of variance 2 / fan_in.", with_fans<init::he_uniform>);
  m.def("glorot_normal", kFans, "Truncated normal, of variance 2 / (fan_in + fan_out).",
        with_fans<init::glorot_normal>);
  m.def("glorot_uniform", kFans, "Uniform, of variance 2 / (fan_in + fan_out).", with_fans<init::glorot_uniform>);
  m.alias("kaiming_normal", "he_normal");
  m.alias("kaiming_uniform", "he_uniform");
  m.alias("xavier_normal", "glorot_normal");
  m.alias("xavier_uniform", "glorot_uniform");
}

const Registration functions("nn", [](Scope& m) {
  bind_activations(m);
  bind_along_axes(m);
});
const Registration initializers("initializers", bind_initializers);

}  // namespace
}  // namespace lisse::python
