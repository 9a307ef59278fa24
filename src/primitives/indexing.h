// Reading and writing windows of an array at computed positions. All NumPy indexing is built on these.
#pragma once

#include "lisse/array.h"
#include "lisse/error.h"
#include "loops/scalar_op.h"

namespace lisse {

// With x of shape [B..., N...] and one integer array of shape [B..., I...] for each of `axes`, the windows have shape
// [B..., I..., W...]. W is N, except that along axes[j] a window has sizes[j] elements and starts at starts[j].
// Each position along the `batch_axes` leading axes B has its own x and its own starts.
struct Windows {
  Axes axes;  // of x; none is a batch axis
  Shape sizes;
  int64_t batch_axes = 0;
};

// Starts are clamped so that each window lies inside x. They don't count from the end.
Array gather(const Array& x, Span<Array> starts, const Windows& windows);

// x with each window replaced by `updates`, or combined with it by kAdd, kMul, kMin or kMax. Windows are written in
// row-major order, so the last of two that overlap wins. One that doesn't lie wholly inside x is dropped.
Array scatter(const Array& x, Span<Array> starts, const Array& updates, const Windows& windows,
              std::optional<ScalarOp> combine = std::nullopt);

// An effect: throws an error of `kind` when it runs, if any element of the boolean `failed` is true. The `{}` in
// `summary`, if there is one, is replaced by the first such element of `culprit`, an integer array of the same shape.
void check(const Array& failed, const Array& culprit, ErrorKind kind, const std::string& summary,
           const std::string& hint = "");

// The positions that would sort `keys` along their last axis, stably and with NaNs last. The first key counts most.
Array sort_order(Span<Array> keys, DType index_dtype);

}  // namespace lisse
