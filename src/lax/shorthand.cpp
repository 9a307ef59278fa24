#include "lisse/shorthand.h"

#include <algorithm>

#include "primitives/rules.h"

namespace lisse::lax {
namespace {

// A start for each axis: `start` for one, and 0 for the rest.
Arrays starts_in_dim(const Array& x, const Array& start, int64_t axis) {
  Arrays starts(x.ndim(), Array::scalar(0, start.type().element()));
  starts[axis] = start;
  return starts;
}

}  // namespace

Array index_in_dim(const ArrayLike& x, int64_t index, int64_t axis, bool keepdims) {
  axis = normalize_axis(axis, x.type(), "index_in_dim");
  const Dim size = x.dim(axis), at = index < 0 ? size + index : Dim(index);
  if (size.is_static() && (at.value() < 0 || at.value() >= size.value()))
    throw IndexError(fmt::format("index {} is out of range for axis {} of {}", index, axis, x.type()));
  const Array row = slice_in_dim(x, at, at + 1, 1, axis);
  return keepdims ? row : squeeze(row, {axis});
}

Arrays split(const ArrayLike& x, const Ints& sizes, int64_t axis) {
  Shape bounds{0};
  for (const int64_t size : sizes) bounds.push_back(bounds.back() + size);
  if (bounds.back() != x.dim(axis))
    throw ShapeError(fmt::format("the sizes {} don't add up to axis {} of {}", sizes, axis, x.type()));
  Arrays pieces;
  for (size_t i = 0; i < sizes.size(); ++i) pieces.push_back(slice_in_dim(x, bounds[i], bounds[i + 1], 1, axis));
  return pieces;
}

Array collapse(const ArrayLike& x, int64_t start, std::optional<int64_t> stop) {
  const auto place = [&](int64_t axis) {
    return x.shape().begin() + std::clamp<int64_t>(axis < 0 ? axis + x.ndim() : axis, 0, x.ndim());
  };
  const Dim *first = place(start), *last = place(stop.value_or(x.ndim()));
  if (last < first)
    throw ShapeError(
        fmt::format("cannot collapse the axes of {} from {} up to {}", x.type(), start, stop.value_or(x.ndim())));
  return reshape(
      x, joined(joined(Shape(x.shape().begin(), first), {element_count({first, last})}), {last, x.shape().end()}));
}

Array broadcast_to_rank(const ArrayLike& x, int64_t rank) { return expand_dims(x, axis_range(0, rank - x.ndim())); }

Array dynamic_slice_in_dim(const ArrayLike& x, const ArrayLike& start, Dim size, int64_t axis) {
  axis = normalize_axis(axis, x.type(), "dynamic_slice_in_dim");
  Shape sizes = x.shape();
  sizes[axis] = size;
  return dynamic_slice(x, starts_in_dim(x, start, axis), sizes);
}

Array dynamic_index_in_dim(const ArrayLike& x, const ArrayLike& index, int64_t axis, bool keepdims) {
  axis = normalize_axis(axis, x.type(), "dynamic_index_in_dim");
  const Array row = dynamic_slice_in_dim(x, index, 1, axis);
  return keepdims ? row : squeeze(row, {axis});
}

Array dynamic_update_slice_in_dim(const ArrayLike& x, const ArrayLike& update, const ArrayLike& start, int64_t axis) {
  return dynamic_update_slice(x, update,
                              starts_in_dim(x, start, normalize_axis(axis, x.type(), "dynamic_update_slice_in_dim")));
}

Array dynamic_update_index_in_dim(const ArrayLike& x, const ArrayLike& update, const ArrayLike& index, int64_t axis) {
  axis = normalize_axis(axis, x.type(), "dynamic_update_index_in_dim");
  return dynamic_update_slice_in_dim(x, update.ndim() == x.ndim() ? Array(update) : expand_dims(update, {axis}), index,
                                     axis);
}

Array batch_matmul(const ArrayLike& lhs, const ArrayLike& rhs) {
  if (lhs.ndim() < 2 || lhs.ndim() != rhs.ndim()) {
    throw ShapeError(
        fmt::format("batch_matmul needs equally many axes, two or more, but got {} and {}", lhs.type(), rhs.type()));
  }
  const Axes batch = axis_range(0, lhs.ndim() - 2);
  return dot_general(lhs, rhs, {{lhs.ndim() - 1}, {rhs.ndim() - 2}, batch, batch});
}

}  // namespace lisse::lax
