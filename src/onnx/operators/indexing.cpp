// Gathers, scatters, and selections by value. An index out of range is an IndexError, as everywhere in Lisse.
#include "lisse/indexing.h"

#include "lisse/nn.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/sets.h"
#include "lisse/numpy/shapes.h"
#include "lisse/numpy/sorting.h"
#include "numpy/common.h"
#include "onnx/operator.h"
#include "primitives/sizes.h"

namespace lisse::onnx {
namespace {

using Subscripts = std::vector<Subscript>;

Results gathered(const Use& use) {
  const Array x = use[0];
  const int64_t axis = use.axis(x.type(), 0);
  // One known position is a slice, which copies nothing.
  const std::optional<Dims> known = use.value(1).type().ndim() == 0 ? use.value(1).sizes() : std::nullopt;
  if (known && (*known)[0].is_static()) return take(x, (*known)[0].value(), axis);
  return take(x, use[1], axis);
}

Array indices_for_elements(const Use& use) { return use.with_rank(1, use[0].ndim()); }

Results gathered_elements(const Use& use) {
  Array x = use[0];
  const Array indices = indices_for_elements(use);
  const int64_t axis = use.axis(x.type(), 0);
  for (const int64_t other : other_axes({axis}, x.ndim())) x = span_of(x, other, 0, indices.dim(other));
  return take_along_axis(x, indices, axis);
}

Array written(const Use& use, const Subscripts& where, const Shape& shape) {
  const Array updates = use[2];
  use.require(updates.shape() == shape, "needs updates of shape {}, but got {}", shape, updates.type());
  const Selection selection = at(use[0], where);
  const std::string_view reduction = use.choice("reduction", {"none", "add", "mul", "max", "min"});
  if (reduction == "add") return selection.add(updates);
  if (reduction == "mul") return selection.multiply(updates);
  if (reduction == "max") return selection.max(updates);
  return reduction == "min" ? selection.min(updates) : selection.set(updates);
}

Results scattered_elements(const Use& use) {
  const Array indices = indices_for_elements(use);
  const int64_t chosen = use.axis(indices.type(), 0);
  Subscripts where;
  for (int64_t axis = 0; axis < indices.ndim(); ++axis) {
    where.emplace_back(axis == chosen ? indices : positions_along(indices.dim(axis), axis, indices.ndim()));
  }
  return written(use, where, indices.shape());
}

// The last axis of the indices holds coordinates, for the axes after those of the batch.
Subscripts coordinates(const Use& use, int64_t batch_axes) {
  const Array x = use[0], indices = use.with_least_rank(1, 1);
  use.require(is_integer(indices.dtype()) && batch_axes >= 0 && batch_axes < indices.ndim() && indices.dim(-1) != 0 &&
                  indices.dim(-1).value() <= x.ndim() - batch_axes,
              "cannot index {} by {} with {} batch axes", x.type(), indices.type(), batch_axes);
  Subscripts where;
  for (int64_t axis = 0; axis < batch_axes; ++axis)
    where.emplace_back(positions_along(x.dim(axis), axis, indices.ndim() - 1));
  for (const Array& coordinate : unstack(indices, -1)) where.emplace_back(coordinate);
  return where;
}

Results scattered_slices(const Use& use) {
  const Subscripts where = coordinates(use, 0);
  const Shape grid = pick(use[1].shape(), axis_range(0, use[1].ndim() - 1));
  return written(use, where, joined(grid, pick(use[0].shape(), axis_range(std::ssize(where), use[0].ndim()))));
}

Results tensor_scatter(const Use& use) {
  const Array cache = use.with_least_rank(0, 2), update = use.with_rank(1, cache.ndim());
  const int64_t axis = use.axis(cache.type(), -2);
  use.require(axis > 0, "cannot write along the batch axis");
  Array places = positions_along(update.dim(axis), 1, 2);
  if (use.has(2)) places = places + expand_dims(use.with_rank(2, 1), 1);
  if (use.choice("mode", {"linear", "circular"}) == "circular") places = places % size_operand(cache.dim(axis));
  const Selection rows = at(moveaxis(cache, axis, 1), {positions_along(cache.dim(0), 0, 2), places});
  return moveaxis(rows.set(moveaxis(update, axis, 1)), 1, axis);
}

Results reverse_sequence(const Use& use) {
  const Array x = use.with_least_rank(0, 2);
  const int64_t time = use.integer("time_axis", 0), batch = use.integer("batch_axis", 1);
  use.require((time == 0 || time == 1) && batch == 1 - time, "needs its time and its batch along the first two axes");
  const Array steps = positions_along(x.dim(time), time, x.ndim());
  const Array lengths = reshape(use[1], with_size(Shape(x.ndim(), 1), batch, x.dim(batch)));
  return take_along_axis(x, where(steps < lengths, lengths - 1 - steps, steps), time);
}

Results one_hot(const Use& use) {
  const Dim depth = is_floating(use.value(1).type().dtype) ? Dim(Scalar(use.number(1)).to_int64()) : use.size(1);
  const Array indices = astype(use[0], int64), values = use.with_rank(2, 1);
  const Array counted = where(indices < 0, indices + size_operand(depth), indices);
  return where(nn::one_hot(counted, depth, bool_, use.integer("axis", -1)), values[1], values[0]);
}

Results top_k(const Use& use) {
  const Array x = use[0];
  const int64_t axis = use.axis(x.type(), -1);
  const Dim k = use.has(1) ? use.size(1) : use.integer("k");
  const Array order = span_of(argsort(x, axis, use.flag("largest", true)), axis, 0, k);
  return {take_along_axis(x, order, axis, {.mode = OutOfBounds::kPromiseInBounds}), astype(order, int64)};
}

Results compressed(const Use& use) {
  const OptionalAxis axis = use.has("axis") ? OptionalAxis(use.integer("axis")) : std::nullopt;
  return take(use[0], flatnonzero(use.concrete(1)), axis);
}

Results non_zero(const Use& use) {
  const Array x = use.concrete(0);
  if (x.ndim() == 0) return zeros({0, x.item().is_nonzero() ? 1 : 0}, int64);
  return stack(nonzero(x), 0, int64);
}

Results unique_values(const Use& use) {
  const OptionalAxis axis = use.has("axis") ? OptionalAxis(use.axis(use[0].type())) : std::nullopt;
  UniqueAll found = unique_all(use[0], {.axis = axis});
  found.inverse_indices = ravel(found.inverse_indices);
  if (!use.flag("sorted", true)) {
    const Array order = argsort(found.indices);
    found = {take(found.values, order, axis), take(found.indices, order), take(argsort(order), found.inverse_indices),
             take(found.counts, order)};
  }
  return {found.values, astype(found.indices, int64), astype(found.inverse_indices, int64),
          astype(found.counts, int64)};
}

constexpr Operator kIndexingOperators[] = {
    {"Compress", compressed, {.read = {1}}},
    {"Gather", gathered, {.moved = {0}}},
    {"GatherElements", gathered_elements, {.moved = {0}}},
    {"GatherND",
     [](const Use& use) -> Results { return use[0][coordinates(use, use.integer("batch_dims", 0))]; },
     {.moved = {0}}},
    {"NonZero", non_zero, {.read = {0}}},
    {"OneHot", one_hot, {.read = {1}, .grows = true}},
    {"ReverseSequence", reverse_sequence},
    {"Scatter", scattered_elements},
    {"ScatterElements", scattered_elements},
    {"ScatterND", scattered_slices},
    {"TensorScatter", tensor_scatter},
    {"TopK", top_k, {.read = {1}}},
    {"Unique", unique_values, {.read = {0}}},
};

}  // namespace

Span<Operator> indexing_operators() { return {kIndexingOperators, std::size(kIndexingOperators)}; }

}  // namespace lisse::onnx
