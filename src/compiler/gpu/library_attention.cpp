// Attention on 16-bit floats, with a window at most, through cuDNN.

#include <algorithm>
#include <bit>

#include "compiler/fuse/attention.h"
#include "compiler/gpu/library_calls.h"
#include "ir/constant.h"
#include "ir/trace.h"
#include "primitives/elementwise.h"
#include "primitives/rules.h"
#include "runtime/gpu/gpu.h"
#include "runtime/gpu/settings.h"
#include "runtime/walk.h"
#include "transforms/attention/attention.h"

namespace lisse::gpu {
namespace {

using enum AttentionRole;

// The library compiles a kernel for each shape, which isn't worth it for less.
constexpr double kLeastAttentionWork = 1 << 26;
// Sixteen bytes.
constexpr int64_t kAlignedElements = 8;

// The value as a scalar, if it has one element that follows from constants. Otherwise null.
Array folded(const Graph& graph, ValueId value, int depth = 0) {
  constexpr int kMostDepth = 16;
  const Node* node = graph.producer(value);
  if (node == nullptr || depth > kMostDepth || element_count(graph.type(value).shape) != 1) return {};
  if (const Array* constant = constant_of(graph, value))
    return Array::scalar(constant->item(), constant->type().element());
  const bool is_view = node->op->lowering() == Lowering::kView && node->inputs.size() == 1;
  if (!is_view && node->op->as<Elementwise>() == nullptr && node->op->as<Convert>() == nullptr) return {};
  Arrays operands;
  for (const ValueId input : node->inputs) {
    if (operands.emplace_back(folded(graph, input, depth + 1)).is_null()) return {};
  }
  const TraceScope eager(eager_trace());
  return is_view ? operands[0] : node->op->bind_one(operands);
}

// The library has two batch axes. Its heads are the last axis along which keys differ, with those that share keys.
class Heads {
 public:
  explicit Heads(const AttentionShape& shape) : sizes_(shape.batch), first_shared_(sizes_.size()) {
    for (int64_t group = 1; group < shape.group;) group *= sizes_[--first_shared_];
  }
  int64_t key_heads() const { return first_shared_ == 0 ? 1 : sizes_[first_shared_ - 1]; }

  std::optional<Attention::Operand> operand(const AttentionView& view, bool is_shared, int64_t rows,
                                            int64_t features) const {
    Walk batch, heads;
    for (size_t axis = 0; axis < (is_shared ? first_shared_ : sizes_.size()); ++axis)
      (axis + 1 < first_shared_ ? batch : heads).append(sizes_[axis], view.batch_strides[axis]);
    // The stride of an axis of size 1 is still checked.
    const int64_t head_stride = heads.extents().empty() ? features : heads.stride();
    const int64_t whole =
        std::max(rows * view.row_stride, (heads.extents().empty() ? 1 : heads.extents()[0]) * head_stride);
    const Attention::Operand made{view.offset, batch.extents().empty() ? whole : batch.stride(), head_stride,
                                  view.row_stride};
    const auto is_usable = [](int64_t stride) { return stride > 0 && stride % kAlignedElements == 0; };
    const bool fits = batch.is_even() && heads.is_even() && made.offset % kAlignedElements == 0 &&
                      is_usable(made.batch_stride) && is_usable(made.head_stride) && is_usable(made.row_stride);
    return fits ? std::optional(made) : std::nullopt;
  }

