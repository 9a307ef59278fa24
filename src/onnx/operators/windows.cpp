// Convolution and pooling. The axes are [batch, channels, spatial...].
#include "onnx/operators/windows.h"

#include <algorithm>

#include "base/symbolic.h"
#include "lisse/indexing.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/reductions.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "primitives/sizes.h"

namespace lisse::onnx {
namespace {

Ints checked(const Use& use, std::string_view what, Ints values, size_t count, int64_t least) {
  const bool are_sound =
      std::ranges::all_of(values, [&](int64_t value) { return value >= least && value <= INT32_MAX; });
  use.require(values.size() == count && are_sound, "needs {} numbers of at least {} as its {}, but got {}", count,
              least, what, values);
  return values;
}

// An attribute with `count` numbers, which by default are the least that they may be.
Ints per_axis(const Use& use, std::string_view attribute, size_t count, int64_t least) {
  const Ints given = use.integers(attribute, Ints{});
  return given.empty() ? Ints(count, least) : checked(use, attribute, given, count, least);
}

std::string_view auto_pad(const Use& use) {
  return use.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

std::pair<int64_t, int64_t> halves(const Use& use, int64_t total) {
  const int64_t smaller = total >> 1;
  return auto_pad(use) == "SAME_UPPER" ? std::pair(smaller, total - smaller) : std::pair(total - smaller, smaller);
}

}  // namespace

Geometry::Geometry(const Use& use, Shape spatial, Ints window)
    : sizes(std::move(spatial)),
      kernel(checked(use, "kernel's shape", std::move(window), rank(), 1)),
      strides(per_axis(use, "strides", rank(), 1)),
      dilations(per_axis(use, "dilations", rank(), 1)) {
  const Ints given = auto_pad(use) == "NOTSET" ? per_axis(use, "pads", 2 * rank(), 0) : Ints(2 * rank(), 0);
  for (size_t axis = 0; axis < rank(); ++axis) {
    pads.emplace_back(given[axis], given[rank() + axis]);
    if (!auto_pad(use).starts_with("SAME")) continue;
    const Dim last_start = floor_div(sizes[axis] - 1, strides[axis]) * strides[axis];
    pads.back() = halves(use, max_size(last_start + reach(axis) - sizes[axis], 0).value());
  }
}

Shape Geometry::padded_sizes() const {
  Shape padded = sizes;
  for (size_t axis = 0; axis < rank(); ++axis) padded[axis] = padded[axis] + pads[axis].first + pads[axis].second;
  return padded;
}

Shape Geometry::counts() const {
  Shape windows = padded_sizes();
  for (size_t axis = 0; axis < rank(); ++axis)
    windows[axis] = max_size(floor_div(windows[axis] - reach(axis), strides[axis]) + 1, 0);
  return windows;
}

Array Geometry::places(size_t axis) const {
  const auto along = static_cast<int64_t>(axis), count = static_cast<int64_t>(rank());
  return astype(positions_along(kernel[axis], along, 2 * count), int64) * dilations[axis] +
         astype(positions_along(counts()[axis], count + along, 2 * count), int64) * strides[axis];
}

Shape spatial_sizes(const Array& x) { return pick(x.shape(), axis_range(2, x.ndim())); }

Array with_bias(const Array& y, const Array& bias) {
  return bias.is_null() ? y : y + reshape(bias, with_size(Shape(y.ndim(), 1), 1, y.dim(1)));
}

Array convolved(const Use& use, const Array& x, const Array& weights) {
  use.require(x.ndim() >= 3 && weights.ndim() == x.ndim(), "cannot slide {} over {}", weights.type(), x.type());
  const Geometry geometry(use, spatial_sizes(x), static_sizes(spatial_sizes(weights)));
  return lax::conv_general_dilated(x, weights,
                                   {.strides = geometry.strides,
                                    .padding = geometry.pads,
                                    .rhs_dilation = geometry.dilations,
                                    .feature_group_count = use.integer("group", 1)});
}

namespace {

// A convolution of the spread-out input, by the flipped kernel with its channels exchanged.
Results conv_transpose(const Use& use) {
  const Array x = use.with_least_rank(0, 3), weights = use.with_rank(1, x.ndim());
  const Shape kernel = spatial_sizes(weights);
  const Geometry geometry(use, Shape(kernel.size(), 1), static_sizes(kernel));
  const size_t rank = geometry.rank();
  const Ints extra = per_axis(use, "output_padding", rank, 0);
  Ints wanted = use.integers("output_shape", Ints{});
  if (wanted.size() == rank + 2) wanted = Ints(wanted.begin() + 2, wanted.end());
  if (!wanted.empty()) checked(use, "output_shape", wanted, rank, 0);
  lax::Pads pads;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t stride = geometry.strides[axis], reach = geometry.reach(axis);
    auto cropped = geometry.pads[axis];
    if (!wanted.empty()) {
      const int64_t excess = ((spatial_sizes(x)[axis] - 1) * stride + extra[axis] + reach - wanted[axis]).value();
      cropped = excess < 0 ? std::pair<int64_t, int64_t>(0, excess) : halves(use, excess);
    } else if (auto_pad(use).starts_with("SAME")) {
      cropped = halves(use, std::max<int64_t>(extra[axis] + reach - stride, 0));
    }
    pads.emplace_back(reach - 1 - cropped.first, reach - 1 - cropped.second + extra[axis]);
  }
  const int64_t groups = use.integer("group", 1);
  use.require(groups > 0, "needs a positive group");
  const Dim in = weights.dim(0) / groups, out = weights.dim(1);
  const Array exchanged =
      reshape(swapaxes(reshape(weights, joined({groups, in, out}, kernel)), 1, 2), joined({groups * out, in}, kernel));
  const Array y = lax::conv_general_dilated(x, lax::rev(exchanged, axis_range(2, x.ndim())),
                                            {.padding = pads,
                                             .lhs_dilation = geometry.strides,
                                             .rhs_dilation = geometry.dilations,
                                             .feature_group_count = groups});
  return with_bias(y, use.optional(2));
}

Array padded_with(const Array& x, const ArrayLike& value, const lax::Pads& pads) {
  std::vector<lax::Padding> padding(2);
  for (const auto& [low, high] : pads) padding.push_back({low, high});
  return lax::pad(x, cast_like(value, x), padding);
}

// The offset in the padded image of each element of each window: [kernel, windows].
Array window_offsets(const Geometry& geometry) {
  Array offsets = cast(0, {int64});
  for (size_t axis = 0; axis < geometry.rank(); ++axis)
    offsets = offsets * size_operand(geometry.padded_sizes()[axis]) + geometry.places(axis);
  return reshape(offsets,
                 {element_count({geometry.kernel.begin(), geometry.kernel.end()}), element_count(geometry.counts())});
}

class Pooling {
 public:
  explicit Pooling(const Use& use)
      : declared_(use, spatial_sizes(use.with_least_rank(0, 3)), use.integers("kernel_shape")), geometry_(declared_) {
    if (!use.flag("ceil_mode")) return;
    // A last window may overhang, unless it would start past the image.
    for (size_t axis = 0; axis < geometry_.rank(); ++axis) {
      const int64_t next_start = (declared_.counts()[axis] * declared_.strides[axis]).value();
      const int64_t overhang = next_start + declared_.reach(axis) - declared_.padded_sizes()[axis].value();
      if (overhang < declared_.strides[axis] &&
          next_start < declared_.sizes[axis].value() + declared_.pads[axis].first) {
        geometry_.pads[axis].second += overhang;
      }
    }
  }

