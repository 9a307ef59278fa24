#include "compiler/fuse/attention.h"

#include "base/axes.h"
#include "loops/builder.h"
#include "primitives/elementwise.h"
#include "transforms/attention/attention.h"

namespace lisse {
namespace {

using enum AttentionRole;

struct Strided {
  ValueId source = 0;
  int64_t offset = 0;
  Ints strides;  // 0 along an axis of size 1
};

std::optional<Ints> strides_of(const std::vector<ExprNode>& nodes, ExprId offset, size_t axes) {
  Ints strides(axes, 0);
  for (size_t i = 0; i < nodes[offset].operands.size(); ++i) {
    const ExprNode& term = nodes[nodes[offset].operands[i]];
    if (term.kind != ExprKind::kAxis) return std::nullopt;
    strides[term.slot] = nodes[offset].numbers[i];
  }
  return strides;
}

// The earliest array that the operand is a view of, with adjacent columns. It may be of dtype `narrow`.
Strided source_of(const Graph& graph, ValueId operand, bool may_broadcast, std::optional<DType> narrow) {
  LoopBuilder loops;
  const Ints extents = static_sizes(graph.type(operand).shape);
  Index at;
  for (const int64_t extent : extents) {
    at.push_back(extent == 1 ? loops.index(0) : loops.axis(static_cast<int>(at.size()), extent));
  }
  Strided best;
  for (ValueId value = operand;;) {
    const ExprId id = loops.linearize(at, static_sizes(graph.type(value).shape)).id;
    if (const std::optional<Ints> strides = strides_of(loops.nodes(), id, extents.size())) {
      const int64_t step = strides->back();
      if (step == 1 || (step == 0 && (may_broadcast || extents.back() == 1))) {
        best = {value, loops.nodes()[id].numbers.back(), *strides};
      }
    }
    const Node* node = graph.producer(value);
    if (node == nullptr || node->inputs.size() != 1 || node->outputs.size() != 1) return best;
    value = node->inputs[0];
    if (node->op->lowering() == Lowering::kView) {
      const Index outer = at;
      const Operand viewed(graph.type(value), [&](const Index& inner) {
        at = inner;
        return loops.index(0);
      });
      node->op->lower(loops, {&viewed, 1}, outer, 0);
      continue;
    }
    const auto* convert = node->op->as<Convert>();
    if (convert == nullptr || convert->to() != float32 || graph.type(value).dtype != narrow) return best;
  }
}

Ints dense_strides(const Shape& shape) {
  Ints strides(shape.size(), 0);
  int64_t step = 1;
  for (size_t axis = shape.size(); axis-- > 0; step *= shape[axis].value()) strides[axis] = shape[axis] == 1 ? 0 : step;
  return strides;
}

}  // namespace

std::optional<PlacedAttention> place_attention(const Graph& graph, const Node& node) {
  const auto* attention = node.op->as<AttentionPrimitive>();
  if (attention == nullptr) return std::nullopt;
  const auto operand = [&](AttentionRole role) { return node.inputs[attention->operand_roles().index_of(role)]; };
  const int64_t ndim = graph.type(operand(kQuery)).ndim(), rows = ndim - 2;
  const Ints query = static_sizes(graph.type(operand(kQuery)).shape),
             value = static_sizes(graph.type(operand(kValue)).shape);
  AttentionShape shape;
  shape.dtype = graph.type(operand(kQuery)).dtype;
  shape.queries = query[rows];
  shape.keys = value[rows];
  shape.features = query.back();
  shape.value_features = value.back();
  shape.rules = attention->settings().rules;

  for (const DType narrow : {bfloat16, float16}) {
    const auto is_narrow = [&](AttentionRole role) {
      return graph.type(source_of(graph, operand(role), false, narrow).source).dtype == narrow;
    };
    if (is_narrow(kKey) && is_narrow(kValue)) shape.dtype = narrow;
  }
  ByRole<Strided> views;
  ValueIds sources;
  for (const AttentionRole role : attention->operand_roles()) {
    const bool may_be_narrow = role <= kValue && is_half(shape.dtype);
    views[role] = source_of(graph, operand(role), role == kBias || role == kMask,
                            may_be_narrow ? std::optional(shape.dtype) : std::nullopt);
    sources.push_back(views[role].source);
  }
  shape.query_is_narrow = is_half(graph.type(views[kQuery].source).dtype);
  const std::vector<ArrayType> results = graph.types(node.outputs);
  for (size_t i = 0; i < results.size(); ++i) {
    const AttentionRole role = attention->result_roles()[i];
    views[role].strides =
        pick(dense_strides(results[i].shape), moving_axis(attention->row_axis(role, ndim), rows, ndim));
  }

  // The axes along which keys are shared go last. The backward pass sums over just those that have a size of 1.
  Axes own, shared;
  for (int64_t axis = 0; axis < rows; ++axis) {
    const bool repeats = views[kKey].strides[axis] == 0 && views[kValue].strides[axis] == 0 &&
                         attention->pass() == AttentionPrimitive::Pass::kForward;
    if (query[axis] != 1) (value[axis] == 1 || repeats ? shared : own).push_back(axis);
  }
  const Axes batch = joined(own, shared);
  shape.batch = pick(query, batch);
  for (const int64_t axis : shared) shape.group *= query[axis];
  int number = 0;
  for (const AttentionRole role : joined(attention->operand_roles(), attention->result_roles())) {
    const Strided& view = views[role];
    shape.views[role] = {number++, view.offset, pick(view.strides, batch), view.strides[rows], view.strides.back()};
  }
  return PlacedAttention{std::move(shape), std::move(sources)};
}

}  // namespace lisse
