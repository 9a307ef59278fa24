// Attention as two matrix products and a softmax.
#include <cmath>
#include <limits>

#include "base/format.h"
#include "lisse/lax.h"
#include "lisse/nn.h"
#include "lisse/operators.h"
#include "numpy/formula.h"

namespace lisse::nn {
namespace {

constexpr const char* kName = "dot_product_attention";

// The arrays of one call. Absent ones are null.
struct Inputs {
  Array query, key, value, bias, mask, scale, query_lengths, key_lengths;
};

// The sizes that all the inputs agree on.
struct Sizes {
  Dim batch, queries, keys, heads, key_heads, features;

  Shape scores() const { return {batch, heads, queries, keys}; }
};

Shape with_four_axes(Shape shape) {
  while (shape.size() < 4) shape.insert(shape.begin(), 1);
  return shape;
}

void require_fits_scores(const char* role, const Array& x, const Sizes& sizes) {
  if (x.is_null()) return;
  const Shape shape = with_four_axes(x.shape()), scores = sizes.scores();
  bool fits = shape.size() == 4;
  for (size_t i = 0; fits && i < 4; ++i) fits = shape[i] == 1 || shape[i] == scores[i];
  if (fits) return;
  throw ShapeError(fmt::format("{} cannot broadcast the {}, {}, to scores of shape {}", kName, role, x.type(), scores),
                   {.detail = "the axes of the scores are [batch, heads, queries, keys]"});
}

void require_lengths(const char* role, const Array& lengths, Dim batch) {
  if (lengths.is_null() || (is_integer(lengths.dtype()) && lengths.shape() == Shape{batch})) return;
  throw ShapeError(fmt::format("{} needs {} to hold an integer for each of {} sequences, but got {}", kName, role,
                               batch, lengths.type()));
}

Sizes checked_sizes(const Inputs& in) {
  const auto types = [&] {
    return fmt::format("query {}, key {} and value {}", in.query.type(), in.key.type(), in.value.type());
  };
  if (!is_floating(in.query.dtype()) || in.key.dtype() != in.query.dtype() || in.value.dtype() != in.query.dtype()) {
    throw DTypeError(fmt::format("{} needs floats of one dtype, but got {}", kName, types()));
  }
  const auto refuse = [&](const char* why) {
    throw ShapeError(fmt::format("{} cannot combine {}", kName, types()), {.detail = why});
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
  const Sizes sizes{.batch = q[0], .queries = q[1], .keys = k[1], .heads = q[2], .key_heads = k[2], .features = q[3]};
  if (!in.mask.is_null() && in.mask.dtype() != bool_) {
    throw DTypeError(fmt::format("{} needs a boolean mask, but got {}", kName, in.mask.type()),
                     {.hint = "pass numbers to be added to the scores as `bias`"});
  }
  require_fits_scores("mask", in.mask, sizes);
  require_fits_scores("bias", in.bias, sizes);
  require_lengths("query_seq_lengths", in.query_lengths, sizes.batch);
  require_lengths("key_value_seq_lengths", in.key_lengths, sizes.batch);
  return sizes;
}

// Whether each position along `axis` of a four-axis array lies inside its sequence.
Array within_length(const Array& lengths, Dim size, int64_t axis) {
  Shape shape(4, 1);
  shape[axis] = size;
  return lax::broadcasted_iota(int32, shape, axis) < lax::expand_dims(lengths, {1, 2, 3});
}

// Which keys each query may attend to, or null for all of them.
Array visible_keys(const Inputs& in, const Sizes& sizes, const AttentionOptions& options) {
  Array visible = in.mask;
  const auto restrict_to = [&](const Array& allowed) { visible = visible.is_null() ? allowed : visible & allowed; };
  const auto positions = [&](int64_t axis) { return lax::broadcasted_iota(int32, {sizes.queries, sizes.keys}, axis); };
  if (options.is_causal) restrict_to(positions(1) <= positions(0));
  if (const auto& window = options.local_window_size) {
    const Array behind = positions(0) - positions(1);
    restrict_to((behind <= window->first) & (-behind <= window->second));
  }
  if (!in.query_lengths.is_null()) restrict_to(within_length(in.query_lengths, sizes.queries, 2));
  if (!in.key_lengths.is_null()) restrict_to(within_length(in.key_lengths, sizes.keys, 3));
  return visible;
}

Arrays attend(const Inputs& in, const Sizes& sizes, const AttentionOptions& options, bool with_residual) {
  const DType dtype = in.query.dtype();
  const ElementType working{working_dtype(dtype)};
  const auto heads_first = [](const Array& x) {
    return lax::transpose(lax::reshape(x, with_four_axes(x.shape())), {0, 2, 1, 3});
  };
  // The queries of the heads that share a key are stacked, so that no key or value is repeated.
  const Dim stacked = sizes.heads == sizes.key_heads ? sizes.queries : sizes.heads / sizes.key_heads * sizes.queries;
  const auto product = [&](const Array& left, const Array& right, int64_t right_axis) {
    const Array result = lax::dot_general(lax::reshape(left, {sizes.batch, sizes.key_heads, stacked, left.dim(3)}),
                                          right, {{3}, {right_axis}, {0, 1}, {0, 1}});
    return lax::reshape(result, {sizes.batch, sizes.heads, sizes.queries, result.dim(3)});
  };

  Array scores = product(heads_first(cast(in.query, working)), heads_first(cast(in.key, working)), 3);
  scores *=
      in.scale.is_null() ? Array::scalar(1 / std::sqrt(sizes.features.value()), working) : cast(in.scale, working);
  if (!in.bias.is_null()) scores += cast(in.bias, working);
  if (const Array visible = visible_keys(in, sizes, options); !visible.is_null()) {
    // Finite, so that a query that sees nothing gets the mean of the values rather than NaN.
    scores = lax::select(visible, scores, -0.7 * std::numeric_limits<float>::max());
  }
  Array output = product(cast(softmax(scores), {dtype}), heads_first(in.value), 2);
  if (!in.query_lengths.is_null()) output = lax::select(within_length(in.query_lengths, sizes.queries, 2), output, 0);

  Shape shape = in.query.shape();
  Arrays results{lax::reshape(lax::transpose(output, {0, 2, 1, 3}), shape)};
  if (with_residual) {
    shape.pop_back();
    const Array residual = cast(logsumexp(lax::stop_gradient(scores), -1), {dtype});
    results.push_back(lax::reshape(lax::transpose(residual, {0, 2, 1}), shape));
  }
  return results;
}

Arrays attention(const Array& query, const Array& key, const Array& value, const AttentionOptions& options,
                 bool with_residual) {
  const ElementType working{working_dtype(query.dtype())};
  const Array scale =
      options.scale.number() && is_floating(working.dtype) ? cast(options.scale, working) : Array(options.scale);
  const Arrays arguments{
      query, key, value, options.bias, options.mask, scale, options.query_seq_lengths, options.key_value_seq_lengths};
  return fused_nullable(arguments, [&](const Arrays& a) {
    const Inputs in{a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]};
    return attend(in, checked_sizes(in), options, with_residual);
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

}  // namespace lisse::nn
