#include "lisse/numpy/creation.h"

#include <algorithm>
#include <cmath>

#include "base/symbolic.h"
#include "ir/sharded.h"
#include "ir/trace.h"
#include "jit/fused.h"
#include "lisse/indexing.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "primitives/placement.h"
#include "primitives/sizes.h"
#include "runtime/shards.h"
#include "transforms/manual_axes.h"

namespace lisse {
inline namespace numpy {
namespace {

Array from_scalars(const std::vector<Scalar>& values, const Shape& shape, OptionalDType dtype) {
  if (!dtype) {
    ElementType element{values.empty() ? default_float() : bool_};
    for (const Scalar& value : values) element = promote(element, value.element());
    dtype = element.dtype;
  }
  const size_t width = itemsize(*dtype);
  std::vector<char> bytes(values.size() * width);
  for (size_t i = 0; i < values.size(); ++i) values[i].store(*dtype, &bytes[i * width]);
  return Array::from_bytes({*dtype, shape}, bytes.data());
}

Array filled_with(const Shape& shape, const ArrayLike& value, ElementType element, std::string_view operation) {
  require_sizes(shape, operation);
  if (!broadcasts_to(value.shape(), shape)) {
    throw ShapeError(fmt::format("{} cannot fill shape {} with {}", operation, shape, value.type()));
  }
  return filled(shape, value, element);
}

ElementType named_or_own(OptionalDType dtype, const ArrayLike& x) {
  return dtype ? ElementType{*dtype} : own_element(x);
}

// The bits of a real array as unsigned integers of another width. The lowest bits come first in memory.
Array regroup_bits(const Array& x, DType target) {
  const auto from = static_cast<int64_t>(itemsize(x.dtype())), to = static_cast<int64_t>(itemsize(target));
  const Array bits = x.dtype() == bool_ ? cast(x, {uint8}) : lax::bitcast_convert_type(x, unsigned_dtype(from));
  if (from == to) return bits;
  const Dim length = x.dim(-1) * from / to;
  const Shape shape = with_size(x.shape(), x.ndim() - 1, length);
  if (from > to) {
    const Array shifts = lax::iota(bits.dtype(), from / to) * (8 * to);
    return lax::reshape(cast(expand_dims(bits, -1) >> shifts, {target}), shape);
  }
  const Array parts = lax::reshape(cast(bits, {target}), joined(shape, {to / from}));
  return lax::reduce_sum(parts << (lax::iota(target, to / from) * (8 * from)), {x.ndim()});
}

// The whole number of steps from start that stay short of stop.
int64_t count_steps(const Scalar& start, const Scalar& stop, const Scalar& step) {
  const auto exact = [](const Scalar& x) -> long double {
    if (x.kind() > Scalar::Kind::kInt) return x.real();
    return x.real() < 0 ? static_cast<long double>(x.to_int64()) : static_cast<long double>(x.to_uint64());
  };
  const bool whole = std::max({start.kind(), stop.kind(), step.kind()}) <= Scalar::Kind::kInt;
  const long double count = whole ? std::ceil((exact(stop) - exact(start)) / exact(step))
                                  : std::ceil((stop.real() - start.real()) / step.real());
  if (!step.is_nonzero() || std::isnan(count) || count > 0x1p61) {
    throw ValueError(fmt::format("arange cannot count from {} to {} in steps of {}", start, stop, step));
  }
  return count > 0 ? static_cast<int64_t>(count) : 0;
}

// The types that evenly spaced values are worked out in and returned in.
struct SpacingTypes {
  SpacingTypes(const ArrayLike& start, const ArrayLike& stop, OptionalDType dtype) {
    const DType given = inexact_dtype(common_element(start, stop).dtype);
    result = dtype.value_or(given);
    work = working_dtype(promote(ElementType{given}, ElementType{inexact_dtype(result)}).dtype);
    if ((start.number() && stop.number()) || !is_inexact(result)) work = is_complex(work) ? complex128 : float64;
  }
  Array finish(const Array& values) const { return cast(is_integer(result) ? floor(values) : values, {result}); }

  DType work, result;
};

// Runs along a new last axis. Dividing last keeps whole numbers, and the middle of a symmetric range, exact.
Array spaced(const Array& start, const Array& stop, int64_t num, bool endpoint) {
  const int64_t steps = std::max<int64_t>(endpoint ? num - 1 : num, 1);
  const Array first = expand_dims(start, -1), last = expand_dims(stop, -1), index = positions(num);
  const Array inner = first + cast(index, {real_dtype(start.dtype())}) * (last - first) / steps;
  return where(index == 0, first, where(index == steps, last, inner));
}

void require_count(int64_t num, std::string_view operation) {
  if (num < 0) throw ValueError(fmt::format("{} cannot make {} values", operation, num));
}

// How far each element of a matrix lies above the main diagonal.
Array diagonal_numbers(Dim rows, Dim columns) { return positions_along(columns, 1, 2) - positions_along(rows, 0, 2); }

// Beyond the corners of a matrix one diagonal is as good as another, and these fit its index dtype.
int64_t nearest_diagonal(int64_t k, Dim rows, Dim columns) {
  return rows.is_static() && columns.is_static() ? std::clamp(k, -rows.value(), columns.value()) : k;
}

Array triangle(const Array& x, int64_t k, bool lower) {
  require_min_ndim(x, 2, lower ? "tril" : "triu");
  return fuse(x, ArrayLike(nearest_diagonal(k, x.dim(-2), x.dim(-1))), [&](const Array& x, const Array& k) {
    const Array numbers = diagonal_numbers(x.dim(-2), x.dim(-1));
    return lax::select(lower ? numbers <= k : numbers >= k, x, cast_like(0, x));
  });
}

}  // namespace

Array array(std::initializer_list<Scalar> values, OptionalDType dtype, Caller) {
  return from_scalars(values, {static_cast<int64_t>(values.size())}, dtype);
}

Array array(std::initializer_list<std::initializer_list<Scalar>> rows, OptionalDType dtype, Caller) {
  const size_t columns = rows.size() == 0 ? 0 : rows.begin()->size();
  std::vector<Scalar> values;
  for (const auto& row : rows) {
    if (row.size() != columns) {
      throw ShapeError(fmt::format("array was given rows of {} and of {} elements", columns, row.size()));
    }
    values.insert(values.end(), row.begin(), row.end());
  }
  return from_scalars(values, {static_cast<int64_t>(rows.size()), static_cast<int64_t>(columns)}, dtype);
}

Array asarray(const ArrayLike& x, OptionalDType dtype) { return dtype ? astype(x, *dtype) : Array(x); }

Array astype(const ArrayLike& x, DType dtype) { return cast(x, {dtype}); }

Array view(const ArrayLike& x, DType dtype) {
  if (x.dtype() == dtype) return astype(x, dtype);
  const auto from = static_cast<int64_t>(itemsize(x.dtype())), to = static_cast<int64_t>(itemsize(dtype));
  if (from != to && (x.ndim() == 0 || x.dim(-1).value() * from % to != 0)) {
    throw ShapeError(fmt::format("view cannot read the last axis of {} as whole elements of {}", x.type(), dtype));
  }
  return fuse(x, [&](const Array& x) {
    Array parts = atleast_1d(x);
    if (is_complex(x.dtype())) {
      const Shape shape = with_size(parts.shape(), parts.ndim() - 1, parts.dim(-1) * 2);
      parts = reshape(stack({real(parts), imag(parts)}, -1), shape);
    }
    if (const DType part = real_dtype(dtype); parts.dtype() != part) {
      const Array bits = regroup_bits(parts, unsigned_dtype(itemsize(part)));
      parts = part == bool_ ? bits != 0 : lax::bitcast_convert_type(bits, part);
    }
    if (is_complex(dtype)) {
      const int64_t last = parts.ndim() - 1;
      const Dim length = parts.dim(last);
      parts = lax::complex(lax::slice_in_dim(parts, 0, length, 2, last),
                           lax::slice_in_dim(parts, length == 0 ? 0 : 1, length, 2, last));
    }
    return x.ndim() == 0 ? reshape(parts, {}) : parts;
  });
}

Array zeros(const Shape& shape, OptionalDType dtype, Caller) {
  return filled_with(shape, 0, {dtype.value_or(default_float())}, "zeros");
}

Array ones(const Shape& shape, OptionalDType dtype, Caller) {
  return filled_with(shape, 1, {dtype.value_or(default_float())}, "ones");
}

Array empty(const Shape& shape, OptionalDType dtype, Caller) { return zeros(shape, dtype); }

Array full(const Shape& shape, const ArrayLike& fill_value, OptionalDType dtype) {
  return filled_with(shape, fill_value, named_or_own(dtype, fill_value), "full");
}

Array zeros_like(const ArrayLike& x, OptionalDType dtype, const std::optional<Shape>& shape) {
  return full_like(x, 0, dtype, shape);
}

Array ones_like(const ArrayLike& x, OptionalDType dtype, const std::optional<Shape>& shape) {
  return full_like(x, 1, dtype, shape);
}

Array empty_like(const ArrayLike& x, OptionalDType dtype, const std::optional<Shape>& shape) {
  return zeros_like(x, dtype, shape);
}

Array full_like(const ArrayLike& x, const ArrayLike& fill_value, OptionalDType dtype,
                const std::optional<Shape>& shape) {
  const auto fill = [&](const ArrayLike& value) {
    return filled_with(shape ? *shape : x.shape(), value, named_or_own(dtype, x), "full_like");
  };
  const Shards* shards = &current_trace() == &eager_trace() ? shards_of(x) : nullptr;
  if (shards == nullptr || (shape && *shape != x.shape())) return varying_like(fill(fill_value), x);
  // As one program, so that each device makes only its own part.
  return fused({filled(fill_value.shape(), fill_value, named_or_own(dtype, x))},
               [&](const Arrays& in) { return constrain(fill(in[0]), shards->sharding()); });
}

Array arange(const Scalar& stop, OptionalDType dtype, Caller) { return arange(0, stop, 1, dtype); }

Array arange(const Scalar& start, const Scalar& stop, const Scalar& step, OptionalDType dtype, Caller) {
  const Scalar::Kind kind = std::max({start.kind(), stop.kind(), step.kind()});
  if (kind == Scalar::Kind::kComplex) {
    throw DTypeError(fmt::format("arange needs real numbers, but got {}, {} and {}", start, stop, step));
  }
  const DType result = dtype.value_or(kind == Scalar::Kind::kFloat ? default_float() : default_int());
  const int64_t count = count_steps(start, stop, step);
  if (count == 0) return zeros({0}, result);
  const double last = start.real() + static_cast<double>(count - 1) * step.real();
  if (!start.fits(result) || (!stop.fits(result) && !Scalar(last).fits(result))) {
    throw OverflowError(fmt::format("arange's values from {} to {} don't fit in {}", start, last, result));
  }
  if (!start.is_nonzero() && step.real() == 1 && (is_integer(result) || is_floating(result))) {
    return lax::iota(result, count);
  }
  const bool exact = is_integer(result) && kind != Scalar::Kind::kFloat;
  const DType work = !exact ? float64 : start.fits(int64) ? int64 : uint64;
  const Array stride = cast(Array::scalar(step, {exact ? int64 : float64}), {work});
  return fuse(Array::scalar(start, {work}), stride, [&](const Array& first, const Array& stride) {
    return cast(first + lax::iota(work, count) * stride, {result});
  });
}

Array linspace(const ArrayLike& start, const ArrayLike& stop, int64_t num, const SpacingOptions& options) {
  require_count(num, "linspace");
  const SpacingTypes types(start, stop, options.dtype);
  return fuse(cast(start, {types.work}), cast(stop, {types.work}), [&](const Array& start, const Array& stop) {
    return moveaxis(types.finish(spaced(start, stop, num, options.endpoint)), -1, options.axis);
  });
}

Array logspace(const ArrayLike& start, const ArrayLike& stop, int64_t num, const ArrayLike& base,
               const SpacingOptions& options) {
  require_count(num, "logspace");
  const SpacingTypes types(start, stop, options.dtype);
  const ElementType work{types.work};
  return fuse(cast(start, work), cast(stop, work), cast(base, work),
              [&](const Array& start, const Array& stop, const Array& base) {
                const Array values = power(expand_dims(base, -1), spaced(start, stop, num, options.endpoint));
                return moveaxis(types.finish(values), -1, options.axis);
              });
}

Array geomspace(const ArrayLike& start, const ArrayLike& stop, int64_t num, const SpacingOptions& options) {
  require_count(num, "geomspace");
  for (const ArrayLike* end : {&start, &stop}) {
    if (end->number() && !end->number()->is_nonzero()) throw ValueError("geomspace cannot start or stop at 0");
  }
  const SpacingTypes types(start, stop, options.dtype);
  return fuse(cast(start, {types.work}), cast(stop, {types.work}), [&](const Array& start, const Array& stop) {
    const Array unit = is_complex(types.work) ? cast_like(1, start) : sign(start);
    const Array inner = expand_dims(unit, -1) * exp(spaced(log(start * unit), log(stop * unit), num, options.endpoint));
    const Array index = positions(num), is_last = index == (options.endpoint ? num - 1 : num);
    const Array values = where(index == 0, expand_dims(start, -1), where(is_last, expand_dims(stop, -1), inner));
    return moveaxis(types.finish(values), -1, options.axis);
  });
}

Arrays meshgrid(Span<Array> vectors, const MeshgridOptions& options, Caller) {
  Axes axes = axis_range(0, static_cast<int64_t>(vectors.size()));
  if (options.cartesian && axes.size() > 1) std::swap(axes[0], axes[1]);
  const Shape ones(axes.size(), 1);
  Shape shape = ones;
  for (size_t i = 0; i < vectors.size(); ++i) {
    require_ndim(vectors[i], 1, "meshgrid");
    shape[axes[i]] = vectors[i].size();
  }
  Arrays grids;
  for (size_t i = 0; i < vectors.size(); ++i) {
    const Shape target = options.sparse ? with_size(ones, axes[i], vectors[i].size()) : shape;
    grids.push_back(lax::broadcast_in_dim(vectors[i], target, {axes[i]}));
  }
  return grids;
}

Array indices(const Shape& shape, OptionalDType dtype, Caller) {
  require_sizes(shape, "indices");
  const DType result = dtype.value_or(default_int());
  if (shape.empty()) return zeros({0}, result);
  return fuse_list({}, [&](const Arrays&) {
    Arrays grids;
    for (const int64_t axis : axis_range(0, static_cast<int64_t>(shape.size()))) {
      grids.push_back(lax::broadcasted_iota(result, shape, axis));
    }
    return stack(grids);
  });
}

Array eye(Dim rows, std::optional<Dim> columns, const ArrayLike& k, OptionalDType dtype, Caller) {
  const Shape shape{rows, columns.value_or(rows)};
  require_sizes(shape, "eye");
  require_ndim(k, 0, "eye's k");
  require_integer(k, "eye", "k");
  const Array offset = k.number() ? ArrayLike(nearest_diagonal(k.number()->to_int64(), shape[0], shape[1])) : k;
  return fuse(offset, [&](const Array& k) {
    return astype(diagonal_numbers(shape[0], shape[1]) == k, dtype.value_or(default_float()));
  });
}

Array identity(Dim size, OptionalDType dtype, Caller) { return eye(size, size, 0, dtype); }

Array tri(Dim rows, std::optional<Dim> columns, int64_t k, OptionalDType dtype, Caller) {
  const Shape shape{rows, columns.value_or(rows)};
  require_sizes(shape, "tri");
  return fuse(ArrayLike(nearest_diagonal(k, shape[0], shape[1])), [&](const Array& k) {
    return astype(diagonal_numbers(shape[0], shape[1]) <= k, dtype.value_or(default_float()));
  });
}

Array tril(const ArrayLike& x, int64_t k) { return triangle(x, k, true); }
Array triu(const ArrayLike& x, int64_t k) { return triangle(x, k, false); }

Array diag(const ArrayLike& x, int64_t k) {
  if (x.ndim() == 2) return diagonal(x, k);
  if (x.ndim() != 1) throw ShapeError(fmt::format("diag needs a vector or a matrix, but got {}", x.type()));
  return fuse(x, [&](const Array& x) {
    const Array zero = cast_like(0, x);
    const Array by_column = lax::pad(x, zero, {{std::max<int64_t>(k, 0), std::max<int64_t>(-k, 0)}});
    return lax::select(diagonal_numbers(by_column.size(), by_column.size()) == k, by_column, zero);
  });
}

Array diagflat(const ArrayLike& x, int64_t k) { return diag(ravel(x), k); }

Array diagonal(const ArrayLike& x, int64_t offset, int64_t axis1, int64_t axis2) {
  require_min_ndim(x, 2, "diagonal");
  const Axes plane = resolve_axes({axis1, axis2}, x.type(), "diagonal"), rest = other_axes(plane, x.ndim());
  const Dim rows = x.dim(plane[0]), columns = x.dim(plane[1]);
  offset = nearest_diagonal(offset, rows, columns);
  const int64_t row = std::max<int64_t>(-offset, 0), column = std::max<int64_t>(offset, 0);
  const Dim length = max_size(min_size(rows - row, columns - column), 0);
  const Dim first = length == 0 ? 0 : row * columns + column;
  // In a flattened matrix, a diagonal is every (columns + 1)th element.
  return fuse(x, [&](const Array& x) {
    const Array flat = reshape(transpose(x, joined(rest, plane)), joined(pick(x.shape(), rest), {rows * columns}));
    const int64_t last = flat.ndim() - 1;
    if (rows.is_static() && columns.is_static()) {
      const Dim limit = length == 0 ? 0 : first + (length - 1) * (columns + 1) + 1;
      return lax::slice_in_dim(flat, first, limit, columns.value() + 1, last);
    }
    const Array places = positions(length) * size_operand(columns + 1) + size_operand(first);
    return take(flat, places, last, {.mode = OutOfBounds::kPromiseInBounds});
  });
}

}  // namespace numpy
}  // namespace lisse
