#include "numpy/subscripts.h"

#include <algorithm>

#include "base/symbolic.h"
#include "ir/concrete.h"
#include "lisse/config.h"
#include "lisse/numpy/elementwise.h"
#include "numpy/common.h"
#include "primitives/indexing.h"
#include "primitives/sizes.h"

namespace lisse {
namespace {

using Kind = Subscript::Kind;

constexpr const char* kOutOfRangeHint =
    "mode=\"clip\", \"fill\", \"drop\" or \"wrap\" says what to do with it, in take and .at[]; "
    "the setting index_mode=\"jax\" restores JAX's silent rules";

std::string out_of_range(const std::string& index, const ArrayType& type, int64_t axis) {
  return fmt::format("index {} is out of range for axis {} of {}, which has size {}", index, axis, type,
                     type.shape[axis]);
}

bool is_mask(const Subscript& item) { return item.kind == Kind::kArray && item.array.dtype() == bool_; }

int64_t axes_consumed(const Subscript& item) {
  if (item.kind == Kind::kNewAxis || item.kind == Kind::kEllipsis) return 0;
  return is_mask(item) ? item.array.ndim() : 1;
}

// One end of a slice, by Python's rule. A symbolic size is taken to be large enough.
Dim slice_bound(Dim bound, Dim size, int64_t least) {
  if (!bound.is_static()) {
    const std::optional<bool> counts_from_start = is_at_least(bound, 0);
    if (counts_from_start == false) return bound + size;
    return is_at_least(bound, size + least) == true ? size + least : bound;
  }
  const Dim from_start = bound.value() < 0 ? bound + size : bound;
  return size.is_static() ? std::clamp(from_start.value(), least, size.value() + least) : from_start;
}

AxisChoice choose_slice(const Slice& slice, Dim size) {
  if (slice.step == 0) throw ValueError("a slice's step cannot be 0");
  const bool forward = slice.step > 0;
  const int64_t least = forward ? 0 : -1;
  const Dim start = slice.start ? slice_bound(*slice.start, size, least) : forward ? Dim(0) : size - 1;
  const Dim stop = slice.stop ? slice_bound(*slice.stop, size, least) : forward ? size : Dim(-1);
  const Dim distance = forward ? stop - start : start - stop;
  if (!distance.is_static()) return {start, floor_div(distance - 1, std::abs(slice.step)) + 1, slice.step};
  if (distance.value() <= 0) return {0, 0};
  const int64_t count = std::abs((distance.value() - 1) / slice.step) + 1;
  return {start, count, count == 1 ? 1 : slice.step};
}

const uint8_t* flags_of(const Array& mask) {
  const char* hint = "choose with where(mask, x, y), or give a `size` to nonzero, compress or unique";
  return static_cast<const uint8_t*>(concrete_value(mask, "selecting by a mask", hint).data());
}

class Planner {
 public:
  Planner(const ArrayType& type, const IndexOptions& options) : type_(type), options_(options) {}

  IndexPlan plan(const std::vector<Subscript>& items) {
    int64_t consumed = 0, ellipses = 0;
    for (const Subscript& item : items) {
      consumed += axes_consumed(item);
      ellipses += item.kind == Kind::kEllipsis ? 1 : 0;
    }
    if (ellipses > 1) throw IndexError("an index can have only one ellipsis");
    if (consumed > type_.ndim()) {
      throw IndexError(
          fmt::format("too many indices: {} has {} axes, but {} are indexed", type_, type_.ndim(), consumed),
          {.hint = "index None adds an axis; inside vmap, the mapped axis has been taken away"});
    }
    for (const Subscript& item : items) add(item, type_.ndim() - consumed);
    while (axis_ < type_.ndim()) add_slice({});

    // As in NumPy, the advanced axes stay where their indices are if those are side by side, and otherwise go first.
    if (runs_ > 1) plan_.slices_before = advanced_at_ = 0;
    plan_.result.insert(plan_.result.begin() + advanced_at_, plan_.advanced.begin(), plan_.advanced.end());
    return std::move(plan_);
  }

 private:
  void add(const Subscript& item, int64_t spare_axes) {
    const bool is_advanced = item.kind == Kind::kInteger || item.kind == Kind::kArray;
    if (is_advanced && !in_run_ && runs_++ == 0) {
      advanced_at_ = static_cast<int64_t>(plan_.result.size());
      plan_.slices_before = static_cast<int64_t>(plan_.axes.size());
    }
    in_run_ = is_advanced;
    switch (item.kind) {
      case Kind::kInteger: return add_integer(item.integer);
      case Kind::kSlice: return add_slice(item.slice);
      case Kind::kArray: return is_mask(item) ? add_mask(item.array) : add_positions(item.array, false);
      case Kind::kNewAxis: return plan_.result.push_back(1);
      case Kind::kEllipsis:
        for (int64_t i = 0; i < spare_axes; ++i) add_slice({});
    }
  }

  void add_axis(AxisChoice choice) {
    plan_.source.push_back(type_.shape[axis_++]);
    plan_.axes.push_back(std::move(choice));
  }

  void add_slice(const Slice& slice) {
    add_axis(choose_slice(slice, type_.shape[axis_]));
    plan_.result.push_back(plan_.axes.back().size);
  }

