#include <algorithm>

#include "lisse/indexing.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/reductions.h"
#include "lisse/numpy/shapes.h"
#include "lisse/numpy/statistics.h"
#include "numpy/common.h"

namespace lisse {
inline namespace numpy {
namespace {

// One end of one axis of an array.
struct End {
  // `count` elements, starting `skip` from this end, in the array's own order.
  Array take(const Array& x, int64_t count, int64_t skip = 0) const {
    const Dim start = is_after ? x.dim(axis) - skip - count : Dim(skip);
    return span_of(x, axis, start, start + count);
  }
  Array extend(const Array& x, const Array& border) const {
    return is_after ? lax::concatenate({x, border}, axis) : lax::concatenate({border, x}, axis);
  }
  End opposite() const { return {axis, !is_after}; }

  int64_t axis;
  bool is_after;
};

// A symbolic size is taken to be wider than any border.
int64_t size_or_plenty(Dim size) { return size.is_static() ? size.value() : INT32_MAX; }

// A border wider than the array is made by mirroring again what has been made.
Array mirrored_border(const Array& x, End end, int64_t width, const PadOptions& options) {
  const int64_t size = size_or_plenty(x.dim(end.axis)), skip = options.mode == PadMode::kReflect && size > 1 ? 1 : 0;
  Array grown = x;
  for (int64_t made = 0; made < width;) {
    const int64_t count = std::min(width - made, size + made - skip);
    const Array image = flip(end.take(grown, count, skip), end.axis);
    const Array border = options.odd ? cast_like(2 * end.take(grown, 1) - image, x) : image;
    if (count == width) return border;
    grown = end.extend(grown, border);
    made += count;
  }
  return end.take(grown, width);
}

Array statistic(const Array& x, int64_t axis, PadMode mode) {
  if (mode == PadMode::kMaximum) return max(x, axis, {.keepdims = true});
  if (mode == PadMode::kMinimum) return min(x, axis, {.keepdims = true});
  const Array middle = mode == PadMode::kMean ? mean(x, axis, {.keepdims = true}) : median(x, axis, true);
  return is_inexact(x.dtype()) ? middle : rint(middle);
}

// `value` is the constant or the end of the ramp, and `length` the number of elements that a statistic looks at.
Array border(const Array& x, End end, int64_t width, const PadOptions& options, const Array& value, int64_t length) {
  const Shape shape = with_size(x.shape(), end.axis, width);
  const int64_t size = size_or_plenty(x.dim(end.axis));
  const ElementType element = x.type().element();
  switch (options.mode) {
    case PadMode::kConstant: return filled(shape, value, element);
    case PadMode::kEdge: return filled(shape, end.take(x, 1), element);
    case PadMode::kReflect:
    case PadMode::kSymmetric: return mirrored_border(x, end, width, options);
    case PadMode::kWrap: {
      const Shape copies = with_size(Shape(x.ndim(), 1), end.axis, (width + size - 1) / size);
      return end.opposite().take(width <= size ? x : tile(x, copies), width);
    }
    case PadMode::kLinearRamp: {
      const Array edge = squeeze(end.take(x, 1), end.axis);
      const Array ramp = linspace(value, edge, width, {.endpoint = false, .dtype = x.dtype(), .axis = end.axis});
      return cast(end.is_after ? flip(ramp, end.axis) : ramp, element);
    }
    default: return filled(shape, statistic(length >= size ? x : end.take(x, length), end.axis, options.mode), element);
  }
}

void require_pairs(const Array& given, const Array& x, std::string_view what) {
  if (!given.is_null() && !broadcasts_to(given.shape(), {x.ndim(), 2})) {
    throw ShapeError(fmt::format("pad needs {} for {} that broadcast to [{},2], but got {}", what, x.type(), x.ndim(),
                                 given.type()));
  }
}

// The number of elements for the statistic at each end of each axis.
std::vector<int64_t> statistic_lengths(const Array& given, int64_t ndim) {
  std::vector<int64_t> lengths(2 * ndim, INT64_MAX);
  if (given.is_null()) return lengths;
  const std::vector<int64_t> values = host_integers(given, "pad", "stat_length");
  const int64_t columns = given.ndim() == 0 ? 1 : given.dim(-1).value(), rows = given.size().value() / columns;
  for (int64_t i = 0; i < 2 * ndim; ++i) {
    lengths[i] = values[i / 2 % rows * columns + i % columns];
    if (lengths[i] <= 0) throw ValueError(fmt::format("pad cannot take a statistic of {} elements", lengths[i]));
  }
  return lengths;
}

}  // namespace

Array pad(const ArrayLike& x, Span<PadWidth> widths, const PadOptions& options) {
  if (widths.size() != 1 && widths.size() != x.shape().size()) {
    throw ShapeError(
        fmt::format("pad needs 1 or {} pairs of widths for {}, but got {}", x.ndim(), x.type(), widths.size()));
  }
  std::vector<lax::Padding> padding;
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    const auto [before, after] = widths[axis % widths.size()];
    if (before < 0 || after < 0) {
      throw ValueError(fmt::format("pad cannot add {} and {} elements to axis {} of {}", before, after, axis, x.type()),
                       {.hint = "lax.pad takes negative widths"});
    }
    if (options.mode != PadMode::kConstant && x.dim(axis) == 0 && before + after > 0) {
      throw ValueError(fmt::format("pad can extend the empty axis {} of {} only with a constant", axis, x.type()));
    }
    padding.push_back({before, after});
  }
  require_pairs(options.values, x, "values");
  require_pairs(options.stat_length, x, "lengths");
  const Array values = options.values.is_null() ? cast_like(0, x) : cast_like(options.values, x);
  if (x.ndim() == 0) return x;
  if (options.mode == PadMode::kConstant && values.ndim() == 0) return lax::pad(x, values, padding);

  const std::vector<int64_t> lengths = statistic_lengths(options.stat_length, x.ndim());
  return fuse(x, values, [&](const Array& x, const Array& values) {
    const bool takes_values = options.mode == PadMode::kConstant || options.mode == PadMode::kLinearRamp;
    Array result = x;
    for (int64_t axis = 0; axis < x.ndim(); ++axis) {
      Arrays pieces{result};
      for (const int64_t side : {0, 1}) {
        const int64_t width = side == 0 ? padding[axis].low : padding[axis].high;
        if (width == 0) continue;
        const Array value = takes_values ? broadcast_to(values, {x.ndim(), 2})[{axis, side}] : Array();
        pieces.insert(side == 0 ? pieces.begin() : pieces.end(),
                      border(result, {axis, side == 1}, width, options, value, lengths[2 * axis + side]));
      }
      result = concatenate(pieces, axis);
    }
    return result;
  });
}

}  // namespace numpy
}  // namespace lisse
