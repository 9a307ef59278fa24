#include "export/onnx/writer.h"

#include <algorithm>

#include "export/onnx/builder.h"
#include "export/portable.h"
#include "ir/constant.h"
#include "primitives/dot.h"
#include "primitives/elementwise.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"
#include "primitives/views.h"
#include "primitives/windows.h"
#include "transforms/control/primitives.h"

namespace lisse::exporting {
namespace {

using enum ScalarOp;

// The first with operators on bits, and with scatters that keep an extreme.
constexpr int64_t kOpset = 18, kIrVersion = 8;

// Its name holds it in the dtype of holder_of.
struct Value {
  Name name;
  ArrayType type;
};
using Values = std::vector<Value>;

std::vector<int64_t> listed(const Ints& values) { return {values.begin(), values.end()}; }
ArrayType held_type(const ArrayType& type) { return {holder_of(type.dtype), unpaired(type).shape}; }

Names names_of(Span<Value> values) {
  Names names;
  for (const Value& value : values) names.push_back(value.name);
  return names;
}

std::vector<ArrayType> held_types(Types types) {
  std::vector<ArrayType> held;
  for (const ArrayType& type : types) held.push_back(held_type(type));
  return held;
}

const char* operator_for(ScalarOp op, DType dtype) {
  static const auto& kOperators = *new std::map<ScalarOp, const char*>{
      {kNeg, "Neg"},        {kAbs, "Abs"},        {kSign, "Sign"},     {kFloor, "Floor"},      {kCeil, "Ceil"},
      {kRound, "Round"},    {kSqrt, "Sqrt"},      {kExp, "Exp"},       {kLog, "Log"},          {kSin, "Sin"},
      {kCos, "Cos"},        {kTan, "Tan"},        {kAsin, "Asin"},     {kAcos, "Acos"},        {kAtan, "Atan"},
      {kSinh, "Sinh"},      {kCosh, "Cosh"},      {kTanh, "Tanh"},     {kAsinh, "Asinh"},      {kAcosh, "Acosh"},
      {kAtanh, "Atanh"},    {kErf, "Erf"},        {kAdd, "Add"},       {kSub, "Sub"},          {kMul, "Mul"},
      {kDiv, "Div"},        {kPow, "Pow"},        {kMax, "Max"},       {kMin, "Min"},          {kEq, "Equal"},
      {kLt, "Less"},        {kLe, "LessOrEqual"}, {kSelect, "Where"},  {kLogistic, "Sigmoid"}, {kNot, "BitwiseNot"},
      {kAnd, "BitwiseAnd"}, {kOr, "BitwiseOr"},   {kXor, "BitwiseXor"}};
  const auto found = kOperators.find(op);
  if (found == kOperators.end()) refuse(name_of(op), Target::kOnnx);
  constexpr std::string_view kPrefix = "Bitwise";
  return found->second + (dtype == bool_ && std::string_view(found->second).starts_with(kPrefix) ? kPrefix.size() : 0);
}

class Writer {
 public:
  explicit Writer(OnnxBuilder& out) : out_(out) {}

  // Between a dtype and the one that holds it.
  Name held(const Name& x, DType dtype) {
    return unpaired({dtype}).dtype == holder_of(dtype) ? x : out_.cast(x, holder_of(dtype));
  }
  Name released(const Name& x, DType dtype) {
    const DType own = unpaired({dtype}).dtype;
    return own == holder_of(dtype) ? x : out_.cast(x, own);
  }

  Names write(const Graph& graph, const Names& arguments) {
    Names names(graph.value_count()), results;
    for (size_t i = 0; i < arguments.size(); ++i) names[graph.inputs()[i]] = arguments[i];
    for (const Node& node : graph.nodes()) {
      Values in;
      for (const ValueId input : node.inputs) in.push_back({names[input], graph.type(input)});
      for (const ValueId output : node.outputs) {
        for (const Dim size : graph.type(output).shape) out_.rely_on(size);
      }
      const Names made = write(*node.op, in, graph.types(node.outputs));
      for (size_t i = 0; i < made.size(); ++i) names[node.outputs[i]] = made[i];
    }
    for (const ValueId output : graph.outputs()) results.push_back(names[output]);
    return results;
  }

