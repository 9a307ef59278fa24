#include "loops/builder.h"

#include <cstring>
#include <utility>

#include "base/hash.h"
#include "loops/structural.h"

namespace lisse {
namespace {

SmallVector<int64_t, 4> bits_of(const void* element, DType dtype) {
  SmallVector<int64_t, 4> bits((itemsize(dtype) + 7) / 8, 0);
  std::memcpy(bits.data(), element, itemsize(dtype));
  return bits;
}

DType result_dtype(ScalarOp op, DType operand) {
  switch (op) {
    case ScalarOp::kEq:
    case ScalarOp::kNe:
    case ScalarOp::kLt:
    case ScalarOp::kLe: return bool_;
    case ScalarOp::kReal:
    case ScalarOp::kImag: return operand == DType::key ? uint32 : real_dtype(operand);
    case ScalarOp::kComplex: return operand == uint32 ? DType::key : complex_dtype(operand);
    default: return operand;
  }
}

}  // namespace

DType Expr::dtype() const { return loops->nodes()[id].dtype; }

Expr Operand::load_broadcast(const Index& at) const {
  Index own(at.end() - type_->ndim(), at.end());
  for (size_t axis = 0; axis < own.size(); ++axis) {
    if (type_->shape[axis] == 1) own[axis] = own[axis].loops->index(0);
  }
  return load(own);
}

Expr LoopBuilder::axis(int number, int64_t extent) {
  return intern({.kind = ExprKind::kAxis, .slot = number}, Range{0, extent - 1});
}

Expr LoopBuilder::part() { return intern({.kind = ExprKind::kPart}); }

Expr LoopBuilder::index(int64_t value) {
  return intern({.kind = ExprKind::kAffine, .numbers = {value}}, Range{value, value});
}

Expr LoopBuilder::literal(const Scalar& value, DType dtype) {
  int64_t element[2] = {};
  value.store(dtype, element);
  return intern({.kind = ExprKind::kLiteral, .dtype = dtype, .numbers = bits_of(element, dtype)});
}

Expr LoopBuilder::constant(const void* element, DType dtype) {
  ExprNode node{.kind = ExprKind::kLiteral, .dtype = dtype, .numbers = bits_of(element, dtype)};
  if (is_structural(Scalar::load(dtype, element))) return intern(std::move(node));
  // Never shared: two parameters that are equal only by chance must not change the kernel.
  node.kind = ExprKind::kParameter;
  return append(std::move(node));
}

Expr LoopBuilder::apply(ScalarOp op, Span<Expr> operands) {
  return apply(op, operands, result_dtype(op, operands.back().dtype()));
}

Expr LoopBuilder::apply(ScalarOp op, Span<Expr> operands, DType result) {
  if (op == ScalarOp::kReal || op == ScalarOp::kImag) {
    const ExprNode& pair = nodes_[operands[0].id];
    if (pair.kind == ExprKind::kScalar && pair.op == ScalarOp::kComplex) {
      return {this, pair.operands[op == ScalarOp::kReal ? 0 : 1]};
    }
  }
  ExprNode node{.kind = ExprKind::kScalar, .dtype = result, .op = op};
  for (const Expr operand : operands) node.operands.push_back(operand.id);
  return intern(std::move(node));
}

Expr LoopBuilder::convert(Expr x, DType dtype) {
  if (x.dtype() == dtype) return x;
  const std::optional<Range> range = ranges_[x.id];
  if (!range || !is_integer(dtype) || !Scalar(range->low).fits(dtype) || !Scalar(range->high).fits(dtype)) {
    return apply(ScalarOp::kConvert, {x}, dtype);
  }
  // No value changes, so an index that was narrowed can be taken back, and stays a strided offset.
  const ExprNode& node = nodes_[x.id];
  if (node.kind == ExprKind::kScalar && node.op == ScalarOp::kConvert) return convert({this, node.operands[0]}, dtype);
  return intern({.kind = ExprKind::kScalar, .dtype = dtype, .op = ScalarOp::kConvert, .operands = {x.id}}, range);
}

Expr LoopBuilder::select(Expr condition, Expr on_true, Expr on_false) {
  if (const std::optional<bool> truth = known_truth(condition)) return *truth ? on_true : on_false;
  return apply(ScalarOp::kSelect, {condition, on_true, on_false});
}

Expr LoopBuilder::both(Expr a, Expr b) {
  if (a.is_null() || a == b) return b;
  if (const std::optional<bool> truth = known_truth(a)) return *truth ? b : a;
  if (const std::optional<bool> truth = known_truth(b)) return *truth ? a : b;
  return apply(ScalarOp::kAnd, {a, b});
}

Expr LoopBuilder::row_reduce(ScalarOp op, Expr x) {
  return intern({.kind = ExprKind::kRowReduce, .dtype = x.dtype(), .op = op, .operands = {x.id}});
}

Expr LoopBuilder::running(ScalarOp op, Expr x, Expr restart) {
  ExprNode node{.kind = ExprKind::kRunning, .dtype = x.dtype(), .op = op, .operands = {x.id}};
  if (!restart.is_null()) node.operands.push_back(restart.id);
  return intern(std::move(node));
}

Expr LoopBuilder::within(Expr index, int64_t begin, int64_t end) {
  const std::optional<Range> range = ranges_[index.id];
  if (begin >= end || (range && (range->high < begin || range->low >= end))) return literal(false, bool_);
  Expr inside = literal(true, bool_);
  if (!range || range->low < begin) inside = apply(ScalarOp::kLe, {this->index(begin), index});
  if (!range || range->high >= end) inside = both(inside, apply(ScalarOp::kLt, {index, this->index(end)}));
  return inside;
}

Expr LoopBuilder::clamp(Expr index, int64_t low, int64_t high) {
  const std::optional<Range> range = ranges_[index.id];
  if (range && range->low >= low && range->high <= high) return index;
  if (low == high) return this->index(low);
  const Expr raised = apply(ScalarOp::kMax, {index, this->index(low)});
  return intern({.kind = ExprKind::kScalar, .op = ScalarOp::kMin, .operands = {raised.id, this->index(high).id}},
                Range{low, high});
}

Expr LoopBuilder::load(int buffer, DType dtype, Expr offset) {
  ExprNode node{.kind = ExprKind::kLoad, .dtype = dtype, .slot = buffer, .operands = {offset.id}};
  if (!guard_.is_null()) {
    const std::optional<bool> truth = known_truth(guard_);
    if (truth == false) return literal(0, dtype);
    if (!truth) node.operands.push_back(guard_.id);
  }
  return intern(std::move(node));
}

Expr LoopBuilder::guarded(Expr condition, const std::function<Expr()>& compute) {
  const Expr outer = std::exchange(guard_, both(guard_, condition));
  const Expr value = compute();
  guard_ = outer;
  return value;
}

Expr LoopBuilder::intern(ExprNode node, std::optional<Range> range) {
  size_t hash =
      static_cast<size_t>(node.kind) | static_cast<size_t>(node.op) << 8 | static_cast<size_t>(node.slot) << 16;
  for (const ExprId operand : node.operands) hash = hash_combine(hash, operand);
  for (const int64_t number : node.numbers) hash = hash_combine(hash, number);
  const ExprId known = by_hash_.find(hash, [&](ExprId id) { return nodes_[id] == node; });
  if (known != IdTable::kNone) return {this, known};
  const Expr made = append(std::move(node), range);
  by_hash_.insert(hash, made.id);
  return made;
}

Expr LoopBuilder::append(ExprNode node, std::optional<Range> range) {
  if (nodes_.empty()) {
    constexpr size_t kUsualNodes = 64;
    nodes_.reserve(kUsualNodes);
    ranges_.reserve(kUsualNodes);
  }
  nodes_.push_back(std::move(node));
  ranges_.push_back(range);
  return {this, static_cast<ExprId>(nodes_.size() - 1)};
}

std::optional<bool> LoopBuilder::known_truth(Expr condition) const {
  const ExprNode& node = nodes_[condition.id];
  if (node.kind != ExprKind::kLiteral) return std::nullopt;
  return node.numbers[0] != 0;
}

}  // namespace lisse
