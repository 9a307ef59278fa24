// Arithmetic on the small integer tensors that shapes are made of. It needs no kernel, and it keeps names.
#include <algorithm>
#include <unordered_map>

#include "base/symbolic.h"
#include "onnx/operator.h"

namespace lisse::onnx {
namespace {

using MaybeDim = std::optional<Dim>;

MaybeDim truth(std::optional<bool> holds, bool wanted) {
  return holds ? MaybeDim(*holds == wanted ? 1 : 0) : MaybeDim();
}

MaybeDim equal(Dim a, Dim b) {
  if (a == b) return 1;
  return is_at_least(a, b) == false || is_at_least(b, a) == false ? MaybeDim(0) : MaybeDim();
}

// Div rounds toward zero, and Mod has two kinds, so the rounding of sizes serves only where nothing is negative.
bool divides_plainly(Dim a, Dim b) { return is_at_least(a, 0) == true && is_at_least(b, 1) == true; }
MaybeDim quotient(Dim a, Dim b) { return divides_plainly(a, b) ? MaybeDim(floor_div(a, b)) : MaybeDim(); }
MaybeDim remainder(Dim a, Dim b) { return divides_plainly(a, b) ? MaybeDim(floor_mod(a, b)) : MaybeDim(); }

struct Binary {
  MaybeDim (*apply)(Dim, Dim);
  bool compares = false;
};

const Binary* find_binary(std::string_view name) {
  static const auto& table = *new std::unordered_map<std::string_view, Binary>{
      {"Add", {[](Dim a, Dim b) -> MaybeDim { return a + b; }}},
      {"Sub", {[](Dim a, Dim b) -> MaybeDim { return a - b; }}},
      {"Mul", {[](Dim a, Dim b) -> MaybeDim { return a * b; }}},
      {"Div", {quotient}},
      {"Mod", {remainder}},
      {"Max", {[](Dim a, Dim b) -> MaybeDim { return max_size(a, b); }}},
      {"Min", {[](Dim a, Dim b) -> MaybeDim { return min_size(a, b); }}},
      {"Equal", {equal, true}},
      {"GreaterOrEqual", {[](Dim a, Dim b) { return truth(is_at_least(a, b), true); }, true}},
      {"LessOrEqual", {[](Dim a, Dim b) { return truth(is_at_least(b, a), true); }, true}},
      {"Less", {[](Dim a, Dim b) { return truth(is_at_least(a, b), false); }, true}},
      {"Greater", {[](Dim a, Dim b) { return truth(is_at_least(b, a), false); }, true}},
  };
  const auto found = table.find(name);
  return found != table.end() ? &found->second : nullptr;
}

// Scalars and vectors of sizes.
struct Operand {
  ArrayType type;
  Dims elements;

  Dim operator[](size_t i) const { return elements[elements.size() == 1 ? 0 : i]; }
};
using Operands = std::vector<Operand>;
using MaybeValue = std::optional<Value>;

MaybeValue fold_binary(const Binary& op, const Operand& a, const Operand& b) {
  const Shape shape = broadcast_shapes(a.type.shape, b.type.shape);
  Dims results;
  for (int64_t i = 0; i < element_count(shape).value(); ++i) {
    const MaybeDim result = op.apply(a[i], b[i]);
    if (!result || (op.apply == quotient && is_floating(a.type.dtype) && *result * b[i] != a[i])) return {};
    results.push_back(*result);
  }
  return Value::of_sizes({op.compares ? bool_ : a.type.dtype, shape}, std::move(results));
}

MaybeValue fold_gather(const Operand& data, const Operand& indices) {
  const int64_t count = std::ssize(data.elements);
  Dims results;
  for (const Dim index : indices.elements) {
    if (!index.is_static() || index.value() < -count || index.value() >= count) return {};
    results.push_back(data.elements[(index.value() + count) % count]);
  }
  return Value::of_sizes({data.type.dtype, indices.type.shape}, std::move(results));
}

MaybeValue fold_concat(const Operands& pieces) {
  Dims results;
  for (const Operand& piece : pieces) {
    if (piece.type.ndim() != 1 || piece.type.dtype != pieces[0].type.dtype) return {};
    results.insert(results.end(), piece.elements.begin(), piece.elements.end());
  }
  const ArrayType type{pieces[0].type.dtype, {std::ssize(results)}};
  return Value::of_sizes(type, std::move(results));
}

MaybeValue fold_unary(const Use& use, const Operand& x) {
  const std::string_view name = use.name();
  Dims results = x.elements;
  if (name == "Cast" || name == "CastLike") {
    const DType dtype = name == "Cast" ? use.dtype("to") : use.value(1).type().dtype;
    if (dtype == int64 || dtype == int32 || dtype == float32 || dtype == float64)
      return Value::of_sizes({dtype, x.type.shape}, results);
  } else if (name == "Neg" || name == "Abs") {
    for (Dim& size : results) size = name == "Neg" ? 0 - size : max_size(size, 0 - size);
    return Value::of_sizes(x.type, results);
  } else if (name == "Floor" || name == "Ceil") {
    return Value::of_sizes(x.type, results);
  } else if ((name == "ReduceProd" || name == "ReduceSum") && x.type.ndim() == 1 && !use.flag("noop_with_empty_axes")) {
    use.axes("axes", 1, 1);
    Dim total = name == "ReduceProd" ? 1 : 0;
    for (const Dim size : results) total = name == "ReduceProd" ? total * size : total + size;
    return Value::of_sizes({x.type.dtype, Shape(use.flag("keepdims", true) ? 1 : 0, 1)}, {total});
  }
  return {};
}

MaybeValue fold_operands(const Use& use, const Operands& in) {
  const std::string_view name = use.name();
  if (const Binary* op = find_binary(name)) {
    return in.size() == 2 && in[0].type.dtype == in[1].type.dtype ? fold_binary(*op, in[0], in[1]) : MaybeValue();
  }
  if (name != "Gather" && name != "Concat") return fold_unary(use, in[0]);
  if (in[0].type.ndim() != 1 || use.axis(in[0].type, 0) != 0) return {};
  return name == "Concat" ? fold_concat(in) : in.size() == 2 ? fold_gather(in[0], in[1]) : MaybeValue();
}

}  // namespace

std::optional<Values> fold_sizes(const Use& use) {
  const Span<Value> inputs =
      Span(use.inputs()).first(std::min(use.inputs().size(), use.name() == "CastLike" ? 1 : SIZE_MAX));
  // Exporters scale sizes as floats. Only names are worth following there, since floats round.
  const bool has_names = std::ranges::any_of(inputs, &Value::is_symbolic);
  Operands operands;
  for (const Value& input : inputs) {
    std::optional<Dims> elements = input.sizes();
    if (!elements || input.type().ndim() > 1 || (input.type().dtype != int64 && !has_names)) return {};
    operands.push_back({input.type(), std::move(*elements)});
  }
  try {
    const MaybeValue result = operands.empty() ? MaybeValue() : fold_operands(use, operands);
    return result ? std::optional(Values{*result}) : std::nullopt;
  } catch (const Error&) {
    // A result that overflows is left to the operator, as is the wording of any fault.
    return {};
  }
}

}  // namespace lisse::onnx
