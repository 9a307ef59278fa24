// Small helpers on lists of axes.
#pragma once

#include <string_view>

#include "base/array_types.h"

namespace lisse {

// `axis` of `type`, counted from 0. Throws a ShapeError that names `operation` if there is no such axis.
int64_t normalize_axis(int64_t axis, const ArrayType& type, std::string_view operation);
// Throws unless `axes` are distinct and lie in [0, ndim).
void require_axes(const Axes& axes, int64_t ndim, std::string_view operation);

Axes axis_range(int64_t begin, int64_t end);
// The axes below `ndim` that aren't in `axes`.
Axes other_axes(const Axes& axes, int64_t ndim);
Axes shifted(Axes axes, int64_t by);
Axes sorted(Axes axes);
Axes inverse_permutation(const Axes& permutation);
// The permutation that moves one axis and keeps the order of the rest.
Axes moving_axis(int64_t from, int64_t to, int64_t ndim);

// items[axes[0]], items[axes[1]], ...
template <class T, size_t N>
SmallVector<T, N> pick(const SmallVector<T, N>& items, const Axes& axes) {
  SmallVector<T, N> picked;
  for (const int64_t axis : axes) picked.push_back(items[axis]);
  return picked;
}

template <class T, size_t N>
SmallVector<T, N> joined(SmallVector<T, N> first, const SmallVector<T, N>& second) {
  first.append(second);
  return first;
}

}  // namespace lisse
