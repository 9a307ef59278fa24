// Convolutions and pooling, of inputs of shape [..., channels, spatial axes...].
#pragma once

#include <initializer_list>
#include <utility>
#include <variant>

#include "lisse/convolution.h"
#include "lisse/numpy/arguments.h"
#include "lisse/tree.h"

namespace lisse::nn {

// One size for all the axes, `3`, or one for each, `{3, 5}`.
struct Sizes {
  Sizes(int64_t size) : values{size}, is_repeated(true) {}
  Sizes(std::initializer_list<int64_t> sizes) : values(sizes) {}
  Sizes(Ints sizes) : values(std::move(sizes)) {}

  Ints values;
  bool is_repeated = false;
};

// As Sizes, for both ends of an axis; or lax::Pads, for each end; or a rule such as "SAME".
struct Padding {
  Padding(int size) : value(Sizes(size)) {}  // an int, so that 0 isn't taken for a null text
  Padding(std::initializer_list<int64_t> sizes) : value(Sizes(sizes)) {}
  Padding(Sizes sizes) : value(std::move(sizes)) {}
  Padding(lax::Pads pads) : value(std::move(pads)) {}
  Padding(lax::PaddingType rule) : value(rule) {}
  Padding(const char* rule) : value(detail::parse_padding_type(rule)) {}

  std::variant<Sizes, lax::Pads, lax::PaddingType> value;
};

// What lies beyond the edges.
enum class PaddingMode : uint8_t { kZeros, kReflect, kReplicate, kCircular };

struct ConvOptions {
  Sizes stride = 1;
  Padding padding = 0;
  Sizes dilation = 1;
  int64_t groups = 1;
  bool use_bias = true;
  PaddingMode padding_mode = PaddingMode::kZeros;
  OptionalDType dtype{};
};

struct Conv {
  using Options = ConvOptions;

  int64_t num_spatial_dims = 0;
  Array weight, bias;  // [out, in / groups, kernel...], and [out, 1...] or null
  int64_t in_channels = 0, out_channels = 0;
  Ints kernel_size, stride;
  lax::WindowPadding padding;
  Ints dilation;
  int64_t groups = 1;
  bool use_bias = true;
  PaddingMode padding_mode = PaddingMode::kZeros;
  LISSE_FIELDS(num_spatial_dims, weight, bias, in_channels, out_channels, kernel_size, stride, padding, dilation,
               groups, use_bias, padding_mode);

  Conv() = default;
  Conv(int64_t num_spatial_dims, int64_t in_channels, int64_t out_channels, const Sizes& kernel_size,
       const ArrayLike& key, const ConvOptions& options = {});
  Array operator()(const ArrayLike& x) const;
};

// The stride and padding are those of the convolution whose shapes this one undoes.
struct ConvTransposeOptions {
  Sizes stride = 1;
  Padding padding = 0;
  Sizes output_padding = 0;  // added to the end of each axis; less than the stride
  Sizes dilation = 1;
  int64_t groups = 1;
  bool use_bias = true;
  PaddingMode padding_mode = PaddingMode::kZeros;  // or kCircular, with "SAME" padding
  OptionalDType dtype{};
};

struct ConvTranspose {
  using Options = ConvTransposeOptions;

  int64_t num_spatial_dims = 0;
  Array weight, bias;
  int64_t in_channels = 0, out_channels = 0;
  Ints kernel_size, stride;
  lax::WindowPadding padding;
  Ints output_padding, dilation;
  int64_t groups = 1;
  bool use_bias = true;
  PaddingMode padding_mode = PaddingMode::kZeros;
  LISSE_FIELDS(num_spatial_dims, weight, bias, in_channels, out_channels, kernel_size, stride, padding, output_padding,
               dilation, groups, use_bias, padding_mode);

