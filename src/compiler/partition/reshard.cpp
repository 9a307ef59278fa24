#include "compiler/partition/reshard.h"

#include "compiler/partition/factors.h"
#include "primitives/indexing.h"
#include "primitives/rules.h"

namespace lisse::partitioner {
namespace {

using enum ExchangeKind;

// `axis` cut into equal blocks, stacked along a new first axis.
Array as_pieces(const Array& x, size_t axis, int64_t count) {
  Shape shape = x.shape();
  shape[axis] = shape[axis] / count;
  shape.insert(shape.begin() + axis, count);
  return move_axis(lax::reshape(x, shape), static_cast<int64_t>(axis), 0);
}

Array from_pieces(const Array& pieces, size_t axis) {
  Shape shape(pieces.shape().begin() + 1, pieces.shape().end());
  shape[axis] = shape[axis] * pieces.shape()[0];
  return lax::reshape(move_axis(pieces, 0, static_cast<int64_t>(axis)), shape);
}

// The mesh axes that `target` goes on with after `own`, for as long as they are `allowed`.
Axes next_axes(const Axes& own, const Axes& target, const std::function<bool(int64_t)>& allowed) {
  Axes next;
  if (!starts_with(target, own)) return next;
  for (size_t i = own.size(); i < target.size() && allowed(target[i]); ++i) next.push_back(target[i]);
  return next;
}

}  // namespace

Array Resharder::reshard(Held held, const Layout& target, bool is_fallback) {
  while (slice(held, target) || sum(held, target) || move_split(held, target) || gather(held, target, is_fallback)) {
  }
  return held.array;
}

Array Resharder::exchange(const Array& x, ExchangeOp::Options options) {
  const Op op = make_op<ExchangeOp>(mesh_, std::move(options), channels_++);
  return x.size() == 0 ? zeros_of(op->infer({x.type()})[0]) : op->bind_one({x});
}

bool Resharder::slice(Held& held, const Layout& target) const {
  const auto is_free = [&](int64_t axis) { return !uses_axis(held.layout, axis) && !held.unsummed.contains(axis); };
  for (size_t axis = 0; axis < target.size(); ++axis) {
    const Axes axes = next_axes(held.layout[axis], target[axis], is_free);
    if (axes.empty()) continue;
    const int64_t size = held.array.shape()[axis].value() / span_of(mesh_, axes);
    const Array start = lax::convert_element_type(device_rank(mesh_, axes), int64) * size;
    held.array = lisse::gather(held.array, {start}, {{static_cast<int64_t>(axis)}, {size}});
    held.layout[axis].append(axes);
    return true;
  }
  return false;
}

bool Resharder::sum(Held& held, const Layout& target) {
  if (held.unsummed.empty()) return false;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    const Axes axes = next_axes(held.layout[axis], target[axis], [&](int64_t a) { return held.unsummed.contains(a); });
    if (axes.empty()) continue;
    held.array = exchange(as_pieces(held.array, axis, span_of(mesh_, axes)), {kReduceScatter, axes});
    held.layout[axis].append(axes);
    for (const int64_t done : axes) held.unsummed.erase(held.unsummed.begin() + held.unsummed.index_of(done));
    return true;
  }
  held.array = exchange(held.array, {kAllReduce, std::exchange(held.unsummed, {})});
  return true;
}

bool Resharder::move_split(Held& held, const Layout& target) {
  for (size_t from = 0; from < target.size(); ++from) {
    if (starts_with(target[from], held.layout[from])) continue;
    const int64_t moved = held.layout[from].back();
    for (size_t to = 0; to < target.size(); ++to) {
      if (next_axes(held.layout[to], target[to], [&](int64_t axis) { return axis == moved; }).empty()) continue;
      held.array = from_pieces(exchange(as_pieces(held.array, to, mesh_.sizes()[moved]), {kAllToAll, {moved}}), from);
      held.layout[from].pop_back();
      held.layout[to].push_back(moved);
      return true;
    }
  }
  return false;
}

bool Resharder::gather(Held& held, const Layout& target, bool is_fallback) {
  for (size_t axis = 0; axis < target.size(); ++axis) {
    Axes &own = held.layout[axis], axes;
    // Stops before a mesh axis that is wanted elsewhere, which an all-to-all may then move.
    while (!starts_with(target[axis], own) && (axes.empty() || !uses_axis(target, own.back()))) {
      axes.insert(axes.begin(), own.back());
      own.pop_back();
    }
    if (axes.empty()) continue;
    held.array = from_pieces(exchange(held.array, {kAllGather, axes, {}, is_fallback}), axis);
    return true;
  }
  return false;
}

}  // namespace lisse::partitioner
