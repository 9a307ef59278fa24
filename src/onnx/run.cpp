// Tracing a program. Arithmetic on shapes is done at once, so it leaves nothing in the graph.
#include <algorithm>

#include "ir/trace.h"
#include "lisse/debug.h"
#include "onnx/operator.h"

namespace lisse::onnx {
namespace {

// Whether the step should be worked out now. Large constants that no shape depends on, such as a causal mask, are
// better left to the compiler.
bool is_foldable(const Step& step, const Values& inputs) {
  const Traits& traits = step.op->traits;
  if (traits.is_random || !step.bodies().empty() || (traits.grows && !step.is_wanted)) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_absent() || traits.typed.contains(i)) continue;
    if (!inputs[i].is_known()) return false;
    if (!step.is_wanted && element_count(inputs[i].type().shape).value() > kMostSizes) return false;
  }
  return true;
}

Values apply_now(const Step& step, const Values& inputs, Frame& frame) {
  const TraceScope now(eager_trace());
  return step.op->apply(Use(step, inputs, frame));
}

// An operator that only rearranges symbolic sizes is run on their numbers in a table.
Values rearrange_sizes(const Step& step, Values inputs, Frame& frame) {
  Dims table;
  DType dtype = int64;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_absent() || !step.op->traits.moved.contains(i)) continue;
    Dims numbers;
    for (const Dim size : inputs[i].sizes().value_or(Dims{})) {
      numbers.emplace_back(std::ssize(table));
      table.push_back(size);
    }
    dtype = inputs[i].type().dtype;
    inputs[i] = Value::of_sizes({int64, inputs[i].type().shape}, std::move(numbers));
  }
  Values results = apply_now(step, inputs, frame);
  for (Value& result : results) {
    Dims elements;
    for (const int64_t number : result.array().to_vector<int64_t>()) elements.push_back(table.at(number));
    result = Value::of_sizes({dtype, result.type().shape}, std::move(elements));
  }
  return results;
}

std::optional<Values> fold(const Step& step, const Values& inputs, Frame& frame) {
  if (std::optional<Values> results = fold_sizes(Use(step, inputs, frame))) return results;
  const Traits& traits = step.op->traits;
  bool has_names = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_symbolic() && !traits.moved.contains(i)) return {};
    if (traits.typed.contains(i) && inputs[i].is_tensor() && !element_count(inputs[i].type().shape).is_static())
      return {};
    has_names = has_names || inputs[i].is_symbolic();
  }
  if (!has_names) return apply_now(step, inputs, frame);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (traits.moved.contains(i) && !inputs[i].is_absent() && !inputs[i].sizes()) return {};
  }
  return rearrange_sizes(step, inputs, frame);
}

void run_step(const Step& step, Frame& frame) {
  const NamedScope scope(step.label);
  Values inputs;
  for (const Slot slot : step.inputs) inputs.push_back(frame.values[slot]);
  const Use use(step, inputs, frame);
  std::optional<Values> folded = is_foldable(step, inputs) ? fold(step, inputs, frame) : std::nullopt;
  Values results = folded ? std::move(*folded) : step.op->apply(use);
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    if (!use.wants(i)) continue;
    use.require(i < results.size(), "gives {} outputs here, but the node has {}", results.size(), step.outputs.size());
    frame.values[step.outputs[i]] = std::move(results[i]);
  }
  // A graph break computes every tracer that is still held.
  for (const Slot slot : step.expired) frame.values[slot] = {};
}

// Empties a block's slots, however its run ends.
class Locals {
 public:
  Locals(const Block& block, Values& values) : block_(block), values_(values) {}
  Locals(const Locals&) = delete;
  Locals& operator=(const Locals&) = delete;
  ~Locals() {
    for (const Slot slot : block_.locals) values_[slot] = {};
  }

 private:
  const Block& block_;
  Values& values_;
};

}  // namespace

Values Frame::run(const Block& block, const Values& inputs) {
  if (inputs.size() != block.inputs.size()) {
    throw ValueError(fmt::format("a graph of {} inputs is given {}", block.inputs.size(), inputs.size()));
  }
  const Locals locals(block, values);
  for (size_t i = 0; i < inputs.size(); ++i) values[block.inputs[i]] = inputs[i];
  for (const Step& step : block.steps) run_step(step, *this);
  Values outputs;
  for (const Slot slot : block.outputs) outputs.push_back(values[slot]);
  return outputs;
}

}  // namespace lisse::onnx
