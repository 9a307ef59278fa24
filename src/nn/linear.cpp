#include "lisse/nn/linear.h"

#include <cmath>

#include "lisse/indexing.h"
#include "lisse/nn/composite.h"
#include "lisse/nn/lora.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/products.h"
#include "nn/layers.h"
#include "numpy/formula.h"

namespace lisse::nn {

void require_at_least(int64_t least, int64_t value, std::string_view layer, std::string_view argument) {
  if (value >= least) return;
  throw ValueError(fmt::format("{} needs {} to be {} or more, but got {}", layer, argument, least, value));
}

DType weight_dtype(OptionalDType dtype, std::string_view layer) {
  if (!dtype || is_inexact(*dtype)) return dtype.value_or(default_float());
  throw DTypeError(fmt::format("{} needs a float or complex dtype, but got {}", layer, *dtype));
}

Array draw_weights(const Array& key, const Shape& shape, DType dtype, int64_t fan_in) {
  const double limit = fan_in == 0 ? 1 : 1 / std::sqrt(fan_in);
  const auto draw = [&](const Array& k) { return random::uniform(k, shape, real_dtype(dtype), -limit, limit); };
  if (!is_complex(dtype)) return draw(key);
  const auto [real_key, imaginary_key] = random::split<2>(key);
  return lax::complex(draw(real_key), draw(imaginary_key));
}

Array affine(const Array& x, const Array& weight, const Array& bias, std::string_view layer) {
  if (weight.is_null()) {
    throw ValueError(fmt::format("this {} has no weight", layer),
                     {.hint = "if it is a part that partition or filter gave, combine it with the rest first"});
  }
  if (x.ndim() == 0 || weight.ndim() < 2 || x.dim(-1) != weight.dim(-1)) {
    throw ShapeError(fmt::format("{} cannot apply a weight of {} to {}", layer, weight.type(), x.type()),
                     {.detail = "the input's last axis must be as long as the weight's, which has the axes [out, in]"});
  }
  const Array product = weight.ndim() == 2 ? inner(x, weight) : matvec(weight, x);
  return bias.is_null() ? product : product + bias;
}

Linear::Linear(int64_t in_features, int64_t out_features, const ArrayLike& key, const WeightOptions& options)
    : in_features(in_features), out_features(out_features), use_bias(options.use_bias) {
  const int64_t in = in_features == kScalar ? 1 : in_features, out = out_features == kScalar ? 1 : out_features;
  require_at_least(0, in, "Linear", "in_features");
  require_at_least(0, out, "Linear", "out_features");
  const DType dtype = weight_dtype(options.dtype, "Linear");
  const auto [weight_key, bias_key] = random::split<2>(key);
  weight = draw_weights(weight_key, {out, in}, dtype, in);
  if (use_bias) bias = draw_weights(bias_key, {out}, dtype, in);
}

Array Linear::operator()(const ArrayLike& x) const {
  Arrays arguments{x, weight, bias, lora ? lora->down : Array(), lora ? lora->up : Array()};
  if (quantized) {
    for (const Array& part : tree::leaves(*quantized)) arguments.push_back(part);
  }
  return fused_nullable(arguments, [&](const Arrays& in) {
    const Array features = in_features == kScalar ? lax::expand_dims(in[0], {in[0].ndim()}) : in[0];
    Array y = quantized ? detail::with_leaves(*quantized, {in.begin() + 5, in.end()}).project(features)
                        : affine(features, in[1], in[2], "Linear");
    if (quantized && !bias.is_null()) y += in[2];
    if (lora) y += affine(affine(features, in[3], {}, "LoRA") * lora->scale, in[4], {}, "LoRA");
    return Arrays{out_features == kScalar ? lax::squeeze(y, {y.ndim() - 1}) : y};
  })[0];
}

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_size, const ArrayLike& key, OptionalDType dtype)
    : num_embeddings(num_embeddings), embedding_size(embedding_size) {
  require_at_least(0, num_embeddings, "Embedding", "num_embeddings");
  require_at_least(0, embedding_size, "Embedding", "embedding_size");
  weight = random::normal(key, {num_embeddings, embedding_size}, weight_dtype(dtype, "Embedding"));
}

Embedding::Embedding(const ArrayLike& weight) : weight(weight) {
  require_ndim(weight, 2, "Embedding");
  num_embeddings = weight.dim(0).value();
  embedding_size = weight.dim(1).value();
}

Array Embedding::operator()(const ArrayLike& x) const {
  require_integer(x, "Embedding", "its input");
  return quantized ? quantized->rows(x) : weight[Array(x)];
}

