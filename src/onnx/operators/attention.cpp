// Attention and rotary embeddings. Inside, the axes are [batch, length, heads, features].
#include <cmath>

#include "lisse/indexing.h"
#include "lisse/nn.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/products.h"
#include "lisse/numpy/reductions.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "onnx/operator.h"
#include "primitives/sizes.h"

namespace lisse::onnx {
namespace {

Array heads_swapped(const Array& x) { return lax::transpose(x, {0, 2, 1, 3}); }

// An operand is [batch, heads, length, features], or [batch, length, heads * features].
Array by_position(const Use& use, size_t input, std::string_view heads_attribute) {
  if (use[input].ndim() == 4) return heads_swapped(use[input]);
  const Array x = use.with_rank(input, 3);
  const int64_t heads = use.integer(heads_attribute);
  use.require(heads > 0, "needs a positive {}", heads_attribute);
  return reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads});
}

Array laid_out_like(const Array& x, const Array& operand) {
  return operand.ndim() == 4 ? heads_swapped(x) : reshape(x, {x.dim(0), x.dim(1), x.dim(2) * x.dim(3)});
}

// What is added to the scores, and which of them count. Either may be null.
struct Masking {
  Array bias, mask;

  void restrict_to(const Array& kept) { mask = mask.is_null() ? kept : mask & kept; }

  // Which queries see no key, as [batch, heads, length, 1] or what broadcasts to that. Null if nothing is hidden.
  Array blind_queries() const {
    Masking visible{{}, mask};
    if (!bias.is_null()) visible.restrict_to(bias != -HUGE_VAL);
    if (visible.mask.is_null()) return {};
    return expand_dims(~any(visible.mask, -1, {.keepdims = true}), axis_range(0, 4 - visible.mask.ndim()));
  }
};

Array unpadded_lengths(const Use& use) { return reshape(use.with_rank(6, 1), {-1, 1, 1, 1}); }

Masking masking_of(const Use& use, Dim keys) {
  Masking masking;
  if (use.has(3)) {
    const Array given = use.with_least_rank(3, 1);
    const bool is_mask = given.dtype() == bool_;
    const Array whole =
        pad_along(given, cast_like(is_mask ? 0 : -HUGE_VAL, given), given.ndim() - 1, 0, keys - given.dim(-1));
    (is_mask ? masking.mask : masking.bias) = given.dim(-1) == keys ? given : whole;
  }
  if (use.has(6)) masking.restrict_to(positions(keys) < unpadded_lengths(use));
  return masking;
}

// The last query lines up with the last key that is cached, or isn't padding. With no cache, the first ones line up.
Array causal_mask(const Use& use, Dim queries, Dim keys, Dim past) {
  Array last_seen = positions_along(queries, 0, 2) + size_operand(past);
  if (use.has(6)) last_seen = last_seen + (unpadded_lengths(use) - size_operand(queries));
  return positions_along(keys, 1, 2) <= last_seen;
}

// For what the fused form lacks. Returns the output, and the scores at the stage that the node asks for.
std::pair<Array, Array> plain_attention(const Use& use, const Array& query, const Array& key, const Array& value,
                                        const Masking& masking, double scale) {
  use.require(key.dim(2) != 0, "needs some heads");
  const auto for_each_head = [&](const Array& x) {
    const Shape grouped{x.dim(0), x.dim(1), x.dim(2), query.dim(2) / key.dim(2), x.dim(3)};
    return widened(reshape(broadcast_to(expand_dims(x, 3), grouped), with_size(x.shape(), 2, query.dim(2))));
  };
  Array scores = einsum("bqhf,bkhf->bhqk", {widened(query), for_each_head(key)}) * scale;
  Arrays stages{scores};
  // The cap comes first, since it would turn the -inf of a mask into a score like any other.
  if (const double cap = use.real("softcap", 0); cap > 0) scores = tanh(scores / cap) * cap;
  stages.push_back(scores);
  if (!masking.bias.is_null()) scores = scores + masking.bias;
  if (!masking.mask.is_null()) scores = where(masking.mask, scores, -HUGE_VAL);
  stages.push_back(scores);
  const Array is_blind = masking.blind_queries();
  stages.push_back(is_blind.is_null() ? nn::softmax(scores)
                                      : where(is_blind, 0, nn::softmax(where(is_blind, 0, scores))));
  const int64_t stage = use.integer("qk_matmul_output_mode", 0);
  use.require(stage >= 0 && stage < std::ssize(stages), "has no qk_matmul_output_mode {}", stage);
  return {cast_like(einsum("bhqk,bkhf->bqhf", {stages.back(), for_each_head(value)}), query),
          cast_like(stages[stage], query)};
}

