#include "lisse/convolution.h"

#include <algorithm>

#include "base/integers.h"
#include "jit/fused.h"
#include "lax/monoid.h"
#include "primitives/rules.h"
#include "primitives/sliding.h"

namespace lisse::lax {
namespace {

// One positive number for each of `count` axes.
Ints steps_or_ones(const Ints& steps, int64_t count, const char* what) {
  if (steps.empty()) return Ints(count, 1);
  if (std::ssize(steps) != count || *std::min_element(steps.begin(), steps.end()) < 1) {
    throw ShapeError(fmt::format("{} must be {} positive integers, but got {}", what, count, steps));
  }
  return steps;
}

Ints dilated(Ints sizes, const Ints& dilation) {
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = Sliding{sizes[i], 1, dilation[i]}.span();
  return sizes;
}

Pads resolve(const WindowPadding& padding, const Shape& sizes, const Ints& window, const Ints& strides) {
  const auto* pads = std::get_if<Pads>(&padding);
  if (pads == nullptr) {
    const PaddingType type = std::get<PaddingType>(padding);
    if (type == PaddingType::kValid) return Pads(sizes.size());
    Ints known;
    for (size_t i = 0; i < sizes.size(); ++i) known.push_back(size_for_padding(sizes[i], strides[i]));
    return padtype_to_pads(known, window, strides, type);
  }
  if (pads->size() != sizes.size()) {
    throw ShapeError(
        fmt::format("padding needs a (low, high) pair for each of {} axes, but got {}", sizes.size(), pads->size()));
  }
  return *pads;
}

ConvDimensions checked(ConvDimensions dimensions, const ArrayType& lhs, const ArrayType& rhs) {
  for (Axes* axes : {&dimensions.lhs, &dimensions.rhs, &dimensions.out}) {
    if (axes->empty()) *axes = axis_range(0, lhs.ndim());
    if (lhs.ndim() >= 2 && lhs.ndim() == rhs.ndim() && sorted(*axes) == axis_range(0, lhs.ndim())) continue;
    throw ShapeError(fmt::format("cannot convolve {} with the kernel {}", lhs, rhs),
                     {.detail = fmt::format("both need the same two or more axes, which {} must put in order", *axes)});
  }
  return dimensions;
}

Ints spatial_sizes(const Array& x, const Axes& axes) {
  return static_sizes(pick(x.shape(), {axes.begin() + 2, axes.end()}));
}

// x with its first two axes replaced by `leading`.
Array regrouped(const Array& x, const Shape& leading) {
  return reshape(x, joined(leading, {x.shape().begin() + 2, x.shape().end()}));
}

// The padding that makes a convolution of the spread-out input undo the shape of one with this stride.
std::pair<int64_t, int64_t> transposed_padding(int64_t window, int64_t stride, PaddingType type) {
  if (type == PaddingType::kValid) return {window - 1, stride - 1 + std::max<int64_t>(window - stride, 0)};
  if (type == PaddingType::kSameLower)
    throw ValueError("conv_transpose takes VALID or SAME padding, but not SAME_LOWER");
  const int64_t total = window + stride - 2, low = stride > window - 1 ? window - 1 : ceil_divide(total, 2);
  return {low, total - low};
}

// The windows along each axis, and the padding round them.
struct Pooling {
  Pooling(const ArrayType& x, const WindowOptions& options) {
    if (options.window.empty() && x.ndim() > 0) throw ShapeError(fmt::format("reduce_window needs a window for {}", x));
    const Ints window = steps_or_ones(options.window, x.ndim(), "the window");
    const Ints strides = steps_or_ones(options.strides, x.ndim(), "the strides");
    const Ints base = steps_or_ones(options.base_dilation, x.ndim(), "the base dilation");
    const Ints dilation = steps_or_ones(options.window_dilation, x.ndim(), "the window dilation");
    const Pads pads = resolve(options.padding, x.shape, dilated(window, dilation), strides);
    for (int64_t axis = 0; axis < x.ndim(); ++axis) {
      padding.push_back({pads[axis].first, pads[axis].second, base[axis] - 1});
      windows.push_back({window[axis], strides[axis], dilation[axis]});
    }
  }

