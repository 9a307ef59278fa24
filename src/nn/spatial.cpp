#include "lisse/nn/spatial.h"

#include <algorithm>
#include <limits>

#include "base/symbolic.h"
#include "lisse/numpy/reductions.h"
#include "lisse/numpy/shapes.h"
#include "lisse/random.h"
#include "nn/layers.h"
#include "numpy/formula.h"
#include "primitives/sliding.h"

namespace lisse::nn {
namespace {

constexpr int64_t kMostSpatialAxes = 32;

void require_one_for_each_axis(size_t count, int64_t axes, std::string_view layer, std::string_view argument) {
  if (static_cast<int64_t>(count) == axes) return;
  throw ValueError(fmt::format("{} has {} spatial axes, but its {} has {} entries", layer, axes, argument, count));
}

Ints for_each_axis(const Sizes& sizes, int64_t axes, int64_t least, std::string_view layer, std::string_view argument) {
  if (axes < 0 || axes > kMostSpatialAxes) {
    throw ValueError(fmt::format("{} takes 0 to {} spatial axes, but got {}", layer, kMostSpatialAxes, axes));
  }
  for (const int64_t size : sizes.values) require_at_least(least, size, layer, argument);
  if (sizes.is_repeated) return Ints(axes, sizes.values[0]);
  require_one_for_each_axis(sizes.values.size(), axes, layer, argument);
  return sizes.values;
}

lax::WindowPadding for_each_axis(const Padding& padding, int64_t axes, std::string_view layer) {
  if (const auto* rule = std::get_if<lax::PaddingType>(&padding.value)) return *rule;
  if (const auto* pads = std::get_if<lax::Pads>(&padding.value)) {
    require_one_for_each_axis(pads->size(), axes, layer, "padding");
    return *pads;
  }
  lax::Pads pads;
  for (const int64_t size : for_each_axis(std::get<Sizes>(padding.value), axes, INT64_MIN, layer, "padding")) {
    pads.emplace_back(size, size);
  }
  return pads;
}

// The sizes of the last `axes` axes of x, which must follow one of channels.
Shape spatial_sizes(const Array& x, int64_t axes, std::string_view layer) {
  if (x.ndim() > axes) return {x.shape().end() - axes, x.shape().end()};
  throw ShapeError(fmt::format("{} needs an axis of channels and {} spatial axes, but got {}", layer, axes, x.type()));
}

lax::Pads explicit_pads(const lax::WindowPadding& padding, const Shape& sizes, const Ints& window, const Ints& stride) {
  const auto* rule = std::get_if<lax::PaddingType>(&padding);
  if (rule == nullptr) return std::get<lax::Pads>(padding);
  if (*rule == lax::PaddingType::kValid) return lax::Pads(sizes.size());
  Ints known;
  for (size_t i = 0; i < sizes.size(); ++i) known.push_back(size_for_padding(sizes[i], stride[i]));
  return lax::padtype_to_pads(known, window, stride, *rule);
}

Ints dilated(Ints kernel, const Ints& dilation) {
  for (size_t i = 0; i < kernel.size(); ++i) kernel[i] = (Dim(kernel[i] - 1) * dilation[i] + 1).value();
  return kernel;
}

Array pad_spatial_axes(const Array& x, const lax::Pads& pads, PaddingMode mode) {
  std::vector<PadWidth> widths(x.ndim() - pads.size());
  for (const auto& [before, after] : pads) widths.push_back({before, after});
  const PadMode how = mode == PaddingMode::kReflect     ? PadMode::kReflect
                      : mode == PaddingMode::kReplicate ? PadMode::kEdge
                                                        : PadMode::kWrap;
  return pad(x, widths, {.mode = how});
}

// Sets the fields that the two kinds of convolution share.
template <class Layer>
void build_convolution(Layer& layer, const Sizes& kernel_size, const Array& key, const typename Layer::Options& options,
                       std::string_view name) {
  const int64_t axes = layer.num_spatial_dims;
  layer.kernel_size = for_each_axis(kernel_size, axes, 1, name, "kernel_size");
  layer.stride = for_each_axis(options.stride, axes, 1, name, "stride");
  layer.padding = for_each_axis(options.padding, axes, name);
  layer.dilation = for_each_axis(options.dilation, axes, 1, name, "dilation");
  layer.groups = options.groups;
  layer.use_bias = options.use_bias;
  layer.padding_mode = options.padding_mode;
  require_at_least(1, layer.in_channels, name, "in_channels");
  require_at_least(0, layer.out_channels, name, "out_channels");
  if (layer.groups < 1 || layer.in_channels % layer.groups != 0 || layer.out_channels % layer.groups != 0) {
    throw ValueError(fmt::format("{} cannot divide {} input and {} output channels into {} groups", name,
                                 layer.in_channels, layer.out_channels, layer.groups));
  }
  const Shape filter =
      joined<Dim>({layer.in_channels / layer.groups}, Shape(layer.kernel_size.begin(), layer.kernel_size.end()));
  const int64_t fan_in = element_count(filter).value();
  const DType dtype = weight_dtype(options.dtype, name);
  const auto [weight_key, bias_key] = random::split<2>(key);
  layer.weight = draw_weights(weight_key, joined({layer.out_channels}, filter), dtype, fan_in);
  if (layer.use_bias) layer.bias = draw_weights(bias_key, joined({layer.out_channels}, Shape(axes, 1)), dtype, fan_in);
}

// The convolution of each example, of which x has any number of leading axes.
Array convolve(const Array& x, const Array& weight, const Array& bias, const lax::ConvOptions& options, int64_t axes,
               std::string_view layer) {
  const auto* channels = x.shape().end() - axes - 1;
  if (weight.ndim() != axes + 2 || *channels != weight.dim(1) * options.feature_group_count) {
    throw ShapeError(
        fmt::format("{} cannot apply a weight of {} in {} groups to {}", layer, weight.type(),
                    options.feature_group_count, x.type()),
        {.detail = fmt::format("the input has {} channels, since they come before its spatial axes", *channels)});
  }
  return fused_nullable({x, weight, bias}, [&](const Arrays& in) {
    const Shape batch(x.shape().begin(), channels);
    const auto [examples, filters] = promote(in[0], in[1]);
    Array y = lax::reshape(examples, joined({element_count(batch)}, Shape(channels, x.shape().end())));
    y = lax::conv_general_dilated(y, filters, options);
    y = lax::reshape(y, joined(batch, Shape(y.shape().begin() + 1, y.shape().end())));
    return Arrays{in[2].is_null() ? y : y + in[2]};
  })[0];
}

// The padding of the dilated input that makes a transposed convolution an ordinary one.
lax::Pads transposed_pads(const ConvTranspose& layer) {
  const Ints window = dilated(layer.kernel_size, layer.dilation);
  const auto* rule = std::get_if<lax::PaddingType>(&layer.padding);
  lax::Pads pads = rule != nullptr ? lax::Pads(window.size()) : std::get<lax::Pads>(layer.padding);
  for (size_t i = 0; i < pads.size(); ++i) {
    auto& [before, after] = pads[i];
    if (rule != nullptr && *rule != lax::PaddingType::kValid) {
      // What must go for the result to be `stride` times as long. If that is less than nothing, the end grows.
      const int64_t excess = window[i] + layer.output_padding[i] - layer.stride[i];
      before = (std::max<int64_t>(excess, 0) + (*rule == lax::PaddingType::kSameLower ? 1 : 0)) / 2;
      after = excess - before + layer.output_padding[i];
    }
    before = window[i] - 1 - before;
    after = window[i] - 1 - after + layer.output_padding[i];
  }
  return pads;
}

// Below every element.
Array lowest(DType dtype) {
  if (is_inexact(dtype)) return Array::scalar(-std::numeric_limits<double>::infinity(), {dtype});
  return Array::scalar(is_signed(dtype) ? INT64_MIN >> (64 - 8 * itemsize(dtype)) : 0, {dtype});
}

}  // namespace

Conv::Conv(int64_t num_spatial_dims, int64_t in_channels, int64_t out_channels, const Sizes& kernel_size,
           const ArrayLike& key, const ConvOptions& options)
    : num_spatial_dims(num_spatial_dims), in_channels(in_channels), out_channels(out_channels) {
  build_convolution(*this, kernel_size, key, options, "Conv");
}

Array Conv::operator()(const ArrayLike& x) const {
  const Shape sizes = spatial_sizes(x, num_spatial_dims, "Conv");
  lax::ConvOptions options{.strides = stride, .rhs_dilation = dilation, .feature_group_count = groups};
  Array padded = x;
  if (padding_mode == PaddingMode::kZeros) {
    options.padding = padding;
  } else {
    padded = pad_spatial_axes(x, explicit_pads(padding, sizes, dilated(kernel_size, dilation), stride), padding_mode);
  }
  return convolve(padded, weight, bias, options, num_spatial_dims, "Conv");
}

ConvTranspose::ConvTranspose(int64_t num_spatial_dims, int64_t in_channels, int64_t out_channels,
                             const Sizes& kernel_size, const ArrayLike& key, const ConvTransposeOptions& options)
    : num_spatial_dims(num_spatial_dims),
      in_channels(in_channels),
      out_channels(out_channels),
      output_padding(for_each_axis(options.output_padding, num_spatial_dims, 0, "ConvTranspose", "output_padding")) {
  build_convolution(*this, kernel_size, key, options, "ConvTranspose");
  if (!std::ranges::equal(output_padding, stride, std::less())) {
    throw ValueError(fmt::format("ConvTranspose needs an output_padding below its stride, but got {} and {}",
                                 output_padding, stride));
  }
  if (padding_mode == PaddingMode::kZeros) return;
  const auto* rule = std::get_if<lax::PaddingType>(&padding);
  if (padding_mode != PaddingMode::kCircular || rule == nullptr || *rule == lax::PaddingType::kValid ||
      output_padding != Ints(num_spatial_dims, 0)) {
    throw ValueError(
        "ConvTranspose pads with zeros, or circularly with SAME or SAME_LOWER padding and no output_padding");
  }
}

Array ConvTranspose::operator()(const ArrayLike& x) const {
  spatial_sizes(x, num_spatial_dims, "ConvTranspose");
  lax::Pads pads = transposed_pads(*this);
  Array padded = x;
  if (padding_mode == PaddingMode::kCircular) {
    // Each whole stride of padding holds one more element of the input.
    lax::Pads wrapped;
    for (size_t i = 0; i < pads.size(); ++i) {
      wrapped.emplace_back(pads[i].first / stride[i], pads[i].second / stride[i]);
      pads[i] = {pads[i].first % stride[i], pads[i].second % stride[i]};
    }
    padded = pad_spatial_axes(x, wrapped, padding_mode);
  }
  const lax::ConvOptions options{
      .padding = pads, .lhs_dilation = stride, .rhs_dilation = dilation, .feature_group_count = groups};
  return convolve(padded, weight, bias, options, num_spatial_dims, "ConvTranspose");
}

Pool::Pool(Pooling operation, int64_t num_spatial_dims, const Sizes& kernel_size, const PoolOptions& options, Caller)
    : operation(operation),
      num_spatial_dims(num_spatial_dims),
      kernel_size(for_each_axis(kernel_size, num_spatial_dims, 1, "Pool", "kernel_size")),
      stride(for_each_axis(options.stride, num_spatial_dims, 1, "Pool", "stride")),
      padding(for_each_axis(options.padding, num_spatial_dims, "Pool")),
      use_ceil(options.use_ceil) {}

lax::WindowOptions Pool::windows(const ArrayLike& x) const {
  const Shape sizes = spatial_sizes(x, num_spatial_dims, "Pool");
  lax::Pads pads = explicit_pads(padding, sizes, kernel_size, stride);
  for (size_t i = 0; i < pads.size(); ++i) {
    auto& [before, after] = pads[i];
    if (std::max(before, after) > kernel_size[i]) {
      throw ValueError(
          fmt::format("Pool cannot pad by {} for a window of {}", std::max(before, after), kernel_size[i]));
    }
    if (!use_ceil) continue;
    const int64_t room = size_for_padding(sizes[i] + before + after - kernel_size[i], stride[i]);
    after += (stride[i] - room % stride[i]) % stride[i];
  }
  const Ints others(x.ndim() - num_spatial_dims, 1);
  pads.insert(pads.begin(), others.size(), {0, 0});
  return {.window = joined(others, kernel_size), .strides = joined(others, stride), .padding = pads};
}

Array Pool::operator()(const ArrayLike& x) const {
  const lax::WindowOptions options = windows(x);
  if (operation == Pooling::kMax) return lax::reduce_window(x, lowest(x.dtype()), lax::Monoid::kMax, options);
  const int64_t count = element_count({kernel_size.begin(), kernel_size.end()}).value();
  return fused_inexact("AvgPool", {x}, [&](const Arrays& in) {
    return lax::reduce_window(in[0], cast_like(0, in[0]), lax::Monoid::kAdd, options) / count;
  });
}

Array adaptive_pool(const Array& x, const Ints& target_shape, const std::function<Array(const Array&)>& reduce) {
  const Shape sizes = spatial_sizes(x, static_cast<int64_t>(target_shape.size()), "AdaptivePool");
  const auto fits = [](int64_t runs, Dim size) { return runs >= 1 && is_at_least(size, runs) != false; };
  if (!std::ranges::equal(target_shape, sizes, fits)) {
    throw ShapeError(fmt::format("AdaptivePool cannot shrink {} to a spatial shape of {}", x.type(), target_shape));
  }
  Array pooled = x;
  const int64_t last = x.ndim() - 1;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const auto axis = static_cast<int64_t>(x.ndim() - sizes.size() + i);
    const Array rows = moveaxis(pooled, axis, last);
    const auto pool_runs = [&](Dim start, int64_t count, Dim length) {
      Shape shape = with_size(rows.shape(), last, count);
      shape.push_back(length);
      return reduce(lax::reshape(span_of(rows, last, start, start + count * length), shape));
    };
    const Dim length = floor_div(sizes[i], target_shape[i]);
    const int64_t longer = floor_mod(sizes[i], target_shape[i]).value();
    pooled = pool_runs(longer * (length + 1), target_shape[i] - longer, length);
    if (longer > 0) pooled = lax::concatenate({pool_runs(0, longer, length + 1), pooled}, last);
    pooled = moveaxis(pooled, last, axis);
  }
  return pooled;
}

AdaptivePool::AdaptivePool(const Sizes& target_shape, int64_t num_spatial_dims, Pooling operation, Caller)
    : target_shape(for_each_axis(target_shape, num_spatial_dims, 1, "AdaptivePool", "target_shape")),
      operation(operation) {}

Array AdaptivePool::operator()(const ArrayLike& x) const {
  const auto reduce = [&](const Array& runs) { return operation == Pooling::kMax ? max(runs, -1) : mean(runs, -1); };
  return fuse(x, [&](const Array& in) { return adaptive_pool(in, target_shape, reduce); });
}

}  // namespace lisse::nn
