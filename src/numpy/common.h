// What the files of the array library share: promotion, axes, checks of arguments, and fusing.
#pragma once

#include <string_view>
#include <utility>

#include "base/axes.h"
#include "base/format.h"
#include "lisse/lax.h"
#include "lisse/numpy/arguments.h"
#include "lisse/operators.h"

namespace lisse {

// The type of x in a promotion. A bare integer has the default width, even one so large that it is held in 64 bits.
ElementType own_element(const ArrayLike& x);
// The type that all of `arrays` promote to. There must be at least one.
ElementType common_element(Span<Array> arrays);
ElementType common_element(const ArrayLike& a, const ArrayLike& b);
// Integers and bools become floats.
ElementType inexact_element(ElementType element);
Array as_inexact(const ArrayLike& x);
std::pair<Array, Array> promote_inexact(const ArrayLike& a, const ArrayLike& b);
// The dtype that a long computation on `dtype` is done in: 16-bit floats become float32.
inline DType working_dtype(DType dtype) { return is_half(dtype) ? float32 : dtype; }
// The dtype of a sum or product: bools and narrow integers get the default integer's width.
DType total_dtype(DType dtype);
Array widened(const Array& x);
Array as_bool(const ArrayLike& x);
Array cast_like(const ArrayLike& x, const Array& model);

// An array of `shape` that holds `value` everywhere.
Array filled(const Shape& shape, const ArrayLike& value, ElementType element);
// The default integer, or int64 if that can't count to `size`.
DType index_dtype(Dim size);
// 0, 1, ... size - 1, in index_dtype.
Array positions(Dim size);
// The same, along one of `ndim` axes. The others have size 1.
Array positions_along(Dim size, int64_t axis, int64_t ndim);
// A vector of positions below `limit`, from the host.
Array host_positions(const std::vector<int64_t>& values, Dim limit);
// The elements of an array of integers, on the host.
std::vector<int64_t> host_integers(const Array& x, std::string_view operation, std::string_view argument);

// The axes counted from 0, in the order given. Throws if one is missing or repeated.
Axes resolve_axes(const AxisSet& axes, const ArrayType& type, std::string_view operation);
// x and the axis counted from 0; with no axis, x flattened and 0.
std::pair<Array, int64_t> flatten_unless(const Array& x, OptionalAxis axis, std::string_view operation);
Shape with_size(Shape shape, int64_t axis, Dim size);
// `shape` with a size of 1 along each of `axes`.
Shape collapsed(Shape shape, const Axes& axes);
// Elements [start, stop) of an axis.
Array span_of(const Array& x, int64_t axis, Dim start, Dim stop);
bool broadcasts_to(const Shape& from, const Shape& to);

void require_sizes(const Shape& shape, std::string_view operation);
void require_ndim(const Array& x, int64_t ndim, std::string_view operation);
void require_min_ndim(const Array& x, int64_t ndim, std::string_view operation);
void require_real(const Array& x, std::string_view operation);
void require_integer(const Array& x, std::string_view operation, std::string_view argument);
void require_some(Span<Array> arrays, std::string_view operation);

// `fused`, for a lambda with a parameter for each array. Null arrays reach it as they are.
Array fuse_erased(Span<Array> arguments, const void* function, Array (*call)(const void*, const Arrays&));
template <class F>
Array fuse_list(Span<Array> arguments, const F& f) {
  return fuse_erased(arguments, &f, [](const void* g, const Arrays& in) { return (*static_cast<const F*>(g))(in); });
}
template <class F>
Array fuse(const Array& a, const F& f) {
  return fuse_list({&a, 1}, [&](const Arrays& in) { return f(in[0]); });
}
template <class F>
Array fuse(const Array& a, const Array& b, const F& f) {
  return fuse_list({a, b}, [&](const Arrays& in) { return f(in[0], in[1]); });
}
template <class F>
Array fuse(const Array& a, const Array& b, const Array& c, const F& f) {
  return fuse_list({a, b, c}, [&](const Arrays& in) { return f(in[0], in[1], in[2]); });
}

}  // namespace lisse
