#include "lisse/gather_scatter.h"

#include <algorithm>
#include <cmath>

#include "jit/fused.h"
#include "primitives/indexing.h"
#include "primitives/rules.h"
#include "primitives/sizes.h"

namespace lisse::lax {
namespace {

// The general form in terms of the primitives, whose windows keep all the operand's axes, after those of the indices.
class Placement {
 public:
  Placement(const ArrayType& operand, const ArrayType& indices, const WindowDimensions& dimensions,
            const char* operation)
      : operand_(operand), dimensions_(dimensions), positions_(indices.ndim() - 1) {
    const Axes dropped = joined(dimensions.collapsed_axes, dimensions.operand_batch_axes);
    require_axes(dropped, operand.ndim(), operation);
    require_axes(joined(dimensions.start_axes, dimensions.operand_batch_axes), operand.ndim(), operation);
    if (!is_integer(indices.dtype))
      throw DTypeError(fmt::format("{} needs integer indices, but got {}", operation, indices));
    kept_ = other_axes(dropped, operand.ndim());
    bool fits = positions_ >= 0 && indices.shape.back() == std::ssize(dimensions.start_axes) &&
                kept_.size() == dimensions.window_axes.size() &&
                dimensions.window_axes == sorted(dimensions.window_axes);
    if (fits) {
      require_axes(dimensions.indices_batch_axes, positions_, operation);
      require_axes(dimensions.window_axes, ndim(), operation);
      fits = pick(operand.shape, dimensions.operand_batch_axes) == pick(indices.shape, dimensions.indices_batch_axes);
    }
    if (fits) return;
    throw ShapeError(
        fmt::format("{} cannot place windows in {} by the indices {}", operation, operand, indices),
        {.detail = fmt::format(
             "the window axes are {}, the collapsed axes {}, the start axes {}, and the batch axes {} and {}",
             dimensions.window_axes, dimensions.collapsed_axes, dimensions.start_axes, dimensions.operand_batch_axes,
             dimensions.indices_batch_axes)});
  }

  // The axes of the gathered array or the updates.
  int64_t ndim() const { return positions_ + std::ssize(kept_); }
  // Those axes, with the windows' last.
  Axes order() const { return joined(other_axes(dimensions_.window_axes, ndim()), dimensions_.window_axes); }
  Axes dropped_axes() const { return shifted(other_axes(kept_, operand_.ndim()), positions_); }

  Windows windows(const Shape& sizes) const { return {axis_range(0, operand_.ndim()), sizes}; }

  // A start for every axis of the operand.
  Arrays starts(const Array& indices) const {
    const Shape shape(indices.shape().begin(), indices.shape().end() - 1);
    Arrays starts;
    for (int64_t axis = 0; axis < operand_.ndim(); ++axis) {
      const int64_t part = dimensions_.start_axes.index_of(axis), batch = dimensions_.operand_batch_axes.index_of(axis);
      starts.push_back(
          part >= 0 ? convert_element_type(reshape(slice_in_dim(indices, part, part + 1, 1, positions_), shape), int64)
          : batch >= 0 ? broadcasted_iota(int64, shape, dimensions_.indices_batch_axes[batch])
                       : full(shape, 0, int64));
    }
    return starts;
  }

  Arrays clipped(Arrays starts, const Shape& sizes) const {
    for (const int64_t axis : dimensions_.start_axes)
      starts[axis] = clamp(0, starts[axis], size_operand(operand_.shape[axis] - sizes[axis]));
    return starts;
  }

 private:
  const ArrayType& operand_;
  const WindowDimensions& dimensions_;
  int64_t positions_;
  Axes kept_;
};

Scalar default_fill(DType dtype) {
  return is_inexact(dtype) ? std::nan("") : is_signed(dtype) ? Scalar::lowest(dtype) : Scalar::highest(dtype);
}

}  // namespace

Array gather(const ArrayLike& operand, const ArrayLike& indices, const WindowDimensions& dimensions,
             const Shape& slice_sizes, OutOfBounds mode, const std::optional<Scalar>& fill_value) {
  const Placement placement(operand.type(), indices.type(), dimensions, "gather");
  return fused({operand, indices}, [&](const Arrays& in) {
    const Arrays starts = placement.starts(in[1]);
    Array windows = squeeze(lisse::gather(in[0], starts, placement.windows(slice_sizes)), placement.dropped_axes());
    if (mode == OutOfBounds::kFillOrDrop) {
      const Arrays clipped = placement.clipped(starts, slice_sizes);
      Array inside = full(starts[0].shape(), true, bool_);
      for (const int64_t axis : dimensions.start_axes) inside = inside & (clipped[axis] == starts[axis]);
      const Array fill = Array::scalar(fill_value.value_or(default_fill(windows.dtype())), windows.type().element());
      windows = select(expand_dims(inside, axis_range(inside.ndim(), windows.ndim())), windows, fill);
    }
    return transpose(windows, inverse_permutation(placement.order()));
  });
}

Array scatter(const ArrayLike& operand, const ArrayLike& indices, const ArrayLike& updates,
              const WindowDimensions& dimensions, ScatterMethod method, OutOfBounds mode) {
  using enum ScalarOp;
  const Placement placement(operand.type(), indices.type(), dimensions, "scatter");
  if (updates.ndim() != placement.ndim()) {
    throw ShapeError(fmt::format("scatter into {} by {} needs updates of {} axes, but got {}", operand.type(),
                                 indices.type(), placement.ndim(), updates.type()));
  }
  const bool on_bool = operand.dtype() == bool_;
  const std::optional<ScalarOp> combines[] = {std::nullopt, on_bool ? kMax : kAdd, kAdd, on_bool ? kMin : kMul, kMin,
                                              kMax};
  return fused({operand, indices, updates.weak() ? cast(updates, operand.type().element()) : Array(updates)},
               [&](const Arrays& in) {
                 const Array windows =
                     expand_dims(transpose(method == ScatterMethod::kSub ? -in[2] : in[2], placement.order()),
                                 placement.dropped_axes());
                 const Shape sizes(windows.shape().end() - in[0].ndim(), windows.shape().end());
                 const Arrays starts = placement.starts(in[1]);
                 return lisse::scatter(in[0], mode == OutOfBounds::kClip ? placement.clipped(starts, sizes) : starts,
                                       windows, placement.windows(sizes), combines[static_cast<int>(method)]);
               });
}

}  // namespace lisse::lax
