// An exported function as the text of an MLIR module, in the generic form, whose syntax is the same for every
// operation.
#include <algorithm>
#include <cctype>

#include "export/exported.h"
#include "export/portable.h"
#include "export/storable.h"
#include "ir/stored.h"
#include "primitives/dot.h"
#include "primitives/elementwise.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"
#include "primitives/windows.h"
#include "transforms/control/primitives.h"
#include "transforms/masks.h"

namespace lisse::exporting {
namespace {

using enum ScalarOp;

// A key has a last axis of its two words.
struct Value {
  std::string name;
  ArrayType type;
};
using Values = std::vector<Value>;
using Region = std::string;

std::string numbers(const Ints& values) {
  return join(values, ", ", [](int64_t value) { return std::to_string(value); });
}
std::string array_of(const Ints& values) {
  return values.empty() ? "array<i64>" : "array<i64: " + numbers(values) + ">";
}

std::string element_text(DType dtype) {
  if (dtype == DType::key) return "2xui32";
  if (is_complex(dtype)) return "complex<" + element_text(real_dtype(dtype)) + ">";
  if (is_integer(dtype)) return fmt::format("{}i{}", is_unsigned(dtype) ? "u" : "", 8 * itemsize(dtype));
  return dtype == bool_ ? "i1" : dtype == bfloat16 ? "bf16" : fmt::format("f{}", 8 * itemsize(dtype));
}

std::string type_text(const ArrayType& type) {
  return fmt::format("tensor<{}{}>", join(type.shape, "", [](Dim size) { return to_string(size) + "x"; }),
                     element_text(type.dtype));
}

std::string names_text(Span<Value> values) {
  return join(values, ", ", [](const Value& value) { return value.name; });
}
std::string types_text(Span<Value> values) {
  return join(values, ", ", [](const Value& value) { return type_text(value.type); });
}
std::string parameters_text(Span<Value> values) {
  return join(values, ", ", [](const Value& value) { return value.name + ": " + type_text(value.type); });
}

std::string operation_for(ScalarOp op) {
  switch (op) {
    case kNeg: return "stablehlo.negate";
    case kRound: return "stablehlo.round_nearest_even";
    case kExp: return "stablehlo.exponential";
    case kExpm1: return "stablehlo.exponential_minus_one";
    case kLog1p: return "stablehlo.log_plus_one";
    case kSin: return "stablehlo.sine";
    case kCos: return "stablehlo.cosine";
    case kPopulationCount: return "stablehlo.popcnt";
    case kClz: return "stablehlo.count_leading_zeros";
    case kSub: return "stablehlo.subtract";
    case kMul: return "stablehlo.multiply";
    case kDiv: return "stablehlo.divide";
    case kRem: return "stablehlo.remainder";
    case kPow: return "stablehlo.power";
    case kMax: return "stablehlo.maximum";
    case kMin: return "stablehlo.minimum";
    default: break;
  }
  // These are in StableHLO's companion dialect.
  constexpr ScalarOp kComposite[] = {kAsin, kAcos, kAtan, kSinh, kCosh, kAsinh, kAcosh, kAtanh, kErf, kErfc, kErfInv};
  return fmt::format("{}.{}", std::ranges::count(kComposite, op) > 0 ? "chlo" : "stablehlo", name_of(op));
}

// A TPU would otherwise multiply float32 as bfloat16.
constexpr const char* kFullPrecision =
    "precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]";

class StableHloWriter {
 public:
  std::string module(const Graph& graph, std::string name) {
    std::ranges::replace_if(name, [](unsigned char letter) { return letter > 127 || std::isalnum(letter) == 0; }, '_');
    const Values arguments = new_values(input_types(graph)), results = write(graph, arguments);
    add_many("func.return", results, {});
    return fmt::format("module @jit_{} {{\n  func.func public @main({}) -> ({}) {{\n{}  }}\n}}\n", name,
                       parameters_text(arguments), types_text(results), text_);
  }

 private:
  Values new_values(Types types) {
    Values values;
    for (const ArrayType& type : types) values.push_back({"%" + std::to_string(next_value_++), type});
    return values;
  }

  Values add_many(const std::string& operation, const Values& operands, Types types, const std::string& attributes = "",
                  Span<Region> regions = {}) {
    const Values results = new_values(types);
    text_ += fmt::format("{}{}{}\"{}\"({})", indent_, names_text(results), results.empty() ? "" : " = ", operation,
                         names_text(operands));
    if (!regions.empty()) text_ += " (" + join(regions, ", ", [](const Region& region) { return region; }) + ")";
    if (!attributes.empty()) text_.append(" {").append(attributes).append("}");
    text_ += fmt::format(" : ({}) -> ({})\n", types_text(operands), types_text(results));
    return results;
  }

