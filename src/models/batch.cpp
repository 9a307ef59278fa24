#include "models/batch.h"

#include <algorithm>

#include "base/format.h"
#include "lisse/indexing.h"
#include "lisse/lax.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/shapes.h"
#include "lisse/operators.h"
#include "lisse/random.h"
#include "nn/layers.h"

namespace lisse::models {
namespace {

Array rows_at(const Array& x, const Array& indices) {
  return take(x, indices, 0, {.mode = OutOfBounds::kPromiseInBounds, .wrap_negative_indices = false});
}

// Heads are [batch, length, heads, head_size]. Keys are hidden by `mask`, or by `lengths`, or not at all.
Array attend(const Arrays& heads, const Settings& settings, Array mask, const Array& lengths, const Array& key) {
  const bool is_causal = settings.family->is_causal;
  const bool drops = !key.is_null() && settings.dropout.attention_weights > 0;
  if (drops && !lengths.is_null()) mask = lax::iota(int32, heads[0].dim(1)) < expand_dims(lengths, 1);
  if (!mask.is_null()) mask = expand_dims(mask, {1, 2});
  if (!drops) {
    return nn::dot_product_attention(
        heads[0], heads[1], heads[2],
        {.mask = mask, .is_causal = is_causal, .query_seq_lengths = lengths, .key_value_seq_lengths = lengths});
  }
  return split_heads(nn::attend(join_heads(heads[0]), join_heads(heads[1]), join_heads(heads[2]), settings.num_heads,
                                settings.num_kv_heads, settings.dropout.attention_weights,
                                {.mask = mask, .is_causal = is_causal, .key = key}),
                     settings);
}

Batch packed(const std::vector<bool>& is_token, int32_t count, int32_t length) {
  std::vector<int32_t> sources, lengths(count), tokens(is_token.size());
  const auto total = static_cast<int32_t>(std::ranges::count(is_token, true));
  for (int32_t place = 0; place < count * length; ++place) {
    tokens[place] = is_token[place] ? static_cast<int32_t>(sources.size()) : total;
    if (!is_token[place]) continue;
    sources.push_back(place);
    ++lengths[place / length];
  }
  const int32_t longest = std::ranges::max(lengths);
  std::vector<int32_t> rows, slots;
  for (const int32_t own : lengths) {
    for (int32_t i = 0; i < longest; ++i) {
      if (i < own) slots.push_back(static_cast<int32_t>(rows.size()));
      rows.push_back(std::max(static_cast<int32_t>(slots.size()) - 1, 0));
    }
  }
  return {.mask = {},
          .sources = Array::from_vector(sources),
          .tokens = Array::from_vector(tokens, Shape{count, length}),
          .rows = Array::from_vector(rows, Shape{count, longest}),
          .slots = Array::from_vector(slots),
          .lengths = Array::from_vector(lengths)};
}

Batch dense(Array mask) {
  Batch batch;
  batch.mask = std::move(mask);
  return batch;
}

}  // namespace

Batch batch_of(const Array& mask, const Shape& shape, bool may_pack, bool needs_first) {
  if (mask.is_null()) return {};
  const auto as_given = [&] { return dense(reshape(mask != 0, shape)); };
  if (mask.is_tracer()) return as_given();
  // No operation is used on the mask, since under jit its result would be traced.
  std::vector<bool> is_token;
  for (const double value : mask.to_vector<double>()) {
    if (value != 0 && value != 1) {
      throw ValueError(fmt::format("attention_mask must hold 1 for a token and 0 for padding, but it has {}", value));
    }
    is_token.push_back(value == 1);
  }
  const int64_t total = std::ranges::count(is_token, true), count = shape[0].value(), length = shape[1].value();
  if (total == count * length) return {};
  for (int64_t row = 0; needs_first && row < count; ++row) may_pack = may_pack && is_token[row * length];
  if (!may_pack || total == 0 || count * length > INT32_MAX) return as_given();
  return packed(is_token, static_cast<int32_t>(count), static_cast<int32_t>(length));
}

Array Batch::pack(const Array& ids) const {
  if (ids.is_null()) return ids;
  return is_packed() ? rows_at(ravel(ids), sources) : ids;
}

Array Batch::unpack(const Array& x) const {
  return is_packed() ? take(x, tokens, 0, {.fill_value = 0, .wrap_negative_indices = false}) : x;
}

Array Batch::pick(const Array& x, const Array& columns) const {
  const IndexOptions known{.mode = OutOfBounds::kPromiseInBounds};
  if (is_packed()) return rows_at(x, squeeze(take_along_axis(tokens, expand_dims(columns, 1), 1, known), 1));
  return squeeze(take_along_axis(x, expand_dims(columns, {1, 2}), 1, known), 1);
}

Array Batch::is_token() const { return is_packed() ? tokens < sources.dim(0).value() : mask; }

Attend Batch::attention(const Settings& settings, const Array& key) const {
  return [*this, &settings, key](int64_t layer, const Array& q, const Array& k, const Array& v) {
    const Array own_key = key.is_null() ? key : random::fold_in(key, layer);
    if (!is_packed()) return attend({q, k, v}, settings, mask, {}, own_key);
    const Array mixed = attend({rows_at(q, rows), rows_at(k, rows), rows_at(v, rows)}, settings, {}, lengths, own_key);
    return rows_at(lax::reshape(mixed, {rows.size(), q.dim(1), q.dim(2)}), slots);
  };
}

}  // namespace lisse::models
