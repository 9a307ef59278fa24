#include "compiler/gpu/library_calls.h"

#include <algorithm>

#include "base/context.h"
#include "compiler/simplify/passes.h"
#include "ir/stage.h"
#include "primitives/elementwise.h"
#include "primitives/rules.h"
#include "primitives/sliding.h"
#include "runtime/gpu/gpu.h"
#include "transforms/attention/attention.h"

namespace lisse::gpu {
namespace {

bool is_conv(const Node& node) { return node.op->as<WindowPrimitive>() != nullptr && node.op->name() == "conv"; }
bool is_attention(const Node& node) { return node.op->as<AttentionPrimitive>() != nullptr; }
bool is_view(const Node& node) { return node.op->lowering() == Lowering::kView && node.inputs.size() == 1; }

// The dtype that the node converts to, if it does.
std::optional<DType> conversion_of(const Node& node) {
  const auto* convert = node.op->as<Convert>();
  return convert == nullptr || convert->is_bitcast() ? std::nullopt : std::optional(convert->to());
}

Mask narrowed_values(const Graph& graph) {
  Mask is_narrowed(graph.value_count());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (is_half(conversion_of(*node).value_or(float32)) || (is_view(*node) && is_narrowed[node->outputs[0]]))
      is_narrowed[node->inputs[0]] = true;
  }
  return is_narrowed;
}

// Attention's operands and results are float32 and the library's have 16 bits, so each value is kept in both. What
// isn't needed is dead code.
void write_anew(const Node& node, Replay& replay, Gpu& gpu) {
  const LocationScope line(node.where);
  Arrays in, results;
  for (const ValueId input : node.inputs) in.push_back(replay.values[input]);
  const Array narrow = in.empty() ? Array() : replay.narrow[node.inputs[0]];
  if (is_conv(node)) {
    if (const Array sums = convolve_by_library(node, in, replay.graph.type(node.outputs[0]), gpu); !sums.is_null())
      results = {sums};
  } else if (is_attention(node)) {
    results = attend_by_library(node, replay, gpu);
    for (size_t i = 0; i < results.size(); ++i) {
      if (is_half(results[i].dtype())) results[i] = cast(replay.narrow[node.outputs[i]] = results[i], {float32});
    }
  } else if (!narrow.is_null() && is_view(node)) {
    replay.narrow[node.outputs[0]] = evaluate(node, {narrow})[0];
  } else if (!narrow.is_null() && conversion_of(node) == narrow.dtype()) {
    results = {cast(narrow, replay.graph.type(node.outputs[0]).element())};
  } else if (conversion_of(node) == float32 && is_half(in[0].dtype())) {
    replay.narrow[node.outputs[0]] = in[0];
  }
  if (results.empty()) results = evaluate(node, in);
  for (size_t i = 0; i < results.size(); ++i) replay.values[node.outputs[i]] = results[i];
}

}  // namespace

DimRule LibraryCall::dims(Types in) const {
  DimRule rule;
  for (const ArrayType& type : in) rule.operand(rule.factors(type.shape));
  for (const ArrayType& type : results_) rule.result(rule.factors(type.shape));
  return rule;
}

bool suits_library(const ArrayType& type) {
  // An array that is a slice in a loop is aligned only to its size.
  constexpr int64_t kNeededAlignment = 16;
  return !type.shape.contains(0) && element_count(type.shape).value() <= INT32_MAX &&
         type.nbytes() % kNeededAlignment == 0;
}

GraphPtr use_libraries(const GraphPtr& graph, Gpu& gpu) {
  if (gpu.properties().dialect != Dialect::kCuda) return graph;
  GraphPtr flat = form_attention(remove_dead_code(inline_calls(graph)));
  if (std::ranges::none_of(flat->nodes(), [](const Node& node) { return is_conv(node) || is_attention(node); }))
    return flat;
  const auto write = [&](const Arrays& arguments) {
    Replay replay{*flat, Arrays(flat->value_count()), Arrays(flat->value_count()), narrowed_values(*flat)};
    for (size_t i = 0; i < arguments.size(); ++i) replay.values[flat->inputs()[i]] = arguments[i];
    for (const Node& node : flat->nodes()) write_anew(node, replay, gpu);
    Arrays outputs;
    for (const ValueId output : flat->outputs()) outputs.push_back(replay.values[output]);
    return outputs;
  };
  return stage_closed(write, flat->types(flat->inputs()));
}

}  // namespace lisse::gpu
