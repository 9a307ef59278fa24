#include <algorithm>

#include "lisse/numpy.h"
#include "numpy/common.h"
#include "numpy/subscripts.h"
#include "primitives/sizes.h"

namespace lisse {
inline namespace numpy {
namespace {

// Counted out on the host, since the number of elements must be known under jit too.
Arrays triangle_indices(int64_t rows, int64_t columns, int64_t k, bool lower) {
  require_sizes({rows, columns}, lower ? "tril_indices" : "triu_indices");
  k = std::clamp(k, -rows, columns);
  std::vector<int64_t> down, across;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t stop = lower ? std::min(row + k + 1, columns) : columns;
    for (int64_t column = lower ? 0 : std::max<int64_t>(row + k, 0); column < stop; ++column) {
      down.push_back(row);
      across.push_back(column);
    }
  }
  return {host_positions(down, rows), host_positions(across, columns)};
}

// NumPy's "raise" and "clip" don't count negative indices from the end.
IndexOptions from_zero(OutOfBounds mode) { return {.mode = mode, .wrap_negative_indices = false}; }

// The positions that an integer, a slice or an array names along an axis of `size`.
Array named_positions(const Subscript& which, Dim size, std::string_view operation) {
  if (which.kind == Subscript::Kind::kInteger) return Array::scalar(which.integer, {index_dtype(size)});
  if (which.kind == Subscript::Kind::kSlice) {
    const AxisChoice choice = plan_index({bool_, {size}}, which, {}).axes[0];
    return positions(choice.size) * choice.step + size_operand(choice.start);
  }
  if (which.kind != Subscript::Kind::kArray) {
    throw DTypeError(fmt::format("{} needs an integer, a slice or an array for its positions", operation));
  }
  return which.array.dtype() == bool_ ? flatnonzero(which.array) : which.array;
}

Array bit_shifts(bool little) { return little ? arange(8, uint8) : arange(7, -1, -1, uint8); }

}  // namespace

Arrays diag_indices(int64_t size, int64_t ndim, Caller) {
  require_sizes({size, ndim}, "diag_indices");
  return Arrays(ndim, positions(size));
}

Arrays tril_indices(int64_t rows, int64_t k, std::optional<int64_t> columns, Caller) {
  return triangle_indices(rows, columns.value_or(rows), k, /*lower=*/true);
}

Arrays triu_indices(int64_t rows, int64_t k, std::optional<int64_t> columns, Caller) {
  return triangle_indices(rows, columns.value_or(rows), k, /*lower=*/false);
}

Arrays ix_(Span<Array> vectors, Caller) {
  Arrays chosen;
  for (const Array& vector : vectors) {
    require_ndim(vector, 1, "ix_");
    chosen.push_back(vector.size() == 0 ? positions(0) : vector.dtype() == bool_ ? flatnonzero(vector) : vector);
  }
  return meshgrid(chosen, {.cartesian = false, .sparse = true});
}

Arrays unravel_index(const ArrayLike& offsets, const Shape& shape) {
  require_integer(offsets, "unravel_index", "the offsets");
  require_sizes(shape, "unravel_index");
  const ArrayType flat{bool_, {element_count(shape)}};
  Array rest = normalize_positions(offsets, flat, 0, {.mode = OutOfBounds::kClip});
  Arrays coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;)
    std::tie(rest, coordinates[axis]) = divmod(rest, size_operand(shape[axis]));
  return coordinates;
}

Array ravel_multi_index(Span<Array> coordinates, const Shape& shape, OutOfBounds mode, OptionalDType dtype, Caller) {
  require_sizes(shape, "ravel_multi_index");
  if (coordinates.size() != shape.size()) {
    throw ShapeError(fmt::format("ravel_multi_index was given {} coordinates for shape {}", coordinates.size(), shape));
  }
  const DType result = dtype.value_or(index_dtype(element_count(shape)));
  return fuse_list(coordinates, [&](const Arrays& in) {
    Array offsets = zeros({}, result);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      require_integer(in[axis], "ravel_multi_index", "the coordinates");
      const Array along = normalize_positions(in[axis], {result, shape}, static_cast<int64_t>(axis), from_zero(mode));
      offsets = offsets * size_operand(shape[axis]) + astype(along, result);
    }
    return offsets;
  });
}

Array choose(const ArrayLike& indices, Span<Array> choices, OutOfBounds mode) {
  require_some(choices, "choose");
  require_integer(indices, "choose", "the indices");
  Arrays operands = choices.to_vector();
  operands.push_back(indices);
  return fuse_list(operands, [&](const Arrays& in) {
    const Arrays spread = broadcast_arrays(in);
    const Array table = stack(Span(spread).first(choices.size()));
    return squeeze(take_along_axis(table, expand_dims(spread.back(), 0), 0, from_zero(mode)), 0);
  });
}

Array put(const ArrayLike& x, const ArrayLike& indices, const ArrayLike& values, OutOfBounds mode) {
  if (values.size() == 0 || indices.size() == 0) return x;
  const IndexOptions options{.mode = mode, .wrap_negative_indices = mode != OutOfBounds::kClip};
  return reshape(at(ravel(x), indices).set(resize(cast_like(values, x), indices.shape()), options), x.shape());
}