  Value add(const char* operation, const Values& operands, const ArrayType& type, const std::string& attributes = "",
            Span<Region> regions = {}) {
    return add_many(std::string("stablehlo.") + operation, operands, {type}, attributes, regions)[0];
  }

  Region region(Types parameters, const std::function<Values(const Values&)>& body) {
    const Values arguments = new_values(parameters);
    std::string outer = std::exchange(
        text_, arguments.empty() ? "{\n" : fmt::format("{{\n{}^bb0({}):\n", indent_, parameters_text(arguments)));
    indent_ += "  ";
    add_many("stablehlo.return", body(arguments), {});
    indent_.resize(indent_.size() - 2);
    return std::exchange(text_, std::move(outer)) + indent_ + "}";
  }

  Values write(const Graph& graph, const Values& arguments) {
    Values values(graph.value_count()), results;
    for (size_t i = 0; i < arguments.size(); ++i) values[graph.inputs()[i]] = arguments[i];
    for (const Node& node : graph.nodes()) {
      Values in;
      for (const ValueId input : node.inputs) in.push_back(values[input]);
      const Values made = write(*node.op, in, graph.types(node.outputs));
      for (size_t i = 0; i < made.size(); ++i) values[node.outputs[i]] = made[i];
    }
    for (const ValueId output : graph.outputs()) results.push_back(values[output]);
    return results;
  }

  Values write(const Primitive& op, const Values& in, Types results) {
    if (const auto* cond = op.as<Cond>()) {
      std::vector<Region> branches;
      for (const GraphPtr& branch : cond->branches())
        branches.push_back(region({}, [&](const Values&) { return write(*branch, {in.begin() + 1, in.end()}); }));
      // StableHLO takes the last branch for an index below zero.
      const Value index = elementwise(kMax, {convert(in[0], int32), constant(Array::scalar(0, {int32}))}, {int32});
      return add_many("stablehlo.case", {index}, results, "", branches);
    }
    if (const auto* loop = op.as<While>()) {
      const Values consts = Span(in).first(loop->consts()).to_vector();
      const auto part = [&](const Graph& graph) {
        return region(results, [&](const Values& carry) { return write(graph, concatenated(consts, carry)); });
      };
      return add_many("stablehlo.while", Span(in).from(consts.size()).to_vector(), results, "",
                      {part(*loop->test()), part(*loop->body())});
    }
    if (op.name() != "key_words") return {write_one(op, in, results[0])};
    const Shape& shape = in[0].type.shape;
    const auto word = [&](int64_t which) {
      const Value column =
          slice(in[0], joined(Ints(shape.size(), 0), {which}), Ints(shape.size() + 1, 1), {uint32, joined(shape, {1})});
      return reshape(column, shape);
    };
    return {word(0), word(1)};
  }

  Value write_one(const Primitive& op, const Values& in, const ArrayType& result) {
    const std::string_view name = op.name();
    const Attributes a = op.attributes();
    if (const std::optional<ScalarOp> scalar = scalar_op_of(op)) return elementwise(*scalar, in, result);
    if (name == "constant") return constant(a.array("value"));
    if (name == "convert") return convert(in[0], result.dtype);
    if (name == "bitcast") return add("bitcast_convert", in, result);
    if (name == "make_keys")
      return {stack({broadcast(in[0], result.shape), broadcast(in[1], result.shape)}).name, result};
    if (name == "iota") return iota(result, a.integer("axis"));
    if (name == "broadcast")
      return add("broadcast_in_dim", in, result, "broadcast_dimensions = " + array_of(a.ints("axes")));
    if (name == "reshape") return reshape(in[0], result.shape);
    if (name == "transpose") return add("transpose", in, result, "permutation = " + array_of(a.ints("order")));
    if (name == "reverse") return add("reverse", in, result, "dimensions = " + array_of(a.ints("axes")));
    if (name == "slice") return slice(in[0], a.ints("starts"), a.ints("strides"), result);
    if (name == "concatenate")
      return add("concatenate", in, result, fmt::format("dimension = {} : i64", a.integer("axis")));
    if (name == "pad") {
      return add("pad", in, result,
                 fmt::format("edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}",
                             array_of(a.ints("low")), array_of(a.ints("high")), array_of(a.ints("interior"))));
    }
    if (const auto* gather = op.as<Gather>()) return this->gather(gather->windows(), in, result);
    if (const auto* scatter = op.as<Scatter>()) return this->scatter(*scatter, in);
    if (const auto* reduce = op.as<Reduce>()) {
      const Value start = constant(Array::scalar(identity_of(reduce->op(), result.dtype), {result.dtype}));
      return add("reduce", {in[0], start}, result, "dimensions = " + array_of(reduce->axes()),
                 {combiner(reduce->op(), result.dtype)});
    }
    if (const auto* dot = op.as<DotGeneral>()) return product(dot->dimensions(), in, result);
    if (name == "conv") return convolution(a, in, result);
    if (name == "sort_order") return sort_order(in, result);
    if (name != "fft") refuse(name, Target::kStableHlo);
    std::string type = a.text("type");
    std::ranges::transform(type, type.begin(), [](unsigned char letter) { return std::toupper(letter); });
    return add(
        "fft", in, result,
        fmt::format("fft_type = #stablehlo<fft_type {}>, fft_length = {}", type, array_of({a.integer("length")})));
  }

