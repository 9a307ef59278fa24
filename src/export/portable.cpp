#include "export/portable.h"

#include <algorithm>
#include <cmath>

#include "base/symbolic.h"
#include "compiler/simplify/passes.h"
#include "export/vocabulary.h"
#include "lisse/control_flow.h"
#include "numpy/common.h"
#include "primitives/elementwise.h"
#include "primitives/random_bits.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"
#include "primitives/sizes.h"
#include "primitives/sliding.h"
#include "primitives/windows.h"
#include "transforms/attention/attention.h"
#include "transforms/control/primitives.h"
#include "transforms/masks.h"

namespace lisse::exporting {
namespace {

using enum ScalarOp;

bool is_among(std::string_view name, Span<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

// ---- Operations in terms of others

// The arithmetic that a pointwise primitive gives its kernels, on whole arrays.
Arrays by_own_lowering(const Primitive& op, Inputs in) {
  LoopBuilder loops;
  std::vector<ArrayType> scalars;
  for (const Array& x : in) scalars.push_back({x.dtype()});
  std::vector<Operand> operands;
  for (int i = 0; i < std::ssize(in); ++i)
    operands.emplace_back(scalars[i], [&, i](const Index&) { return loops.load(i, scalars[i].dtype, loops.index(0)); });
  const std::vector<ArrayType> types = op.infer(types_of(in));
  std::vector<Expr> roots;
  for (int i = 0; i < std::ssize(types); ++i) roots.push_back(op.lower(loops, operands, {}, i));

  Arrays values;
  for (const ExprNode& node : loops.nodes()) {
    Arrays own;
    for (size_t i = 0; node.kind == ExprKind::kScalar && i < node.operands.size(); ++i)
      own.push_back(values[node.operands[i]]);
    values.push_back(node.kind == ExprKind::kLoad      ? in[node.slot]
                     : node.kind == ExprKind::kLiteral ? Array::from_bytes({node.dtype}, node.numbers.data())
                     : node.kind != ExprKind::kScalar  ? Array()
                     : node.op == kConvert             ? cast(own[0], {node.dtype})
                                                       : Elementwise::of(node.op).bind_one(own));
  }
  Arrays results;
  for (size_t i = 0; i < types.size(); ++i) results.push_back(broadcast_to_shape(values[roots[i].id], types[i].shape));
  return results;
}

// For each place in a window, that element of every window.
Arrays window_places(const Array& x, int64_t axis, const Sliding& windows) {
  const Dim reach = window_span(window_count(x.dim(axis), windows.span(), windows.stride), windows.stride);
  Arrays places;
  for (int64_t start = 0; std::ssize(places) < windows.size; start += windows.dilation)
    places.push_back(lax::slice_in_dim(x, start, start + reach, windows.stride, axis));
  return places;
}

constexpr int64_t kMostSlicedPlaces = 16;

// slide(), for a size that may be symbolic.
Array plain_slide(const Array& x, int64_t axis, Dim size, int64_t stride, int64_t dilation) {
  const Shape places{size, window_count(x.dim(axis), window_span(size, dilation), stride)};
  if (size.is_static() && size.value() <= kMostSlicedPlaces) {
    Arrays slices = window_places(x, axis, {size.value(), stride, dilation});
    for (Array& slice : slices) slice = lax::expand_dims(slice, {axis});
    return lax::concatenate(slices, axis);
  }
  const Array starts =
      lax::broadcasted_iota(int64, places, 0) * dilation + lax::broadcasted_iota(int64, places, 1) * stride;
  const Array windows = lax::squeeze(gather(x, {starts}, {{axis}, {1}}), {axis + 2});
  return move_axis(move_axis(windows, 1, axis + 1), 0, axis);
}

Array plain_window_extreme(const Primitive& op, const Array& x) {
  const Attributes a = op.attributes();
  const Sliding windows{a.integer("size"), a.integer("stride"), a.integer("dilation")};
  if (windows.size > kMostSlicedPlaces) return op.as<WindowPrimitive>()->expand({x});
  Array extreme;
  for (const Array& place : window_places(x, a.integer("axis"), windows))
    extreme = extreme.is_null() ? place : (op.name() == "window_max" ? lax::max : lax::min)(extreme, place);
  return extreme;
}

std::optional<Array> plain_conv(const Primitive& op, Inputs in, Target target) {
  const Attributes a = op.attributes();
  const Ints strides = a.ints("strides"), dilations = a.ints("kernel_dilation"), ones(strides.size(), 1);
  const Shape &low = a.shape("low"), &high = a.shape("high");
  const DType dtype = in[0].dtype();
  const auto rank = std::ssize(strides);
  if (target == Target::kOnnx && is_half(dtype))
    return cast(op.bind_one({cast(in[0], {float32}), cast(in[1], {float32})}), {dtype});
  const bool is_native =
      rank > 0 && in[0].dim(1).is_static() && (target == Target::kOnnx ? dtype == float32 : is_floating(dtype));
  const bool only_pads =
      a.ints("input_dilation") == ones &&
      std::ranges::all_of(static_sizes(joined(low, high)), [](int64_t amount) { return amount >= 0; });
  if (is_native && (only_pads || target == Target::kStableHlo)) return std::nullopt;

  const Shape none(3, 0);
  Array x = pad_by(in[0], cast_like(0, in[0]), joined(none, low), joined(none, high),
                   joined(Ints(3, 0), shifted(a.ints("input_dilation"), -1)));
  if (is_native) return grouped_conv(x, in[1], {strides, Ints(rank, 0), Ints(rank, 0), ones, dilations});
  Axes summed{2};
  for (int64_t d = 0; d < rank; ++d) {
    summed.push_back(3 + 2 * d);
    x = plain_slide(x, summed.back(), in[1].dim(3 + d), strides[d], dilations[d]);
  }
  return move_axis(lax::dot_general(in[1], x, {axis_range(2, 3 + rank), summed, {0}, {1}}), 2, 0);
}

Array plain_cumulative(const Cumulative& op, const Array& x) {
  if (x.dim(op.axis()).is_static()) return op.by_doubling(x);
  const Array rows = move_axis(x, op.axis(), 0);
  const Array start =
      filled({rows.shape().begin() + 1, rows.shape().end()}, identity_of(op.op(), x.dtype()), x.type().element());
  const auto step = [&](const Arrays& in) { return Arrays(2, Elementwise::of(op.op()).bind_one(in)); };
  return move_axis(flat::scan(step, {start}, {rows}, {.reverse = op.reverse()})[1], 0, op.axis());
}

// Both formats divide an inverse transform by its length, and ONNX transforms only whole spectra.
std::optional<Array> plain_fft(const Primitive& op, const Array& x, Target target) {
  const Attributes a = op.attributes();
  const std::string& type = a.text("type");
  const int64_t length = a.integer("length"), roots = type[0] == 'i' ? 2 : 0, last = x.ndim() - 1;
  const auto transform = [&](const std::string& kind, const Array& operand) {
    return make_operation("fft", {{"type", kind}, {"length", length}, {"roots", roots}})->bind_one({operand});
  };
  if (a.integer("roots") != roots)
    return transform(type, x) *
           std::pow(static_cast<double>(length), 0.5 * static_cast<double>(roots - a.integer("roots")));
  if (target == Target::kStableHlo || !type.ends_with("rfft")) return std::nullopt;
  if (type == "rfft") return span_of(transform("fft", cast(x, {complex_dtype(x.dtype())})), last, 0, length / 2 + 1);
  const Array mirrored = lax::rev(lax::conj(span_of(x, last, 1, (length + 1) / 2)), {last});
  return lax::real(transform("ifft", lax::concatenate({x, mirrored}, last)));
}

Arrays scan_as_while(const Scan& scan, Inputs in) {
  const std::vector<ArrayType> results = scan.infer(types_of(in));
  const size_t consts = scan.consts(), carries = scan.carries();
  const int64_t length = scan.length().value();
  Arrays start = in.from(consts).first(carries).to_vector();
  for (const ArrayType& type : Span(results).from(carries)) start.push_back(filled(type.shape, 0, type.element()));
  if (length == 0) return start;
  start.push_back(Array::scalar(0, {index_dtype(length)}));
  const Windows row{{0}, {1}};
  const auto step = [&](const Arrays& state) {
    const Array at = scan.reverse() ? (length - 1) - state.back() : state.back();
    Arrays operands = concatenated(in.first(consts).to_vector(), Span(state).first(carries));
    for (const Array& xs : in.from(consts + carries)) operands.push_back(lax::squeeze(gather(xs, {at}, row), {0}));
    Arrays next = evaluate(*scan.body(), operands);
    for (size_t i = carries; i < next.size(); ++i)
      next[i] = scatter(state[i], {at}, lax::expand_dims(next[i], {0}), row);
    next.push_back(state.back() + 1);
    return next;
  };
  Arrays end = flat::while_loop([&](const Arrays& state) { return state.back() < length; }, step, start);
  end.pop_back();
  return end;
}

// Other runtimes often stumble on an array with no elements, so none is left as an operand of a computation.
std::optional<Arrays> without_empties(const Primitive& op, Inputs in) {
  const auto is_empty = [](const auto& x) { return x.size() == 0; };
  if (op.as<GraphPrimitive>() != nullptr || (op.name() == "broadcast" && in[0].ndim() == 0)) return std::nullopt;
  const std::vector<ArrayType> types = op.infer(types_of(in));
  const auto all_filled = [&](const ArrayLike& value) {
    Arrays results;
    for (const ArrayType& type : types) results.push_back(filled(type.shape, value, type.element()));
    return results;
  };
  if (std::ranges::all_of(types, [](const ArrayType& type) { return type.shape.contains(0); })) return all_filled(0);
  if (std::ranges::none_of(in, is_empty)) return std::nullopt;
  if (const auto* reduce = op.as<Reduce>()) return all_filled(identity_of(reduce->op(), in[0].dtype()));
  if (op.name() == "dot_general" || op.name() == "conv") return all_filled(0);
  if (op.name() == "scatter") return Arrays{in[0]};
  if (op.name() == "pad") return Arrays{lax::broadcast_in_dim(in[1], types[0].shape, axis_range(0, in[1].ndim()))};
  if (op.name() != "concatenate") return std::nullopt;
  Arrays pieces = in.to_vector();
  std::erase_if(pieces, is_empty);
  return Arrays{lax::concatenate(pieces, op.attributes().integer("axis"))};
}

Array computed_in(DType dtype, const Primitive& op, Inputs in) {
  Arrays operands;
  for (const Array& x : in) operands.push_back(cast(x, {dtype}));
  return cast(op.bind_one(operands), {in[0].dtype()});
}

std::optional<Array> plain_result(const Primitive& op, Inputs in, Target target) {
  const std::string_view name = op.name();
  if (name == "barrier" || name == "stop_gradient") return in[0];
  if (name == "window_max" || name == "window_min") return plain_window_extreme(op, in[0]);
  if (name == "conv") return plain_conv(op, in, target);
  if (name == "fft") return plain_fft(op, in[0], target);
  if (const auto* slide = op.as<Slide>())
    return plain_slide(in[0], slide->axis(), slide->windows().size, slide->windows().stride, slide->windows().dilation);
  if ((name == "reduce" || name == "cumulative") && is_half(in[0].dtype())) return computed_in(float32, op, in);
  if (name == "dot_general" && in[0].dtype() == bool_) return computed_in(int32, op, in);
  if (const auto* running = op.as<Cumulative>();
      running != nullptr && (target != Target::kOnnx || running->op() != kAdd))
    return plain_cumulative(*running, in[0]);
  if (name == "pad" && in[1].ndim() > 0) {
    const Array is_padding = op.bind_one({lax::full(in[0].shape(), false, bool_), Array::scalar(true, {bool_})});
    return lax::select(is_padding, lax::broadcast_in_dim(in[1], is_padding.shape(), axis_range(0, in[1].ndim())),
                       op.bind_one({in[0], filled({}, 0, in[0].type().element())}));
  }
  if (name == "square") return in[0] * in[0];
  if (name == "abs" && is_unsigned(in[0].dtype())) return in[0];
  if (name == "sign" && is_unsigned(in[0].dtype())) return cast_like(in[0] != 0, in[0]);
  if (name != "logaddexp") return std::nullopt;
  const Array gap = in[0] - in[1];  // NaN for equal infinities
  return lax::select(gap != gap, in[0] + in[1], lax::max(in[0], in[1]) + lax::log1p(lax::exp(-lax::abs(gap))));
}

std::optional<Arrays> plain_results(const Primitive& op, Inputs in, Target target) {
  if (op.name() == "check" || op.name() == "assert") return Arrays();
  if (const auto* inlined = op.as<InlinedPrimitive>()) return inlined->expand(in);
  if (std::optional<Arrays> results = without_empties(op, in)) return results;
  if (const auto* attention = op.as<AttentionPrimitive>()) return attention->expand(in);
  if (const auto* scan = op.as<Scan>(); scan != nullptr && target == Target::kStableHlo)
    return scan_as_while(*scan, in);
  if (is_among(op.name(), {"threefry2x32", "log_gamma", "inverse_power"})) return by_own_lowering(op, in);
  if (op.name() == "eig") refuse("eig", target);
  if (std::optional<Arrays> results = plain_linear_algebra(op, in)) return results;
  const std::optional<Array> result = plain_result(op, in, target);
  return result ? std::optional(Arrays{*result}) : std::nullopt;
}

// ---- Pairs: keys, and complex numbers where the format has none

WordPair halves_of(Translator& graph, const Array& pair) {
  const Node* node = graph.producer(pair);
  if (node != nullptr && is_among(node->op->name(), {"complex", "make_keys"})) {
    const Array first = graph.array_of(node->inputs[0]), second = graph.array_of(node->inputs[1]);
    return {broadcast_to_shape(first, pair.shape()), broadcast_to_shape(second, pair.shape())};
  }
  if (pair.dtype() != DType::key)
    return {graph.record(Elementwise::of(kReal), {pair})[0], graph.record(Elementwise::of(kImag), {pair})[0]};
  const Arrays words = graph.record(*make_operation("key_words", {}), {pair});
  return {words[0], words[1]};
}

std::optional<Arrays> by_halves(Translator& graph, const Primitive& op, Inputs in, Target target) {
  const auto is_pair = [&](const Array& x) {
    return x.dtype() == DType::key || (is_complex(x.dtype()) && target == Target::kOnnx);
  };
  if (std::ranges::none_of(in, is_pair) || op.name() == "fft") return std::nullopt;
  if (op.name() == "convert") return in.to_vector();
  Arrays first = in.to_vector(), second = first;
  for (size_t i = 0; i < in.size(); ++i) {
    if (!is_pair(in[i])) continue;
    const WordPair halves = halves_of(graph, in[i]);
    first[i] = halves.first;
    second[i] = halves.second;
  }
  if (op.name() == "key_words") return Arrays{first[0], second[0]};
  if (op.name() == "real" || op.name() == "imag") return op.name() == "real" ? first : second;
  if (const auto* scatter = op.as<Scatter>(); scatter != nullptr && !scatter->is_linear())
    refuse(fmt::format("a scatter of complex numbers by {}", name_of(*scatter->combine())), target);
  const Array a = op.bind_one(first), b = op.bind_one(second);
  if (op.name() == "eq" || op.name() == "ne") return Arrays{op.name() == "eq" ? a & b : a | b};
  return Arrays{a.dtype() == uint32 ? make_keys({a, b}) : lax::complex(a, b)};
}

std::optional<Arrays> native_results(Translator& graph, const Primitive& op, Inputs in, Target target) {
  if (op.as<ControlFlow>() != nullptr)
    return graph.record(*with_graphs(op, [&](const Graph& inner) { return portable(inner, target); }), in);
  if (op.name() == "convert" && op.as<Convert>()->to() == in[0].dtype()) return in.to_vector();
  if (std::optional<Arrays> results = by_halves(graph, op, in, target)) return results;
  if (std::optional<Arrays> results = plain_results(op, in, target)) return results;
  if (target != Target::kOnnx) return std::nullopt;
  std::optional<Array> result = onnx_arithmetic(graph, op, in);
  if (!result) result = onnx_movement(graph, op, in);
  return result ? std::optional(Arrays{*result}) : std::nullopt;
}

}  // namespace

void refuse(std::string_view what, Target target) {
  throw ValueError(fmt::format("{} cannot be written as {}", what, target == Target::kOnnx ? "ONNX" : "StableHLO"),
                   {.hint = "Exported.save stores every operation"});
}

// Complex arithmetic can be expanded only once the larger operations are, and what it gives must be rewritten in turn.
GraphPtr portable(const Graph& graph, Target target) {
  const std::vector<ArrayType> inputs = input_types(graph);
  GraphPtr plain = expand_complex(translate(
      graph, inputs, [&](Translator&, const Primitive& op, Inputs in) { return plain_results(op, in, target); }));
  if (target == Target::kOnnx) plain = widen_arithmetic(plain);
  return merge_common_nodes(translate(*plain, inputs, [&](Translator& out, const Primitive& op, Inputs in) {
    return native_results(out, op, in, target);
  }));
}

}  // namespace lisse::exporting