  void add_integer(int64_t index) {
    const Dim size = type_.shape[axis_];
    const int64_t least = options_.wrap_negative_indices && size.is_static() ? -size.value() : 0;
    // A symbolic size is taken to be large enough, unless a mode says what to do if it isn't.
    if (size.is_static() ? index >= least && index < size.value() : options_.mode == OutOfBounds::kDefault) {
      return add_axis({.start = index < 0 ? size + index : Dim(index), .size = 1, .is_kept = false});
    }
    if (options_.mode == OutOfBounds::kDefault) {
      throw IndexError(out_of_range(std::to_string(index), type_, axis_), {.hint = kOutOfRangeHint});
    }
    add_positions(Array::scalar(index, {int64}), false);
  }

  void add_positions(const Array& positions, bool in_range) {
    if (!is_integer(positions.dtype())) {
      throw DTypeError(fmt::format("an index must hold integers or booleans, but got {}", positions.type()),
                       {.hint = "convert it with astype(int32); `/` gives floats, even of integers"});
    }
    broadcast_with(positions.shape());
    add_axis({.size = 1, .positions = positions, .in_range = in_range, .is_kept = false});
  }

  void add_mask(const Array& mask) {
    if (mask.shape() != pick(type_.shape, axis_range(axis_, axis_ + mask.ndim()))) {
      throw IndexError(fmt::format("the mask {} doesn't match {} from axis {} on", mask.type(), type_, axis_));
    }
    if (mask.ndim() > 0) {
      for (const Array& coordinates : true_coordinates(mask)) add_positions(coordinates, true);
      return;
    }
    const Array once_or_never = host_positions(std::vector<int64_t>(mask.item<bool>() ? 1 : 0, 0), 1);
    broadcast_with(once_or_never.shape());
    plan_.source.push_back(1);
    plan_.axes.push_back({.size = 1, .positions = once_or_never, .in_range = true, .is_kept = false});
  }

  void broadcast_with(const Shape& shape) {
    try {
      plan_.advanced = broadcast_shapes(plan_.advanced, shape);
    } catch (const ShapeError&) {
      throw ShapeError(fmt::format("indices of shapes {} and {} into {} cannot be broadcast together", plan_.advanced,
                                   shape, type_));
    }
  }

  const ArrayType& type_;
  const IndexOptions& options_;
  IndexPlan plan_;
  int64_t axis_ = 0;  // the next one of `type_`
  int64_t runs_ = 0;  // of integers and arrays side by side
  bool in_run_ = false;
  int64_t advanced_at_ = 0;  // where in the result the first run is
};

}  // namespace

Axes IndexPlan::kept_axes() const {
  Axes kept;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].is_kept) kept.push_back(static_cast<int64_t>(i));
  }
  return kept;
}

Axes IndexPlan::advanced_axes() const {
  Axes indexed;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!axes[i].positions.is_null()) indexed.push_back(static_cast<int64_t>(i));
  }
  return indexed;
}

Axes IndexPlan::result_order() const {
  const auto count = static_cast<int64_t>(advanced.size());
  Axes order = axis_range(0, count + static_cast<int64_t>(kept_axes().size()));
  std::rotate(order.begin(), order.begin() + count, order.begin() + count + slices_before);
  return order;
}

IndexPlan plan_index(const ArrayType& type, const Indexer& index, const IndexOptions& options) {
  return Planner(type, options).plan(index.items());
}

IndexOptions with_mode(IndexOptions options, OutOfBounds lenient) {
  if (options.mode != OutOfBounds::kDefault) return options;
  if (!options.fill_value.is_null()) {
    options.mode = OutOfBounds::kFill;
  } else if (config::index_mode() == config::IndexMode::kJax) {
    options.mode = lenient;
  }
  return options;
}

Array normalize_positions(const Array& positions, const ArrayType& type, int64_t axis, const IndexOptions& options,
                          const char* hint) {
  const Dim size = type.shape[axis];
  const DType given = positions.dtype();
  const bool is_narrow = (itemsize(given) < 4 || given == int32) && (!size.is_static() || size.value() <= INT32_MAX);
  const ElementType wide{is_narrow ? int32 : int64};
  const Array limit = cast(size_operand(size), wide);
  const Array index = cast(given == uint64 ? lax::min(positions, cast(INT64_MAX, {uint64})) : positions, wide);
  if (options.mode == OutOfBounds::kWrap) return index % limit;
  const Array counted =
      options.wrap_negative_indices && is_signed(given) ? where(index < 0, index + limit, index) : index;
  if (options.mode == OutOfBounds::kClip) return clip(counted, 0, limit - 1);
  if (options.mode == OutOfBounds::kDefault) {
    check((counted < 0) | (counted >= limit), index, ErrorKind::kIndex, out_of_range("{}", type, axis),
          hint != nullptr ? hint : kOutOfRangeHint);
  }
  return counted;
}

Arrays true_coordinates(const Array& mask) {
  const uint8_t* flags = flags_of(mask);
  const Ints sizes = static_sizes(mask.shape());
  std::vector<int64_t> offsets;
  for (int64_t i = 0, count = mask.size().value(); i < count; ++i) {
    if (flags[i] != 0) offsets.push_back(i);
  }
  Arrays coordinates(sizes.size());
  std::vector<int64_t> along(sizes.size() > 1 ? offsets.size() : 0);
  for (size_t axis = sizes.size() - 1; axis > 0; --axis) {
    for (size_t i = 0; i < offsets.size(); ++i) {
      along[i] = offsets[i] % sizes[axis];
      offsets[i] /= sizes[axis];
    }
    coordinates[axis] = host_positions(along, sizes[axis]);
  }
  coordinates[0] = host_positions(offsets, sizes[0]);
  return coordinates;
}

}  // namespace lisse