 private:
  Names write(const Primitive& op, const Values& in, Types results) {
    if (const auto* cond = op.as<Cond>()) return choose(*cond, in, results);
    if (const auto* loop = op.as<While>()) return repeat(*loop, in);
    if (const auto* scan = op.as<Scan>()) return walk(*scan, in, results);
    if (op.name() == "key_words") return {half(in[0], 0), half(in[0], 1)};
    return {write_one(op, in, results[0])};
  }

  Name write_one(const Primitive& op, const Values& in, const ArrayType& result) {
    const std::string_view name = op.name();
    const Attributes a = op.attributes();
    if (name == "complex" || name == "make_keys") return pair(in, result.shape);
    if (name == "real" || name == "imag") return half(in[0], name == "real" ? 0 : 1);
    if (const std::optional<ScalarOp> scalar = scalar_op_of(op)) return elementwise(*scalar, in, result.dtype);
    if (name == "constant") return held(out_.constant(a.array("value")), result.dtype);
    if (name == "size_value") return out_.scalar(a.shape("size")[0]);
    if (name == "convert") return convert(in[0].name, in[0].type.dtype, result.dtype);
    if (name == "iota") return iota(result, a.integer("axis"));
    if (name == "broadcast") return broadcast(in[0], a.ints("axes"), result.shape);
    if (name == "reshape") return out_.reshape(in[0].name, in[0].type.shape, result.shape);
    if (name == "transpose") return out_.transpose(in[0].name, a.ints("order"));
    if (name == "reverse") return reversed(in[0].name, a.ints("axes"));
    if (name == "slice") return slice(in[0], a.shape("starts"), result.shape, a.ints("strides"));
    if (name == "concatenate") return out_.add("Concat", names_of(in), {{"axis", a.integer("axis")}});
    if (name == "pad")
      return out_.add("Pad", {in[0].name, out_.sizes(joined(a.shape("low"), a.shape("high"))), in[1].name});
    if (name == "gather") return gather(in[0], in[1], result.shape);
    if (const auto* scatter = op.as<Scatter>()) return this->scatter(*scatter, in);
    if (const auto* reduce = op.as<Reduce>()) return reduction(*reduce, in[0]);
    if (const auto* dot = op.as<DotGeneral>()) return wrapped(product(*dot, in, result.shape), result.dtype);
    if (name == "cumulative")
      return wrapped(
          out_.add("CumSum", {in[0].name, out_.scalar(a.integer("axis"))}, {{"reverse", a.integer("reverse")}}),
          result.dtype);
    if (name == "conv") return convolution(a, in, result.shape);
    if (name == "sort_order") return sort_order(in);
    if (name == "fft") return fourier(in[0], a.text("type") == "ifft");
    refuse(name, Target::kOnnx);
  }

  // ---- Elements

  // Drops the bits or digits that the holder has and the dtype hasn't.
  Name wrapped(const Name& x, DType dtype) {
    if (dtype == holder_of(dtype) || dtype == uint64) return x;
    if (!is_unsigned(dtype)) return held(released(x, dtype), dtype);
    return out_.add("BitwiseAnd", {x, out_.constant(Array::scalar(Scalar::highest(dtype), {holder_of(dtype)}))});
  }

  // An int64 that is ordered as the uint64 in it is.
  Name in_signed_order(const Name& x) {
    return out_.add("BitwiseXor", {x, out_.constant(Array::scalar(INT64_MIN, {int64}))});
  }

  Name convert(Name x, DType from, DType to) {
    if ((from == uint64 && is_floating(to)) || (to == uint64 && is_floating(from))) {
      x = out_.cast(x, uint64);
      return wrapped(out_.cast(x, holder_of(to)), to);
    }
    return wrapped(holder_of(from) == holder_of(to) ? x : out_.cast(x, holder_of(to)), to);
  }

