#include "lisse/numpy/sorting.h"

#include <bit>

#include "lisse/indexing.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "primitives/indexing.h"
#include "primitives/sizes.h"

namespace lisse {
inline namespace numpy {
namespace {

// The first key counts most.
Array order_along(Span<Array> keys, int64_t axis) {
  return fuse_list(keys, [&](const Arrays& in) {
    Arrays parts;
    for (const Array& key : in) {
      const Array line = moveaxis(key, axis, -1);
      parts.push_back(real(line));
      if (is_complex(key.dtype())) parts.push_back(imag(line));
    }
    return moveaxis(sort_order(parts, index_dtype(in[0].dim(axis))), -1, axis);
  });
}

// Whether a is sorted strictly before b.
Array precedes(const Array& a, const Array& b) {
  if (is_complex(a.dtype())) return precedes(real(a), real(b)) | ((real(a) == real(b)) & precedes(imag(a), imag(b)));
  return is_floating(a.dtype()) ? (a < b) | (isnan(b) & (a == a)) : a < b;
}

void require_position(const Array& x, int64_t kth, int64_t axis, std::string_view operation) {
  const Dim size = x.dim(normalize_axis(axis, x.type(), operation));
  if (size.is_static() && (kth < -size.value() || kth >= size.value())) {
    throw ValueError(fmt::format("{} has no element {} along axis {} of {}", operation, kth, axis, x.type()));
  }
}

}  // namespace

Array sort(const ArrayLike& x, OptionalAxis axis, bool descending) {
  const std::pair<Array, int64_t> line = flatten_unless(x, axis, "sort");
  return fuse(line.first, [&](const Array& x) {
    const int64_t along = line.second;
    const Array ascending = is_complex(x.dtype())
                                ? take_along_axis(x, argsort(x, along), along, {.mode = OutOfBounds::kPromiseInBounds})
                                : lax::sort({x}, along)[0];
    return descending ? flip(ascending, along) : ascending;
  });
}

Array argsort(const ArrayLike& x, OptionalAxis axis, bool descending) {
  const std::pair<Array, int64_t> line = flatten_unless(x, axis, "argsort");
  const int64_t along = line.second;
  if (!descending) return order_along({line.first}, along);
  // Flipping before as well as after keeps equal elements in their order.
  return fuse(line.first, [&](const Array& x) {
    return size_operand(x.dim(along) - 1) - flip(order_along({flip(x, along)}, along), along);
  });
}

Array lexsort(Span<Array> keys, int64_t axis, Caller) {
  require_some(keys, "lexsort");
  for (const Array& key : keys) {
    if (key.shape() != keys[0].shape()) {
      throw ShapeError(fmt::format("lexsort needs keys of one shape, but got {} and {}", keys[0].type(), key.type()));
    }
  }
  if (keys[0].ndim() == 0) return zeros({}, default_int());
  const Arrays most_first(std::make_reverse_iterator(keys.end()), std::make_reverse_iterator(keys.begin()));
  return order_along(most_first, normalize_axis(axis, keys[0].type(), "lexsort"));
}

Array sort_complex(const ArrayLike& x) { return astype(sort(x), complex_dtype(x.dtype())); }

Array partition(const ArrayLike& x, int64_t kth, int64_t axis) {
  require_position(x, kth, axis, "partition");
  return sort(x, axis);
}

Array argpartition(const ArrayLike& x, int64_t kth, int64_t axis) {
  require_position(x, kth, axis, "argpartition");
  return argsort(x, axis);
}

Array searchsorted(const ArrayLike& sorted, const ArrayLike& values, Side side) {
  require_ndim(sorted, 1, "searchsorted");
  const Dim size = sorted.size();
  const auto most = static_cast<uint64_t>(size.is_static() ? size.value() : INT32_MAX / 2);
  // Integers are compared by value, which promoting would lose: uint32 and int32 have int32 in common.
  const auto [table, queries] = is_integer(sorted.dtype()) && is_integer(values.dtype())
                                    ? std::pair(astype(sorted, sorted.dtype()), astype(values, values.dtype()))
                                    : promote(sorted, values);
  // A binary search that finds the bits of the answer, from the highest.
  return fuse(table, queries, [&](const Array& table, const Array& queries) {
    Array count = zeros(queries.shape(), index_dtype(2 * size));
    for (uint64_t step = std::bit_floor(most); step > 0; step /= 2) {
      const Array more = count + step;
      const Array last = reshape(gather(table, {more - 1}, {{0}, {1}}), queries.shape());
      count = where(
          (more <= size_operand(size)) & (side == Side::kLeft ? precedes(last, queries) : ~precedes(queries, last)),
          more, count);
    }
    return astype(count, index_dtype(size));
  });
}

Array digitize(const ArrayLike& x, const ArrayLike& bins, bool right) {
  require_ndim(bins, 1, "digitize's bins");
  const Side side = right ? Side::kLeft : Side::kRight;
  if (bins.size() == 0) return zeros(x.shape(), default_int());
  const Array is_rising = bins[-1] >= bins[0];
  const Array count = searchsorted(where(is_rising, bins, flip(bins)), x, side);
  return where(is_rising, count, size_operand(bins.size()) - count);
}

}  // namespace numpy
}  // namespace lisse
