#include "compiler/simplify/layouts.h"

#include <algorithm>

#include "primitives/elementwise.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"
#include "primitives/sliding.h"
#include "primitives/views.h"

namespace lisse {
namespace {

// For each axis of an array, a number that is greater the faster the axis is in memory.
using Places = Ints;
// For an axis of size 1, or a new one. It stays next to the axis before it.
constexpr int64_t kAnywhere = -1;

std::optional<Places> places_of(Rewriter& graph, const Array& x) {
  const auto* transpose = graph.made_by<Transpose>(x);
  if (transpose == nullptr || transpose->keeps_layout({graph.operand_of(x).type()})) return std::nullopt;
  Places places = transpose->order();
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (x.dim(axis) == 1) places[axis] = kAnywhere;
  }
  return places;
}

// The axes, slowest first.
Axes memory_order(Places places) {
  for (size_t axis = 1; axis < places.size(); ++axis) {
    if (places[axis] == kAnywhere) places[axis] = places[axis - 1];
  }
  Axes order = axis_range(0, std::ssize(places));
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return places[a] < places[b]; });
  return order;
}

Arrays from_memory(const Array& x, const Axes& order) { return {lax::transpose(x, inverse_permutation(order))}; }

// Whether it is an argument of the graph, or a few steps from one. An optimizer's moments are, and taking them
// through a gradient's layout and back would cost more than to transpose the gradient.
bool has_fixed_layout(Rewriter& graph, const Array& x, int steps = 3) {
  const Node* node = graph.producer(x);
  if (node == nullptr) return true;
  for (size_t i = 0; steps > 0 && node->op->lowering() == Lowering::kPointwise && i < node->inputs.size(); ++i) {
    const Array operand = graph.operand_of(x, i);
    if (operand.shape() == x.shape() && has_fixed_layout(graph, operand, steps - 1)) return true;
  }
  return false;
}

// For an operation whose operands line up with its result, by broadcasting or axis for axis.
std::optional<Arrays> sink_through_aligned(Rewriter& graph, const Primitive& op, Inputs in, const Permutable* moved) {
  if (std::none_of(in.begin(), in.end(), [&](const Array& x) { return graph.made_by<Transpose>(x) != nullptr; }))
    return std::nullopt;
  const Shape shape = op.infer(types_of(in))[0].shape;
  const auto rank = std::ssize(shape);
  std::optional<Places> places;
  for (const Array& x : in) {
    if (moved != nullptr && x.ndim() != 0 && x.ndim() != rank) return std::nullopt;
    if (moved != nullptr ? x.ndim() == 0 : x.shape() != shape) continue;
    if (!places) places = places_of(graph, x);
    if (moved == nullptr && has_fixed_layout(graph, x)) return std::nullopt;
  }
  if (!places) return std::nullopt;
  const Axes order = memory_order(*places);
  Arrays operands = in.to_vector();
  for (Array& x : operands) {
    if (x.ndim() > 0) x = lax::transpose(lax::expand_dims(x, axis_range(0, rank - x.ndim())), order);
  }
  return from_memory(graph.record(moved != nullptr ? *moved->permuted(order) : op, operands)[0], order);
}

// Axes that are split or merged together go where the last of them was.
std::optional<Arrays> sink_through_reshape(Rewriter& graph, const Array& x, Places before, const Shape& shape) {
  Places after(shape.size(), kAnywhere);
  for (size_t from = 0, to = 0; from < before.size(); ++from) {
    if (x.shape()[from] == 1) continue;
    const size_t first_from = from, first_to = to;
    for (int64_t had = x.shape()[from].value(), has = 1; had != has;) {
      had < has ? had *= x.shape()[++from].value() : has *= shape[to++].value();
    }
    std::fill(before.begin() + first_from, before.begin() + from, before[from]);
    for (size_t axis = first_to; axis < to; ++axis) after[axis] = shape[axis] == 1 ? kAnywhere : before[from];
  }
  const Axes order = memory_order(after);
  const Array moved = lax::transpose(x, memory_order(before));
  return from_memory(graph.record(*make_op<Reshape>(pick(shape, order)), {moved})[0], order);
}

}  // namespace

std::optional<Arrays> sink_transposes(Rewriter& graph, const Primitive& op, Inputs in) {
  if (in.empty() || in[0].size() == 0) return std::nullopt;
  const auto* permutable = op.as<Permutable>();
  if (permutable != nullptr || is_elementwise(op)) return sink_through_aligned(graph, op, in, permutable);
  const Array& x = in[0];
  if (const auto *outer = op.as<Transpose>(), *inner = graph.made_by<Transpose>(x); outer && inner)
    return Arrays{lax::transpose(graph.operand_of(x), pick(inner->order(), outer->order()))};
  std::optional<Places> places = places_of(graph, x);
  if (!places) return std::nullopt;
  if (const auto* reshape = op.as<Reshape>()) return sink_through_reshape(graph, x, *places, reshape->shape());

  const Axes order = memory_order(*places);
  if (const auto* reduce = op.as<Reduce>()) {
    const Axes kept = other_axes(reduce->axes(), x.ndim()), where = inverse_permutation(order);
    return from_memory(reduce_by(reduce->op(), lax::transpose(x, order), sorted(pick(where, reduce->axes()))),
                       memory_order(pick(where, kept)));
  }
  if (const auto* sliding = op.as<Slide>()) {
    Places where = inverse_permutation(order);
    const int64_t axis = where[sliding->axis()];
    where.insert(where.begin() + sliding->axis(), axis);
    return from_memory(slide(lax::transpose(x, order), axis, sliding->windows()), memory_order(where));
  }
  if (const auto* broadcast = op.as<Broadcast>()) {
    Places stretched(broadcast->shape().size(), kAnywhere);
    for (int64_t axis = 0; axis < x.ndim(); ++axis) stretched[broadcast->axes()[axis]] = (*places)[axis];
    const Axes result_order = memory_order(stretched);
    const Axes axes = pick(inverse_permutation(result_order), broadcast->axes());
    const Array moved = lax::transpose(x, memory_order(axes));
    return from_memory(lax::broadcast_in_dim(moved, pick(broadcast->shape(), result_order), sorted(axes)),
                       result_order);
  }
  return std::nullopt;
}

}  // namespace lisse