  Name elementwise(ScalarOp op, const Values& in, DType result) {
    const DType dtype = in.back().type.dtype;
    Names names = names_of(in);
    const bool shifts = op == kShiftLeft || op == kShiftRightLogical;
    if (shifts || (op == kDiv && dtype == uint64)) {
      const DType bits = unsigned_dtype(itemsize(dtype));
      for (Name& name : names) name = out_.cast(dtype == bits ? name : convert(name, dtype, bits), uint64);
      std::vector<proto::Attribute> direction;
      if (shifts) direction.push_back({"direction", op == kShiftLeft ? "LEFT" : "RIGHT"});
      const Name wide = out_.add(shifts ? "BitShift" : "Div", names, direction);
      return wrapped(out_.cast(wide, holder_of(dtype)), dtype);
    }
    if (op == kRem) return wrapped(out_.add("Mod", names, {{"fmod", int64_t{1}}}), dtype);
    if (dtype == uint64 && (op == kLt || op == kLe)) {
      for (Name& name : names) name = in_signed_order(name);
    }
    const Name made = out_.add(operator_for(op, dtype), names);
    return op == kSelect || op == kAnd || op == kOr || op == kXor ? made : wrapped(made, result);
  }

  Name pair(const Values& halves, const Shape& shape) {
    Names names;
    for (const Value& each : halves) {
      const Name whole = broadcast(each, axis_range(std::ssize(shape) - each.type.ndim(), std::ssize(shape)), shape);
      names.push_back(out_.reshape(whole, shape, joined(shape, {1})));
    }
    return out_.add("Concat", names, {{"axis", int64_t{-1}}});
  }

  Name half(const Value& pairs, int64_t which) {
    return out_.add("Gather", {pairs.name, out_.scalar(which)}, {{"axis", int64_t{-1}}});
  }

  // ---- Movement

  Name broadcast(const Value& x, const Axes& axes, const Shape& shape) {
    Shape aligned(shape.size(), 1);
    for (size_t i = 0; i < axes.size(); ++i) aligned[axes[i]] = x.type.shape[i];
    const Name same_rank = out_.reshape(x.name, x.type.shape, aligned);
    return aligned == shape ? same_rank : out_.add("Expand", {same_rank, out_.sizes(shape)});
  }

  Name iota(const ArrayType& type, int64_t axis) {
    const Name range = out_.add("Range", {out_.scalar(0), out_.scalar(type.shape[axis]), out_.scalar(1)});
    return broadcast({convert(range, int64, type.dtype), {type.dtype, {type.shape[axis]}}}, {axis}, type.shape);
  }

  Name reversed(const Name& x, const Axes& axes) {
    const Name back = out_.sizes(Ints(axes.size(), -1));
    return out_.add("Slice", {x, back, out_.constant(Array::from_vector(std::vector<int64_t>(axes.size(), INT64_MIN))),
                              out_.sizes(axes), back});
  }

  Name slice(const Value& x, const Shape& starts, const Shape& sizes, const Ints& strides) {
    Axes axes;
    Shape ends;
    for (int64_t axis = 0; axis < x.type.ndim(); ++axis) {
      if (sizes[axis] == x.type.shape[axis] && starts[axis] == 0) continue;
      axes.push_back(axis);
      ends.push_back(starts[axis] + sizes[axis] * strides[axis]);
    }
    if (axes.empty()) return x.name;
    return out_.add("Slice", {x.name, out_.sizes(pick(starts, axes)), out_.sizes(ends), out_.sizes(axes),
                              out_.sizes(pick(strides, axes))});
  }

  Name gather(const Value& table, const Value& rows, const Shape& result) {
    Shape taken = result;
    taken.erase(taken.begin() + rows.type.ndim());
    return out_.reshape(out_.add("Gather", {table.name, rows.name}), taken, result);
  }

  // ScatterND would need no index for each element, but a runtime may let its updates race.
  Name scatter(const Scatter& op, const Values& in) {
    Shape shape = in[1].type.shape;
    shape.erase(shape.begin() + 1);
    const DType dtype = in[0].type.dtype;
    const bool flips = dtype == uint64 && (op.combine() == kMin || op.combine() == kMax);
    const auto ordered = [&](const Name& x) { return flips ? in_signed_order(x) : x; };
    const Name written = out_.add(
        "ScatterElements",
        {ordered(in[0].name), broadcast(in[2], {0}, shape), ordered(out_.reshape(in[1].name, in[1].type.shape, shape))},
        {{"reduction", std::string(op.combine() ? name_of(*op.combine()) : "none")}});
    return op.combine() ? wrapped(ordered(written), dtype) : written;
  }

  // ---- Larger operations

