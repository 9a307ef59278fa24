// Operators that read an image at places given by a tensor. The axes are [batch, channels, spatial...].
#include <cmath>

#include "lisse/indexing.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/products.h"
#include "lisse/numpy/reductions.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "onnx/operators/windows.h"
#include "primitives/sizes.h"

namespace lisse::onnx {
namespace {

// The work grows as a power of it.
constexpr int64_t kMostSpatialAxes = 4;

// A whole-numbered place along one axis, and its share in each sample.
struct Tap {
  Array place, weight;
};
using Taps = std::vector<Tap>;

Taps linear_taps(const Array& coordinate) {
  const Array below = floor(coordinate), fraction = coordinate - below;
  return {{below, 1 - fraction}, {below + 1, fraction}};
}

Taps cubic_taps(const Array& coordinate) {
  constexpr double kA = -0.75;
  const auto near = [](const Array& d) { return ((kA + 2) * d - (kA + 3)) * d * d + 1; };
  const auto far = [](const Array& d) { return kA * (((d - 5) * d + 8) * d - 4); };
  const Array below = floor(coordinate), fraction = coordinate - below;
  return {{below - 1, far(fraction + 1)},
          {below, near(fraction)},
          {below + 1, near(1 - fraction)},
          {below + 2, far(2 - fraction)}};
}

// A weighted element for each way to choose a tap along every spatial axis; a place outside the image reads 0. The taps
// broadcast to [batch, samples...], and the terms are [batch, channels, samples...].
Arrays weighted_terms(const Array& image, const std::vector<Taps>& axes) {
  struct Corner {
    Array offset, weight, is_inside;
  };
  std::vector<Corner> corners{{cast(0, {int64}), cast_like(1, image), cast(true, {bool_})}};
  for (int64_t axis = 0; axis < std::ssize(axes); ++axis) {
    const ArrayLike size = size_operand(image.dim(2 + axis));
    std::vector<Corner> longer;
    for (const Corner& corner : corners) {
      for (const Tap& tap : axes[axis]) {
        longer.push_back({corner.offset * size + astype(tap.place, int64), corner.weight * tap.weight,
                          corner.is_inside & (tap.place >= 0) & (tap.place < size)});
      }
    }
    corners = std::move(longer);
  }
  const Array flat = reshape(image, {image.dim(0), image.dim(1), element_count(spatial_sizes(image))});
  Arrays terms;
  for (const Corner& corner : corners) {
    const Shape samples = pick(corner.offset.shape(), axis_range(1, corner.offset.ndim()));
    const Array offsets = reshape(corner.offset, {corner.offset.dim(0), 1, element_count(samples)});
    const Array elements = reshape(take_along_axis(flat, offsets, 2, {.mode = OutOfBounds::kClip}),
                                   joined({image.dim(0), image.dim(1)}, samples));
    terms.push_back(where(expand_dims(corner.is_inside, 1), elements * expand_dims(corner.weight, 1), 0));
  }
  return terms;
}

Array combined(const Arrays& terms, Array (*combine)(const ArrayLike&, const ArrayLike&) = add) {
  Array total = terms[0];
  for (const Array& term : Span(terms).from(1)) total = combine(total, term);
  return total;
}

Array image_of(const Use& use) {
  const Array x = use.with_least_rank(0, 3);
  use.require(x.ndim() <= 2 + kMostSpatialAxes, "takes at most {} spatial axes, but got {}", kMostSpatialAxes,
              x.type());
  return widened(as_inexact(x));
}

// Mirrors about the centres of the outer elements if `about_centres`, else about their edges.
Array reflected(const Array& place, const Array& size, bool about_centres) {
  const Array period = about_centres ? maximum(2 * size - 2, 1) : 2 * size, phase = place % period;
  return minimum(phase, (about_centres ? period : period - 1) - phase);
}

Results grid_sample(const Use& use) {
  const Array x = image_of(use), grid = widened(use.with_rank(1, x.ndim()));
  use.require(grid.dim(-1) == x.ndim() - 2 && grid.dim(0) == x.dim(0), "cannot sample {} at the grid {}", x.type(),
              grid.type());
  const std::string_view mode = use.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = use.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligns_corners = use.flag("align_corners");
  std::vector<Taps> axes;
  for (int64_t axis = 2; axis < x.ndim(); ++axis) {
    // The grid lists the last axis first.
    const Array size = cast_like(size_operand(x.dim(axis)), grid),
                share = (grid[{ellipsis, x.ndim() - 1 - axis}] + 1) / 2;
    const Array coordinate = aligns_corners ? share * (size - 1) : share * size - 0.5;
    Taps taps = mode == "nearest"         ? Taps{{rint(coordinate), ones_like(coordinate)}}
                : mode.ends_with("cubic") ? cubic_taps(coordinate)
                                          : linear_taps(coordinate);
    for (Tap& tap : taps) {
      if (padding == "border") tap.place = clip(tap.place, 0, size - 1);
      if (padding == "reflection") tap.place = reflected(tap.place, size, aligns_corners);
    }
    axes.push_back(std::move(taps));
  }
  return cast_like(combined(weighted_terms(x, axes)), use[0]);
}

Results affine_grid(const Use& use) {
  const Array theta = widened(use.with_rank(0, 3));
  const Shape sizes = use.sizes(1);
  const int64_t rank = std::ssize(sizes) - 2;
  use.require((rank == 2 || rank == 3) && theta.dim(1) == rank && theta.dim(2) == rank + 1,
              "cannot make a grid for {} from {}", sizes, theta.type());
  const auto column = [&](int64_t i) { return expand_dims(theta[{ellipsis, i}], axis_range(1, rank + 1)); };
  Array grid = column(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Array size = cast_like(size_operand(sizes[2 + axis]), theta),
                place = cast_like(positions_along(sizes[2 + axis], 1 + axis, rank + 2), theta);
    const Array share = use.flag("align_corners") ? place / maximum(size - 1, 1) : (place + 0.5) / size;
    grid += (2 * share - 1) * column(rank - 1 - axis);
  }
  return cast_like(grid, use[0]);
}

// Each group of offsets is sampled as an image of its own.
Results deformable_conv(const Use& use) {
  const Array x = image_of(use), weights = use.with_rank(1, x.ndim());
  const Shape kernel = spatial_sizes(weights);
  const Geometry geometry(use, spatial_sizes(x), static_sizes(kernel));
  const int64_t groups = use.integer("group", 1), offset_groups = use.integer("offset_group", 1), rank = x.ndim() - 2;
  use.require(groups > 0 && offset_groups > 0, "needs positive numbers of groups");
  const Shape counts = geometry.counts(), samples = joined(joined({x.dim(0) * offset_groups}, kernel), counts);
  const Array offsets = reshape(use[2], {samples[0], element_count(kernel), rank, element_count(counts)});
  std::vector<Taps> axes;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Array usual = cast_like(geometry.places(axis) - geometry.pads[axis].first, x);
    axes.push_back(linear_taps(usual + reshape(offsets[{Slice{}, Slice{}, axis}], samples)));
  }
  Array columns =
      combined(weighted_terms(reshape(x, joined({samples[0], x.dim(1) / offset_groups}, geometry.sizes)), axes));
  if (use.has(4)) columns = columns * expand_dims(reshape(use[4], samples), 1);
  const Dim depth = weights.dim(1) * element_count(kernel);
  const Array y = matmul(reshape(weights, {groups, weights.dim(0) / groups, depth}),
                         reshape(columns, {x.dim(0), groups, depth, element_count(counts)}));
  return cast_like(with_bias(reshape(y, joined({x.dim(0), weights.dim(0)}, counts)), use.optional(3)), use[0]);
}

// The samples are [1, regions, rows, columns, samples down a bin, samples across it]. The batch is a third spatial
// axis.
Results roi_align(const Use& use) {
  const Array x = widened(use.with_rank(0, 4)), regions = use.with_rank(1, 2);
  const bool is_centred = use.opset() >= 16 && use.choice("coordinate_transformation_mode",
                                                          {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const auto per_region = [&](const Array& values) { return reshape(values, {1, regions.dim(0), 1, 1, 1, 1}); };
  const auto edge = [&](int64_t i) {
    return per_region(cast_like(regions[{Slice{}, i}], x)) * use.real("spatial_scale", 1) - (is_centred ? 0.5 : 0);
  };
  std::vector<Taps> axes{{{per_region(take(positions(x.dim(0)), use.with_rank(2, 1))), cast_like(1, x)}}};
  Array population = cast_like(1, x), is_sampled = cast(true, {bool_});
  for (const int64_t axis : {0, 1}) {
    const int64_t bins = use.integer(axis == 0 ? "output_height" : "output_width", 1),
                  ratio = use.integer("sampling_ratio", 0);
    const Array start = edge(1 - axis), extent = edge(3 - axis) - start,
                bin = (is_centred ? extent : maximum(extent, 1)) / bins;
    const Array count = ratio > 0 ? cast_like(ratio, x) : ceil(bin);
    // With no ratio, the largest region decides how many samples there are, which breaks the graph.
    const Array sample =
        positions_along(ratio > 0 ? ratio : max(count, {}, {.initial = 1}).item<int64_t>(), 4 + axis, 6);
    const Array coordinate = start + (positions_along(bins, 2 + axis, 6) + (sample + 0.5) / maximum(count, 1)) * bin;
    const ArrayLike size = size_operand(x.dim(2 + axis));
    Taps taps = linear_taps(clip(coordinate, 0, size - 1));
    for (Tap& tap : taps)
      tap = {minimum(tap.place, size - 1), where((coordinate < -1) | (coordinate > size), 0, tap.weight)};
    axes.push_back(std::move(taps));
    population = population * maximum(count, 1);
    is_sampled = is_sampled & (sample < count);
  }
  const Arrays terms = weighted_terms(expand_dims(swapaxes(x, 0, 1), 0), axes);
  const bool takes_mean = use.choice("mode", {"avg", "max"}) == "avg";
  const Array y = takes_mean
                      ? sum(where(is_sampled, combined(terms) / population, 0), {5, 6})
                      : nan_to_num(max(where(is_sampled, combined(terms, maximum), -HUGE_VAL), {5, 6}), none, none, 0);
  return cast_like(swapaxes(y[0], 0, 1), use[0]);
}

constexpr Operator kSamplingOperators[] = {
    {"AffineGrid", affine_grid, {.read = {1}, .grows = true}},
    {"DeformConv", deformable_conv},
    {"GridSample", grid_sample},
    {"RoiAlign", roi_align, {.grows = true}},
};

}  // namespace

Span<Operator> sampling_operators() { return {kSamplingOperators, std::size(kSamplingOperators)}; }

}  // namespace lisse::onnx