  // The bytes in hexadecimal. How those of truth values are packed has changed between versions of MLIR.
  Value constant(const Array& value) {
    const ArrayType type{value.dtype() == bool_ ? uint8 : value.dtype(), value.shape()};
    const Span<uint8_t> bytes(reinterpret_cast<const uint8_t*>(buffer_of(value).data()), type.nbytes());
    std::string text = bytes.empty() ? "value = dense<" : "value = dense<\"0x";
    for (const uint8_t byte : bytes) text.append({"0123456789ABCDEF"[byte >> 4], "0123456789ABCDEF"[byte & 15]});
    text += (bytes.empty() ? "> : " : "\"> : ") + type_text(type);
    return convert(add("constant", {}, type, text), value.dtype());
  }

  Value convert(const Value& x, DType dtype) {
    return x.type.dtype == dtype ? x : add("convert", {x}, {dtype, x.type.shape});
  }
  Value reshape(const Value& x, const Shape& shape) { return add("reshape", {x}, {x.type.dtype, shape}); }
  Value iota(const ArrayType& type, int64_t axis) {
    return add("iota", {}, type, fmt::format("iota_dimension = {} : i64", axis));
  }

  Value broadcast(const Value& x, const Shape& shape) {
    if (x.type.shape == shape) return x;
    const Axes axes = axis_range(std::ssize(shape) - x.type.ndim(), std::ssize(shape));
    return add("broadcast_in_dim", {x}, {x.type.dtype, shape}, "broadcast_dimensions = " + array_of(axes));
  }

  Value elementwise(ScalarOp op, Values in, const ArrayType& result) {
    for (Value& x : in) x = broadcast(x, result.shape);
    if (op < kEq || op > kLe) return add_many(operation_for(op), in, {result})[0];
    const char* direction = op == kEq ? "EQ" : op == kNe ? "NE" : op == kLt ? "LT" : "LE";
    return add("compare", in, result,
               fmt::format("comparison_direction = #stablehlo<comparison_direction {}>", direction));
  }

  Value slice(const Value& x, const Ints& starts, const Ints& strides, const ArrayType& result) {
    Ints limits;
    for (size_t axis = 0; axis < starts.size(); ++axis)
      limits.push_back(starts[axis] + (result.shape[axis].value() - 1) * strides[axis] + 1);
    return add("slice", {x}, result,
               fmt::format("start_indices = {}, limit_indices = {}, strides = {}", array_of(starts), array_of(limits),
                           array_of(strides)));
  }

  // Along a new last axis.
  Value stack(Values pieces) {
    const ArrayType type = pieces[0].type;
    for (Value& piece : pieces) piece = reshape(piece, joined(type.shape, {1}));
    return add("concatenate", pieces, {type.dtype, joined(type.shape, {std::ssize(pieces)})},
               fmt::format("dimension = {} : i64", type.ndim()));
  }

  Value indices(Values starts) {
    const bool are_narrow = std::ranges::all_of(starts, [](const Value& start) { return start.type.dtype == int32; });
    for (Value& start : starts) start = convert(start, are_narrow ? int32 : int64);
    return stack(starts);
  }

  // The second of two scalars, or the two combined.
  Region combiner(std::optional<ScalarOp> op, DType dtype) {
    return region({{dtype}, {dtype}},
                  [&](const Values& x) { return Values{op ? elementwise(*op, x, {dtype}) : x[1]}; });
  }

