// Normalising activations, and weights. The arithmetic is at least float32.
#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "lisse/nn/spatial.h"
#include "lisse/nn/state.h"

namespace lisse::nn {

struct NormOptions {
  double eps = 1e-5;
  bool use_weight = true, use_bias = true;
  OptionalDType dtype{};
};

// Gives the last axes of x, which must have this `shape`, a mean of 0 and a variance of 1. Then scales and shifts them.
struct LayerNorm {
  Ints shape;
  double eps = 1e-5;
  bool use_weight = true, use_bias = true;
  Array weight, bias;
  LISSE_FIELDS(shape, eps, use_weight, use_bias, weight, bias);

  LayerNorm() = default;
  explicit LayerNorm(const Sizes& shape, const NormOptions& options = {}, Caller = {});
  Array operator()(const ArrayLike& x) const;
};

// As LayerNorm, but it divides by the root of the mean square, and takes no mean away.
struct RMSNorm {
  Ints shape;
  double eps = 1e-5;
  bool use_weight = true, use_bias = true;
  Array weight, bias;
  LISSE_FIELDS(shape, eps, use_weight, use_bias, weight, bias);

  RMSNorm() = default;
  explicit RMSNorm(const Sizes& shape, const NormOptions& options = {}, Caller = {});
  Array operator()(const ArrayLike& x) const;
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool channelwise_affine = true;
  OptionalDType dtype{};
};

// Normalises each group of channels. An example has the shape [channels, ...] with any number of axes, so the number
// of batch axes before those must be stated.
struct GroupNorm {
  int64_t groups = 1;
  std::optional<int64_t> channels;
  double eps = 1e-5;
  bool channelwise_affine = true;
  Array weight, bias;
  LISSE_FIELDS(groups, channels, eps, channelwise_affine, weight, bias);

  GroupNorm() = default;
  GroupNorm(int64_t groups, std::optional<int64_t> channels, const GroupNormOptions& options = {}, Caller = {});
  Array operator()(const ArrayLike& x, int64_t batch_ndim = 0) const;
};

// While training, kBatch normalises by the batch's own statistics, and kEma by the running ones.
enum class BatchNormMode : uint8_t { kEma, kBatch };

struct BatchNormOptions {
  double eps = 1e-5;
  bool channelwise_affine = true;
  double momentum = 0.99;
  bool inference = false;
  OptionalDType dtype{};
  BatchNormMode mode = BatchNormMode::kEma;
};

// Normalises each channel of examples of shape [channels, ...] across the batch: the vmaps that have one of these
// axis names, and the first `batch_ndim` axes of x.
struct BatchNorm {
  Array weight, bias;
  std::optional<StateIndex> ema_first_time_index, ema_state_index, batch_counter, batch_state_index;
  std::vector<std::string> axis_name;
  bool inference = false;
  int64_t input_size = 0;
  double eps = 1e-5;
  bool channelwise_affine = true;
  double momentum = 0.99;
  BatchNormMode mode = BatchNormMode::kEma;
  LISSE_FIELDS(weight, bias, ema_first_time_index, ema_state_index, batch_counter, batch_state_index, axis_name,
               inference, input_size, eps, channelwise_affine, momentum, mode);

  BatchNorm() = default;
  BatchNorm(int64_t input_size, std::vector<std::string> axis_name, const BatchNormOptions& options = {}, Caller = {});
  std::pair<Array, State> operator()(const ArrayLike& x, const State& state, int64_t batch_ndim = 0) const;
};

}  // namespace lisse::nn

namespace lisse::detail {

// The length of each slice of `weight` along `axis`, or of the whole, with the axes kept.
Array weight_lengths(const Array& weight, OptionalAxis axis);
Array with_lengths(const Array& weight, const Array& lengths, OptionalAxis axis);
// Estimates of the first left and right singular vectors of the weight, as a matrix with a row for each output.
Arrays singular_vectors(const Array& weight, double eps, const Array& key);
// The weight over its greatest singular value, and the vectors after some more rounds of power iteration.
std::pair<Array, Arrays> over_singular_value(const Array& weight, const Arrays& vectors, int64_t rounds, double eps);

}  // namespace lisse::detail

namespace lisse::nn {

// Learns the length `g` of each slice of a layer's weight apart from its direction.
template <class Layer>
struct WeightNorm {
  Layer layer;
  Array g;
  Array Layer::* weight_name;
  OptionalAxis axis;
  LISSE_FIELDS(layer, g, weight_name, axis);

  explicit WeightNorm(Layer inner, std::type_identity_t<Array Layer::*> weight_name = &Layer::weight,
                      OptionalAxis axis = 0, Caller = {})
      : layer(std::move(inner)),
        g(detail::weight_lengths(layer.*weight_name, axis)),
        weight_name(weight_name),
        axis(axis) {}

  Array operator()(const ArrayLike& x) const {
    Layer scaled = layer;
    scaled.*weight_name = detail::with_lengths(layer.*weight_name, g, axis);
    return scaled(x);
  }
};

struct SpectralNormOptions {
  int64_t num_power_iterations = 1;
  double eps = 1e-12;
  bool inference = false;
};

// Divides a layer's weight by a running estimate of its greatest singular value.
template <class Layer>
struct SpectralNorm {
  Layer layer;
  Array Layer::* weight_name;
  StateIndex uv_index;
  int64_t num_power_iterations;
  double eps;
  bool inference;
  LISSE_FIELDS(layer, weight_name, uv_index, num_power_iterations, eps, inference);

  SpectralNorm(Layer inner, std::type_identity_t<Array Layer::*> weight_name, const ArrayLike& key,
               const SpectralNormOptions& options = {})
      : layer(std::move(inner)),
        weight_name(weight_name),
        uv_index(detail::singular_vectors(layer.*weight_name, options.eps, key)),
        num_power_iterations(options.num_power_iterations),
        eps(options.eps),
        inference(options.inference) {}

  std::pair<Array, State> operator()(const ArrayLike& x, const State& state) const {
    Layer scaled = layer;
    Arrays vectors = state.get(uv_index, {nullptr});
    std::tie(scaled.*weight_name, vectors) =
        detail::over_singular_value(layer.*weight_name, vectors, inference ? 0 : num_power_iterations, eps);
    return {scaled(x), state.set(uv_index, vectors, {nullptr})};
  }
};

}  // namespace lisse::nn