  Name reduction(const Reduce& op, const Value& x) {
    const char* type = op.op() == kAdd   ? "ReduceSum"
                       : op.op() == kMul ? "ReduceProd"
                       : op.op() == kMax ? "ReduceMax"
                                         : "ReduceMin";
    return op.axes().empty() ? x.name : out_.add(type, {x.name, out_.sizes(op.axes())}, {{"keepdims", int64_t{0}}});
  }

  Name product(const DotGeneral& op, const Values& in, const Shape& result) {
    Names matrices;
    Shape shape;
    for (const int operand : {0, 1}) {
      const Shape& own = in[operand].type.shape;
      const auto [batch, free, contracting] = op.side(operand, std::ssize(own));
      const Axes &rows = operand == 0 ? free : contracting, &columns = operand == 0 ? contracting : free;
      const Axes order = joined(batch, joined(rows, columns));
      const Shape stack = joined(pick(own, batch), {element_count(pick(own, rows)), element_count(pick(own, columns))});
      matrices.push_back(out_.reshape(out_.transpose(in[operand].name, order), pick(own, order), stack));
      if (operand == 0) shape = stack;
      shape.back() = stack.back();
    }
    return out_.reshape(out_.add("MatMul", matrices), shape, result);
  }

  Name convolution(const Attributes& a, const Values& in, const Shape& result) {
    const auto merged = [](Shape shape, int64_t axis) {
      shape[axis] = shape[axis] * shape[axis + 1];
      shape.erase(shape.begin() + axis + 1);
      return shape;
    };
    const Shape &input = in[0].type.shape, &kernel = in[1].type.shape;
    const Name convolved = out_.add(
        "Conv",
        {out_.reshape(in[0].name, input, merged(input, 1)), out_.reshape(in[1].name, kernel, merged(kernel, 0))},
        {{"group", input[1].value()},
         {"strides", listed(a.ints("strides"))},
         {"dilations", listed(a.ints("kernel_dilation"))},
         {"pads", listed(joined(a.ints("low"), a.ints("high")))}});
    return out_.reshape(convolved, merged(result, 1), result);
  }

  // TopK is stable, so sorting by each key in turn, from the least, sorts by all.
  Name sort_order(const Values& keys) {
    const auto in_order = [&](const Name& x, const Name& order) {
      return order.empty() ? x : out_.add("GatherElements", {x, order}, {{"axis", int64_t{-1}}});
    };
    Name order;
    for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
      const Name next = out_.add_many(
          "TopK", {in_order(in_signed_order(key->name), order), out_.sizes(Shape{key->type.shape.back()})},
          {{"largest", int64_t{0}}}, 2)[1];
      order = order.empty() ? next : in_order(order, next);
    }
    return order;
  }

  Name fourier(const Value& x, bool is_inverse) {
    const Shape &shape = x.type.shape, whole = unpaired(x.type).shape;
    const Shape rows{element_count({shape.begin(), shape.end() - 1}), shape.back(), 2};
    return out_.reshape(out_.add("DFT", {out_.reshape(x.name, whole, rows)}, {{"inverse", int64_t{is_inverse}}}), rows,
                        whole);
  }

  // ---- Control flow. An inner graph reads what doesn't change from the graph round it.

  // By halves, so that many branches nest only a little.
  Names choose_among(Span<GraphPtr> branches, int64_t first, const Name& index, const Names& operands, Types results) {
    if (branches.size() == 1) return write(*branches[0], operands);
    const int64_t lower = std::ssize(branches) / 2;
    const auto part = [&](Span<GraphPtr> some, int64_t start) {
      return out_.subgraph({}, held_types(results),
                           [&] { return choose_among(some, start, index, operands, results); });
    };
    const Name is_lower = out_.add("Less", {index, out_.scalar(first + lower)});
    return out_.add_many("If", {is_lower},
                         {{"then_branch", part(branches.first(lower), first)},
                          {"else_branch", part(branches.from(lower), first + lower)}},
                         results.size());
  }

  Names choose(const Cond& op, const Values& in, Types results) {
    return choose_among(op.branches(), 0, out_.cast(in[0].name, int64), names_of(Span(in).from(1)), results);
  }