  ConvTranspose() = default;
  ConvTranspose(int64_t num_spatial_dims, int64_t in_channels, int64_t out_channels, const Sizes& kernel_size,
                const ArrayLike& key, const ConvTransposeOptions& options = {});
  Array operator()(const ArrayLike& x) const;
};

template <class Base, int64_t kDims>
struct ConvNd : Base {
  ConvNd() = default;
  ConvNd(int64_t in_channels, int64_t out_channels, const Sizes& kernel_size, const ArrayLike& key,
         const typename Base::Options& options = {})
      : Base(kDims, in_channels, out_channels, kernel_size, key, options) {}
};
using Conv1d = ConvNd<Conv, 1>;
using Conv2d = ConvNd<Conv, 2>;
using Conv3d = ConvNd<Conv, 3>;
using ConvTranspose1d = ConvNd<ConvTranspose, 1>;
using ConvTranspose2d = ConvNd<ConvTranspose, 2>;
using ConvTranspose3d = ConvNd<ConvTranspose, 3>;

// What a window becomes. Padding counts as zeros in a mean.
enum class Pooling : uint8_t { kMax, kMean };

struct PoolOptions {
  Sizes stride = 1;
  Padding padding = 0;
  bool use_ceil = false;  // keeps a last window that reaches past the end
};

struct Pool {
  Pooling operation = Pooling::kMax;
  int64_t num_spatial_dims = 0;
  Ints kernel_size, stride;
  lax::WindowPadding padding;
  bool use_ceil = false;
  LISSE_FIELDS(operation, num_spatial_dims, kernel_size, stride, padding, use_ceil);

  Pool() = default;
  Pool(Pooling operation, int64_t num_spatial_dims, const Sizes& kernel_size, const PoolOptions& options = {},
       Caller = {});
  Array operator()(const ArrayLike& x) const;
  // The windows of x, to give lax::reduce_window with some other operation.
  lax::WindowOptions windows(const ArrayLike& x) const;
};

template <Pooling kOperation, int64_t kDims>
struct PoolNd : Pool {
  PoolNd() = default;
  explicit PoolNd(const Sizes& kernel_size, const PoolOptions& options = {}, Caller = {})
      : Pool(kOperation, kDims, kernel_size, options, {nullptr}) {}
};
using MaxPool1d = PoolNd<Pooling::kMax, 1>;
using MaxPool2d = PoolNd<Pooling::kMax, 2>;
using MaxPool3d = PoolNd<Pooling::kMax, 3>;
using AvgPool1d = PoolNd<Pooling::kMean, 1>;
using AvgPool2d = PoolNd<Pooling::kMean, 2>;
using AvgPool3d = PoolNd<Pooling::kMean, 3>;

// Cuts each spatial axis into `target_shape` runs that don't overlap, the longer ones first, and pools each.
struct AdaptivePool {
  Ints target_shape;
  Pooling operation = Pooling::kMax;
  LISSE_FIELDS(target_shape, operation);

  AdaptivePool() = default;
  AdaptivePool(const Sizes& target_shape, int64_t num_spatial_dims, Pooling operation, Caller = {});
  Array operator()(const ArrayLike& x) const;
};

template <Pooling kOperation, int64_t kDims>
struct AdaptivePoolNd : AdaptivePool {
  AdaptivePoolNd() = default;
  explicit AdaptivePoolNd(const Sizes& target_shape, Caller = {})
      : AdaptivePool(target_shape, kDims, kOperation, {nullptr}) {}
};
using AdaptiveMaxPool1d = AdaptivePoolNd<Pooling::kMax, 1>;
using AdaptiveMaxPool2d = AdaptivePoolNd<Pooling::kMax, 2>;
using AdaptiveMaxPool3d = AdaptivePoolNd<Pooling::kMax, 3>;
using AdaptiveAvgPool1d = AdaptivePoolNd<Pooling::kMean, 1>;
using AdaptiveAvgPool2d = AdaptivePoolNd<Pooling::kMean, 2>;
using AdaptiveAvgPool3d = AdaptivePoolNd<Pooling::kMean, 3>;

}  // namespace lisse::nn