  Array sums(const Array& x) const { return pooled(x, 0, lax::Monoid::kAdd, geometry_.pads); }
  Array maxima(const Array& x) const { return pooled(x, Scalar::lowest(x.dtype()), lax::Monoid::kMax, geometry_.pads); }

  // How many elements each window has. What overhangs never counts.
  Array populations(DType dtype, bool counts_pads) const {
    const Shape& sizes = counts_pads ? declared_.padded_sizes() : declared_.sizes;
    if (sizes == geometry_.padded_sizes())
      return cast(element_count({geometry_.kernel.begin(), geometry_.kernel.end()}).value(), {dtype});
    lax::Pads pads = geometry_.pads;
    for (size_t axis = 0; counts_pads && axis < pads.size(); ++axis)
      pads[axis] = {0, pads[axis].second - declared_.pads[axis].second};
    return pooled(ones(joined({1, 1}, sizes), dtype), 0, lax::Monoid::kAdd, pads);
  }

  // Where in the flattened x each window first has its maximum.
  Array places_of(const Array& x, const Array& maxima, bool is_column_major) const {
    const Dim batch = x.dim(0), channels = x.dim(1);
    const Axes order = joined({0, 1}, pick(axis_range(2, x.ndim()), is_column_major ? reversed_axes(x.ndim() - 2)
                                                                                    : axis_range(0, x.ndim() - 2)));
    const Array numbers = lax::transpose(reshape(lax::iota(int64, x.size()), pick(x.shape(), order)), order);
    const auto windows = [&](const Array& image) {
      const Array flat =
          reshape(padded_with(image, -1, geometry_.pads), {batch, channels, element_count(geometry_.padded_sizes())});
      return take(flat, window_offsets(geometry_), 2, {.mode = OutOfBounds::kPromiseInBounds});
    };
    const Array places = windows(numbers), values = windows(astype(x, inexact_dtype(x.dtype())));
    const Array is_maximum =
        (places >= 0) & ((values == reshape(maxima, with_size(values.shape(), 2, 1))) | isnan(values));
    return reshape(take_along_axis(places, argmax(is_maximum, 2, true), 2, {.mode = OutOfBounds::kPromiseInBounds}),
                   maxima.shape());
  }