Array dropout(const ArrayLike& x, const ArrayLike& p, const ArrayLike& key) {
  if (const auto& number = p.number()) {
    if (number->real() == 0) return x;
    if (!(number->real() > 0 && number->real() <= 1)) {
      throw ValueError(fmt::format("Dropout needs a probability from 0 to 1, but got {}", *number));
    }
  }
  if (key.is_null()) {
    throw ValueError("Dropout needs a key while it is training",
                     {.hint = "pass a key, or turn dropout off with nn.inference_mode(model)"});
  }
  const ArrayLike keep = p.number() ? ArrayLike(1 - p.number()->real()) : ArrayLike(1 - lax::stop_gradient(p));
  const Array is_kept = random::bernoulli(key, keep, x.shape());
  // Selecting first keeps the gradient finite when all is dropped.
  return p.number() && p.number()->real() == 1 ? where(is_kept, x, 0.0) : where(is_kept, x / keep, 0);
}

PReLU::PReLU(const ArrayLike& init_alpha) : negative_slope(asarray(init_alpha)) {}

Array PReLU::operator()(const ArrayLike& x) const {
  return fuse(x, negative_slope, [](const Array& in, const Array& slope) { return where(in >= 0, in, slope * in); });
}

MLP::MLP(int64_t in_size, int64_t out_size, int64_t width_size, int64_t depth, const ArrayLike& key,
         const MLPOptions& options)
    : activation(options.activation),
      final_activation(options.final_activation),
      use_bias(options.use_bias),
      use_final_bias(options.use_final_bias),
      in_size(in_size),
      out_size(out_size),
      width_size(width_size),
      depth(depth),
      scan(options.scan) {
  require_at_least(0, depth, "MLP", "depth");
  for (int64_t i = 0; i <= depth; ++i) {
    const WeightOptions weights{i == depth ? use_final_bias : use_bias, options.dtype};
    layers.emplace_back(i == 0 ? in_size : width_size, i == depth ? out_size : width_size, random::fold_in(key, i),
                        weights);
  }
  if (!scan || depth == 0) return;
  const std::vector<Linear> square(layers.begin() + 1, layers.end() - 1);
  const auto none_of = [](const Array& x) { return lax::broadcast(x, {0}); };
  const Linear stacked = depth > 1 ? Stacked(square).layers
                                   : tree::map(none_of, Linear(width_size, width_size, key, {use_bias, options.dtype}));
  layers = {layers.front(), stacked, layers.back()};
}

Array MLP::operator()(const ArrayLike& x) const {
  if (layers.empty()) throw ValueError("this MLP has no layers");
  if (depth == 0) return layers[0](x);
  const auto step = [&](const Array& in, const Linear& layer) { return std::pair(activation(layer(in)), Arrays()); };
  Array hidden = x;
  for (size_t i = 0; i + 1 < layers.size(); ++i) {
    hidden = (scan && i == 1 ? lax::scan(step, hidden, layers[i]) : step(hidden, layers[i])).first;
  }
  return final_activation(layers.back()(hidden));
}

}  // namespace lisse::nn

namespace lisse::detail {

nn::Linear with_lora(nn::Linear layer, int64_t rank, std::optional<double> alpha, const Array& key) {
  nn::require_at_least(1, rank, "add_lora", "rank");
  if (layer.lora) throw ValueError("add_lora met a Linear that has a LoRA", {.hint = "call merge_lora first"});
  // The leading axes of a stacked weight carry over.
  if (!layer.quantized) require_min_ndim(layer.weight, 2, "add_lora");
  const ArrayType weight =
      layer.quantized
          ? ArrayType{float32, joined(layer.quantized->output_scales.shape(), {layer.quantized->input_scales.dim(-1)})}
          : layer.weight.type();
  const Shape down = with_size(weight.shape, weight.ndim() - 2, rank);
  layer.lora = {nn::draw_weights(key, down, weight.dtype, weight.shape.back().value()),
                zeros(with_size(weight.shape, weight.ndim() - 1, rank), weight.dtype),
                alpha ? *alpha / static_cast<double>(rank) : 1};
  return layer;
}

nn::Linear without_lora(nn::Linear layer) {
  if (!layer.lora) return layer;
  const nn::LoRA lora = *std::exchange(layer.lora, {});
  if (layer.quantized) layer.weight = std::exchange(layer.quantized, {})->dequantize();
  layer.weight = cast_like(layer.weight + matmul(widened(lora.up), widened(lora.down)) * lora.scale, layer.weight);
  return layer;
}

void require_adapted(size_t layers) {
  if (layers == 0) throw ValueError("add_lora found no Linear whose weight is chosen");
}

}  // namespace lisse::detail
