#include "export/storable.h"

#include "base/user_code.h"
#include "export/translate.h"
#include "export/vocabulary.h"
#include "ir/sharded.h"
#include "ir/stored.h"
#include "lisse/flat.h"
#include "primitives/placement.h"
#include "primitives/projection.h"
#include "primitives/rules.h"
#include "transforms/attention/attention.h"
#include "transforms/control/primitives.h"
#include "transforms/masks.h"

namespace lisse::exporting {
namespace {

// Most rules call their own function, so they can be written out only to some order.
constexpr int kStoredOrders = 2;

GraphPtr storable(const Graph& graph, int orders);

// The operands' cotangents, by the operation's own rule.
GraphPtr backward_graph(const Primitive& op, Types in) {
  const std::vector<ArrayType> results = op.infer(in);
  const Mask varied = inexact_among(in), inexact_results = inexact_among(results);
  const auto backward = [&](const Arrays& all) {
    const Arrays operands = Inputs(all).first(in.size()).to_vector();
    const auto forward = [&](const Arrays& x) {
      return selected(op.bind(interleaved(varied, x, selected(operands, negated(varied)))), inexact_results);
    };
    return flat::vjp(forward, selected(operands, varied)).linear(Inputs(all).from(in.size()).to_vector());
  };
  return stage_closed(backward, concatenated(in.to_vector(), selected(results, inexact_results)));
}

Op with_stored_rule(const InlinedPrimitive& op, Types in, int orders) {
  const GraphPtr body = storable(*stage_closed([&](const Arrays& x) { return op.expand(x); }, in), 0);
  if (orders == 0) {
    return make_op<StoredRule>(
        body, nullptr, fmt::format("an exported function keeps custom derivatives only to order {}", kStoredOrders));
  }
  try {
    return make_op<StoredRule>(body, storable(*backward_graph(op, in), orders - 1), "");
  } catch (const std::exception& error) {
    // A rule that fails matters only to those who ask for the derivative.
    if (is_interrupt(error)) throw;
    const std::string_view reason = error.what();
    return make_op<StoredRule>(
        body, nullptr,
        fmt::format("a custom derivative could not be exported: {}", reason.substr(0, reason.find('\n'))));
  }
}

Array shuffled(const Shuffle& shuffle, const Array& x) {
  Arrays slices;
  for (const int64_t source : shuffle.sources()) {
    const Array slice =
        lax::slice_in_dim(x, std::max<int64_t>(source, 0), std::max<int64_t>(source, 0) + 1, 1, shuffle.axis());
    slices.push_back(source < 0 ? zeros_of(slice.type()) : slice);
  }
  return slices.empty() ? x : lax::concatenate(slices, shuffle.axis());
}

[[noreturn]] void refuse_to_store(const Primitive& op) {
  if (op.name() != "host_operation") throw ValueError(fmt::format("{} cannot be exported", op.name()));
  throw ValueError(fmt::format("{} cannot be exported: it runs code on the host", op.attributes().text("name")),
                   {.hint = "an exported function holds no code, so take out callbacks and debug.print"});
}

// A sharded constant is put together, so that the function runs on one device.
GraphPtr with_whole_constants(const GraphPtr& graph) {
  Graph copy;
  for (const ArrayType& type : input_types(*graph)) copy.add_input(type);
  for (const Node& node : graph->nodes()) {
    const Op op = node.op->name() != "constant" ? node.op : with_attributes(*node.op, [](Attribute::Value& value) {
      const Array array = std::get<Array>(value);
      if (shards_of(array) != nullptr) value = stored_array(array.type(), buffer_of(array));
    });
    copy.add_node(op, node.inputs, graph->types(node.outputs), node.where);
  }
  copy.set_outputs(graph->outputs());
  return std::make_shared<const Graph>(std::move(copy));
}

GraphPtr storable(const Graph& graph, int orders) {
  const auto rule = [orders](Translator& out, const Primitive& op, Inputs in) -> std::optional<Arrays> {
    if (const auto* call = op.as<Call>()) return evaluate(*call->body(), in);
    if (const auto* inlined = op.as<InlinedPrimitive>()) {
      if (op.name() != "custom_derivative" && op.name() != "linear_solve") return inlined->expand(in);
      return out.record(*with_stored_rule(*inlined, types_of(in), orders), in);
    }
    if (op.as<ControlFlow>() != nullptr)
      return out.record(*with_graphs(op, [&](const Graph& inner) { return storable(inner, orders); }), in);
    if (op.name() == "attention_tangent") return op.as<AttentionPrimitive>()->expand(in);
    if (const auto* projection = op.as<Projection>()) return Arrays{projection->plain_form(in)};
    if (op.as<Constraint>() != nullptr) return in.to_vector();
    if (const auto* shuffle = op.as<Shuffle>()) return Arrays{shuffled(*shuffle, in[0])};
    if (!is_in_vocabulary(op.name())) refuse_to_store(op);
    return std::nullopt;
  };
  return with_whole_constants(translate(graph, input_types(graph), rule));
}

}  // namespace

GraphPtr storable(const Graph& graph) { return storable(graph, kStoredOrders); }

GraphPtr with_sizes(const Graph& graph, const Sizes& sizes) {
  std::vector<ArrayType> inputs = input_types(graph);
  for (ArrayType& type : inputs) {
    for (Dim& size : type.shape) size = substituted(size, sizes);
    require_sound(type);
  }
  return translate(graph, inputs, [&](Translator& out, const Primitive& op, Inputs in) -> std::optional<Arrays> {
    const Op sized = with_attributes(op, [&](Attribute::Value& value) {
      if (auto* inner = std::get_if<GraphPtr>(&value)) *inner = with_sizes(**inner, sizes);
      if (auto* shape = std::get_if<Shape>(&value)) {
        for (Dim& size : *shape) size = substituted(size, sizes);
      }
    });
    checked_results(*sized, types_of(in));
    if (op.name() != "size_value") return out.record(*sized, in);
    // As a constant, it is no part of a kernel's key.
    const Dim size = sized->attributes().shape("size")[0];
    return size.is_static() ? Arrays{Array::scalar(size.value(), {int64})} : out.record(*sized, in);
  });
}

GraphPtr runnable(const Graph& graph) {
  return translate(graph, input_types(graph),
                   [](Translator& out, const Primitive& op, Inputs in) -> std::optional<Arrays> {
                     if (op.as<StoredRule>() != nullptr) return with_graphs(op, runnable)->as<StoredRule>()->apply(in);
                     if (op.as<ControlFlow>() != nullptr) return out.record(*with_graphs(op, runnable), in);
                     return std::nullopt;
                   });
}

}  // namespace lisse::exporting
