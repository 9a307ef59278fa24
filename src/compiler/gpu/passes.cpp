#include "compiler/gpu/passes.h"

#include <algorithm>

#include "base/integers.h"
#include "compiler/simplify/passes.h"
#include "compiler/simplify/rewrite.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/projection.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"
#include "transforms/attention/attention.h"
#include "transforms/host_operation.h"

namespace lisse::gpu {
namespace {

// Only the generation engine makes counted ones, and it runs on the CPU.
std::optional<Arrays> expand_projections(Rewriter& /*graph*/, const Primitive& op, Inputs in) {
  const auto* projection = op.as<Projection>();
  return projection == nullptr ? std::nullopt : std::optional(Arrays{projection->plain_form(in)});
}

// A few queries or keys would leave most of a tile empty, and their scores take little memory. But only the tiles keep
// out what lies past the keys' lengths.
std::optional<Arrays> expand_narrow_attention(Rewriter& /*graph*/, const Primitive& op, Inputs in) {
  constexpr int64_t kMostRows = 16;
  const auto* attention = op.as<AttentionPrimitive>();
  if (attention == nullptr || attention->operand_roles().contains(AttentionRole::kKeyLengths)) return std::nullopt;
  const AttentionArrays arrays = attention->named(in);
  const auto is_short = [&](AttentionRole role) { return arrays[role].dim(-2).value() <= kMostRows; };
  if (!is_short(AttentionRole::kQuery) && !is_short(AttentionRole::kKey)) return std::nullopt;
  return attention->expand(in);
}

// The first failure is found by a reduction, which fuses with whatever computes the test.
std::optional<Arrays> reduce_checks(Rewriter& /*graph*/, const Primitive& op, Inputs in) {
  if (!is_index_check(op) || in[0].size() == 1) return std::nullopt;
  const int64_t size = in[0].size().value();
  if (size == 0) return Arrays();
  const DType counter = Scalar(size).fits(int32) ? int32 : int64;
  const Array none = Array::scalar(size, {counter});
  const Array first = lax::reduce_min(lax::select(lax::reshape(in[0], {size}), lax::iota(counter, size), none), {0});
  const Array culprit = gather(lax::reshape(in[1], {size}), {first}, {{0}, {1}});
  return op.bind({first < none, lax::reshape(culprit, {})});
}

// Each piece runs by itself, and then takes in the running total of the pieces before it. That also keeps a long sum
// accurate without float64.
std::optional<Arrays> cut_long_runs(Rewriter& /*graph*/, const Primitive& op, Inputs in) {
  // A block shares a piece of a row, but one thread goes down a piece of a column.
  constexpr int64_t kRowPiece = 2048, kColumnPiece = 128;
  const auto* running = op.as<Cumulative>();
  if (running == nullptr || is_complex(in[0].dtype()) || in[0].size() == 0) return std::nullopt;
  const Shape& shape = in[0].shape();
  const int64_t axis = running->axis(), length = shape[axis].value();
  const int64_t piece = element_count({shape.begin() + axis + 1, shape.end()}) == 1 ? kRowPiece : kColumnPiece;
  if (length <= piece) return std::nullopt;

  const DType dtype = is_half(in[0].dtype()) ? float32 : in[0].dtype();
  const Array identity = Array::scalar(identity_of(running->op(), dtype), {dtype});
  const auto padded = [&](const Array& x, lax::Padding padding) {
    std::vector<lax::Padding> all(x.ndim());
    all[axis] = padding;
    return lax::pad(x, identity, all);
  };
  const auto turned = [&](const Array& x) { return running->reverse() ? lax::rev(x, {axis}) : x; };
  const auto run_along = [&](int64_t along, const Array& x) {
    return make_op<Cumulative>(running->op(), along, false)->bind_one({x});
  };

  const int64_t pieces = ceil_divide(length, piece);
  const Array whole = padded(turned(lax::convert_element_type(in[0], dtype)), {.high = pieces * piece - length});
  Shape cut = shape;
  cut[axis] = piece;
  cut.insert(cut.begin() + axis, pieces);
  const Array within = run_along(axis + 1, lax::reshape(whole, cut));
  const Array totals = lax::slice_in_dim(within, piece - 1, piece, 1, axis + 1);
  const Array before = run_along(axis, padded(totals, {.low = 1, .high = -1}));
  const Array result = lax::reshape(Elementwise::of(running->op()).bind_one({within, before}), whole.shape());
  return Arrays{lax::convert_element_type(turned(lax::slice_in_dim(result, 0, length, 1, axis)), in[0].dtype())};
}

}  // namespace

GraphPtr prepare_for_gpu(const GraphPtr& graph) {
  GraphPtr formed = form_attention(graph);
  const auto may_change = [](const Node& node) {
    return is_index_check(*node.op) || node.op->as<Cumulative>() != nullptr || node.op->as<Projection>() != nullptr ||
           node.op->as<AttentionPrimitive>() != nullptr;
  };
  if (std::none_of(formed->nodes().begin(), formed->nodes().end(), may_change)) return formed;
  return rewrite(*formed, {expand_projections, expand_narrow_attention, reduce_checks, cut_long_runs});
}

// A user's own operation may have any name.
bool is_index_check(const Primitive& op) { return op.name() == "check" && op.as<HostOperation>() == nullptr; }

}  // namespace lisse::gpu