  // `step` is given the number of the trip, and the constants followed by the carry. It returns whether to go on, and
  // then the body's results.
  Names loop(const Loop& op, const Values& in, const Name& trips, const Name& starts,
             const std::function<Names(const Name& trip, const Name& goes_on, Names operands)>& step) {
    std::vector<proto::ValueInfo> inputs{info_of(out_.new_name(), {int64}), info_of(out_.new_name(), {bool_})};
    Names operands = names_of(Span(in).first(op.consts())), arguments{trips, starts};
    for (const Value& carry : Span(in).from(op.consts()).first(op.carries())) {
      arguments.push_back(carry.name);
      operands.push_back(out_.new_name());
      inputs.push_back(info_of(operands.back(), held_type(carry.type)));
    }
    std::vector<ArrayType> results = held_types(op.body()->types(op.body()->outputs()));
    results.insert(results.begin(), {bool_});
    const auto body = out_.subgraph(inputs, results, [&] { return step(inputs[0].name, inputs[1].name, operands); });
    return out_.add_many("Loop", arguments, {{"body", body}}, results.size() - 1);
  }

  Names repeat(const While& op, const Values& in) {
    return loop(op, in, "", write(*op.test(), names_of(in))[0], [&](const Name&, const Name&, Names operands) {
      Names next = write(*op.body(), operands);
      std::ranges::copy(next, operands.begin() + static_cast<int64_t>(op.consts()));
      next.insert(next.begin(), write(*op.test(), operands)[0]);
      return next;
    });
  }

  Names walk(const Scan& op, const Values& in, Types results) {
    const auto step = [&](const Name& trip, const Name& goes_on, Names operands) {
      const Name at = op.reverse() ? out_.add("Sub", {out_.scalar(op.length() - 1), trip}) : trip;
      for (const Value& xs : Span(in).from(operands.size())) operands.push_back(out_.add("Gather", {xs.name, at}));
      Names next = write(*op.body(), operands);
      next.insert(next.begin(), goes_on);
      return next;
    };
    Names names = loop(op, in, out_.scalar(op.length()), out_.constant(Array::scalar(true, {bool_})), step);
    for (size_t i = op.carries(); i < names.size(); ++i) {
      // After no trips, a runtime doesn't know the other sizes.
      if (is_at_least(op.length(), 1) != true)
        names[i] = out_.add("Reshape", {names[i], out_.sizes(unpaired(results[i]).shape)}, {{"allowzero", int64_t{1}}});
      if (op.reverse()) names[i] = reversed(names[i], {0});
    }
    return names;
  }

  OnnxBuilder& out_;
};

// Each differs from those taken, and from the builder's own.
std::vector<proto::ValueInfo> interface_of(const std::vector<std::string>& names, Types types, std::set<Name>& taken) {
  std::vector<proto::ValueInfo> values;
  for (size_t i = 0; i < names.size(); ++i) {
    Name name = names[i].empty() || names[i][0] == '/' ? "_" + names[i] : names[i];
    while (!taken.insert(name).second) name += '_';
    values.push_back(info_of(name, unpaired(types[i])));
  }
  return values;
}

}  // namespace

proto::Model to_onnx(const Exported::State& exported) {
  const Signature& signature = exported.signature;
  if (exported.out_avals.empty()) refuse(fmt::format("{}, which returns no array,", exported.name), Target::kOnnx);
  std::set<Name> taken;
  std::vector<proto::ValueInfo> inputs = interface_of(signature.names(), signature.types(), taken),
                                outputs = interface_of(exported.out_names, exported.out_avals, taken);
  Names names;
  for (const proto::ValueInfo& input : inputs) names.push_back(input.name);
  OnnxBuilder builder(signature, names);
  Writer writer(builder);
  for (size_t i = 0; i < names.size(); ++i) names[i] = writer.held(names[i], signature.types()[i].dtype);
  names = writer.write(*portable(*exported.graph, Target::kOnnx), names);
  for (size_t i = 0; i < names.size(); ++i) names[i] = writer.released(names[i], exported.out_avals[i].dtype);
  proto::Model model{.ir_version = kIrVersion,
                     .opsets = {{"", kOpset}},
                     .graph = builder.finish(std::move(inputs), names, std::move(outputs)),
                     .producer_name = "lisse"};
  model.graph.name = exported.name.empty() ? "function" : exported.name;
  return model;
}

}  // namespace lisse::exporting
