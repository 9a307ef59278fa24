// Convolution and pooling, as in jax.lax.
#pragma once

#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "lisse/array.h"
#include "lisse/folds.h"

namespace lisse::lax {

// kSame gives one window for every stride's worth of input, with any odd element of padding at the end; kSameLower
// puts that at the start.
enum class PaddingType : uint8_t { kValid, kSame, kSameLower };

// Before and after each axis.
using Pads = std::vector<std::pair<int64_t, int64_t>>;
using WindowPadding = std::variant<PaddingType, Pads>;
// The padding that a rule comes to, for axes of these sizes.
Pads padtype_to_pads(const Ints& sizes, const Ints& window, const Ints& strides, PaddingType type);

// Where each array has its axes. Left empty, they are in this order already.
struct ConvDimensions {
  Axes lhs{};  // batch, feature, then the spatial ones
  Axes rhs{};  // output feature, input feature, spatial
  Axes out{};  // batch, feature, spatial
};
// From layouts such as "NHWC", "HWIO", "NHWC".
ConvDimensions conv_dimension_numbers(std::string_view lhs, std::string_view rhs, std::string_view out);

// An empty list is 1 for each spatial axis.
struct ConvOptions {
  Ints strides{};
  WindowPadding padding = PaddingType::kValid;
  Ints lhs_dilation{}, rhs_dilation{};
  ConvDimensions dimensions{};
  int64_t feature_group_count = 1, batch_group_count = 1;
};
// A correlation, as convolutions in neural networks are: the kernel isn't flipped.
Array conv_general_dilated(const ArrayLike& lhs, const ArrayLike& rhs, const ConvOptions& options = {});

struct ConvTransposeOptions {
  Ints strides{};
  WindowPadding padding = PaddingType::kValid;
  Ints rhs_dilation{};
  ConvDimensions dimensions{};    // by default features are last, as in "NHWC", "HWIO"
  bool transpose_kernel = false;  // flips the kernel and exchanges its features, which gives a convolution's gradient
};
// A convolution whose input is dilated by the strides, so that it grows where a strided one shrinks.
Array conv_transpose(const ArrayLike& lhs, const ArrayLike& rhs, const ConvTransposeOptions& options = {});

// Each window as features, channel by channel.
Array conv_general_dilated_patches(const ArrayLike& lhs, const Ints& filter_shape, const ConvOptions& options = {});

// Each list has an entry for every axis, or is empty.
struct WindowOptions {
  Ints window;
  Ints strides{};
  WindowPadding padding = PaddingType::kValid;
  Ints base_dilation{}, window_dilation{};
};
// Combines `init` and each window. Padding is `init` too.
Array reduce_window(const ArrayLike& x, const ArrayLike& init, Monoid monoid, const WindowOptions& options);
Arrays reduce_window(Span<Array> operands, Span<Array> inits, const Combiner& combine, const WindowOptions& options,
                     Caller = {});

}  // namespace lisse::lax

namespace lisse::detail {
// Takes "VALID", "SAME" or "SAME_LOWER".
lax::PaddingType parse_padding_type(std::string_view name);
}  // namespace lisse::detail
