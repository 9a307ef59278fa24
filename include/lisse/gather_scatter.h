// Gather and scatter in the general form of jax.lax. NumPy's indexing, in lisse/indexing.h, is easier to use.
#pragma once

#include <optional>

#include "lisse/array.h"

namespace lisse::lax {

// `indices` has a window's start along its last axis, and one window for each position along the others.
struct WindowDimensions {
  Axes window_axes;           // where the windows' axes are, in the gathered array or the updates
  Axes collapsed_axes;        // axes of the operand along which a window has one element and no axis
  Axes start_axes;            // the axis of the operand for each part of a start
  Axes operand_batch_axes{};  // paired with the next; collapsed too
  Axes indices_batch_axes{};
};

// What happens to a window that doesn't lie inside the operand.
enum class OutOfBounds : uint8_t {
  kClip,        // it is moved inside
  kFillOrDrop,  // it reads as the fill value, and isn't written
};

// The fill value is by default NaN, true, or the extreme integer.
Array gather(const ArrayLike& operand, const ArrayLike& indices, const WindowDimensions& dimensions,
             const Shape& slice_sizes, OutOfBounds mode = OutOfBounds::kClip,
             const std::optional<Scalar>& fill_value = {});

enum class ScatterMethod : uint8_t { kSet, kAdd, kSub, kMul, kMin, kMax };
// Of windows that overlap, the last is written last.
Array scatter(const ArrayLike& operand, const ArrayLike& indices, const ArrayLike& updates,
              const WindowDimensions& dimensions, ScatterMethod method = ScatterMethod::kSet,
              OutOfBounds mode = OutOfBounds::kFillOrDrop);

}  // namespace lisse::lax