 private:
  Ints sizes_;
  size_t first_shared_;
};

// Whether place_attention has kept the batch axes in their order, as the results need.
bool shares_last_axes(const Shape& query, const Shape& key, int64_t group) {
  int64_t shared = 1;
  for (size_t axis = 0; axis + 2 < query.size(); ++axis) {
    if (key[axis] != 1 && shared > 1) return false;
    if (key[axis] == 1) shared *= query[axis].value();
  }
  return shared == group;
}

std::optional<Attention> described(const AttentionShape& shape, float scale) {
  const auto bound = [](int64_t reach, int64_t length) { return reach >= length - 1 ? Attention::kUnbounded : reach; };
  const AttentionRules& rules = shape.rules;
  // The library has no rule for a query that sees no key.
  if (rules.ahead < 0 || rules.behind < 0 || (rules.behind < shape.queries - 1 && shape.queries > shape.keys))
    return std::nullopt;
  const Heads heads(shape);
  const auto query = heads.operand(shape.views[kQuery], false, shape.queries, shape.features),
             key = heads.operand(shape.views[kKey], true, shape.keys, shape.features),
             value = heads.operand(shape.views[kValue], true, shape.keys, shape.value_features);
  if (!query || !key || !value || shape.features % kAlignedElements != 0 ||
      shape.value_features % kAlignedElements != 0)
    return std::nullopt;
  return Attention{.dtype = shape.dtype,
                   .is_backward = shape.is_backward(),
                   .batch = shape.heads() / shape.group / heads.key_heads(),
                   .heads = heads.key_heads() * shape.group,
                   .key_heads = heads.key_heads(),
                   .queries = shape.queries,
                   .keys = shape.keys,
                   .features = shape.features,
                   .value_features = shape.value_features,
                   .behind = bound(rules.behind, shape.queries),
                   .ahead = bound(rules.ahead, shape.keys),
                   .scale = scale,
                   .query = *query,
                   .key = *key,
                   .value = *value};
}

Attributes attributes_of(const Attention& a) {
  const auto place = [](const Attention::Operand& x) {
    return Ints{x.offset, x.batch_stride, x.head_stride, x.row_stride};
  };
  return {{"sizes", Ints{a.batch, a.heads, a.key_heads, a.queries, a.keys, a.features, a.value_features}},
          {"window", Ints{a.behind, a.ahead}},
          {"scale_bits", int64_t{std::bit_cast<uint32_t>(a.scale)}},
          {"query", place(a.query)},
          {"key", place(a.key)},
          {"value", place(a.value)}};
}

// The library wants the output only for its dot product with the output's slope, which is the delta. The backward pass
// has the delta and not the output, so this is the multiple of the slope that has the same dot product.
Array output_for(const Array& slope, const Array& delta) {
  const auto or_one = [](const Array& x) { return lax::select(x == 0, 1, x); };
  const Array wide = cast(slope, {float32});
  const Array largest = or_one(lax::expand_dims(lax::reduce_max(lax::abs(wide), {3}), {3})), scaled = wide / largest;
  const Array squares = or_one(lax::expand_dims(lax::reduce_sum(scaled * scaled, {3}), {3}));
  return cast(scaled * (delta / largest / squares), {slope.dtype()});
}

}  // namespace

Arrays attend_by_library(const Node& node, const Replay& replay, Gpu& gpu) {
  const Graph& graph = replay.graph;
  const auto& op = *node.op->as<AttentionPrimitive>();
  const std::optional<PlacedAttention> placed = place_attention(graph, node);
  if (!placed) return {};
  const AttentionShape& shape = placed->shape;
  const auto input = [&](AttentionRole role) { return node.inputs[op.operand_roles().index_of(role)]; };
  const auto has = [&](AttentionRole role) { return shape.has(role); };
  // The library rounds what it gives, which is right only where the program would have.
  const bool is_rounded =
      shape.is_backward() ? !replay.narrow[input(kOutputSlope)].is_null() : replay.is_narrowed[node.outputs[0]];
  if (!is_rounded || !shape.query_is_narrow ||
      std::ranges::any_of(AttentionRoles{kBias, kMask, kQueryLengths, kKeyLengths}, has) ||
      !shares_last_axes(graph.type(input(kQuery)).shape, graph.type(input(kKey)).shape, shape.group) ||
      !uses_library(shape.work() >= kLeastAttentionWork)) {
    return {};
  }
  const Array scale = folded(graph, input(kScale));
  const std::optional<Attention> attention =
      scale.is_null() ? std::nullopt : described(shape, static_cast<float>(scale.item().real()));
  if (!attention) return {};
  const Attention& a = *attention;

  const ArrayType output{a.dtype, {a.batch, a.queries, a.heads, a.value_features}},
      residual{float32, {a.batch, a.heads, a.queries}};
  const std::vector<ArrayType> slopes{{a.dtype, {a.batch, a.queries, a.heads, a.features}},
                                      {a.dtype, {a.batch, a.keys, a.key_heads, a.features}},
                                      {a.dtype, {a.batch, a.keys, a.key_heads, a.value_features}}};
  Arrays operands;
  for (const AttentionRole role : {kQuery, kKey, kValue})
    operands.push_back(replay.values[placed->sources[op.operand_roles().index_of(role)]]);
  if (!std::ranges::all_of(types_of(operands), suits_library) || !suits_library(output) || !suits_library(residual) ||
      (a.is_backward && replay.narrow[input(kOutputSlope)].dtype() != a.dtype)) {
    return {};
  }
  PlannedRoutine planned = gpu.driver().plan_attention(a);
  if (!planned.routine) return {};

  // Between the library's (batch, rows, heads, columns) and the primitive's layouts.
  const auto by_position = [&](const Array& x) {
    return lax::transpose(lax::reshape(x, {a.batch, a.heads, a.queries, x.shape().back()}), {0, 2, 1, 3});
  };
  const auto as_result = [&](const Array& x, size_t number) {
    const Shape& wanted = graph.type(node.outputs[number]).shape;
    const int64_t ndim = std::ssize(wanted), row_axis = op.settings().row_axis;
    const Shape by_head = pick(wanted, moving_axis(row_axis, ndim - 2, ndim));
    return move_axis(lax::reshape(lax::transpose(x, {0, 2, 1, 3}), by_head), ndim - 2, row_axis);
  };
  if (!a.is_backward) {
    const Arrays made =
        make_op<LibraryCall>("library_attention", attributes_of(a), std::vector{output, residual}, std::move(planned))
            ->bind(operands);
    const Shape& of_rows = graph.type(node.outputs[1]).shape;
    return {as_result(made[0], 0), lax::reshape(made[1], of_rows), lax::full(of_rows, 1, float32)};
  }
  const auto value = [&](AttentionRole role) { return replay.values[input(role)]; };
  const Array slope = by_position(replay.narrow[input(kOutputSlope)]);
  operands.push_back(output_for(slope, by_position(value(kDelta))));
  operands.push_back(lax::reshape(value(kPeak) + lax::log(value(kTotal)), residual.shape));
  operands.push_back(slope);
  const Arrays made =
      make_op<LibraryCall>("library_attention_backward", attributes_of(a), slopes, std::move(planned))->bind(operands);
  Arrays results;
  for (const AttentionRole role : op.result_roles())
    results.push_back(as_result(made[static_cast<int>(role) - static_cast<int>(kQuerySlope)], results.size()));
  return results;
}

}  // namespace lisse::gpu
