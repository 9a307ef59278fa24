// Resize and Upsample, one axis at a time. Which elements each result mixes, and how, is worked out on the host.
#include <algorithm>
#include <cmath>

#include "lisse/indexing.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "onnx/operator.h"

namespace lisse::onnx {
namespace {

// Of positions and weights, for one axis.
constexpr double kLargestTable = 1 << 26;
// Up to here, a sum of shifted copies is faster than a reduction.
constexpr int64_t kMostUnrolledTaps = 4;

// How one axis changes. The scale is a ratio, so that it is exact when it comes from sizes.
struct Stretch {
  int64_t axis;
  Dim length;
  double numerator = 1, denominator = 1;
  double start = 0, end = 1;  // of the region that is cropped
};

class Resizer {
 public:
  explicit Resizer(const Use& use)
      : use_(use),
        mode_(use.choice("mode", {"nearest", "linear", "cubic"})),
        mapping_(use.opset() < 11
                     ? "asymmetric"
                     : use.choice("coordinate_transformation_mode",
                                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding_(use.opset() < 11
                      ? "floor"
                      : use.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        cubic_coefficient_(use.real("cubic_coeff_a", -0.75)) {}

  bool crops() const { return mapping_ == "tf_crop_and_resize"; }
  bool mixes() const { return mode_ != "nearest"; }

  Array resized(const Array& x, const Stretch& stretch) {
    const int64_t axis = stretch.axis;
    if (stretch.length == x.dim(axis) && stretch.numerator == stretch.denominator && !crops() &&
        mapping_ != "tf_half_pixel_for_nn")
      return x;
    if (stretch.length == 0) return span_of(x, axis, 0, 0);
    if (const int64_t times = repeats(stretch); times > 0) {
      Shape spread = x.shape();
      spread.insert(spread.begin() + axis + 1, times);
      return reshape(broadcast_to(expand_dims(x, axis + 1), spread), with_size(x.shape(), axis, stretch.length));
    }
    const int64_t size = x.dim(axis).value(), length = stretch.length.value();
    const double narrowing = use_.flag("antialias") ? std::min(stretch.numerator / stretch.denominator, 1.0) : 1;
    const double reach = mixes() ? std::ceil((mode_ == "cubic" ? 2 : 1) / narrowing) : 0.5;
    use_.require(size > 0 && length > 0 && 2 * reach * static_cast<double>(length) <= kLargestTable,
                 "cannot take axis {} of {} to a size of {}", axis, x.type(), length);
    std::vector<double> sources;
    for (int64_t i = 0; i < length; ++i)
      sources.push_back(source_of(static_cast<double>(i), static_cast<double>(size), stretch));
    const Array y =
        mixes() ? mixed(x, axis, sources, static_cast<int64_t>(reach), narrowing) : nearest(x, stretch, sources);
    if (!crops()) return y;
    std::vector<bool> is_inside;
    for (const double source : sources) is_inside.push_back(source >= 0 && source <= static_cast<double>(size - 1));
    inside_ = inside_ & Array::from_vector(is_inside, with_size(Shape(x.ndim(), 1), axis, length));
    return y;
  }

  // What was taken from outside the image gets the extrapolation value.
  Array finished(const Array& y) const {
    return crops() ? where(inside_, y, cast_like(use_.real("extrapolation_value", 0), y)) : y;
  }

 private:
  // How often each element is repeated, if that is all that happens; else 0.
  int64_t repeats(const Stretch& stretch) const {
    const double scale = stretch.numerator / stretch.denominator;
    const bool picks_own = mapping_ == "asymmetric"
                               ? rounding_ == "floor"
                               : mapping_.ends_with("half_pixel") && rounding_.starts_with("round");
    return !mixes() && picks_own && scale == std::floor(scale) && scale <= INT32_MAX ? static_cast<int64_t>(scale) : 0;
  }

  // Where element i of the result lies in an input of this size.
  double source_of(double i, double size, const Stretch& stretch) const {
    const auto length = static_cast<double>(stretch.length.value());
    const auto unscaled = [&](double place) {
      const double quotient = place * stretch.denominator / stretch.numerator;
      // A scale is a float32, and so must this be for the right element to be picked: 3 over 0.6 is 5.
      return mixes() || stretch.denominator != 1 ? quotient : static_cast<float>(quotient);
    };
    if (mapping_ == "asymmetric") return unscaled(i);
    if (mapping_ == "tf_half_pixel_for_nn") return unscaled(i + 0.5);
    if (mapping_ == "align_corners" || crops()) {
      if (length == 1) return crops() ? (stretch.start + stretch.end) / 2 * (size - 1) : 0;
      return stretch.start * (size - 1) + i * (stretch.end - stretch.start) * (size - 1) / (length - 1);
    }
    if (mapping_ == "pytorch_half_pixel" && length == 1) return 0;
    return unscaled(i + 0.5) - 0.5 + (mapping_ == "half_pixel_symmetric" ? (size - unscaled(length)) / 2 : 0);
  }

  static int64_t clamped(double place, Dim size) {
    return static_cast<int64_t>(std::clamp(place, 0.0, static_cast<double>(size.value() - 1)));
  }

  static Array picked(const Array& x, const Array& places, int64_t axis) {
    return take(x, places, axis, {.mode = OutOfBounds::kClip});
  }

  Array nearest(const Array& x, const Stretch& stretch, const std::vector<double>& sources) const {
    const int64_t axis = stretch.axis;
    // Before there was a choice, an axis that shrank rounded up.
    const std::string_view rounding = use_.opset() < 11 && stretch.numerator < stretch.denominator ? "ceil" : rounding_;
    std::vector<int64_t> places;
    for (const double source : sources) {
      const double place = rounding == "floor"               ? std::floor(source)
                           : rounding == "ceil"              ? std::ceil(source)
                           : rounding == "round_prefer_ceil" ? std::floor(source + 0.5)
                                                             : std::ceil(source - 0.5);
      places.push_back(clamped(place, x.dim(axis)));
    }
    return picked(x, host_positions(places, x.dim(axis)), axis);
  }

  double weight_at(double distance) const {
    if (mode_ == "linear") return std::max(1 - distance, 0.0);
    const double a = cubic_coefficient_;
    if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
  }

  Array mixed(const Array& x, int64_t axis, const std::vector<double>& sources, int64_t reach, double narrowing) const {
    const int64_t taps = 2 * reach, length = std::ssize(sources);
    const bool excludes_outside = use_.flag("exclude_outside");
    std::vector<int64_t> places(taps * length);
    std::vector<double> weights(places.size());
    for (int64_t i = 0; i < length; ++i) {
      double total = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const double place = std::floor(sources[i]) + static_cast<double>(tap + 1 - reach);
        const int64_t inside = places[tap * length + i] = clamped(place, x.dim(axis));
        const bool counts = !excludes_outside || static_cast<double>(inside) == place;
        total += weights[tap * length + i] = counts ? weight_at(std::abs(place - sources[i]) * narrowing) : 0;
      }
      for (int64_t tap = 0; total != 0 && tap < taps; ++tap) weights[tap * length + i] /= total;
    }
    const Shape table{taps, length};
    const Array all_places = reshape(host_positions(places, x.dim(axis)), table);
    const Array stored = x.dtype() == float64 ? Array::from_vector(weights)
                                              : Array::from_vector(std::vector<float>(weights.begin(), weights.end()));
    const Array all_weights = reshape(stored, joined(table, Shape(x.ndim() - 1 - axis, 1)));
    if (taps > kMostUnrolledTaps) return lax::reduce_sum(picked(x, all_places, axis) * all_weights, {axis});
    Array total = picked(x, all_places[0], axis) * all_weights[0];
    for (int64_t tap = 1; tap < taps; ++tap) total += picked(x, all_places[tap], axis) * all_weights[tap];
    return total;
  }

  const Use& use_;
  std::string_view mode_, mapping_, rounding_;
  double cubic_coefficient_;
  Array inside_ = Array::scalar(true, {bool_});
};

std::vector<Stretch> by_scales(const Use& use, const Array& x, const Axes& axes) {
  const std::vector<float> given = use.reals("scales");
  const std::vector<double> scales =
      use.has("scales") ? std::vector<double>(given.begin(), given.end()) : use.reals(use.opset() < 11 ? 1 : 2);
  use.require(scales.size() == axes.size(), "needs a scale or a size for each of {} axes, but got {}", axes.size(),
              scales.size());
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    const double scale = scales[i];
    const Dim size = x.dim(axes[i]);
    use.require(scale > 0 && scale <= INT32_MAX, "cannot scale by {}", scale);
    // The product is rounded as a float32, so that 10 times 0.7 is 7.
    const Dim length = scale == std::floor(scale)
                           ? size * static_cast<int64_t>(scale)
                           : Dim(Scalar(static_cast<float>(scale) * static_cast<float>(size.value())).to_int64());
    stretches.push_back({axes[i], length, scale});
  }
  return stretches;
}

std::vector<Stretch> by_sizes(const Use& use, const Array& x, const Axes& axes) {
  const Shape sizes = use.sizes(3);
  use.require(sizes.size() == axes.size(), "needs a size for each of {} axes, but got {}", axes.size(), sizes);
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim size = x.dim(axes[i]), unit = size.is_static() && size != 0 ? 1 : size;
    use.require(size != 0 || sizes[i] == 0, "cannot resize an empty axis");
    stretches.push_back({axes[i], sizes[i]});
    if (sizes[i] == size) continue;
    stretches.back().numerator = static_cast<double>((sizes[i] / unit).value());
    stretches.back().denominator = static_cast<double>((size / unit).value());
  }
  const std::string_view policy = use.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch" || stretches.empty()) return stretches;
  const auto scale_of = [](const Stretch& stretch) { return stretch.numerator / stretch.denominator; };
  const Stretch common =
      policy == "not_larger" ? std::ranges::min(stretches, {}, scale_of) : std::ranges::max(stretches, {}, scale_of);
  for (Stretch& stretch : stretches) {
    const double length = std::floor(static_cast<double>(x.dim(stretch.axis).value()) * scale_of(common) + 0.5);
    stretch = {stretch.axis, Scalar(length).to_int64(), common.numerator, common.denominator};
  }
  return stretches;
}

Results resize(const Use& use) {
  const Array x = use[0];
  Resizer resizer(use);
  const Axes axes = use.axes("axes", SIZE_MAX, x.ndim()).value_or(axis_range(0, x.ndim()));
  const bool has_sizes = use.has(3) && element_count(use.value(3).type().shape) != 0;
  std::vector<Stretch> stretches = has_sizes ? by_sizes(use, x, axes) : by_scales(use, x, axes);
  if (resizer.crops()) {
    const std::vector<double> region = use.reals(1);
    const bool is_finite = std::ranges::all_of(region, [](double end) { return std::abs(end) < 1e30; });
    use.require(region.size() == 2 * axes.size() && is_finite, "needs a finite start and end for each of {} axes",
                axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      stretches[i].start = region[i];
      stretches[i].end = region[axes.size() + i];
    }
  }
  Array y = resizer.mixes() ? widened(as_inexact(x)) : x;
  // The last axis is the costly one to gather along, so it goes first, while the others are still small.
  for (auto stretch = stretches.rbegin(); stretch != stretches.rend(); ++stretch) y = resizer.resized(y, *stretch);
  return resizer.finished(cast_like(is_floating(x.dtype()) || !resizer.mixes() ? y : rint(y), x));
}

constexpr Operator kResizeOperators[] = {
    {"Resize", resize, {.read = {1, 2, 3}, .grows = true}},
    {"Upsample", resize, {.read = {1}, .grows = true}},
};

}  // namespace

Span<Operator> resize_operators() { return {kResizeOperators, std::size(kResizeOperators)}; }

}  // namespace lisse::onnx
