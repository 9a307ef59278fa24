// Attention as a layer, and rotary positions.
#pragma once

#include <functional>
#include <optional>
#include <tuple>

#include "lisse/nn/linear.h"

namespace lisse::nn {

struct MultiheadOptions {
  std::optional<int64_t> key_size{}, value_size{}, output_size{};  // query_size, if left out
  std::optional<int64_t> qk_size{}, vo_size{};                     // of one head; query_size / num_heads
  bool use_query_bias = false, use_key_bias = false, use_value_bias = false, use_output_bias = false;
  double dropout_p = 0;
  bool inference = false;
  OptionalDType dtype{};
  std::optional<int64_t> num_kv_heads{};  // fewer than num_heads makes groups of queries share a key and a value
};

// Queries, keys and values, each of shape [..., length, heads, features].
using Heads = std::tuple<Array, Array, Array>;

struct AttendOptions {
  ArrayLike mask = none;  // true where a query may see a key; it broadcasts to [..., heads, queries, keys]
  bool is_causal = false;
  ArrayLike key = none;  // for dropout
  // Changes the projected heads, but not their shapes: the place for rotary positions.
  std::function<Heads(const Array& query, const Array& key, const Array& value)> process_heads{};
};

// Inputs and the result have the shape [..., length, features].
struct MultiheadAttention {
  Linear query_proj, key_proj, value_proj, output_proj;
  Dropout dropout;
  int64_t num_heads = 0, query_size = 0, key_size = 0, value_size = 0, output_size = 0, qk_size = 0, vo_size = 0;
  bool use_query_bias = false, use_key_bias = false, use_value_bias = false, use_output_bias = false;
  int64_t num_kv_heads = 0;
  LISSE_FIELDS(query_proj, key_proj, value_proj, output_proj, dropout, num_heads, query_size, key_size, value_size,
               output_size, qk_size, vo_size, use_query_bias, use_key_bias, use_value_bias, use_output_bias,
               num_kv_heads);

  MultiheadAttention() = default;
  MultiheadAttention(int64_t num_heads, int64_t query_size, const ArrayLike& key, const MultiheadOptions& options = {});
  Array operator()(const ArrayLike& query, const ArrayLike& key, const ArrayLike& value,
                   const AttendOptions& options = {}) const;
};

// Turns features i and i + embedding_size / 2 of each position by an angle that grows with the position.
struct RotaryPositionalEmbedding {
  int64_t embedding_size = 0;
  double theta = 10'000;
  DType dtype = float32;  // of the sines and cosines
  LISSE_FIELDS(embedding_size, theta, dtype);

  RotaryPositionalEmbedding() = default;
  explicit RotaryPositionalEmbedding(int64_t embedding_size, double theta = 10'000, OptionalDType dtype = {},
                                     Caller = {});
  // x has the shape [..., length, embedding_size].
  Array operator()(const ArrayLike& x) const { return starting_at({0, nullptr}, x); }
  // The same, where the first row has the position `offset`, which may be traced.
  Array starting_at(const ArrayLike& offset, const ArrayLike& x) const;
};

}  // namespace lisse::nn
