#include "lisse/nn/normalization.h"

#include <algorithm>

#include "lisse/collectives.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/products.h"
#include "lisse/numpy/reductions.h"
#include "lisse/random.h"
#include "nn/layers.h"
#include "numpy/formula.h"

namespace lisse::nn {
namespace {

Array squared_size(const Array& x) { return is_complex(x.dtype()) ? lax::real(x * lax::conj(x)) : x * x; }

Array mean_along(const Array& x, const Axes& axes) { return mean(x, axes, {.keepdims = true}); }

Array standardized(const Array& x, const Axes& axes, double eps, bool subtracts_mean) {
  const Array centred = subtracts_mean ? x - mean_along(x, axes) : x;
  return centred * lax::rsqrt(mean_along(squared_size(centred), axes) + eps);
}

// Either may be null. They get `trailing` more axes.
Array scaled_and_shifted(Array x, const Array& weight, const Array& bias, int64_t trailing = 0) {
  const auto fitted = [&](const Array& p) {
    return lax::reshape(cast_like(p, x), joined(p.shape(), Shape(trailing, 1)));
  };
  if (!weight.is_null()) x *= fitted(weight);
  return bias.is_null() ? x : x + fitted(bias);
}

// formula(x, weight, bias) as one kernel, with x at least float32.
template <class Formula>
Array fused_norm(const Array& x, const Array& weight, const Array& bias, const Formula& formula) {
  return fused_nullable({x, weight, bias}, [&](const Arrays& in) {
    const Array floats = as_inexact(in[0]);
    return Arrays{cast_like(formula(widened(floats), in[1], in[2]), floats)};
  })[0];
}

template <class Layer>
void build_norm(Layer& layer, const Sizes& shape, const NormOptions& options, std::string_view name) {
  for (const int64_t size : shape.values) require_at_least(0, size, name, "each size");
  layer.shape = shape.values;
  layer.eps = options.eps;
  layer.use_weight = options.use_weight;
  layer.use_bias = options.use_bias;
  const Shape sizes(shape.values.begin(), shape.values.end());
  if (layer.use_weight) layer.weight = ones(sizes, weight_dtype(options.dtype, name));
  if (layer.use_bias) layer.bias = zeros(sizes, weight_dtype(options.dtype, name));
}

template <class Layer>
Array normalize_last_axes(const Layer& layer, const Array& x, bool subtracts_mean, std::string_view name) {
  const int64_t first = x.ndim() - static_cast<int64_t>(layer.shape.size());
  if (first < 0 || !std::equal(layer.shape.begin(), layer.shape.end(), x.shape().begin() + first)) {
    throw ShapeError(fmt::format("{} needs an input whose shape ends in {}, but got {}", name, layer.shape, x.type()));
  }
  return fused_norm(x, layer.weight, layer.bias, [&](const Array& in, const Array& weight, const Array& bias) {
    return scaled_and_shifted(standardized(in, axis_range(first, x.ndim()), layer.eps, subtracts_mean), weight, bias);
  });
}

void require_channels(const Array& x, int64_t batch_ndim, std::optional<int64_t> channels, std::string_view layer) {
  require_at_least(0, batch_ndim, layer, "batch_ndim");
  if (batch_ndim < x.ndim() && (!channels || x.dim(batch_ndim) == *channels)) return;
  throw ShapeError(fmt::format("{} needs {}channels along axis {}, but got {}", layer,
                               channels ? fmt::format("{} ", *channels) : "", batch_ndim, x.type()),
                   {.hint = "batch_ndim says how many axes come before the channels"});
}

// The mean and variance of each channel, over all the examples.
std::pair<Array, Array> batch_statistics(const BatchNorm& layer, const Array& x, int64_t channel_axis) {
  const auto over_batch = [&](const Array& values) {
    Array result = mean_along(values, other_axes({channel_axis}, x.ndim()));
    for (const std::string& name : layer.axis_name) result = lax::pmean(result, name);
    return result;
  };
  const Array centre = over_batch(x);
  const Shape channels{x.dim(channel_axis)};
  return {lax::reshape(centre, channels), lax::reshape(over_batch(squared_size(x - centre)), channels)};
}

// The mean and variance to normalise by.
std::pair<Array, Array> next_statistics(const BatchNorm& layer, const Array& x, RunningStatistics& running,
                                        int64_t channel_axis) {
  const bool is_ema = layer.mode == BatchNormMode::kEma;
  if (layer.inference) {
    if (is_ema) return {widened(running.mean), widened(running.variance)};
    // An average that began at zero has only this much weight so far.
    const Array weight = where(running.progress == 0, 1, 1 - power(layer.momentum, running.progress));
    return {widened(running.mean) / weight, widened(running.variance) / weight};
  }
  const auto [centre, variance] = batch_statistics(layer, x, channel_axis);
  const auto blend = [&](const Array& old, const Array& fresh) {
    const Array mixed = widened(old) * layer.momentum + fresh * (1 - layer.momentum);
    return is_ema ? where(running.progress, fresh, mixed) : mixed;
  };
  std::pair blended(blend(running.mean, centre), blend(running.variance, variance));
  running = {is_ema ? zeros_like(running.progress) : running.progress + 1, cast_like(blended.first, running.mean),
             cast_like(blended.second, running.variance)};
  return is_ema ? blended : std::pair(centre, variance);
}

}  // namespace

LayerNorm::LayerNorm(const Sizes& shape, const NormOptions& options, Caller) {
  build_norm(*this, shape, options, "LayerNorm");
}

Array LayerNorm::operator()(const ArrayLike& x) const { return normalize_last_axes(*this, x, true, "LayerNorm"); }

RMSNorm::RMSNorm(const Sizes& shape, const NormOptions& options, Caller) {
  build_norm(*this, shape, options, "RMSNorm");
}

Array RMSNorm::operator()(const ArrayLike& x) const { return normalize_last_axes(*this, x, false, "RMSNorm"); }

GroupNorm::GroupNorm(int64_t groups, std::optional<int64_t> channels, const GroupNormOptions& options, Caller)
    : groups(groups), channels(channels), eps(options.eps), channelwise_affine(options.channelwise_affine) {
  require_at_least(1, groups, "GroupNorm", "groups");
  if (channels && (*channels < 0 || *channels % groups != 0)) {
    throw ValueError(fmt::format("GroupNorm cannot divide {} channels into {} groups", *channels, groups));
  }
  if (!channelwise_affine) return;
  if (!channels) throw ValueError("GroupNorm needs the number of channels, unless channelwise_affine is false");
  weight = ones({*channels}, weight_dtype(options.dtype, "GroupNorm"));
  bias = zeros_like(weight);
}

Array GroupNorm::operator()(const ArrayLike& x, int64_t batch_ndim) const {
  require_channels(x, batch_ndim, channels, "GroupNorm");
  const Dim group_size = x.dim(batch_ndim) / groups;
  if (group_size * groups != x.dim(batch_ndim)) {
    throw ShapeError(fmt::format("GroupNorm cannot divide the channels of {} into {} groups", x.type(), groups));
  }
  Shape grouped = with_size(x.shape(), batch_ndim, group_size);
  grouped.insert(grouped.begin() + batch_ndim, groups);
  // The weights are grouped too, so that all the work is on one shape, and in one loop.
  return fused_norm(x, weight, bias, [&](const Array& in, const Array& scale, const Array& shift) {
    const auto by_group = [&](const Array& p) { return p.is_null() ? p : lax::reshape(p, {groups, group_size}); };
    const Array y = standardized(lax::reshape(in, grouped), axis_range(batch_ndim + 1, x.ndim() + 1), eps, true);
    return lax::reshape(scaled_and_shifted(y, by_group(scale), by_group(shift), x.ndim() - batch_ndim - 1), x.shape());
  });
}

BatchNorm::BatchNorm(int64_t input_size, std::vector<std::string> axis_name, const BatchNormOptions& options, Caller)
    : axis_name(std::move(axis_name)),
      inference(options.inference),
      input_size(input_size),
      eps(options.eps),
      channelwise_affine(options.channelwise_affine),
      momentum(options.momentum),
      mode(options.mode) {
  require_at_least(0, input_size, "BatchNorm", "input_size");
  const Array one = ones({input_size}, weight_dtype(options.dtype, "BatchNorm")), zero = zeros_like(one);
  // Separate arrays, since a step may donate both the model and the state.
  if (channelwise_affine) {
    weight = ones_like(one);
    bias = zeros_like(one);
  }
  if (mode == BatchNormMode::kEma) {
    ema_first_time_index.emplace(Arrays{Array::scalar(true, {bool_})});
    ema_state_index.emplace(Arrays{zero, zeros_like(one)});
  } else {
    batch_counter.emplace(Arrays{Array::scalar(0, {default_int()})});
    batch_state_index.emplace(Arrays{zero, one});
  }
}

Array batch_norm(const BatchNorm& layer, const Array& x, RunningStatistics& running, int64_t batch_ndim) {
  require_channels(x, batch_ndim, layer.input_size, "BatchNorm");
  if (!layer.inference && batch_ndim == 0 && layer.axis_name.empty()) {
    throw ValueError("BatchNorm has no batch to train on",
                     {.hint = "give it the axis_name of a vmap, or call it on a whole batch with batch_ndim=1"});
  }
  const Arrays arguments{x, layer.weight, layer.bias, running.progress, running.mean, running.variance};
  const Arrays results = fused_nullable(arguments, [&](const Arrays& in) {
    const Array floats = as_inexact(in[0]), wide = widened(floats);
    RunningStatistics next{in[3], in[4], in[5]};
    const auto [centre, variance] = next_statistics(layer, wide, next, batch_ndim);
    const int64_t trailing = x.ndim() - batch_ndim - 1;
    const Array centred = scaled_and_shifted(wide, {}, -centre, trailing);
    const Array y = scaled_and_shifted(centred, lax::rsqrt(variance + layer.eps), {}, trailing);
    const ElementType element = in[1].is_null() ? floats.type().element() : common_element(floats, in[1]);
    return Arrays{cast(scaled_and_shifted(y, in[1], in[2], trailing), element), next.progress, next.mean,
                  next.variance};
  });
  if (!layer.inference) running = {results[1], results[2], results[3]};
  return results[0];
}

std::pair<Array, State> BatchNorm::operator()(const ArrayLike& x, const State& state, int64_t batch_ndim) const {
  const bool is_ema = mode == BatchNormMode::kEma;
  const StateIndex progress = (is_ema ? ema_first_time_index : batch_counter).value_or(StateIndex());
  const StateIndex moments = (is_ema ? ema_state_index : batch_state_index).value_or(StateIndex());
  RunningStatistics running{state.get(progress).at(0), state.get(moments).at(0), state.get(moments).at(1)};
  const Array y = batch_norm(*this, x, running, batch_ndim);
  return {y, state.set(progress, {running.progress}).set(moments, {running.mean, running.variance})};
}

}  // namespace lisse::nn

