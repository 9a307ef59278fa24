#include "numpy/sets.h"

#include <algorithm>

#include "lisse/numpy.h"
#include "numpy/common.h"
#include "numpy/subscripts.h"
#include "primitives/sizes.h"

namespace lisse {
inline namespace numpy {
namespace {

// The positions of the true elements of a vector. With a size, those that are missing are the vector's length.
Array true_positions(const Array& mask, std::optional<int64_t> size) {
  if (!size) return true_coordinates(mask)[0];
  if (*size < 0) throw ValueError(fmt::format("size cannot be negative, but is {}", *size));
  return searchsorted(cumsum(mask, 0, index_dtype(mask.size())), positions(*size), Side::kRight);
}

// The rows of x at `chosen`, and `padding` for each position past the end.
Array rows_or(const Array& x, const Array& chosen, const Array& padding) {
  const Shape shape = with_size(x.shape(), 0, chosen.size());
  if (x.dim(0) == 0) return broadcast_to(padding, shape);
  const Array present = expand_dims(chosen < size_operand(x.dim(0)), axis_range(1, x.ndim()));
  return where(present, take(x, chosen, 0, kUnchecked), broadcast_to(padding, shape));
}

Array fill_or_zero(const Sized& sized, const Array& x) {
  return sized.fill_value.is_null() ? cast_like(0, x) : cast_like(sized.fill_value, x);
}

// As rows_or, padding with the first chosen row unless told otherwise.
Array rows_or_first(const Array& x, const Array& chosen, const Sized& sized) {
  if (!sized.size) return take(x, chosen, 0, kUnchecked);
  const Array padding = fill_or_zero(sized, x);
  const bool repeats_first = sized.fill_value.is_null() && *sized.size > 0;
  return rows_or(x, chosen, repeats_first ? rows_or(x, span_of(chosen, 0, 0, 1), padding) : padding);
}

// Whether each row of a sorted array differs from the one before.
Array starts_run(const Array& rows, bool equal_nan) {
  const Dim count = rows.dim(0);
  if (count == 0) return zeros({0}, bool_);
  return fuse(rows, [&](const Array& rows) {
    const Array later = span_of(rows, 0, 1, count), earlier = span_of(rows, 0, 0, count - 1);
    const Array differs = equal_nan ? (later != earlier) & ~(isnan(later) & isnan(earlier)) : later != earlier;
    return concatenate({ones({1}, bool_), any(differs, axis_range(1, rows.ndim()))});
  });
}

// An array's slices along one axis, in lexicographic order.
struct SortedSlices {
  SortedSlices(const Array& x, const UniqueOptions& options) {
    const auto [source, along] = flatten_unless(x, options.axis, "unique");
    const Array given = moveaxis(source, along, 0);
    const Dim count = given.dim(0), width = element_count(with_size(given.shape(), 0, 1));
    axis = along;
    order = width == 0 ? positions(count) : lexsort(unstack(flip(reshape(given, {count, width}), 1), 1));
    rows = take(given, order, 0, kUnchecked);
    is_first = starts_run(rows, options.equal_nan);
  }

  int64_t axis = 0;
  Array order, rows, is_first;
};

// The distinct elements of x for which `keep` holds.
template <class Keep>
Array distinct_if(const Array& x, const Sized& sized, const Keep& keep) {
  const Array values = sort(x, std::nullopt);
  return rows_or_first(values, true_positions(starts_run(values, true) & keep(values), sized.size), sized);
}

}  // namespace

Arrays nonzero(const ArrayLike& x, const Sized& sized) {
  require_min_ndim(x, 1, "nonzero");
  if (!sized.size) return true_coordinates(as_bool(x));
  const Array offsets = true_positions(ravel(as_bool(x)), sized.size);
  const Array padding = broadcast_to(fill_or_zero(sized, offsets), {x.ndim()});
  Arrays coordinates = x.size() == 0 ? Arrays(x.ndim(), offsets) : unravel_index(offsets, x.shape());
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    coordinates[axis] = where(offsets < size_operand(x.size()), coordinates[axis], padding[axis]);
  }
  return coordinates;
}

Array flatnonzero(const ArrayLike& x, const Sized& sized) { return nonzero(ravel(x), sized)[0]; }

Array argwhere(const ArrayLike& x, const Sized& sized) {
  const Array coordinates = stack(nonzero(atleast_1d(x), sized), 1);
  return x.ndim() == 0 ? span_of(coordinates, 1, 0, 0) : coordinates;
}

Array compress(const ArrayLike& condition, const ArrayLike& x, OptionalAxis axis, const Sized& sized) {
  require_ndim(condition, 1, "compress's condition");
  const auto [source, along] = flatten_unless(x, axis, "compress");
  const int64_t size = source.dim(along).value(), given = condition.size().value(), used = std::min(size, given);
  const Array mask = as_bool(condition);
  if (given > size && any(span_of(mask, 0, size, given)).item<bool>()) {
    throw IndexError(fmt::format("compress's condition, {}, holds past the end of {}", condition.type(), x.type()));
  }
  const Array rows = span_of(moveaxis(source, along, 0), 0, 0, used);
  return moveaxis(rows_or(rows, true_positions(span_of(mask, 0, 0, used), sized.size), fill_or_zero(sized, x)), 0,
                  along);
}

Array extract(const ArrayLike& condition, const ArrayLike& x, const Sized& sized) {
  return compress(ravel(condition), x, std::nullopt, sized);
}

Array trim_zeros(const ArrayLike& x, const AxisSet& axis, bool front, bool back) {
  Array result = x;
  for (const int64_t along : resolve_axes(axis, x.type(), "trim_zeros")) {
    const auto used = flatnonzero(any(x, other_axes({along}, x.ndim()))).to_vector<int64_t>();
    result = used.empty() ? span_of(result, along, 0, 0)
                          : span_of(result, along, front ? used.front() : 0, back ? used.back() + 1 : x.dim(along));
  }
  return result;
}

Array unique(const ArrayLike& x, const UniqueOptions& options) {
  const SortedSlices slices(x, options);
  const Array firsts = true_positions(slices.is_first, options.sized.size);
  return moveaxis(rows_or_first(slices.rows, firsts, options.sized), 0, slices.axis);
}

UniqueAll unique_all(const ArrayLike& x, const UniqueOptions& options) {
  const SortedSlices slices(x, options);
  const Array known = true_positions(slices.is_first, options.sized.size);
  // One position more gives the end of the last run.
  const Array bounds = true_positions(slices.is_first, known.size().value() + 1);
  const Array run = cumsum(slices.is_first, 0, slices.order.dtype()) - 1;
  const Array inverse = at(zeros_like(run), slices.order).set(run, kUnchecked);
  return {.values = moveaxis(rows_or_first(slices.rows, known, options.sized), 0, slices.axis),
          .indices = rows_or_first(slices.order, known, {options.sized.size}),
          .inverse_indices = options.axis ? inverse : reshape(inverse, x.shape()),
          .counts = diff(bounds)};
}

Array first_positions(const ArrayLike& x, const ArrayLike& members) {
  if (x.size() == 0) return zeros(members.shape(), default_int());
  const Array order = argsort(x, std::nullopt);
  const Array candidates = take(order, searchsorted(take(x, order, {}, kUnchecked), members), 0, kUnchecked);
  return where(take(x, candidates, {}, kUnchecked) == members, candidates, size_operand(x.size()));
}

Array isin(const ArrayLike& x, const ArrayLike& members) {
  return first_positions(members, x) < size_operand(members.size());
}

Array union1d(const ArrayLike& a, const ArrayLike& b, const Sized& sized) {
  return unique(append(a, b), {.sized = sized});
}

Array intersect1d(const ArrayLike& a, const ArrayLike& b, const Sized& sized) {
  return distinct_if(cast(a, common_element(a, b)), sized, [&](const Array& values) { return isin(values, b); });
}

Array setdiff1d(const ArrayLike& a, const ArrayLike& b, const Sized& sized) {
  return distinct_if(a, sized, [&](const Array& values) { return ~isin(values, b); });
}

Array setxor1d(const ArrayLike& a, const ArrayLike& b, const Sized& sized) {
  return distinct_if(append(a, b), sized, [&](const Array& values) { return ~(isin(values, a) & isin(values, b)); });
}

}  // namespace numpy
}  // namespace lisse
