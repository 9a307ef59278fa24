// The simplest layers: affine maps, tables of vectors, dropout, and activations as layers.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "lisse/nn.h"
#include "lisse/tree.h"

namespace lisse::nn {

// As a number of features: one, with no axis for it.
inline constexpr int64_t kScalar = INT64_MIN;

// A correction of low rank to a matrix: scale * up . down. See lisse/nn/lora.h.
struct LoRA {
  Array down, up;  // [rank, in] and [out, rank]
  double scale = 1;
  LISSE_FIELDS(down, up, scale);
};

enum class Quantization : uint8_t { kInt8, kInt4 };

// A matrix [out, in] as small integers. See lisse/nn/quantized.h, and docs/generation.md for the order of the codes.
//
//   weight[o, i] = code[o, i] * group_scale[o, i / 16] * output_scales[o] * input_scales[i] + input_offsets[i]
struct QuantizedWeight {
  Array codes, group_scales;  // the second is null for int8
  Array output_scales, input_scales, input_offsets;
  LISSE_FIELDS(codes, group_scales, output_scales, input_scales, input_offsets);

  QuantizedWeight() = default;
  // The weight's values must be known, so it cannot be traced.
  QuantizedWeight(const ArrayLike& weight, Quantization to);
  // The matrix, or its rows with these numbers, in float32.
  Array dequantize(Caller = {}) const;
  Array rows(const ArrayLike& numbers) const;
  // weight . x, along the last axis of x. Each row of x is first rounded to 16 bits.
  Array project(const ArrayLike& x) const;
};

struct WeightOptions {
  bool use_bias = true;
  OptionalDType dtype{};
};

// weight . x + bias, along the last axis of x.
struct Linear {
  Array weight, bias;  // [out, in], and [out] or null
  int64_t in_features = 0, out_features = 0;
  bool use_bias = true;
  std::optional<LoRA> lora;
  std::optional<QuantizedWeight> quantized;  // in place of the weight, which is then null
  LISSE_FIELDS(weight, bias, in_features, out_features, use_bias, lora, quantized);

  Linear() = default;
  Linear(int64_t in_features, int64_t out_features, const ArrayLike& key, const WeightOptions& options = {});
  Array operator()(const ArrayLike& x) const;
};

// The row of a table for each integer in x.
struct Embedding {
  int64_t num_embeddings = 0, embedding_size = 0;
  Array weight;
  std::optional<QuantizedWeight> quantized;  // in place of the weight, which is then null
  LISSE_FIELDS(num_embeddings, embedding_size, weight, quantized);

  Embedding() = default;
  Embedding(int64_t num_embeddings, int64_t embedding_size, const ArrayLike& key, OptionalDType dtype = {});
  explicit Embedding(const ArrayLike& weight);
  Array operator()(const ArrayLike& x) const;
};

// Zeroes each element with probability p, and scales the rest so that the mean is kept.
Array dropout(const ArrayLike& x, const ArrayLike& p, const ArrayLike& key);

struct Dropout {
  double p = 0.5;
  bool inference = false;
  LISSE_FIELDS(p, inference);

  // The key may be left out if nothing is dropped.
  Array operator()(const ArrayLike& x, const ArrayLike& key = none) const {
    return inference ? Array(x) : dropout(x, {p, nullptr}, key);
  }
};

// leaky_relu with a learned slope.
struct PReLU {
  Array negative_slope;
  LISSE_FIELDS(negative_slope);

  explicit PReLU(const ArrayLike& init_alpha = {0.25, nullptr});
  Array operator()(const ArrayLike& x) const;
};

struct Identity {
  Array operator()(const ArrayLike& x) const { return x; }
};

// A function such as `relu`, or a lambda that takes a `const ArrayLike&` and captures nothing.
using Activation = Array (*)(const ArrayLike&);

struct MLPOptions {
  Activation activation = relu, final_activation = identity;
  bool use_bias = true, use_final_bias = true;
  OptionalDType dtype{};
  bool scan = false;  // stacks the square layers into one, which is traced once
};

// `depth` hidden layers of `width_size`, then an output layer. At depth 0 it is that Linear alone.
struct MLP {
  std::vector<Linear> layers;
  Activation activation = relu, final_activation = identity;
  bool use_bias = true, use_final_bias = true;
  int64_t in_size = 0, out_size = 0, width_size = 0, depth = 0;
  bool scan = false;
  LISSE_FIELDS(layers, activation, final_activation, use_bias, use_final_bias, in_size, out_size, width_size, depth,
               scan);

  MLP() = default;
  MLP(int64_t in_size, int64_t out_size, int64_t width_size, int64_t depth, const ArrayLike& key,
      const MLPOptions& options = {});
  Array operator()(const ArrayLike& x) const;
};

}  // namespace lisse::nn
