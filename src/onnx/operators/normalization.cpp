// Normalisation. 16-bit floats are worked on as float32.
#include "lisse/convolution.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/reductions.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "onnx/operator.h"

namespace lisse::onnx {
namespace {

Array mean_along(const Array& x, const Axes& axes) { return mean(x, axes, {.keepdims = true}); }
Array inverse_deviation(const Use& use, const Array& variance) {
  return lax::rsqrt(variance + use.real("epsilon", 1e-5));
}

struct Moments {
  Moments(const Array& x, const Axes& axes)
      : mean(mean_along(x, axes)), centred(x - mean), variance(mean_along(centred * centred, axes)) {}

  Array mean, centred, variance;
};

Array standardized(const Use& use, const Array& x, const Axes& axes) {
  const Moments moments(x, axes);
  return moments.centred * inverse_deviation(use, moments.variance);
}

// An operand with a number for each place along axis 1 of x, ready to broadcast.
Array per_channel(const Use& use, size_t input, const Array& x) {
  use.require(use[input].shape() == Shape{x.dim(1)}, "needs a number for each of {} channels, but its input {} is {}",
              x.dim(1), input, use[input].type());
  return reshape(cast_like(use[input], x), with_size(Shape(x.ndim(), 1), 1, x.dim(1)));
}

Array scaled_and_shifted(const Use& use, const Array& x) { return x * per_channel(use, 1, x) + per_channel(use, 2, x); }

Axes trailing_axes(const Use& use) { return axis_range(use.axis(use[0].type(), -1), use[0].ndim()); }

Results layer_norm(const Use& use) {
  const Moments moments(widened(use[0]), trailing_axes(use));
  const Array factor = inverse_deviation(use, moments.variance), scaled = moments.centred * factor * use[1];
  const DType stash = use.dtype("stash_type", float32);
  return {cast_like(use.has(2) ? scaled + use[2] : scaled, use[0]), astype(moments.mean, stash), astype(factor, stash)};
}

Results rms_norm(const Use& use) {
  const Array x = widened(use[0]);
  return cast_like(x * inverse_deviation(use, mean_along(x * x, trailing_axes(use))) * use[1], use[1]);
}

Results batch_norm(const Use& use) {
  const Array given = use.with_least_rank(0, 1), x = widened(given.ndim() == 1 ? expand_dims(given, 1) : given);
  const auto normalized = [&](const Array& centred, const Array& variance) {
    const Array factor = inverse_deviation(use, variance) * per_channel(use, 1, x);
    return reshape(cast_like(centred * factor + per_channel(use, 2, x), given), given.shape());
  };
  if (!use.flag("training_mode", use.opset() < 14 && use.wants(1)))
    return normalized(x - per_channel(use, 3, x), per_channel(use, 4, x));
  const Moments moments(x, other_axes({1}, x.ndim()));
  const double momentum = use.real("momentum", 0.9);
  const auto blended = [&](size_t input, const Array& fresh) {
    return cast_like(use[input] * momentum + ravel(fresh) * (1 - momentum), use[input]);
  };
  return {normalized(moments.centred, moments.variance), blended(3, moments.mean), blended(4, moments.variance),
          ravel(moments.mean), ravel(moments.variance)};
}

Results instance_norm(const Use& use) {
  const Array x = widened(use.with_least_rank(0, 2));
  return cast_like(scaled_and_shifted(use, standardized(use, x, axis_range(2, x.ndim()))), use[0]);
}

Results group_norm(const Use& use) {
  const Array x = widened(use.with_least_rank(0, 2));
  const int64_t groups = use.integer("num_groups");
  use.require(groups > 0, "needs a positive num_groups");
  const Shape grouped{x.dim(0), groups, x.dim(1) / groups * element_count(pick(x.shape(), axis_range(2, x.ndim())))};
  const Array standard = standardized(use, reshape(x, grouped), {2});
  // Before opset 21, a whole group had one scale and one bias.
  return cast_like(use.opset() < 21 ? reshape(scaled_and_shifted(use, standard), x.shape())
                                    : scaled_and_shifted(use, reshape(standard, x.shape())),
                   use[0]);
}

Results mean_variance_norm(const Use& use) {
  const Moments moments(widened(use[0]), use.integers("axes", Ints{0, 2, 3}));
  return cast_like(moments.centred / (sqrt(moments.variance) + 1e-9), use[0]);
}

Results lp_norm(const Use& use) {
  const Array x = widened(use[0]);
  const int64_t order = use.integer("p", 2);
  use.require(order == 1 || order == 2, "needs a p of 1 or 2, but got {}", order);
  const Array total = sum(order == 1 ? abs(x) : x * x, use.axis(x.type(), -1), {.keepdims = true}),
              divisor = where(total == 0, 1, total);
  return cast_like(x / (order == 1 ? divisor : sqrt(divisor)), use[0]);
}

Results local_response_norm(const Use& use) {
  const Array x = widened(use.with_least_rank(0, 2));
  const int64_t size = use.integer("size");
  use.require(size > 0 && size <= INT32_MAX, "cannot have a size of {}", size);
  Ints window(x.ndim(), 1);
  window[1] = size;
  const Array total =
      lax::reduce_window(x * x, 0, lax::Monoid::kAdd, {.window = window, .padding = lax::PaddingType::kSame});
  const Array base = use.real("bias", 1) + use.real("alpha", 1e-4) / static_cast<double>(size) * total;
  return cast_like(x * lax::pow(base, -use.real("beta", 0.75)), use[0]);
}

constexpr Operator kNormalizationOperators[] = {
    {"BatchNormalization", batch_norm},
    {"GroupNormalization", group_norm},
    {"InstanceNormalization", instance_norm},
    {"LRN", local_response_norm},
    {"LayerNormalization", layer_norm},
    {"LpNormalization", lp_norm},
    {"MeanVarianceNormalization", mean_variance_norm},
    {"RMSNormalization", rms_norm},
};

}  // namespace

Span<Operator> normalization_operators() { return {kNormalizationOperators, std::size(kNormalizationOperators)}; }

}  // namespace lisse::onnx