 private:
  static Axes reversed_axes(int64_t count) {
    Axes axes = axis_range(0, count);
    std::ranges::reverse(axes);
    return axes;
  }

  Array pooled(const Array& x, const ArrayLike& init, lax::Monoid monoid, lax::Pads pads) const {
    pads.insert(pads.begin(), 2, {0, 0});
    return lax::reduce_window(x, cast_like(init, x), monoid,
                              {.window = joined({1, 1}, geometry_.kernel),
                               .strides = joined({1, 1}, geometry_.strides),
                               .padding = pads,
                               .window_dilation = joined({1, 1}, geometry_.dilations)});
  }

  Geometry declared_, geometry_;
};

Results max_pool(const Use& use) {
  const Pooling pooling(use);
  const Array maxima = pooling.maxima(use[0]);
  return {maxima, use.wants(1) ? pooling.places_of(use[0], maxima, use.flag("storage_order")) : Value()};
}

Results average_pool(const Use& use) {
  const Pooling pooling(use);
  const Array x = widened(use[0]);
  return cast_like(pooling.sums(x) / pooling.populations(x.dtype(), use.flag("count_include_pad")), use[0]);
}

Axes spatial_axes(const Use& use) { return axis_range(2, use.with_least_rank(0, 2).ndim()); }

Results lp_pool(const Use& use) {
  const int64_t order = use.integer("p", 2);
  use.require(order > 0, "needs a positive p");
  const Array powers = lax::integer_pow(abs(widened(use[0])), order);
  const Array total =
      use.name() == "LpPool" ? Pooling(use).sums(powers) : sum(powers, spatial_axes(use), {.keepdims = true});
  return cast_like(lax::pow(total, 1 / static_cast<double>(order)), use[0]);
}

Results max_unpool(const Use& use) {
  const Array x = use.with_least_rank(0, 3);
  const Geometry geometry(use, spatial_sizes(x), use.integers("kernel_shape"));
  Shape shape{x.dim(0), x.dim(1)};
  for (size_t axis = 0; axis < geometry.rank(); ++axis) {
    const auto [low, high] = geometry.pads[axis];
    shape.push_back((geometry.sizes[axis] - 1) * geometry.strides[axis] + geometry.reach(axis) - low - high);
  }
  // The indices count in the output, as they did in the input of the MaxPool that gave them.
  if (use.has(2)) shape = use.sizes(2);
  return reshape(at(zeros({element_count(shape)}, x.dtype()), ravel(use[1])).set(ravel(x)), shape);
}

Results columns_to_image(const Use& use) {
  const Array columns = use.with_rank(0, 3);
  const Geometry geometry(use, use.sizes(1), use.integers(2));
  const Array offsets = window_offsets(geometry);
  const Shape planes{columns.dim(0), columns.dim(1) / offsets.dim(0)};
  const Array flat = zeros(joined(planes, {element_count(geometry.padded_sizes())}), columns.dtype());
  const Array sums =
      at(flat, {ellipsis, offsets})
          .add(reshape(columns, joined(planes, offsets.shape())), {.mode = OutOfBounds::kPromiseInBounds});
  lax::Pads crops = geometry.pads;
  for (auto& crop : crops) crop = {-crop.first, -crop.second};
  return padded_with(reshape(sums, joined(planes, geometry.padded_sizes())), 0, crops);
}

constexpr Operator kWindowsOperators[] = {
    {"AveragePool", average_pool, {.grows = true}},
    {"Col2Im", columns_to_image, {.read = {1, 2}, .grows = true}},
    {"Conv",
     [](const Use& use) -> Results { return with_bias(convolved(use, use[0], use[1]), use.optional(2)); },
     {.grows = true}},
    {"ConvTranspose", conv_transpose, {.grows = true}},
    {"GlobalAveragePool",
     [](const Use& use) -> Results { return mean(use[0], spatial_axes(use), {.keepdims = true}); }},
    {"GlobalLpPool", lp_pool},
    {"GlobalMaxPool", [](const Use& use) -> Results { return max(use[0], spatial_axes(use), {.keepdims = true}); }},
    {"LpPool", lp_pool, {.grows = true}},
    {"MaxPool", max_pool, {.grows = true}},
    {"MaxUnpool", max_unpool, {.read = {2}, .grows = true}},
};

}  // namespace

Span<Operator> window_operators() { return {kWindowsOperators, std::size(kWindowsOperators)}; }

}  // namespace lisse::onnx