namespace lisse::detail {
namespace {

Array as_matrix(const Array& weight) {
  require_min_ndim(weight, 2, "SpectralNorm");
  return lax::reshape(weight, {weight.dim(0), element_count({weight.shape().begin() + 1, weight.shape().end()})});
}

Arrays power_iteration(const Array& matrix, Arrays vectors, int64_t rounds, double eps) {
  const auto unit = [&](const Array& x) { return x / maximum(weight_lengths(x, {}), eps); };
  const Array wide = widened(matrix);
  for (int64_t i = 0; i < rounds; ++i) {
    const Array left = unit(matmul(wide, vectors[1]));
    vectors = {cast_like(left, vectors[0]), cast_like(unit(matmul(left, wide)), vectors[1])};
  }
  return vectors;
}

}  // namespace

Array weight_lengths(const Array& weight, OptionalAxis axis) {
  const Axes kept = axis ? Axes{normalize_axis(*axis, weight.type(), "WeightNorm")} : Axes{};
  const Array squares = sum(nn::squared_size(widened(weight)), other_axes(kept, weight.ndim()), {.keepdims = true});
  return cast(lax::sqrt(squares), {real_dtype(weight.dtype())});
}

Array with_lengths(const Array& weight, const Array& lengths, OptionalAxis axis) {
  return fuse(weight, lengths, [&](const Array& v, const Array& g) { return v * g / weight_lengths(v, axis); });
}

Arrays singular_vectors(const Array& weight, double eps, const Array& key) {
  constexpr int64_t kFirstRounds = 15;
  const Array matrix = as_matrix(weight);
  const auto draw = [&](int64_t axis) {
    return random::normal(random::fold_in(key, axis), {matrix.dim(axis)}, weight.dtype());
  };
  return power_iteration(matrix, {draw(0), draw(1)}, kFirstRounds, eps);
}

std::pair<Array, Arrays> over_singular_value(const Array& weight, const Arrays& vectors, int64_t rounds, double eps) {
  if (vectors.size() != 2) throw ValueError(fmt::format("SpectralNorm keeps 2 vectors, but got {}", vectors.size()));
  const Array matrix = as_matrix(weight);
  const Arrays next = power_iteration(lax::stop_gradient(matrix), vectors, rounds, eps);
  return {cast_like(weight / dot(next[0], matmul(matrix, next[1])), weight), next};
}

}  // namespace lisse::detail