Array place(const ArrayLike& x, const ArrayLike& mask, const ArrayLike& values) {
  if (mask.size() != x.size()) {
    throw ShapeError(fmt::format("place needs a mask as large as {}, but got {}", x.type(), mask.type()));
  }
  if (values.size() == 0) throw ValueError("place needs at least one value");
  const Array chosen = reshape(as_bool(mask), x.shape()), turn = reshape(cumsum(chosen) - 1, x.shape());
  return where(chosen, take(cast_like(values, x), turn, {}, {OutOfBounds::kWrap}), x);
}

Array fill_diagonal(const ArrayLike& x, const ArrayLike& values, bool wrap) {
  require_min_ndim(x, 2, "fill_diagonal");
  if (x.ndim() > 2 && x.shape() != Shape(x.ndim(), x.dim(0))) {
    throw ShapeError(fmt::format("fill_diagonal needs a matrix, or axes of one size, but got {}", x.type()));
  }
  const int64_t side = x.dim(1).value(), size = x.size().value();
  int64_t step = 1;
  for (int64_t axis = 1; axis < x.ndim(); ++axis) step = step * side + 1;
  return put(x, arange(0, wrap || x.ndim() > 2 ? size : std::min(size, side * side), step, index_dtype(size)), values);
}

Array delete_(const ArrayLike& x, const Subscript& which, OptionalAxis axis, bool assume_unique_indices) {
  const auto [source, along] = flatten_unless(x, axis, "delete");
  const Dim size = source.dim(along);
  const bool is_array = which.kind == Subscript::Kind::kArray;
  if (is_array && which.array.dtype() == bool_) {
    if (which.array.shape() != Shape{size}) {
      throw ShapeError(fmt::format("delete needs a mask of {} elements, but got {}", size, which.array.type()));
    }
    return compress(~which.array, source, along);
  }
  const Array gone = ravel(named_positions(which, size, "delete"));
  int64_t count = gone.size().value();
  if (is_array && !assume_unique_indices && count > 1) {
    std::vector<int64_t> known = host_integers(which.array, "delete", "the positions");
    for (int64_t& position : known) position += position < 0 ? size.value() : 0;
    std::sort(known.begin(), known.end());
    count = std::unique(known.begin(), known.end()) - known.begin();
  }
  if (count == 0) return source;
  const Array kept = at(ones({size}, bool_), gone).set(false);
  return compress(kept, source, along, {std::max<int64_t>(size.value() - count, 0)});
}

Array insert(const ArrayLike& x, const Subscript& before, const ArrayLike& values, OptionalAxis axis) {
  const auto [source, along] = flatten_unless(x, axis, "insert");
  const int64_t size = source.dim(along).value();
  const Array given = named_positions(before, size, "insert");
  if (given.size() == 0) return source;
  require_integer(given, "insert", "the positions");
  if (given.ndim() > 1) throw ShapeError(fmt::format("insert needs a vector of positions, but got {}", given.type()));

  // At a single position go as many slices as `values` has; a 0-d position takes them along the first axis.
  Array added = expand_dims(cast_like(values, x), axis_range(0, source.ndim() - values.ndim()));
  if (given.ndim() == 0) added = moveaxis(added, 0, along);
  const Dim count = given.size() == 1 ? added.dim(along) : given.size();
  added = broadcast_to(added, with_size(source.shape(), along, count));

  const Array wide = astype(given, int64), counted = where(wide < 0, wide + size, wide);
  const ArrayType gaps{x.dtype(), with_size(source.shape(), along, size + 1)};
  const Array slots = normalize_positions(counted, gaps, along, with_mode(from_zero({}), OutOfBounds::kClip));
  // A stable sort puts each new slice before the old one with the same number.
  const Array order = argsort(concatenate({broadcast_to(slots, {count}), positions(size)}));
  return take(concatenate({added, source}, along), order, along, kUnchecked);
}

Array packbits(const ArrayLike& x, OptionalAxis axis, bool little) {
  if (x.dtype() != bool_) require_integer(x, "packbits", "its values");
  const std::pair<Array, int64_t> line = flatten_unless(x, axis, "packbits");
  return fuse(line.first, [&](const Array& x) {
    const Array bits = astype(moveaxis(as_bool(x), line.second, -1), uint8);
    const int64_t size = bits.dim(-1).value(), bytes = (size + 7) / 8;
    std::vector<PadWidth> widths(x.ndim());
    widths.back().after = 8 * bytes - size;
    const Array groups = reshape(pad(bits, widths), joined(with_size(bits.shape(), x.ndim() - 1, bytes), {8}));
    return moveaxis(sum(groups << bit_shifts(little), -1, {.dtype = uint8}), -1, line.second);
  });
}

Array unpackbits(const ArrayLike& x, OptionalAxis axis, std::optional<int64_t> count, bool little) {
  if (x.dtype() != uint8) throw DTypeError(fmt::format("unpackbits needs uint8, but got {}", x.type()));
  const std::pair<Array, int64_t> line = flatten_unless(x, axis, "unpackbits");
  return fuse(line.first, [&](const Array& x) {
    const Array bytes = moveaxis(x, line.second, -1);
    const int64_t size = 8 * bytes.dim(-1).value();
    const Array bits =
        reshape((expand_dims(bytes, -1) >> bit_shifts(little)) & 1, with_size(bytes.shape(), x.ndim() - 1, size));
    std::vector<PadWidth> widths(x.ndim());
    widths.back().after = std::max<int64_t>(count.value_or(0) - size, 0);
    return moveaxis(pad(bits, widths)[{ellipsis, Slice{0, count}}], -1, line.second);
  });
}

}  // namespace numpy
}  // namespace lisse
