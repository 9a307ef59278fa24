// Checks the arguments of attention, and lays them out for the primitive.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/format.h"
#include "lisse/lax.h"
#include "lisse/nn.h"
#include "lisse/operators.h"
#include "nn/attention_gradients.h"
#include "numpy/formula.h"
#include "transforms/attention/attention.h"

namespace lisse::nn {
namespace {

constexpr const char* kAttention = "dot_product_attention";

// The arrays of one call. Absent ones are null.
struct Inputs {
  Array query, key, value, bias, mask, scale, query_lengths, key_lengths;
};

// The sizes that all the inputs agree on.
struct AttentionSizes {
  Dim batch, queries, keys, heads, key_heads, features;

  Shape scores() const { return {batch, heads, queries, keys}; }
};

Shape with_four_axes(Shape shape) {
  while (shape.size() < 4) shape.insert(shape.begin(), 1);
  return shape;
}

void require_fits_scores(const char* role, const Array& x, const AttentionSizes& sizes) {
  if (x.is_null()) return;
  const Shape shape = with_four_axes(x.shape()), scores = sizes.scores();
  bool fits = shape.size() == 4;
  for (size_t i = 0; fits && i < 4; ++i) fits = shape[i] == 1 || shape[i] == scores[i];
  if (fits) return;
  throw ShapeError(
      fmt::format("{} cannot broadcast the {}, {}, to scores of shape {}", kAttention, role, x.type(), scores),
      {.detail = "the axes of the scores are [batch, heads, queries, keys]"});
}

void require_lengths(const char* role, const Array& lengths, Dim batch) {
  if (lengths.is_null() || (is_integer(lengths.dtype()) && lengths.shape() == Shape{batch})) return;
  throw ShapeError(fmt::format("{} needs {} to hold an integer for each of {} sequences, but got {}", kAttention, role,
                               batch, lengths.type()));
}

AttentionSizes checked_sizes(const Inputs& in) {
  const auto types = [&] {
    return fmt::format("query {}, key {} and value {}", in.query.type(), in.key.type(), in.value.type());
  };
  if (!is_floating(in.query.dtype()) || in.key.dtype() != in.query.dtype() || in.value.dtype() != in.query.dtype()) {
    throw DTypeError(fmt::format("{} needs floats of one dtype, but got {}", kAttention, types()));
  }
  const auto refuse = [&](const char* why) {
    throw ShapeError(fmt::format("{} cannot combine {}", kAttention, types()), {.detail = why});
  };
  const Shape q = with_four_axes(in.query.shape()), k = with_four_axes(in.key.shape());
  if (q.size() != 4 || k.size() != 4 || in.query.ndim() < 3 || in.key.ndim() < 3) {
    refuse("the axes must be [batch, length, heads, features], with or without the batch");
  }
  if (with_four_axes(in.value.shape()) != k) refuse("the key and the value must have one shape");
  if (q[0] != k[0]) refuse("the batch sizes differ");
  if (q[3] != k[3]) refuse("the numbers of features differ");
  if (q[2] != k[2] && (k[2] == 0 || q[2] / k[2] * k[2] != q[2])) {
    refuse("the query's number of heads must be a multiple of the key's");
  }
  const AttentionSizes sizes{
      .batch = q[0], .queries = q[1], .keys = k[1], .heads = q[2], .key_heads = k[2], .features = q[3]};
  if (!in.mask.is_null() && in.mask.dtype() != bool_) {
    throw DTypeError(fmt::format("{} needs a boolean mask, but got {}", kAttention, in.mask.type()),
                     {.hint = "pass numbers to be added to the scores as `bias`"});
  }
  require_fits_scores("mask", in.mask, sizes);
  require_fits_scores("bias", in.bias, sizes);
  require_fits_scores("scale", in.scale, sizes);
  if (!in.scale.is_null() && in.scale.ndim() > 0 && in.scale.dim(-1) != 1) {
    throw ShapeError(
        fmt::format("{} needs one scale for all the keys of a query, but got {}", kAttention, in.scale.type()));
  }
  require_lengths("query_seq_lengths", in.query_lengths, sizes.batch);
  require_lengths("key_value_seq_lengths", in.key_lengths, sizes.batch);
  return sizes;
}

AttentionRules rules_of(const AttentionOptions& options) {
  AttentionRules rules;
  if (const auto& window = options.local_window_size) {
    rules.behind = std::clamp(window->first, -AttentionRules::kUnbounded, AttentionRules::kUnbounded);
    rules.ahead = std::clamp(window->second, -AttentionRules::kUnbounded, AttentionRules::kUnbounded);
  }
  if (options.is_causal) rules.ahead = std::min<int64_t>(rules.ahead, 0);
  return rules;
}

// The primitive's batch axes are [batch, key heads, the query heads of each].
AttentionArrays operands_of(const Inputs& in, const AttentionSizes& sizes) {
  using enum AttentionRole;
  const ElementType working{working_dtype(in.query.dtype())};
  const Dim group = sizes.heads == sizes.key_heads ? 1 : sizes.heads / sizes.key_heads;
  const auto by_head = [&](const Array& x, Dim length, Dim heads) {
    const Array split = lax::reshape(cast(x, working), {sizes.batch, length, sizes.key_heads, heads, sizes.features});
    return lax::transpose(split, {0, 2, 3, 1, 4});
  };
  const auto like_scores = [&](const Array& x) {
    const Shape shape = with_four_axes(x.shape());
    return lax::reshape(x,
                        {shape[0], shape[1] == 1 ? 1 : sizes.key_heads, shape[1] == 1 ? 1 : group, shape[2], shape[3]});
  };
  const auto by_sequence = [&](const Array& lengths) {
    const Array fitting = lengths.dtype() == int32 || itemsize(lengths.dtype()) < 4
                              ? lengths
                              : lax::clamp(0, lengths, std::numeric_limits<int32_t>::max());
    return lax::expand_dims(cast(fitting, {int32}), {1, 2, 3, 4});
  };
  AttentionArrays operands;
  operands[kQuery] = by_head(in.query, sizes.queries, group);
  operands[kKey] = by_head(in.key, sizes.keys, 1);
  operands[kValue] = by_head(in.value, sizes.keys, 1);
  operands[kScale] = like_scores(in.scale.is_null() ? Array::scalar(1 / std::sqrt(sizes.features.value()), working)
                                                    : cast(in.scale, working));
  if (operands[kScale].dim(3) != 1) {
    operands[kQuery] = operands[kQuery] * std::exchange(operands[kScale], like_scores(Array::scalar(1, working)));
  }
  if (!in.bias.is_null()) operands[kBias] = like_scores(cast(in.bias, working));
  if (!in.mask.is_null()) operands[kMask] = like_scores(in.mask);
  if (!in.query_lengths.is_null()) operands[kQueryLengths] = by_sequence(in.query_lengths);
  if (!in.key_lengths.is_null()) operands[kKeyLengths] = by_sequence(in.key_lengths);
  return operands;
}

Arrays results_of(const Inputs& in, const AttentionOptions& options, bool with_residual) {
  using enum AttentionRole;
  const AttentionArrays out = attend(operands_of(in, checked_sizes(in)), {.rules = rules_of(options), .row_axis = 1});
  const auto by_position = [&](const Array& x, const Shape& shape) {
    return cast(lax::reshape(lax::transpose(x, {0, 3, 1, 2, 4}), shape), {in.query.dtype()});
  };
  Shape shape = in.query.shape();
  Arrays results{by_position(out[kOutput], shape)};
  if (with_residual) {
    // A query that sees nothing gets a finite number, so that residuals can be compared and subtracted.
    const Array residual =
        lax::select(out[kTotal] == 0, -0.7 * std::numeric_limits<float>::max(), out[kPeak] + lax::log(out[kTotal]));
    shape.pop_back();
    results.push_back(by_position(residual, shape));
  }
  return results;
}

Arrays gradients_of(const Inputs& in, const AttentionOptions& options, const AttentionResults& known) {
  using enum AttentionRole;
  const AttentionSizes sizes = checked_sizes(in);
  AttentionArrays arrays = operands_of(in, sizes);
  const ElementType working{arrays[kQuery].dtype()};
  const auto by_head = [&](const Array& x, Dim features) {
    const Shape split{sizes.batch, sizes.queries, sizes.key_heads, arrays[kQuery].dim(2), features};
    return lax::transpose(lax::reshape(cast(x, working), split), {0, 2, 3, 1, 4});
  };
  arrays[kPeak] = by_head(known.residual, 1);
  arrays[kTotal] = lax::full(arrays[kPeak].shape(), 1, working.dtype);
  arrays[kOutputSlope] = by_head(known.cotangent, sizes.features);
  arrays[kDelta] = by_head(
      lax::reduce_sum(cast(known.cotangent, working) * cast(known.output, working), {known.output.ndim() - 1}), 1);
  Arrays slopes = attend_backward(arrays, {.rules = rules_of(options), .row_axis = 1});
  const Arrays primals{in.query, in.key, in.value};
  for (size_t i = 0; i < slopes.size(); ++i) {
    slopes[i] = cast(lax::reshape(slopes[i], primals[i].shape()), {primals[i].dtype()});
  }
  return slopes;
}

Array scale_of(const AttentionOptions& options, const Array& query) {
  const ElementType working{working_dtype(query.dtype())};
  return options.scale.number() && is_floating(working.dtype) ? cast(options.scale, working) : Array(options.scale);
}

Arrays attention(const Array& query, const Array& key, const Array& value, const AttentionOptions& options,
                 bool with_residual) {
  const Array scale = scale_of(options, query);
  const Arrays arguments{
      query, key, value, options.bias, options.mask, scale, options.query_seq_lengths, options.key_value_seq_lengths};
  return fused_nullable(arguments, [&](const Arrays& a) {
    const Inputs in{a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]};
    return results_of(in, options, with_residual);
  });
}

}  // namespace

Array dot_product_attention(const ArrayLike& query, const ArrayLike& key, const ArrayLike& value,
                            const AttentionOptions& options) {
  return attention(query, key, value, options, false)[0];
}

std::pair<Array, Array> dot_product_attention_with_residual(const ArrayLike& query, const ArrayLike& key,
                                                            const ArrayLike& value, const AttentionOptions& options) {
  const Arrays results = attention(query, key, value, options, true);
  return {results[0], results[1]};
}

Arrays attention_gradients(const Array& query, const Array& key, const Array& value, const AttentionOptions& options,
                           const AttentionResults& known) {
  return gradients_of({query, key, value, options.bias, options.mask, scale_of(options, query),
                       options.query_seq_lengths, options.key_value_seq_lengths},
                      options, known);
}

}  // namespace lisse::nn
