#include "base/axes.h"

#include <algorithm>

#include "base/format.h"

namespace lisse {

int64_t normalize_axis(int64_t axis, const ArrayType& type, std::string_view operation) {
  if (axis < -type.ndim() || axis >= type.ndim()) {
    throw ShapeError(
        fmt::format("{} was given axis {}, but {} has {} axes", operation, axis, type, type.ndim()),
        {.hint = "axes count from 0, or from -1 at the end; inside vmap, the mapped axis has been taken away"});
  }
  return axis < 0 ? axis + type.ndim() : axis;
}

void require_axes(const Axes& axes, int64_t ndim, std::string_view operation) {
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i] < 0 || axes[i] >= ndim || axes.index_of(axes[i]) != static_cast<int64_t>(i)) {
      throw ShapeError(fmt::format("{} needs distinct axes from 0 to {}, but got {}", operation, ndim - 1, axes));
    }
  }
}

Axes axis_range(int64_t begin, int64_t end) {
  Axes axes;
  for (int64_t axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Axes other_axes(const Axes& axes, int64_t ndim) {
  Axes others;
  for (int64_t axis = 0; axis < ndim; ++axis) {
    if (!axes.contains(axis)) others.push_back(axis);
  }
  return others;
}

Axes shifted(Axes axes, int64_t by) {
  for (int64_t& axis : axes) axis += by;
  return axes;
}

Axes sorted(Axes axes) {
  std::sort(axes.begin(), axes.end());
  return axes;
}

Axes inverse_permutation(const Axes& permutation) {
  Axes inverse(permutation.size(), 0);
  for (size_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = static_cast<int64_t>(i);
  return inverse;
}

Axes moving_axis(int64_t from, int64_t to, int64_t ndim) {
  Axes order = other_axes({from}, ndim);
  order.insert(order.begin() + to, from);
  return order;
}

}  // namespace lisse
