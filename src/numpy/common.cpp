#include "numpy/common.h"

#include <algorithm>

#include "jit/fused.h"

namespace lisse {

ElementType own_element(const ArrayLike& x) { return x.number() ? x.number()->element() : x.type().element(); }

ElementType common_element(Span<Array> arrays) {
  ElementType element = arrays[0].type().element();
  for (const Array& array : arrays) element = promote(element, array.type().element());
  return element;
}

ElementType common_element(const ArrayLike& a, const ArrayLike& b) { return promote(own_element(a), own_element(b)); }

ElementType inexact_element(ElementType element) { return {inexact_dtype(element.dtype), element.weak}; }

Array as_inexact(const ArrayLike& x) { return cast(x, inexact_element(own_element(x))); }

std::pair<Array, Array> promote_inexact(const ArrayLike& a, const ArrayLike& b) {
  const ElementType element = inexact_element(common_element(a, b));
  return {cast(a, element), cast(b, element)};
}

DType total_dtype(DType dtype) {
  if (dtype != bool_ && !is_integer(dtype)) return dtype;
  const DType usual = is_unsigned(dtype) ? default_uint() : default_int();
  return itemsize(dtype) < itemsize(usual) ? usual : dtype;
}

Array widened(const Array& x) { return is_half(x.dtype()) ? cast(x, {float32}) : x; }

Array as_bool(const ArrayLike& x) {
  if (x.number()) return Array::scalar(x.number()->is_nonzero(), {bool_});
  return x.dtype() == bool_ ? Array(x) : x != 0;
}

Array cast_like(const ArrayLike& x, const Array& model) { return cast(x, model.type().element()); }

Array filled(const Shape& shape, const ArrayLike& value, ElementType element) {
  if (element.dtype == DType::key && value.number()) {
    const uint64_t words = 0;
    return lax::broadcast(Array::from_bytes({DType::key}, &words), shape);
  }
  const Array typed = cast(value, element);
  const auto ndim = static_cast<int64_t>(shape.size());
  return typed.shape() == shape ? typed : lax::broadcast_in_dim(typed, shape, axis_range(ndim - typed.ndim(), ndim));
}

DType index_dtype(Dim size) { return size.is_static() && size.value() > INT32_MAX ? int64 : default_int(); }

Array positions(Dim size) { return lax::iota(index_dtype(size), size); }

Array positions_along(Dim size, int64_t axis, int64_t ndim) {
  return lax::broadcasted_iota(index_dtype(size), with_size(Shape(ndim, 1), axis, size), axis);
}

Array host_positions(const std::vector<int64_t>& values, Dim limit) {
  if (index_dtype(limit) == int64) return Array::from_vector(values);
  return Array::from_vector(std::vector<int32_t>(values.begin(), values.end()));
}

std::vector<int64_t> host_integers(const Array& x, std::string_view operation, std::string_view argument) {
  if (x.size() == 0) return {};
  require_integer(x, operation, argument);
  return x.to_vector<int64_t>();
}

Axes resolve_axes(const AxisSet& axes, const ArrayType& type, std::string_view operation) {
  if (!axes.listed()) return axis_range(0, type.ndim());
  Axes resolved;
  for (const int64_t given : *axes.listed()) {
    const int64_t axis = normalize_axis(given, type, operation);
    if (resolved.contains(axis)) {
      throw ShapeError(fmt::format("{} was given axis {} of {} twice, in {}", operation, axis, type, *axes.listed()));
    }
    resolved.push_back(axis);
  }
  return resolved;
}

std::pair<Array, int64_t> flatten_unless(const Array& x, OptionalAxis axis, std::string_view operation) {
  if (axis) return {x, normalize_axis(*axis, x.type(), operation)};
  return {x.ndim() == 1 ? x : lax::reshape(x, {x.size()}), 0};
}

Shape with_size(Shape shape, int64_t axis, Dim size) {
  shape[axis] = size;
  return shape;
}

Shape collapsed(Shape shape, const Axes& axes) {
  for (const int64_t axis : axes) shape[axis] = 1;
  return shape;
}

Array span_of(const Array& x, int64_t axis, Dim start, Dim stop) { return lax::slice_in_dim(x, start, stop, 1, axis); }

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() && std::equal(from.begin(), from.end(), to.end() - from.size(),
                                                [](Dim size, Dim target) { return size == 1 || size == target; });
}

void require_sizes(const Shape& shape, std::string_view operation) {
  for (const Dim size : shape) {
    if (size.is_static() && size.value() < 0) {
      throw ShapeError(fmt::format("{} was given a negative size, in {}", operation, shape));
    }
  }
}

void require_ndim(const Array& x, int64_t ndim, std::string_view operation) {
  if (x.ndim() != ndim) throw ShapeError(fmt::format("{} needs a {}-d array, but got {}", operation, ndim, x.type()));
}

void require_min_ndim(const Array& x, int64_t ndim, std::string_view operation) {
  if (x.ndim() < ndim) {
    throw ShapeError(fmt::format("{} needs an array that is at least {}-d, but got {}", operation, ndim, x.type()));
  }
}

void require_real(const Array& x, std::string_view operation) {
  if (is_complex(x.dtype()) || x.dtype() == DType::key) {
    throw DTypeError(fmt::format("{} needs real numbers, but got {}", operation, x.type()));
  }
}

void require_integer(const Array& x, std::string_view operation, std::string_view argument) {
  if (!is_integer(x.dtype())) {
    throw DTypeError(fmt::format("{} needs integers for {}, but got {}", operation, argument, x.type()));
  }
}

void require_some(Span<Array> arrays, std::string_view operation) {
  if (arrays.empty()) throw ValueError(fmt::format("{} needs at least one array, but got none", operation));
}

Array fuse_erased(Span<Array> arguments, const void* function, Array (*call)(const void*, const Arrays&)) {
  Arrays given;
  for (const Array& argument : arguments) {
    if (!argument.is_null()) given.push_back(argument);
  }
  return fused(given, [&](const Arrays& in) {
    if (in.size() == arguments.size()) return call(function, in);
    Arrays all;
    auto next = in.begin();
    for (const Array& argument : arguments) all.push_back(argument.is_null() ? Array() : *next++);
    return call(function, all);
  });
}

}  // namespace lisse
