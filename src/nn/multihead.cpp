#include "lisse/nn/multihead.h"

#include <cmath>
#include <limits>

#include "lisse/flat.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/products.h"
#include "lisse/numpy/shapes.h"
#include "lisse/random.h"
#include "nn/layers.h"
#include "numpy/formula.h"

namespace lisse::nn {
namespace {

constexpr const char* kMultihead = "MultiheadAttention";

// The axes of x before its last `count`.
Shape leading(const Array& x, int64_t count) { return {x.shape().begin(), x.shape().end() - count}; }

Array split_heads(const Array& x, int64_t heads) {
  return lax::reshape(x, joined(leading(x, 1), {heads, x.dim(-1) / heads}));
}

// x, broadcast along its leading axes to `batch`, which then become one. Its last three axes stay.
Array with_one_batch_axis(const Array& x, const Shape& batch) {
  const Shape own(x.shape().end() - 3, x.shape().end());
  return lax::reshape(broadcast_to(x, joined(batch, own)), joined({element_count(batch)}, own));
}

// The mask, with axes that broadcast to [batch, heads, queries, keys].
Array flat_mask(const Array& mask, const Shape& batch, const Shape& scores) {
  if (mask.is_null()) return mask;
  if (const Shape all = joined(batch, scores); !broadcasts_to(mask.shape(), all)) {
    throw ShapeError(
        fmt::format("{} cannot broadcast the mask, {}, to scores of shape {}", kMultihead, mask.type(), all),
        {.detail = "the axes of the scores are [..., heads, queries, keys]"});
  }
  return mask.ndim() <= 3 ? as_bool(mask) : with_one_batch_axis(as_bool(mask), batch);
}

// Zeros added to the features change neither the scores nor the other features of the result.
Array attend_fused(const Heads& heads, const Array& mask, bool is_causal) {
  const auto& [q, k, v] = heads;
  if (q.dim(3) == v.dim(3)) return dot_product_attention(q, k, v, {.mask = mask, .is_causal = is_causal});
  const int64_t compared = q.dim(3).value(), widest = std::max(compared, v.dim(3).value());
  const auto widen = [&](const Array& x) { return lax::pad(x, 0, {{}, {}, {}, {.high = widest - x.dim(3).value()}}); };
  const AttentionOptions options{.mask = mask, .scale = 1 / std::sqrt(compared), .is_causal = is_causal};
  return span_of(dot_product_attention(widen(q), widen(k), widen(v), options), 3, 0, v.dim(3));
}

// Dropout acts on the weights, so they must exist. Each head has a key of its own.
Array attend_with_dropout(const Heads& heads, Array mask, const ArrayLike& p, const AttendOptions& options) {
  const auto& [q, k, v] = heads;
  const auto for_each_query_head = [&, count = q.dim(2)](const Array& x) {
    return repeat(x, (count / x.dim(2)).value(), 2);
  };
  const Array scores =
      einsum("bqhd,bkhd->bhqk", {widened(q), widened(for_each_query_head(k))}) / std::sqrt(q.dim(3).value());
  if (options.is_causal) {
    const Array is_earlier = positions_along(k.dim(1), 1, 2) <= positions_along(q.dim(1), 0, 2);
    mask = mask.is_null() ? is_earlier : mask & is_earlier;
  }
  const Array weights = softmax(mask.is_null() ? scores : where(mask, scores, std::numeric_limits<float>::lowest()));
  const Array keys = options.key.is_null() ? Array() : random::split(options.key, q.dim(2));
  const auto drop = [&](const Arrays& in) { return Arrays{dropout(in[0], p, in[1])}; };
  const auto heads_axis = [] { return std::vector<flat::MappedAxis>{1}; };
  const Array dropped = keys.is_null()
                            ? dropout(weights, p, keys)
                            : flat::vmap(drop, {weights, keys}, {.in_axes = {1, 0}, .out_axes = heads_axis})[0];
  return einsum("bhqk,bkhd->bqhd", {cast_like(dropped, v), for_each_query_head(v)});
}

}  // namespace

Array attend(const Array& query, const Array& key, const Array& value, int64_t num_heads, int64_t num_kv_heads,
             const ArrayLike& dropout_p, const AttendOptions& options) {
  if (query.ndim() < 2 || key.ndim() < 2 || value.ndim() < 2 || key.dim(-2) != value.dim(-2)) {
    throw ShapeError(
        fmt::format("{} needs sequences of shape [..., length, features], and as many keys as values", kMultihead),
        {.detail = fmt::format("once projected, the query is {}, the key {} and the value {}", query.type(), key.type(),
                               value.type())});
  }
  Arrays split{split_heads(query, num_heads), split_heads(key, num_kv_heads), split_heads(value, num_kv_heads)};
  if (options.process_heads) {
    const auto [q, k, v] = options.process_heads(split[0], split[1], split[2]);
    const Arrays processed{q, k, v};
    for (size_t i = 0; i < 3; ++i) {
      if (processed[i].shape() == split[i].shape()) continue;
      throw ShapeError(
          fmt::format("process_heads must keep shapes, but it made {} of {}", processed[i].type(), split[i].type()));
    }
    split = processed;
  }
  const Shape batch = broadcast_shapes(leading(query, 2), broadcast_shapes(leading(key, 2), leading(value, 2)));
  const ElementType element = common_element(split);
  for (Array& x : split) x = with_one_batch_axis(cast(x, element), batch);
  const Heads heads{split[0], split[1], split[2]};
  const Array mask = flat_mask(options.mask, batch, {num_heads, query.dim(-2), key.dim(-2)});
  const bool drops = !dropout_p.number() || dropout_p.number()->real() != 0;
  const Array mixed =
      drops ? attend_with_dropout(heads, mask, dropout_p, options) : attend_fused(heads, mask, options.is_causal);
  return lax::reshape(mixed, joined(batch, {mixed.dim(1), mixed.dim(2) * mixed.dim(3)}));
}

MultiheadAttention::MultiheadAttention(int64_t num_heads, int64_t query_size, const ArrayLike& key,
                                       const MultiheadOptions& options)
    : dropout{options.dropout_p, options.inference},
      num_heads(num_heads),
      query_size(query_size),
      key_size(options.key_size.value_or(query_size)),
      value_size(options.value_size.value_or(query_size)),
      output_size(options.output_size.value_or(query_size)),
      use_query_bias(options.use_query_bias),
      use_key_bias(options.use_key_bias),
      use_value_bias(options.use_value_bias),
      use_output_bias(options.use_output_bias),
      num_kv_heads(options.num_kv_heads.value_or(num_heads)) {
  require_at_least(1, num_heads, kMultihead, "num_heads");
  if (num_kv_heads < 1 || num_heads % num_kv_heads != 0) {
    throw ValueError(
        fmt::format("{} needs num_kv_heads to divide its {} heads, but got {}", kMultihead, num_heads, num_kv_heads));
  }
  qk_size = options.qk_size.value_or(query_size / num_heads);
  vo_size = options.vo_size.value_or(query_size / num_heads);
  require_at_least(1, std::min(qk_size, vo_size), kMultihead,
                   "the features of a head, by default query_size / num_heads,");
  const auto keys = random::split<4>(key);
  const auto width = [](Dim heads, Dim features) { return (heads * features).value(); };
  query_proj = Linear(query_size, width(num_heads, qk_size), keys[0], {use_query_bias, options.dtype});
  key_proj = Linear(key_size, width(num_kv_heads, qk_size), keys[1], {use_key_bias, options.dtype});
  value_proj = Linear(value_size, width(num_kv_heads, vo_size), keys[2], {use_value_bias, options.dtype});
  output_proj = Linear(width(num_heads, vo_size), output_size, keys[3], {use_output_bias, options.dtype});
}

Array MultiheadAttention::operator()(const ArrayLike& query, const ArrayLike& key, const ArrayLike& value,
                                     const AttendOptions& options) const {
  return output_proj(attend(query_proj(query), key_proj(key), value_proj(value), num_heads, num_kv_heads,
                            dropout.inference ? 0 : dropout.p, options));
}

RotaryPositionalEmbedding::RotaryPositionalEmbedding(int64_t embedding_size, double theta, OptionalDType dtype, Caller)
    : embedding_size(embedding_size), theta(theta), dtype(weight_dtype(dtype, "RotaryPositionalEmbedding")) {
  if (embedding_size >= 0 && embedding_size % 2 == 0 && theta > 0) return;
  throw ValueError(
      fmt::format("RotaryPositionalEmbedding needs an even embedding_size and a positive theta, but got {} and {}",
                  embedding_size, theta));
}

Array RotaryPositionalEmbedding::starting_at(const ArrayLike& offset, const ArrayLike& x) const {
  if (x.ndim() < 2 || x.dim(-1) != embedding_size || offset.ndim() != 0) {
    throw ShapeError(
        fmt::format("RotaryPositionalEmbedding needs the shape [..., length, {}] and one offset, but got {} and {}",
                    embedding_size, x.type(), offset.type()));
  }
  return fuse(as_inexact(x), offset, [&](const Array& in, const Array& first) {
    const DType wide = promote(ElementType{default_float()}, ElementType{dtype}).dtype;
    const int64_t half = embedding_size / 2, last = in.ndim() - 1;
    const Array frequencies = 1 / lax::pow(Array::scalar(theta, {wide}), lax::iota(wide, half) / half);
    const Array angles = outer(lax::iota(wide, in.dim(-2)) + cast(first, {wide}), frequencies);
    const Array cos = cast(lax::cos(angles), {dtype}), sin = cast(lax::sin(angles), {dtype});
    const Array a = span_of(in, last, 0, half), b = span_of(in, last, half, embedding_size);
    return cast_like(lax::concatenate({a * cos - b * sin, b * cos + a * sin}, last), in);
  });
}

}  // namespace lisse::nn
