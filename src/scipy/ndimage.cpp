#include "lisse/scipy/ndimage.h"

#include "lisse/numpy.h"
#include "numpy/common.h"

namespace lisse::scipy::ndimage {
namespace {

// Brings any index into [0, size).
Array folded(const Array& index, int64_t size, Boundary mode) {
  if (size == 1 || mode == Boundary::kConstant || mode == Boundary::kNearest) return clip(index, 0, size - 1);
  if (mode == Boundary::kWrap) return remainder(index, size);
  const bool repeats_ends = mode == Boundary::kReflect;
  const int64_t period = repeats_ends ? 2 * size : 2 * size - 2;
  const Array phase = remainder(index, period);
  return where(phase < size, phase, (repeats_ends ? period - 1 : period) - phase);
}

// One of the elements that a sample blends.
struct Corner {
  Array offset, weight, is_inside;
};

Array sample(const Array& input, Span<Array> coordinates, int64_t order, Boundary mode, const Array& cval) {
  const ElementType counter{index_dtype(2 * input.size().value())};
  std::vector<Corner> corners{{cast(0, counter), cast(1, {int32, true}), cast(true, {bool_})}};
  for (int64_t axis = 0; axis < input.ndim(); ++axis) {
    const int64_t size = input.shape()[axis].value();
    const Array at = widened(as_inexact(coordinates[axis])), first = order == 0 ? lax::round(at) : floor(at);
    std::vector<Corner> doubled;
    for (int64_t step = 0; step <= order; ++step) {
      const Array index = cast(first + step, counter);
      const Array weight = order == 0 ? ones_like(at) : step == 0 ? 1 - (at - first) : at - first;
      for (const Corner& corner : corners) {
        doubled.push_back({corner.offset * size + folded(index, size, mode), corner.weight * weight,
                           corner.is_inside & (index >= 0) & (index < size)});
      }
    }
    corners = std::move(doubled);
  }
  Array total;
  for (const Corner& corner : corners) {
    Array value = take(input, corner.offset);
    if (mode == Boundary::kConstant) value = where(corner.is_inside, value, cval);
    if (order == 0) return cast_like(value, input);
    total = total.is_null() ? corner.weight * value : total + corner.weight * value;
  }
  return cast_like(is_inexact(input.dtype()) ? total : lax::round(as_inexact(total)), input);
}

}  // namespace

Array map_coordinates(const ArrayLike& input, const Arrays& coordinates, int64_t order, Boundary mode,
                      const ArrayLike& cval) {
  if (order != 0 && order != 1) throw ValueError(fmt::format("map_coordinates has orders 0 and 1, but got {}", order));
  if (std::ssize(coordinates) != input.ndim() || input.size() == 0) {
    throw ShapeError(fmt::format(
        "map_coordinates needs an input that isn't empty and coordinates for each of its axes, but got {} and {}",
        input.type(), coordinates.size()));
  }
  Arrays operands{input, cast_like(cval, input)};
  operands.insert(operands.end(), coordinates.begin(), coordinates.end());
  return fuse_list(operands,
                   [&](const Arrays& in) { return sample(in[0], Span<Array>(in).from(2), order, mode, in[1]); });
}

}  // namespace lisse::scipy::ndimage
