#include <algorithm>
#include <cmath>

#include "compiler/simplify/outer_products.h"
#include "compiler/simplify/passes.h"
#include "compiler/simplify/products.h"
#include "compiler/simplify/rewrite.h"
#include "ir/stored.h"
#include "primitives/assemble.h"
#include "primitives/dot.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"
#include "primitives/sliding.h"
#include "primitives/views.h"

namespace lisse {
namespace {

using enum ScalarOp;
using Rewritten = std::optional<Arrays>;

// A kernel tests every piece of a concatenation at every element, so beyond this many they are copied one by one.
constexpr size_t kMostFusedPieces = 6;

Rewritten just(Array result) { return Arrays{std::move(result)}; }
ArrayType result_type(const Primitive& op, Inputs in) { return op.infer(types_of(in))[0]; }
bool is_empty(const Array& x) { return x.shape().contains(0); }

bool is_literal(const Array& x, double value) {
  if (x.is_tracer() || x.ndim() != 0) return false;
  const Scalar number = x.item();
  return number.real() == value && number.imag() == 0 && !std::signbit(number.real());
}

Rewritten drop_empty(Rewriter& /*graph*/, const Primitive& op, Inputs in) {
  const bool may_make_empty = in.empty() || op.lowering() == Lowering::kView || op.lowering() == Lowering::kPointwise;
  const bool takes_empty = std::any_of(in.begin(), in.end(), is_empty);
  if (op.has_effect() || (!takes_empty && (!may_make_empty || scalar_op_of(op)))) return std::nullopt;
  const std::vector<ArrayType> types = op.infer(types_of(in));
  if (std::all_of(types.begin(), types.end(), [](const ArrayType& type) { return type.shape.contains(0); })) {
    Arrays results;
    for (const ArrayType& type : types) results.push_back(stored_array(type, Buffer(0)));
    return results;
  }
  if (op.lowering() == Lowering::kUpdate) return just(in[0]);
  if (op.lowering() == Lowering::kContraction) return just(zeros_of(types[0]));
  if (const auto* reduce = op.as<Reduce>()) {
    return just(lax::full(types[0].shape, identity_of(reduce->op(), types[0].dtype), types[0].dtype));
  }
  return std::nullopt;
}

// Only scalars are folded: a large constant would cost memory for as long as the program lives.
Rewritten fold_constants(Rewriter& /*graph*/, const Primitive& op, Inputs in) {
  const auto is_scalar_constant = [](const Array& x) { return !x.is_tracer() && x.ndim() == 0; };
  if (op.lowering() != Lowering::kPointwise || in.empty() || !std::all_of(in.begin(), in.end(), is_scalar_constant)) {
    return std::nullopt;
  }
  const TraceScope scope(eager_trace());
  return op.bind(in);
}

// Whatever leaves the elements where they are is a reshape, and a reshape of a reshape is one.
Rewritten merge_reshapes(Rewriter& graph, const Primitive& op, Inputs in) {
  if (in.size() != 1) return std::nullopt;
  if (const auto* reshape = op.as<Reshape>()) {
    if (graph.made_by<Reshape>(in[0]) == nullptr) return std::nullopt;
    return just(lax::reshape(graph.operand_of(in[0]), reshape->shape()));
  }
  if (!op.keeps_layout({in[0].type()})) return std::nullopt;
  const ArrayType type = result_type(op, in);
  return type.dtype == in[0].dtype() ? just(lax::reshape(in[0], type.shape)) : std::nullopt;
}

// The transpose of a product is the product with its operands exchanged, which writes its result contiguously.
Rewritten merge_transposes(Rewriter& graph, const Primitive& op, Inputs in) {
  const auto* outer = op.as<Transpose>();
  if (outer == nullptr) return std::nullopt;
  if (const auto* inner = graph.made_by<Transpose>(in[0])) {
    return just(lax::transpose(graph.operand_of(in[0]), pick(inner->order(), outer->order())));
  }
  const auto* dot = graph.made_by<DotGeneral>(in[0]);
  if (dot == nullptr || graph.is_shared(in[0])) return std::nullopt;
  const lax::DotDimensions& d = dot->dimensions();
  const Array lhs = graph.operand_of(in[0], 0), rhs = graph.operand_of(in[0], 1);
  if (graph.made_by<Slide>(lhs) != nullptr) return std::nullopt;  // only an lhs reads windows in place
  const auto batch = static_cast<int64_t>(d.lhs_batch.size());
  const int64_t first_column = lhs.ndim() - static_cast<int64_t>(d.lhs_contracting.size());
  const Axes exchanged = joined(axis_range(first_column, in[0].ndim()), axis_range(batch, first_column));
  if (outer->order() != joined(axis_range(0, batch), exchanged)) return std::nullopt;
  return just(lax::dot_general(rhs, lhs, {d.rhs_contracting, d.lhs_contracting, d.rhs_batch, d.lhs_batch}));
}

// f(broadcast(x)) is broadcast(f(x)), and has fewer elements to compute.
Rewritten sink_broadcasts(Rewriter& graph, const Primitive& op, Inputs in) {
  const auto is_broadcast = [&](const Array& x) { return graph.made_by<Broadcast>(x) != nullptr; };
  if ((op.as<Elementwise>() == nullptr && op.as<Convert>() == nullptr) ||
      std::none_of(in.begin(), in.end(), is_broadcast)) {
    return std::nullopt;
  }
  Arrays operands = in.to_vector();
  for (Array& operand : operands) {
    const auto* broadcast = graph.made_by<Broadcast>(operand);
    if (broadcast == nullptr) continue;
    operand = graph.operand_of(operand);
    if (operand.ndim() == 0) continue;
    Shape aligned(broadcast->shape().size(), 1);
    for (int64_t axis = 0; axis < operand.ndim(); ++axis) aligned[broadcast->axes()[axis]] = operand.shape()[axis];
    operand = lax::reshape(operand, aligned);
  }
  return just(broadcast_to_shape(op.bind_one(operands), result_type(op, in).shape));
}

// x * 0, x - x and a float's x + 0 are missing on purpose: each changes a NaN, an infinity or the sign of a zero.
Rewritten apply_identities(Rewriter& graph, const Primitive& op, Inputs in) {
  const std::optional<ScalarOp> scalar = scalar_op_of(op);
  if (!scalar) return std::nullopt;
  const auto* inner = graph.made_by<Elementwise>(in[0]);
  if (scalar == kMul && is_literal(in[0], 1)) return just(in[1]);
  if ((scalar == kMul || scalar == kDiv) && is_literal(in[1], 1)) return just(in[0]);
  if ((scalar == kSub || (scalar == kAdd && is_integer(in[0].dtype()))) && is_literal(in[1], 0)) return just(in[0]);
  if (scalar == kNeg && inner != nullptr && inner->op() == kNeg) return just(graph.operand_of(in[0]));
  if ((scalar == kReal || scalar == kImag) && inner != nullptr && inner->op() == kComplex) {
    return just(broadcast_to_shape(graph.operand_of(in[0], scalar == kReal ? 0 : 1), in[0].shape()));
  }
  return std::nullopt;
}

// A reduction walks memory in order: through a transpose it reduces the original, and axes that aren't adjacent go
// one run at a time, innermost first.
Rewritten order_reductions(Rewriter& graph, const Primitive& op, Inputs in) {
  if (const auto* running = op.as<Cumulative>(); running != nullptr && in[0].shape()[running->axis()] == 1)
    return just(in[0]);
  const auto* reduce = op.as<Reduce>();
  if (reduce == nullptr) return std::nullopt;
  const Array& x = in[0];
  const Axes& axes = reduce->axes();
  const Axes kept = other_axes(axes, x.ndim());
  if (element_count(pick(x.shape(), axes)) == 1) return just(lax::squeeze(x, axes));
  if (const auto* transpose = graph.made_by<Transpose>(x)) {
    const Axes sources = pick(transpose->order(), kept), in_memory = sorted(sources);
    Axes order;
    for (const int64_t source : sources) order.push_back(in_memory.index_of(source));
    return just(lax::transpose(reduce_by(reduce->op(), graph.operand_of(x), pick(transpose->order(), axes)), order));
  }
  for (size_t i = axes.size() - 1; i > 0; --i) {
    if (element_count(pick(x.shape(), axis_range(axes[i - 1] + 1, axes[i]))) == 1) continue;
    const Array inner = reduce_by(reduce->op(), x, {axes.begin() + i, axes.end()});
    return just(reduce_by(reduce->op(), inner, {axes.begin(), axes.begin() + i}));
  }
  return std::nullopt;
}

// The sum of matrix * vector, in the matrix's own order of axes. The vector's free axes have size 1.
Array matrix_vector(Rewriter& graph, Array matrix, DotGeneral::Side own, const Array& vector,
                    const DotGeneral::Side& other) {
  if (const auto* transpose = graph.made_by<Transpose>(matrix)) {
    const Axes& order = transpose->order();
    own = {pick(order, own.batch), pick(order, own.free), pick(order, own.contracting)};
    matrix = graph.operand_of(matrix);
  }
  // Each axis of the vector goes where its partner is in the matrix.
  const Axes places = joined(own.batch, own.contracting), paired = joined(other.batch, other.contracting);
  Axes order;
  for (const int64_t place : sorted(places)) order.push_back(paired[places.index_of(place)]);
  const Array aligned = lax::reshape(lax::transpose(vector, joined(order, other.free)), pick(vector.shape(), order));
  const Array sums =
      lax::reduce_sum(matrix * lax::broadcast_in_dim(aligned, matrix.shape(), sorted(places)), own.contracting);
  const Axes kept = other_axes(own.contracting, matrix.ndim());
  Axes wanted;
  for (const int64_t axis : joined(own.batch, own.free)) wanted.push_back(kept.index_of(axis));
  return lax::transpose(sums, wanted);
}

// A product with one row, one column or a depth of 1 can't fill a register tile. As a multiply and a sum it runs at
// the speed of memory, and fuses with its neighbours.
Rewritten unfold_thin_products(Rewriter& graph, const Primitive& op, Inputs in) {
  const auto* dot = op.as<DotGeneral>();
  if (dot == nullptr) return std::nullopt;
  const DotGeneral::Side lhs = dot->side(0, in[0].ndim()), rhs = dot->side(1, in[1].ndim());
  const Shape batch = pick(in[0].shape(), lhs.batch), rows = pick(in[0].shape(), lhs.free),
              columns = pick(in[1].shape(), rhs.free);
  const Shape shape = joined(joined(batch, rows), columns);
  if (element_count(columns) == 1) return just(lax::reshape(matrix_vector(graph, in[0], lhs, in[1], rhs), shape));
  if (element_count(rows) == 1) return just(lax::reshape(matrix_vector(graph, in[1], rhs, in[0], lhs), shape));
  if (element_count(pick(in[0].shape(), lhs.contracting)) != 1) return std::nullopt;
  const auto aligned = [&](const Array& x, const DotGeneral::Side& side, const Shape& free) {
    return lax::reshape(lax::transpose(x, joined(joined(side.batch, side.free), side.contracting)),
                        joined(batch, free));
  };
  return just(aligned(in[0], lhs, joined(rows, Shape(columns.size(), 1))) *
              aligned(in[1], rhs, joined(Shape(rows.size(), 1), columns)));
}

// The pieces that are padded with zeros along one axis and added up to make x, each with its start along that axis.
bool find_padded_pieces(Rewriter& graph, const Array& x, const Shape& shape, int64_t& axis,
                        std::vector<std::pair<int64_t, Array>>& pieces, size_t depth = 1) {
  const Node* node = graph.producer(x);
  if (node == nullptr || depth > kMostFusedPieces || x.shape() != shape) return false;
  if (scalar_op_of(*node->op) == kAdd) {
    return find_padded_pieces(graph, graph.operand_of(x, 1), shape, axis, pieces, depth + 1) &&
           find_padded_pieces(graph, graph.operand_of(x, 0), shape, axis, pieces, depth + 1);
  }
  if (node->op->name() != "pad" || !is_literal(graph.operand_of(x, 1), 0)) return false;
  const Attributes padding = node->op->attributes();
  const Ints low = padding.ints("low"), high = padding.ints("high"), interior = padding.ints("interior");
  int64_t padded = 0;
  for (int64_t i = 0; i < x.ndim(); ++i) {
    if (low[i] == 0 && high[i] == 0 && interior[i] == 0) continue;
    if (low[i] < 0 || high[i] < 0 || interior[i] != 0 || (axis >= 0 && axis != i)) return false;
    axis = i;
    ++padded;
  }
  if (padded > 0) pieces.emplace_back(low[axis], graph.operand_of(x));
  return padded > 0;
}

// The gradient of a split adds up its pieces, each padded to the whole. That is their concatenation, but for a -0.
Rewritten join_padded_pieces(Rewriter& graph, const Primitive& op, Inputs in) {
  if (scalar_op_of(op) != kAdd) return std::nullopt;
  const Shape& shape = in[0].shape();
  int64_t axis = -1, end = 0;
  std::vector<std::pair<int64_t, Array>> found;
  if (!find_padded_pieces(graph, in[1], shape, axis, found) || !find_padded_pieces(graph, in[0], shape, axis, found))
    return std::nullopt;
  std::sort(found.begin(), found.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  for (const auto& [start, piece] : found) end = start == end ? end + piece.shape()[axis].value() : -1;
  if (shape[axis] != end) return std::nullopt;
  Arrays pieces;
  for (const auto& [start, piece] : found) pieces.push_back(piece + Array::scalar(0, piece.type().element()));
  return just(lax::concatenate(pieces, axis));
}

// A row of a few elements leaves most of a vector idle, so a long sum down such columns takes many rows at a time.
Rewritten widen_narrow_columns(Rewriter& /*graph*/, const Primitive& op, Inputs in) {
  constexpr int64_t kMostColumns = 7, kLeastRows = 1 << 14, kRowsTogether = 64;
  const auto* reduce = op.as<Reduce>();
  if (reduce == nullptr || reduce->axes() != axis_range(0, std::ssize(reduce->axes()))) return std::nullopt;
  const Shape result = result_type(op, in).shape;
  const int64_t columns = element_count(result).value(), rows = in[0].size().value() / columns;
  if (columns == 1 || columns > kMostColumns || rows < kLeastRows) return std::nullopt;
  const auto down = [&](const Array& x, int64_t width) {
    return reduce_by(reduce->op(), lax::reshape(x, {x.size().value() / width, width}), {0});
  };
  const Array all = lax::reshape(in[0], {rows, columns});
  const int64_t whole = rows - rows % kRowsTogether;
  Array total = down(down(lax::slice_in_dim(all, 0, whole, 1, 0), kRowsTogether * columns), columns);
  if (whole < rows)
    total = Elementwise::of(reduce->op()).bind_one({total, down(lax::slice_in_dim(all, whole, rows, 1, 0), columns)});
  return just(lax::reshape(total, result));
}

Rewritten limit_concatenations(Rewriter& /*graph*/, const Primitive& op, Inputs in) {
  const auto* concatenate = op.as<Concatenate>();
  if (concatenate == nullptr) return std::nullopt;
  const int64_t axis = concatenate->axis();
  Arrays pieces = in.to_vector();
  if (std::erase_if(pieces, is_empty) > 0) return just(lax::concatenate(pieces, axis));
  if (pieces.size() <= kMostFusedPieces) return std::nullopt;
  Array whole = zeros_of(result_type(op, in));
  int64_t start = 0;
  for (const Array& piece : pieces) {
    whole = scatter(whole, {Array::scalar(start, {int64})}, piece, {{axis}, {piece.shape()[axis]}});
    start += piece.shape()[axis].value();
  }
  return just(whole);
}

}  // namespace

GraphPtr simplify_algebra(const GraphPtr& graph) {
  return rewrite(*graph,
                 {drop_empty, merge_reshapes, merge_transposes, sink_broadcasts, apply_identities, fold_constants,
                  contract_outer_products, order_reductions, widen_narrow_columns, unfold_thin_products,
                  split_deep_products, convert_before_sliding, join_padded_pieces, limit_concatenations});
}

}  // namespace lisse