  Value gather(const Windows& windows, const Values& in, const ArrayType& result) {
    const int64_t given = in[1].type.ndim();
    const Ints sizes =
        joined(Ints(windows.batch_axes, 1), static_sizes({result.shape.begin() + given, result.shape.end()}));
    return add(
        "gather", {in[0], indices({in.begin() + 1, in.end()})}, result,
        fmt::format(
            "dimension_numbers = #stablehlo.gather<offset_dims = [{0}], operand_batching_dims = [{1}], "
            "start_indices_batching_dims = [{1}], start_index_map = [{2}], index_vector_dim = {3}>, slice_sizes = {4}",
            numbers(axis_range(given, result.ndim())), numbers(axis_range(0, windows.batch_axes)),
            numbers(windows.axes), given, array_of(sizes)));
  }

  Value scatter(const Scatter& op, const Values& in) {
    const int64_t given = in[2].type.ndim();
    return add(
        "scatter", {in[0], indices({in.begin() + 2, in.end()}), in[1]}, in[0].type,
        fmt::format(
            "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [{0}], input_batching_dims = [{1}], "
            "scatter_indices_batching_dims = [{1}], scatter_dims_to_operand_dims = [{2}], index_vector_dim = {3}>",
            numbers(axis_range(given, in[1].type.ndim())), numbers(axis_range(0, op.windows().batch_axes)),
            numbers(op.windows().axes), given),
        {combiner(op.combine(), in[0].type.dtype)});
  }

  Value product(const lax::DotDimensions& axes, const Values& in, const ArrayType& result) {
    return add(
        "dot_general", in, result,
        fmt::format(
            "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [{}], rhs_batching_dimensions = [{}], "
            "lhs_contracting_dimensions = [{}], rhs_contracting_dimensions = [{}]>, {}",
            numbers(axes.lhs_batch), numbers(axes.rhs_batch), numbers(axes.lhs_contracting),
            numbers(axes.rhs_contracting), kFullPrecision));
  }

  Value convolution(const Attributes& a, const Values& in, const ArrayType& result) {
    const auto merged = [](Shape shape, int64_t axis) {
      shape[axis] = shape[axis] * shape[axis + 1];
      shape.erase(shape.begin() + axis + 1);
      return shape;
    };
    const Ints low = a.ints("low"), high = a.ints("high"), spatial = axis_range(0, std::ssize(low));
    const Value convolved = add(
        "convolution", {reshape(in[0], merged(in[0].type.shape, 1)), reshape(in[1], merged(in[1].type.shape, 0))},
        {result.dtype, merged(result.shape, 1)},
        fmt::format("dimension_numbers = #stablehlo.conv<[b, f, {0}]x[o, i, {0}]->[b, f, {0}]>, window_strides = {1}, "
                    "padding = dense<[{2}]> : tensor<{3}x2xi64>, lhs_dilation = {4}, rhs_dilation = {5}, "
                    "feature_group_count = {6} : i64, batch_group_count = 1 : i64, {7}",
                    numbers(spatial), array_of(a.ints("strides")),
                    join(spatial, ", ", [&](int64_t d) { return fmt::format("[{}, {}]", low[d], high[d]); }),
                    low.size(), array_of(a.ints("input_dilation")), array_of(a.ints("kernel_dilation")),
                    result.shape[1], kFullPrecision));
    return reshape(convolved, result.shape);
  }

  Value sort_order(const Values& keys, const ArrayType& result) {
    std::vector<ArrayType> types(keys.size(), keys[0].type), scalars(2 * keys.size(), {uint64});
    types.push_back(result);
    scalars.insert(scalars.end(), 2, {int64});
    const Region precedes = region(scalars, [&](const Values& x) {
      const auto on_key = [&](ScalarOp op, size_t key) {
        return elementwise(op, {x[2 * key], x[2 * key + 1]}, {bool_});
      };
      Value verdict = on_key(kLt, keys.size() - 1);
      for (size_t key = keys.size() - 1; key-- > 0;)
        verdict = elementwise(kSelect, {on_key(kEq, key), verdict, on_key(kLt, key)}, {bool_});
      return Values{verdict};
    });
    const int64_t last = result.ndim() - 1;
    return add_many("stablehlo.sort", concatenated(keys, {iota(result, last)}), types,
                    fmt::format("dimension = {} : i64, is_stable = true", last), {precedes})
        .back();
  }

  std::string text_, indent_ = "    ";
  int64_t next_value_ = 0;
};

}  // namespace
}  // namespace lisse::exporting

std::string lisse::Exported::mlir_module(const std::map<std::string, int64_t>& sizes) const {
  using namespace exporting;
  const Signature& signature = state_->signature;
  const GraphPtr graph = with_sizes(*state_->graph, signature.solve(signature.types_for(sizes)));
  return StableHloWriter().module(*portable(*graph, Target::kStableHlo), state_->name);
}