  std::vector<Padding> padding;
  std::vector<Sliding> windows;
};

}  // namespace

Pads padtype_to_pads(const Ints& sizes, const Ints& window, const Ints& strides, PaddingType type) {
  const Ints spans = steps_or_ones(window, std::ssize(sizes), "the window"),
             steps = steps_or_ones(strides, std::ssize(sizes), "the strides");
  Pads pads(sizes.size());
  for (size_t i = 0; type != PaddingType::kValid && i < sizes.size(); ++i) {
    const int64_t total = std::max<int64_t>(round_up(sizes[i], steps[i]) - steps[i] + spans[i] - sizes[i], 0);
    const int64_t low = type == PaddingType::kSame ? total / 2 : total - total / 2;
    pads[i] = {low, total - low};
  }
  return pads;
}

// The spatial axes are in the order that the kernel has them.
ConvDimensions conv_dimension_numbers(std::string_view lhs, std::string_view rhs, std::string_view out) {
  std::string spatial(rhs);
  std::erase_if(spatial, [](char c) { return c == 'O' || c == 'I'; });
  const auto axes_of = [&](std::string_view layout, const char* leading) {
    Axes axes;
    for (const char letter : leading + spatial) axes.push_back(static_cast<int64_t>(layout.find(letter)));
    if (sorted(axes) == axis_range(0, std::ssize(layout))) return axes;
    throw ValueError(fmt::format("the layouts `{}`, `{}` and `{}` don't describe a convolution", lhs, rhs, out),
                     {.detail = fmt::format("`{}` must have each of the letters {}{} once", layout, leading, spatial)});
  };
  return {axes_of(lhs, "NC"), axes_of(rhs, "OI"), axes_of(out, "NC")};
}

Array conv_general_dilated(const ArrayLike& lhs, const ArrayLike& rhs, const ConvOptions& options) {
  const ConvDimensions axes = checked(options.dimensions, lhs.type(), rhs.type());
  const int64_t rank = lhs.ndim() - 2, by_feature = options.feature_group_count, by_batch = options.batch_group_count;
  const int64_t groups = std::max(by_feature, by_batch);
  const Dim examples = lhs.dim(axes.lhs[0]), outputs = rhs.dim(axes.rhs[0]), channels = rhs.dim(axes.rhs[1]);
  if (std::min(by_feature, by_batch) != 1 || lhs.dim(axes.lhs[1]) != channels * by_feature ||
      outputs / groups * groups != outputs || examples / by_batch * by_batch != examples) {
    throw ShapeError(fmt::format("cannot convolve {} with the kernel {}", lhs.type(), rhs.type()),
                     {.detail = fmt::format("the input has {} features and {} examples, and the kernel takes {} "
                                            "features to {}, with {} feature group(s) and {} batch group(s)",
                                            lhs.dim(axes.lhs[1]), examples, channels, outputs, by_feature, by_batch)});
  }
  ConvGeometry geometry{steps_or_ones(options.strides, rank, "the strides"),
                        {},
                        {},
                        steps_or_ones(options.lhs_dilation, rank, "lhs_dilation"),
                        steps_or_ones(options.rhs_dilation, rank, "rhs_dilation")};
  if (std::holds_alternative<PaddingType>(options.padding) && geometry.input_dilation != Ints(rank, 1)) {
    throw ValueError(
        fmt::format("a convolution with lhs_dilation {} needs its padding as numbers", geometry.input_dilation),
        {.hint = "conv_transpose takes SAME and VALID"});
  }
  for (const auto& [low, high] :
       resolve(options.padding, pick(lhs.shape(), {axes.lhs.begin() + 2, axes.lhs.end()}),
               dilated(spatial_sizes(rhs, axes.rhs), geometry.kernel_dilation), geometry.strides)) {
    geometry.low.push_back(low);
    geometry.high.push_back(high);
  }
  const auto [x, kernel] = lhs.weak() || rhs.weak() ? promote(lhs, rhs) : std::pair<Array, Array>(lhs, rhs);
  return fused({x, kernel}, [&](const Arrays& in) {
    const Array input = transpose(in[0], axes.lhs);
    const Array grouped = by_batch == 1 ? regrouped(input, {examples, groups, channels})
                                        : move_axis(regrouped(input, {groups, examples / groups, channels}), 0, 1);
    const Array result =
        grouped_conv(grouped, regrouped(transpose(in[1], axes.rhs), {groups, outputs / groups, channels}), geometry);
    const Shape shape = joined(Shape{result.dim(0), outputs}, {result.shape().begin() + 3, result.shape().end()});
    return transpose(reshape(result, shape), inverse_permutation(axes.out));
  });
}

Array conv_transpose(const ArrayLike& lhs, const ArrayLike& rhs, const ConvTransposeOptions& options) {
  const int64_t last = lhs.ndim() - 1, rank = lhs.ndim() - 2;
  const Axes features_last = joined(Axes{0, last}, axis_range(1, last));
  const ConvDimensions by_default{features_last, joined(Axes{last, last - 1}, axis_range(0, rank)), features_last};
  ConvDimensions axes =
      checked(options.dimensions.lhs.empty() ? by_default : options.dimensions, lhs.type(), rhs.type());
  const Ints strides = steps_or_ones(options.strides, rank, "the strides");
  WindowPadding padding = options.padding;
  if (const auto* type = std::get_if<PaddingType>(&options.padding)) {
    const Ints window =
        dilated(spatial_sizes(rhs, axes.rhs), steps_or_ones(options.rhs_dilation, rank, "rhs_dilation"));
    Pads pads;
    for (int64_t d = 0; d < rank; ++d) pads.push_back(transposed_padding(window[d], strides[d], *type));
    padding = pads;
  }
  if (options.transpose_kernel) std::swap(axes.rhs[0], axes.rhs[1]);
  const Array kernel = options.transpose_kernel ? rev(rhs, {axes.rhs.begin() + 2, axes.rhs.end()}) : Array(rhs);
  return conv_general_dilated(
      lhs, kernel,
      {.padding = padding, .lhs_dilation = strides, .rhs_dilation = options.rhs_dilation, .dimensions = axes});
}

// A convolution of each channel with kernels that each pick one place.
Array conv_general_dilated_patches(const ArrayLike& lhs, const Ints& filter_shape, const ConvOptions& options) {
  const Shape filter(filter_shape.begin(), filter_shape.end());
  ConvOptions each_channel = options;
  each_channel.dimensions = checked(options.dimensions, lhs.type(), {lhs.dtype(), joined(Shape{1, 1}, filter)});
  const Dim channels = lhs.dim(each_channel.dimensions.lhs[1]), places = element_count(filter);
  each_channel.feature_group_count = channels.value();
  each_channel.dimensions.rhs = {};
  const Shape shape{channels, places, places};
  const Array picks =
      convert_element_type(broadcasted_iota(int32, shape, 1) == broadcasted_iota(int32, shape, 2), lhs.dtype());
  return conv_general_dilated(lhs, reshape(picks, joined(Shape{channels * places, 1}, filter)), each_channel);
}

// One axis at a time, innermost first, which makes the first of equal extremes the first in row-major order.
Array reduce_window(const ArrayLike& x, const ArrayLike& init, Monoid monoid, const WindowOptions& options) {
  const Pooling pooling(x.type(), options);
  const ScalarOp op = scalar_op_for(monoid, x.dtype());
  const Array start = initial_value(init, x);
  const Array reduced = fused({x, start}, [&](const Arrays& in) {
    // Like any other sum, a window's is taken in float32 and rounded once.
    Array result = convert_element_type(pad(in[0], in[1], pooling.padding), is_half(x.dtype()) ? float32 : x.dtype());
    for (int64_t axis = x.ndim(); axis-- > 0;) {
      const Sliding& windows = pooling.windows[axis];
      if (windows.size > 1 || windows.stride > 1) result = reduce_windows(op, result, axis, windows);
    }
    return cast(result, x.type().element());
  });
  return with_initial(op, reduced, start);
}

Arrays reduce_window(Span<Array> operands, Span<Array> inits, const Combiner& combine, const WindowOptions& options,
                     Caller /*caller*/) {
  if (operands.empty() || operands.size() != inits.size()) {
    throw ShapeError(
        fmt::format("reduce_window needs a start for each operand, but got {} for {}", inits.size(), operands.size()));
  }
  Arrays windows;
  Axes places;
  for (int64_t axis = 0; axis < operands[0].ndim(); ++axis) places.push_back(2 * axis);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Pooling pooling(operands[i].type(), options);
    windows.push_back(pad(operands[i], initial_value(inits[i], operands[i]), pooling.padding));
    for (int64_t axis = operands[i].ndim(); axis-- > 0;)
      windows.back() = slide(windows.back(), axis, pooling.windows[axis]);
  }
  return reduce(windows, inits, combine, places);
}

}  // namespace lisse::lax

lisse::lax::PaddingType lisse::detail::parse_padding_type(std::string_view name) {
  std::string upper(name);
  for (char& c : upper) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  if (upper == "VALID") return lax::PaddingType::kValid;
  if (upper == "SAME") return lax::PaddingType::kSame;
  if (upper == "SAME_LOWER") return lax::PaddingType::kSameLower;
  throw ValueError(fmt::format("padding must be VALID, SAME or SAME_LOWER, but got `{}`", name));
}
