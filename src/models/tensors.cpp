#include "models/tensors.h"

#include <cmath>

#include "base/format.h"
#include "lisse/nn/lora.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/shapes.h"
#include "lisse/operators.h"
#include "lisse/random.h"

namespace lisse::models {

Tensors Tensors::operator[](const std::string& name) const {
  Tensors inner = *this;
  inner.prefix_ += name + ".";
  return inner;
}

Tensors Tensors::in_head() const {
  Tensors same = *this;
  same.is_in_head_ = true;
  return same;
}

bool Tensors::has(const std::string& name, bool otherwise) const {
  return store_->contains(prefix_ + name).value_or(otherwise);
}

void Tensors::array(Array& array, Tensor tensor) const {
  tensor.name.insert(0, prefix_);
  tensor.is_in_head = is_in_head_;
  store_->exchange(array, tensor);
}

void Tensors::linear(nn::Linear& layer, int64_t in, int64_t out, const LinearLayout& layout) const {
  if (is_writing()) layer = detail::without_lora(layer);
  if (is_writing() && layer.quantized) layer.weight = std::exchange(layer.quantized, {})->dequantize();
  layer.in_features = in;
  layer.out_features = out;
  layer.use_bias = layout.has_bias;
  array(layer.weight, {.name = "weight",
                       .shape = layout.is_transposed ? Shape{in, out} : Shape{out, in},
                       .deviation = deviation_,
                       .is_transposed = layout.is_transposed,
                       .has_row_per_label = layout.has_row_per_label});
  if (layout.has_bias)
    array(layer.bias, {.name = "bias", .shape = {out}, .has_row_per_label = layout.has_row_per_label});
  store_->finish(layer);
}

void Tensors::embedding(nn::Embedding& layer, int64_t count, int64_t size) const {
  if (is_writing() && layer.quantized) layer.weight = std::exchange(layer.quantized, {})->dequantize();
  layer.num_embeddings = count;
  layer.embedding_size = size;
  array(layer.weight, {.name = "weight", .shape = {count, size}, .deviation = deviation_});
  store_->finish(layer);
}

void Tensors::norm(nn::LayerNorm& layer, int64_t size, double eps) const {
  layer.shape = {size};
  set_eps(layer.eps, eps);
  array(layer.weight, {.name = "weight", .shape = {size}, .mean = 1});
  array(layer.bias, {.name = "bias", .shape = {size}});
}

void Tensors::norm(nn::RMSNorm& layer, int64_t size, double eps) const {
  layer.shape = {size};
  set_eps(layer.eps, eps);
  layer.use_bias = false;
  array(layer.weight, {.name = "weight", .shape = {size}, .mean = 1});
}

void Tensors::conv(nn::Conv& layer, int64_t in, int64_t out, const Ints& kernel, const Ints& stride, int64_t padding,
                   bool has_bias) const {
  layer.num_spatial_dims = 2;
  layer.in_channels = in;
  layer.out_channels = out;
  layer.kernel_size = kernel;
  layer.stride = stride;
  layer.padding = lax::Pads(2, {padding, padding});
  layer.dilation = {1, 1};
  layer.use_bias = has_bias;
  const double fan_in = static_cast<double>(in) * static_cast<double>(kernel[0] * kernel[1]);
  array(layer.weight, {.name = "weight", .shape = {out, in, kernel[0], kernel[1]}, .deviation = 1 / std::sqrt(fan_in)});
  if (!has_bias) return;
  // A Conv's bias has an axis for each of the picture's.
  if (!layer.bias.is_null()) layer.bias = ravel(layer.bias);
  array(layer.bias, {.name = "bias", .shape = {out}});
  if (!is_writing()) layer.bias = reshape(layer.bias, {out, 1, 1});
}

void Tensors::require_count(size_t held, int64_t wanted) const {
  if (!is_writing() || std::cmp_equal(held, wanted)) return;
  throw ValueError(
      fmt::format("the model has {} parts to store as '{}*', but its config describes {}", held, prefix_, wanted));
}

void Tensors::set_eps(double& held, double eps) const {
  if (is_writing() && held != eps) {
    throw ValueError(
        fmt::format("the layer to store as '{}*' has an eps of {}, but the config's is {}", prefix_, held, eps));
  }
  held = eps;
}

Array draw(const Tensor& tensor, const Array& key, DType dtype) {
  const Shape shape = tensor.is_transposed ? Shape{tensor.shape[1], tensor.shape[0]} : tensor.shape;
  if (tensor.deviation == 0) return full(shape, tensor.mean, dtype);
  uint32_t number = 0;  // a hash that no library's version can change
  for (const unsigned char letter : tensor.name) number = number * 1'000'003 + letter;
  return random::normal(random::fold_in(key, number), shape, dtype) * tensor.deviation;
}

}  // namespace lisse::models
