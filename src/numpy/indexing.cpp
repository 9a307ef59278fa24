// Reading and updating the elements that an index selects.
#include "lisse/indexing.h"

#include <cmath>

#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "numpy/subscripts.h"
#include "primitives/indexing.h"
#include "primitives/sizes.h"

namespace lisse {
inline namespace numpy {
namespace {

using Combine = std::optional<ScalarOp>;

Array fill_value_for(const Array& x, const IndexOptions& options) {
  if (options.mode != OutOfBounds::kFill) return {};
  if (!options.fill_value.is_null()) {
    require_ndim(options.fill_value, 0, "fill_value");
    return cast_like(options.fill_value, x);
  }
  const DType dtype = x.dtype();
  const Scalar usual = is_inexact(dtype)  ? std::nan("")
                       : is_signed(dtype) ? Scalar::lowest(dtype)
                                          : Scalar::highest(dtype);
  return filled({}, usual, x.type().element());
}

Array in_range(const Array& positions, Dim size) { return (positions >= 0) & (positions < size_operand(size)); }

// What reading gives when x has nothing to give: there is no element to clip or wrap to.
Array read_nothing(const Array& x, const Shape& result, const Array& fill_value) {
  if (result.contains(0)) return filled(result, 0, x.type().element());
  if (!fill_value.is_null()) return broadcast_to(fill_value, result);
  throw IndexError(fmt::format("cannot take elements from an empty axis of {}", x.type()));
}

// The leading arguments of a fused read or update, then the arrays in the index.
Arrays with_positions(Arrays arguments, const IndexPlan& plan) {
  for (const int64_t axis : plan.advanced_axes()) arguments.push_back(plan.axes[axis].positions);
  return arguments;
}

// `given` holds an array for each advanced axis.
Arrays normalized(const IndexPlan& plan, DType dtype, Span<Array> given, const IndexOptions& options) {
  Arrays starts;
  for (const int64_t axis : plan.advanced_axes()) {
    const Array& positions = given[starts.size()];
    starts.push_back(plan.axes[axis].in_range ? positions
                                              : normalize_positions(positions, {dtype, plan.source}, axis, options));
  }
  return starts;
}

// Applies the slices and integers. Every axis stays.
Array sliced(const Array& x, const IndexPlan& plan) {
  Shape starts, limits;
  Ints strides;
  Axes reversed;
  for (size_t i = 0; i < plan.axes.size(); ++i) {
    const AxisChoice& choice = plan.axes[i];
    const Dim reach = (choice.size - 1) * choice.step;
    const Dim first = choice.step < 0 ? choice.start + reach : choice.start;
    const Dim last = choice.step < 0 ? choice.start : choice.start + reach;
    starts.push_back(first);
    limits.push_back(choice.positions.is_null() ? last + 1 : plan.source[i]);
    strides.push_back(std::abs(choice.step));
    if (choice.step < 0) reversed.push_back(static_cast<int64_t>(i));
  }
  const Array source = reshape(x, plan.source);
  const size_t ndim = starts.size();
  const bool is_whole = starts == Shape(ndim, 0) && limits == plan.source && strides == Ints(ndim, 1);
  return flip(is_whole ? source : lax::slice(source, starts, limits, strides), reversed);
}

Array read(const Array& x, const Indexer& index, const IndexOptions& options) {
  const IndexPlan plan = plan_index(x.type(), index, options);
  const Axes axes = plan.advanced_axes();
  if (axes.empty()) return reshape(sliced(x, plan), plan.result);
  const Array fill_value = fill_value_for(x, options);
  if (x.size() == 0) {
    Array nothing = read_nothing(x, plan.result, fill_value);
    normalized(plan, x.dtype(), with_positions({}, plan), options);  // the indices must be in range all the same
    return nothing;
  }

  return fuse_list(with_positions({x, fill_value}, plan), [&](const Arrays& in) {
    Arrays starts = normalized(plan, x.dtype(), Span(in).from(2), options);
    Array valid;
    for (size_t i = 0; i < starts.size(); ++i) {
      starts[i] = broadcast_to(starts[i], plan.advanced);
      if (fill_value.is_null()) continue;
      const Array inside = in_range(starts[i], plan.source[axes[i]]);
      valid = i == 0 ? inside : valid & inside;
    }
    const Array source = sliced(in[0], plan);
    const Shape kept = pick(source.shape(), plan.kept_axes());
    Array elements = reshape(gather(source, starts, {axes, Shape(axes.size(), 1)}), joined(plan.advanced, kept));
    if (!valid.is_null())
      elements = lax::select(reshape(valid, joined(plan.advanced, Shape(kept.size(), 1))), elements, in[1]);
    return reshape(transpose(elements, plan.result_order()), plan.result);
  });
}

Array combined(const Array& old, const Array& values, Combine combine) {
  if (!combine) return values;
  if (combine == ScalarOp::kAdd) return old + values;
  if (combine == ScalarOp::kMul) return old * values;
  return combine == ScalarOp::kMin ? minimum(old, values) : maximum(old, values);
}

// Slices and integers become windows. A slice with a step can't, so it is counted out along one more axis of starts.
Array scattered(const Array& x, const IndexPlan& plan, const Arrays& advanced_starts, const Array& values,
                Combine combine) {
  const Axes kept = plan.kept_axes();
  const auto advanced_ndim = static_cast<int64_t>(plan.advanced.size());
  Shape grid = plan.advanced, kept_sizes;
  Axes stepped;  // among [advanced..., kept...]
  for (const int64_t axis : kept) {
    if (plan.axes[axis].step != 1) {
      stepped.push_back(advanced_ndim + static_cast<int64_t>(kept_sizes.size()));
      grid.push_back(plan.axes[axis].size);
    }
    kept_sizes.push_back(plan.axes[axis].size);
  }

  Windows windows;
  Arrays starts;
  Shape window;
  auto next_advanced = advanced_starts.begin();
  int64_t next_stepped = advanced_ndim;
  for (size_t axis = 0; axis < plan.axes.size(); ++axis) {
    const AxisChoice& choice = plan.axes[axis];
    const DType dtype = index_dtype(plan.source[axis]);
    window.push_back(choice.step == 1 ? choice.size : 1);
    if (!choice.positions.is_null()) {
      const Array& given = *next_advanced++;
      starts.push_back(broadcast_to(reshape(given, joined(given.shape(), Shape(stepped.size(), 1))), grid));
    } else if (choice.step != 1) {
      starts.push_back(lax::broadcasted_iota(dtype, grid, next_stepped++) * choice.step + size_operand(choice.start));
    } else if (choice.size != plan.source[axis]) {
      starts.push_back(filled(grid, size_operand(choice.start), {dtype}));
    } else {
      continue;
    }
    windows.axes.push_back(static_cast<int64_t>(axis));
    windows.sizes.push_back(window.back());
  }
  if (starts.empty()) return combined(x, reshape(values, x.shape()), combine);

  const Axes order = plan.result_order(), leading = joined(axis_range(0, advanced_ndim), stepped);
  const Array in_result_order = reshape(values, pick(joined(plan.advanced, kept_sizes), order));
  const Axes wanted = joined(leading, other_axes(leading, in_result_order.ndim()));
  const Array updates =
      reshape(transpose(in_result_order, pick(inverse_permutation(order), wanted)), joined(grid, window));
  return reshape(scatter(reshape(x, plan.source), starts, updates, windows, combine), x.shape());
}

// As in NumPy, `values` may have more axes than the selection, if the extra ones have size 1.
Array fitted(const Array& values, const Array& x, const Shape& selected) {
  Shape shape = values.shape();
  while (shape.size() > selected.size() && shape[0] == 1) shape.erase(shape.begin());
  if (!broadcasts_to(shape, selected)) {
    throw ShapeError(
        fmt::format("cannot write {} to a selection of shape {} in {}", values.type(), selected, x.type()));
  }
  return reshape(values, shape);
}

Array written_values(const ArrayLike& values, const Array& x, ElementType element) {
  if (is_complex(values.dtype()) && !is_complex(x.dtype())) {
    throw DTypeError(fmt::format("cannot write the complex {} into {}", values.type(), x.type()));
  }
  return cast(values, element);
}

// One value written through a mask of the leading axes is a choice, for which the mask needn't be known.
Array masked_update(const Array& x, const Indexer& index, const Array& values, Combine combine) {
  const std::vector<Subscript>& items = index.items();
  if (items.size() != 1 || items[0].kind != Subscript::Kind::kArray || values.ndim() != 0) return {};
  const Array& mask = items[0].array;
  if (mask.dtype() != bool_ || mask.ndim() > x.ndim() || mask.shape() != pick(x.shape(), axis_range(0, mask.ndim()))) {
    return {};
  }
  return fuse(x, mask, values, [&](const Array& x, const Array& mask, const Array& values) {
    return cast_like(where(expand_dims(mask, axis_range(mask.ndim(), x.ndim())), combined(x, values, combine), x), x);
  });
}

Array update(const Array& x, const Indexer& index, const ArrayLike& given, const IndexOptions& given_options,
             Combine combine) {
  const ElementType element = combine ? common_element(x, given) : x.type().element();
  const Array values = written_values(given, x, element);
  if (element.dtype == bool_ && combine == ScalarOp::kAdd) combine = ScalarOp::kMax;
  if (element.dtype == bool_ && combine == ScalarOp::kMul) combine = ScalarOp::kMin;
  if (Array result = masked_update(x, index, values, combine); !result.is_null()) return result;

  const IndexOptions options = with_mode(given_options, OutOfBounds::kDrop);
  const IndexPlan plan = plan_index(x.type(), index, options);
  return fuse_list(with_positions({x, fitted(values, x, plan.result)}, plan), [&](const Arrays& in) {
    const Arrays starts = normalized(plan, x.dtype(), Span(in).from(2), options);
    if (x.size() == 0 || plan.result.contains(0)) return in[0];
    return cast_like(scattered(cast(in[0], element), plan, starts, broadcast_to(in[1], plan.result), combine), x);
  });
}

// An array and indices into one of its axes, with that axis moved last and the others broadcast.
class Lines {
 public:
  Lines(const Array& x, const Array& indices, OptionalAxis axis, std::string_view operation) {
    require_integer(indices, operation, "the indices");
    std::tie(array_, axis_) = flatten_unless(x, axis, operation);
    bool fits = indices.ndim() == array_.ndim();
    for (const int64_t other : other_axes({axis_}, fits ? array_.ndim() : 0)) {
      const Dim own = array_.dim(other), theirs = indices.dim(other);
      fits = fits && (own == theirs || own == 1 || theirs == 1);
      batch_.push_back(own == 1 ? theirs : own);
    }
    if (!fits) {
      throw ShapeError(
          fmt::format("{} cannot index axis {} of {} with {}", operation, axis_, array_.type(), indices.type()),
          {.detail = "they need the same number of axes, and the other axes must broadcast"});
    }
    selected_ = batch_;
    selected_.insert(selected_.begin() + axis_, indices.dim(axis_));
  }

  const Array& array() const { return array_; }
  int64_t axis() const { return axis_; }
  const Shape& selected() const { return selected_; }
  Windows windows() const { return {{array_.ndim() - 1}, {1}, array_.ndim() - 1}; }
  Array lay_out(const Array& x) const { return broadcast_to(moveaxis(x, axis_, -1), joined(batch_, {x.dim(axis_)})); }
  Array restore(const Array& x) const { return moveaxis(x, -1, axis_); }

 private:
  Array array_;
  int64_t axis_ = 0;
  Shape batch_, selected_;
};

}  // namespace

Array Selection::get(const IndexOptions& options) const {
  return read(array_, index_, with_mode(options, OutOfBounds::kPromiseInBounds));
}

Array Selection::set(const ArrayLike& values, const IndexOptions& options) const {
  return update(array_, index_, values, options, std::nullopt);
}

Array Selection::add(const ArrayLike& values, const IndexOptions& options) const {
  return update(array_, index_, values, options, ScalarOp::kAdd);
}

Array Selection::subtract(const ArrayLike& values, const IndexOptions& options) const {
  return add(-cast(values, common_element(array_, values)), options);
}

Array Selection::multiply(const ArrayLike& values, const IndexOptions& options) const {
  return update(array_, index_, values, options, ScalarOp::kMul);
}

Array Selection::min(const ArrayLike& values, const IndexOptions& options) const {
  return update(array_, index_, values, options, ScalarOp::kMin);
}

Array Selection::max(const ArrayLike& values, const IndexOptions& options) const {
  return update(array_, index_, values, options, ScalarOp::kMax);
}

Array Selection::divide(const ArrayLike& values, const IndexOptions& options) const {
  const ElementType element = inexact_element(common_element(array_, values));
  return array_ / at(filled(array_.shape(), 1, element), index_).multiply(values, options);
}

Array Selection::power(const ArrayLike& values, const IndexOptions& options) const {
  const Array ones = filled(array_.shape(), 1, common_element(array_, values));
  return numpy::power(array_, at(ones, index_).multiply(values, options));
}

Array Selection::apply(const std::function<Array(const Array&)>& function, const IndexOptions& options) const {
  return set(function(read(array_, index_, with_mode(options, OutOfBounds::kPromiseInBounds))), options);
}

Array take(const ArrayLike& x, const ArrayLike& indices, OptionalAxis axis, const IndexOptions& given_options) {
  require_integer(indices, "take", "the indices");
  const auto [source, along] = flatten_unless(x, axis, "take");
  IndexOptions options = with_mode(given_options, OutOfBounds::kFill);
  if (options.mode == OutOfBounds::kClip) options.wrap_negative_indices = false;  // as in NumPy
  std::vector<Subscript> items(along, Slice{});
  items.push_back(indices.number() ? Subscript(indices.number()->to_int64()) : Subscript(indices));
  return read(source, items, options);
}

Array take_along_axis(const ArrayLike& x, const ArrayLike& indices, OptionalAxis axis,
                      const IndexOptions& given_options) {
  const Lines lines(x, indices, axis, "take_along_axis");
  const IndexOptions options = with_mode(given_options, OutOfBounds::kFill);
  const Array fill_value = fill_value_for(x, options);
  if (x.size() == 0) return read_nothing(x, lines.selected(), fill_value);
  return fuse(lines.array(), indices, fill_value, [&](const Array& x, const Array& indices, const Array& fill_value) {
    const Array starts = lines.lay_out(normalize_positions(indices, x.type(), lines.axis(), options));
    const Array elements = reshape(gather(lines.lay_out(x), {starts}, lines.windows()), starts.shape());
    if (fill_value.is_null()) return lines.restore(elements);
    return lines.restore(lax::select(in_range(starts, x.dim(lines.axis())), elements, fill_value));
  });
}

Array put_along_axis(const ArrayLike& x, const ArrayLike& indices, const ArrayLike& values, OptionalAxis axis,
                     const IndexOptions& given_options) {
  const Lines lines(x, indices, axis, "put_along_axis");
  if (with_size(lines.selected(), lines.axis(), lines.array().dim(lines.axis())) != lines.array().shape()) {
    throw ShapeError(fmt::format("put_along_axis cannot broadcast the indices {} to {}", indices.type(), x.type()));
  }
  const IndexOptions options = with_mode(given_options, OutOfBounds::kDrop);
  const Array typed = fitted(written_values(values, x, x.type().element()), x, lines.selected());
  const Array result =
      fuse(lines.array(), indices, typed, [&](const Array& x, const Array& indices, const Array& values) {
        const Array starts = lines.lay_out(normalize_positions(indices, x.type(), lines.axis(), options));
        if (x.size() == 0) return x;
        const Array updates = expand_dims(lines.lay_out(broadcast_to(values, lines.selected())), -1);
        return lines.restore(scatter(lines.lay_out(x), {starts}, updates, lines.windows()));
      });
  return reshape(result, x.shape());
}

}  // namespace numpy

Array Array::operator[](const Indexer& index) const { return at(*this, index).get(); }

}  // namespace lisse