Results attention(const Use& use) {
  const Array query = by_position(use, 0, "q_num_heads");
  Array key = by_position(use, 1, "kv_num_heads"), value = by_position(use, 2, "kv_num_heads");
  const Dim past = use.has(4) ? use.with_rank(4, 4).dim(2) : 0;
  if (use.has(4) || use.has(5)) {
    key = heads_swapped(concatenate({use.with_rank(4, 4), heads_swapped(key)}, 2));
    value = heads_swapped(concatenate({use.with_rank(5, 4), heads_swapped(value)}, 2));
  }
  const double scale = use.has("scale") ? use.real("scale") : 1 / std::sqrt(query.dim(3).value());
  const bool is_fused = !use.wants(3) && use.real("softcap", 0) == 0 && key.type() == value.type();
  const bool is_causal = use.flag("is_causal"), has_causal_window = is_causal && is_fused && past == 0 && !use.has(6);
  const Masking given = masking_of(use, key.dim(1));
  Masking whole = given;
  if (is_causal) whole.restrict_to(causal_mask(use, query.dim(1), key.dim(1), past));
  Array output, scores;
  if (is_fused) {
    const Masking& masking = has_causal_window ? given : whole;
    output = nn::dot_product_attention(
        query, key, value,
        {.bias = masking.bias, .mask = masking.mask, .scale = scale, .is_causal = has_causal_window});
    // The primitive gives such a query the mean of the values, and ONNX gives it zeros.
    if (use.has(3) || use.has(6)) output = where(heads_swapped(whole.blind_queries()), 0, output);
  } else {
    std::tie(output, scores) = plain_attention(use, query, key, value, whole, scale);
  }
  return {laid_out_like(output, use[0]), heads_swapped(key), heads_swapped(value), is_fused ? Value() : scores};
}

Results rotary_embedding(const Use& use) {
  const Array x = by_position(use, 0, "num_heads");
  const Dim given = use.integer("rotary_embedding_dim", 0), rotated = given == 0 ? x.dim(3) : given, half = rotated / 2;
  const auto angles = [&](size_t input) {
    const Array rows = use.has(3) ? take(use.with_rank(input, 2), use.with_rank(3, 2), 0) : use.with_rank(input, 3);
    return expand_dims(span_of(rows, 2, 0, half), 2);
  };
  const Array cosine = angles(1), sine = angles(2);
  const int64_t pair_axis = use.flag("interleaved") ? 4 : 3;
  const Shape paired = with_size(Shape{x.dim(0), x.dim(1), x.dim(2), half, half}, pair_axis, 2);
  const Arrays pair = unstack(reshape(span_of(x, 3, 0, rotated), paired), pair_axis);
  const Array turned = stack({cosine * pair[0] - sine * pair[1], sine * pair[0] + cosine * pair[1]}, pair_axis);
  return laid_out_like(
      concatenate({reshape(turned, with_size(x.shape(), 3, rotated)), span_of(x, 3, rotated, x.dim(3))}, 3), use[0]);
}

constexpr Operator kAttentionOperators[] = {
    {"Attention", attention},
    {"RotaryEmbedding", rotary_embedding},
};

}  // namespace

Span<Operator> attention_operators() { return {kAttentionOperators, std::size(kAttentionOperators)}; }

}  // namespace lisse::onnx
