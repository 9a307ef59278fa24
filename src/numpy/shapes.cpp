// Rearranging, joining, splitting and repeating.
#include "lisse/numpy/shapes.h"

#include <algorithm>

#include "base/symbolic.h"
#include "lisse/indexing.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/reductions.h"
#include "lisse/numpy/sorting.h"
#include "numpy/common.h"
#include "primitives/sizes.h"

namespace lisse {
inline namespace numpy {
namespace {

Array reshaped(const Array& x, const Shape& shape) { return x.shape() == shape ? x : lax::reshape(x, shape); }

Array permuted(const Array& x, const Axes& order) {
  return std::is_sorted(order.begin(), order.end()) ? x : lax::transpose(x, order);
}

Arrays each(Span<Array> arrays, Array (*f)(const ArrayLike&)) {
  Arrays results;
  results.reserve(arrays.size());
  for (const Array& x : arrays) results.push_back(f(x));
  return results;
}

Array roll_axis(const Array& x, const Array& shift, int64_t axis) {
  const Dim size = x.dim(axis);
  if (size == 0) return x;
  const Array steps = astype(astype(shift, int64) % size_operand(size), index_dtype(size));
  return take(x, positions(size) - steps, axis, {.mode = OutOfBounds::kPromiseInBounds});
}

Array roll_axis(const Array& x, int64_t shift, int64_t axis) {
  if (!x.dim(axis).is_static()) return roll_axis(x, Array::scalar(shift, {int64}), axis);
  const int64_t size = x.dim(axis).value();
  if (size == 0 || shift % size == 0) return x;
  const int64_t cut = size - (shift % size + size) % size;
  return lax::concatenate({span_of(x, axis, cut, size), span_of(x, axis, 0, cut)}, axis);
}

Arrays cut(const Array& x, const Sections& sections, int64_t given_axis, bool equal, std::string_view operation) {
  const int64_t axis = normalize_axis(given_axis, x.type(), operation);
  const Dim size = x.dim(axis);
  Shape ends;
  for (const int64_t given : sections.positions()) {
    // A symbolic size is taken to be large enough, as in slicing.
    const Dim end = given < 0 ? size + given : Dim(given);
    ends.push_back(size.is_static() ? std::clamp<int64_t>(end.value(), 0, size.value()) : end);
  }
  if (const auto& count = sections.count()) {
    if (*count <= 0 || (equal && floor_mod(size, *count) != 0)) {
      throw ShapeError(
          fmt::format("{} cannot cut axis {} of {} into {} equal parts", operation, axis, x.type(), *count),
          {.hint = *count > 0 ? "array_split allows parts of unequal size" : ""});
    }
    for (int64_t i = 1; i < *count; ++i)
      ends.push_back(i * floor_div(size, *count) + min_size(i, floor_mod(size, *count)));
  }
  ends.push_back(size);
  Arrays parts;
  Dim start = 0;
  for (const Dim end : ends) {
    parts.push_back(span_of(x, axis, start, is_at_least(end, start) == false ? start : end));
    start = end;
  }
  return parts;
}

// Each element of an axis `count` times in a row.
Array repeat_evenly(const Array& x, int64_t axis, int64_t count) {
  return fuse(x, [&](const Array& x) {
    Shape spread = x.shape();
    spread.insert(spread.begin() + axis + 1, count);
    return reshaped(lax::broadcast_in_dim(x, spread, other_axes({axis + 1}, x.ndim() + 1)),
                    with_size(x.shape(), axis, x.dim(axis) * count));
  });
}

}  // namespace

Array reshape(const ArrayLike& x, const Shape& shape) {
  const int64_t open = shape.index_of(-1);
  const Shape known = open < 0 ? shape : with_size(shape, open, 1);
  const auto fail = [&](const std::string& detail) {
    return ShapeError(
        fmt::format("reshape cannot turn {} into shape {}", x.type(), shape),
        {.detail = detail,
         .hint = "the number of elements must stay the same; give -1 for one size to have it worked out"});
  };
  for (const Dim size : known) {
    if (size.is_static() && size.value() < 0) throw fail("one size may be -1, and no other negative");
  }
  const Dim count = element_count(known);
  if (open < 0) {
    if (count != x.size()) throw fail(fmt::format("it has {} elements, not {}", x.size(), count));
    return reshaped(x, shape);
  }
  if (count == 0) throw fail("with a size of 0, any size would do for the -1");
  const Dim rest = x.size() / count;
  if (rest * count != x.size()) throw fail(fmt::format("it has {} elements, not a multiple of {}", x.size(), count));
  return reshaped(x, with_size(shape, open, rest));
}

Array ravel(const ArrayLike& x) { return reshaped(x, {x.size()}); }

Array transpose(const ArrayLike& x, const AxisSet& axes) {
  Axes order = resolve_axes(axes, x.type(), "transpose");
  if (!axes.listed()) std::reverse(order.begin(), order.end());
  if (order.size() != x.shape().size()) {
    throw ShapeError(fmt::format("transpose needs every axis of {}, but got {}", x.type(), *axes.listed()));
  }
  return permuted(x, order);
}

Array matrix_transpose(const ArrayLike& x) {
  require_min_ndim(x, 2, "matrix_transpose");
  return swapaxes(x, -1, -2);
}

Array swapaxes(const ArrayLike& x, int64_t axis1, int64_t axis2) {
  Axes order = axis_range(0, x.ndim());
  std::swap(order[normalize_axis(axis1, x.type(), "swapaxes")], order[normalize_axis(axis2, x.type(), "swapaxes")]);
  return permuted(x, order);
}

Array moveaxis(const ArrayLike& x, const AxisSet& source, const AxisSet& destination) {
  const Axes from = resolve_axes(source, x.type(), "moveaxis"), to = resolve_axes(destination, x.type(), "moveaxis");
  if (from.size() != to.size()) {
    throw ShapeError(fmt::format("moveaxis cannot move axes {} of {} to {}", from, x.type(), to));
  }
  return permuted(
      x, pick(joined(from, other_axes(from, x.ndim())), inverse_permutation(joined(to, other_axes(to, x.ndim())))));
}

Array rollaxis(const ArrayLike& x, int64_t axis, int64_t start) {
  const int64_t from = normalize_axis(axis, x.type(), "rollaxis");
  const int64_t before = start == x.ndim() ? start : normalize_axis(start, x.type(), "rollaxis");
  return moveaxis(x, from, before > from ? before - 1 : before);
}

Array expand_dims(const ArrayLike& x, const AxisSet& axis) {
  if (!axis.listed()) throw ValueError("expand_dims needs an axis");
  const int64_t ndim = x.ndim() + static_cast<int64_t>(axis.listed()->size());
  Axes added;
  for (const int64_t given : *axis.listed()) {
    const int64_t position = given < 0 ? given + ndim : given;
    if (position < 0 || position >= ndim || added.contains(position)) {
      throw ShapeError(fmt::format("expand_dims cannot add axes {} to {}", *axis.listed(), x.type()),
                       {.detail = fmt::format("they must be distinct, and from {} to {}", -ndim, ndim - 1)});
    }
    added.push_back(position);
  }
  Shape shape = x.shape();
  for (const int64_t position : sorted(added)) shape.insert(shape.begin() + position, 1);
  return reshaped(x, shape);
}

Array squeeze(const ArrayLike& x, const AxisSet& axis) {
  Axes dropped;
  for (const int64_t candidate : resolve_axes(axis, x.type(), "squeeze")) {
    if (x.dim(candidate) == 1) {
      dropped.push_back(candidate);
    } else if (axis.listed()) {
      throw ShapeError(fmt::format("squeeze cannot drop axis {} of {}, whose size isn't 1", candidate, x.type()));
    }
  }
  return reshaped(x, pick(x.shape(), other_axes(dropped, x.ndim())));
}

Array atleast_1d(const ArrayLike& x) { return x.ndim() >= 1 ? Array(x) : reshaped(x, {1}); }
Array atleast_2d(const ArrayLike& x) { return x.ndim() >= 2 ? Array(x) : reshaped(x, {1, x.size()}); }
Array atleast_3d(const ArrayLike& x) { return x.ndim() >= 3 ? Array(x) : expand_dims(atleast_2d(x), 2); }

Array broadcast_to(const ArrayLike& x, const Shape& shape) {
  require_sizes(shape, "broadcast_to");
  if (!broadcasts_to(x.shape(), shape)) {
    throw ShapeError(fmt::format("broadcast_to cannot broadcast {} to shape {}", x.type(), shape));
  }
  return filled(shape, x, x.type().element());
}

Arrays broadcast_arrays(Span<Array> arrays, Caller) {
  Shape shape;
  for (const Array& x : arrays) shape = broadcast_shapes(shape, x.shape());
  Arrays results;
  for (const Array& x : arrays) results.push_back(broadcast_to(x, shape));
  return results;
}

Array flip(const ArrayLike& x, const AxisSet& axis) {
  const Axes axes = sorted(resolve_axes(axis, x.type(), "flip"));
  return axes.empty() ? Array(x) : lax::rev(x, axes);
}

Array fliplr(const ArrayLike& x) { return flip(x, 1); }
Array flipud(const ArrayLike& x) { return flip(x, 0); }

Array rot90(const ArrayLike& x, int64_t turns, const Axes& axes) {
  const Axes plane = resolve_axes(axes, x.type(), "rot90");
  if (plane.size() != 2) throw ShapeError(fmt::format("rot90 needs two axes, but got {}", axes));
  const int64_t quarter = turns & 3;
  if (quarter % 2 == 0) return quarter == 0 ? Array(x) : flip(x, plane);
  return swapaxes(flip(x, plane[quarter == 1 ? 1 : 0]), plane[0], plane[1]);
}

Array roll(const ArrayLike& x, const ArrayLike& shift, const AxisSet& axis) {
  if (!axis.listed()) return reshape(roll(ravel(x), shift, 0), x.shape());
  require_integer(shift, "roll", "the shift");
  const Axes& axes = *axis.listed();
  const auto axis_count = static_cast<int64_t>(axes.size()), shift_count = shift.size().value();
  if (shift.ndim() > 1 || (shift_count != axis_count && shift_count != 1 && axis_count != 1)) {
    throw ShapeError(fmt::format("roll cannot pair the shifts {} with axes {}", shift.type(), axes));
  }
  const std::vector<int64_t> known = shift.is_tracer() ? std::vector<int64_t>() : shift.to_vector<int64_t>();
  return fuse(x, [&](const Array& x) {
    Array result = x;
    for (int64_t i = 0; i < (shift_count == 1 ? axis_count : shift_count); ++i) {
      const int64_t along = normalize_axis(axes[i % axis_count], x.type(), "roll"), which = i % shift_count;
      result =
          shift.is_tracer() ? roll_axis(result, ravel(shift)[which], along) : roll_axis(result, known[which], along);
    }
    return result;
  });
}

Array concatenate(Span<Array> arrays, OptionalAxis axis, OptionalDType dtype, Caller) {
  require_some(arrays, "concatenate");
  if (!axis) return concatenate(each(arrays, ravel), 0, dtype);
  const Array& first = arrays[0];
  require_min_ndim(first, 1, "concatenate");
  const int64_t along = normalize_axis(*axis, first.type(), "concatenate");
  const ElementType element = dtype ? ElementType{*dtype} : common_element(arrays);
  Arrays pieces;
  for (const Array& x : arrays) {
    if (x.ndim() != first.ndim() || with_size(x.shape(), along, first.dim(along)) != first.shape()) {
      throw ShapeError(
          fmt::format("concatenate cannot join {} and {} along axis {}", first.type(), x.type(), along),
          {.detail = "their other axes must have the same sizes",
           .hint = "add a missing axis with expand_dims, or use stack to join equal shapes along a new one"});
    }
    pieces.push_back(cast(x, element));
  }
  return pieces.size() == 1 ? pieces[0] : lax::concatenate(pieces, along);
}

Array stack(Span<Array> arrays, int64_t axis, OptionalDType dtype, Caller) {
  require_some(arrays, "stack");
  const Array& first = arrays[0];
  if (axis < -first.ndim() - 1 || axis > first.ndim()) {
    throw ShapeError(fmt::format("stack cannot put its new axis at {} in arrays like {}", axis, first.type()));
  }
  Arrays pieces;
  for (const Array& x : arrays) {
    if (x.shape() != first.shape()) {
      throw ShapeError(fmt::format("stack needs arrays of one shape, but got {} and {}", first.type(), x.type()));
    }
    pieces.push_back(expand_dims(x, axis));
  }
  return concatenate(pieces, axis, dtype);
}

Array hstack(Span<Array> arrays, OptionalDType dtype, Caller) {
  require_some(arrays, "hstack");
  return concatenate(each(arrays, atleast_1d), arrays[0].ndim() > 1 ? 1 : 0, dtype);
}

Array vstack(Span<Array> arrays, OptionalDType dtype, Caller) {
  return concatenate(each(arrays, atleast_2d), 0, dtype);
}
Array dstack(Span<Array> arrays, OptionalDType dtype, Caller) {
  return concatenate(each(arrays, atleast_3d), 2, dtype);
}

Array column_stack(Span<Array> arrays, Caller) {
  const auto as_column = [](const ArrayLike& x) { return x.ndim() < 2 ? reshaped(x, {x.size(), 1}) : Array(x); };
  return concatenate(each(arrays, as_column), 1);
}

Array append(const ArrayLike& x, const ArrayLike& values, OptionalAxis axis) {
  const auto [first, second] = promote(x, values);
  return concatenate({first, second}, axis);
}

Arrays split(const ArrayLike& x, const Sections& sections, int64_t axis) {
  return cut(x, sections, axis, /*equal=*/true, "split");
}

Arrays array_split(const ArrayLike& x, const Sections& sections, int64_t axis) {
  return cut(x, sections, axis, /*equal=*/false, "array_split");
}

Arrays hsplit(const ArrayLike& x, const Sections& sections) { return split(x, sections, x.ndim() > 1 ? 1 : 0); }
Arrays vsplit(const ArrayLike& x, const Sections& sections) { return split(x, sections, 0); }
Arrays dsplit(const ArrayLike& x, const Sections& sections) { return split(x, sections, 2); }

Arrays unstack(const ArrayLike& x, int64_t axis) {
  const int64_t along = normalize_axis(axis, x.type(), "unstack");
  Arrays parts;
  for (int64_t i = 0; i < x.dim(along).value(); ++i) parts.push_back(squeeze(span_of(x, along, i, i + 1), along));
  return parts;
}

Array tile(const ArrayLike& x, const Shape& repetitions) {
  require_sizes(repetitions, "tile");
  const size_t ndim = std::max(x.shape().size(), repetitions.size());
  const Shape sizes = joined(Shape(ndim - x.shape().size(), 1), x.shape());
  const Shape counts = joined(Shape(ndim - repetitions.size(), 1), repetitions);
  Shape single, spread, result;
  for (size_t i = 0; i < ndim; ++i) {
    single.append({1, sizes[i]});
    spread.append({counts[i], sizes[i]});
    result.push_back(counts[i] * sizes[i]);
  }
  return fuse(x, [&](const Array& x) { return reshaped(broadcast_to(reshaped(x, single), spread), result); });
}

Array repeat(const ArrayLike& x, const ArrayLike& repeats, OptionalAxis axis,
             std::optional<int64_t> total_repeat_length) {
  const std::pair<Array, int64_t> line = flatten_unless(x, axis, "repeat");
  const Dim size = line.first.dim(line.second);
  require_integer(repeats, "repeat", "the counts");
  if (!broadcasts_to(repeats.shape(), {size})) {
    throw ShapeError(fmt::format("repeat needs one count or {} for {}, but got {}", size, x.type(), repeats.type()));
  }
  int64_t total = total_repeat_length.value_or(0);
  if (!total_repeat_length) {
    for (const int64_t count : repeats.to_vector<int64_t>()) {
      if (count < 0) throw ValueError(fmt::format("repeat cannot repeat an element {} times", count));
      total = (Dim(total) + count).value();  // throws on overflow
    }
    if (repeats.size() == 1) return repeat_evenly(line.first, line.second, total);
  }
  require_sizes({total}, "repeat");
  return fuse(line.first, repeats, [&](const Array& x, const Array& repeats) {
    const Array ends = cumsum(broadcast_to(repeats, {size}), 0, index_dtype(total));
    return take(x, searchsorted(ends, positions(total), Side::kRight), line.second, {.mode = OutOfBounds::kClip});
  });
}

Array resize(const ArrayLike& x, const Shape& shape) {
  require_sizes(shape, "resize");
  const Dim count = element_count(shape);
  if (x.size() == 0) return zeros_like(x, {}, shape);
  return reshape(span_of(tile(ravel(x), {(count + x.size() - 1) / x.size()}), 0, 0, count), shape);
}

}  // namespace numpy
}  // namespace lisse
