#include "onnx/guarded_attention.h"

#include <cmath>

#include "lisse/nn.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/products.h"
#include "lisse/numpy/reductions.h"
#include "lisse/operators.h"
#include "onnx/operator.h"

namespace lisse::onnx {
namespace {

Results guarded_attention(const Use& use) {
  const Array scores = use[0], bias = use[1], values = use[2];
  if (bias.ndim() < 2 || values.ndim() < 2) {
    const Array weights = nn::softmax(scores + bias);
    return matmul(where(isnan(weights), 0, weights), values);
  }
  const Array is_blind = all(bias == -HUGE_VAL, -1, {.keepdims = true});
  return where(is_blind, 0, matmul(nn::softmax(scores + where(is_blind, 0, bias)), values));
}

constexpr Operator kGuardedAttention{"Attention", guarded_attention};

bool runs_along_last_axis(const Step& softmax) {
  if (softmax.attributes.empty()) return softmax.opset >= 13;
  const auto* axis = std::get_if<int64_t>(softmax.attributes[0].second.get());
  return softmax.attributes[0].first == "axis" && axis != nullptr && *axis == -1;
}

class Merger {
 public:
  explicit Merger(Program& program)
      : constants_(program.constants), producers_(constants_.size()), readers_(constants_.size()) {
    survey(program.main);
  }

  void merge(Block& block) {
    for (Step& step : block.steps) {
      for (Block* body : step.bodies()) merge(*body);
      if (step.op->name == "MatMul" && step.inputs.size() == 2) merge_into(step, block);
    }
    std::erase_if(block.steps, [](const Step& step) { return step.op == nullptr; });
  }

 private:
  struct Producer {
    const Block* block = nullptr;
    Step* step = nullptr;
  };

  void survey(Block& block) {
    for (Step& step : block.steps) {
      for (const Slot slot : step.inputs) ++readers_[slot];
      if (step.outputs.size() == 1 && step.outputs[0] != kAbsent) producers_[step.outputs[0]] = {&block, &step};
      for (Block* body : step.bodies()) survey(*body);
    }
    for (const Slot slot : block.outputs) ++readers_[slot];
  }

  bool is_zero(Slot slot) const {
    const std::optional<Dims> elements = constants_[slot].sizes();
    return elements == Dims{0} && constants_[slot].type().ndim() <= 1;
  }

  void merge_into(Step& product, const Block& block) {
    // The step of this block that gives `slot`, if it is such a one and has so many readers.
    const auto made_by = [&](Slot slot, std::string_view name, size_t operands, int64_t readers) {
      Step* step = producers_[slot].block == &block && readers_[slot] == readers ? producers_[slot].step : nullptr;
      return step != nullptr && step->op->name == name && step->inputs.size() == operands ? step : nullptr;
    };
    Step* guard = made_by(product.inputs[0], "Where", 3, 1);
    if (guard == nullptr || !is_zero(guard->inputs[1])) return;
    Step *test = made_by(guard->inputs[0], "IsNaN", 1, 1), *softmax = made_by(guard->inputs[2], "Softmax", 1, 2);
    if (test == nullptr || softmax == nullptr || test->inputs[0] != guard->inputs[2]) return;
    Step* sum = made_by(softmax->inputs[0], "Add", 2, 1);
    // Only scores straight from a product are sure to hold no mask of their own.
    if (sum == nullptr || !runs_along_last_axis(*softmax) || made_by(sum->inputs[0], "MatMul", 2, 1) == nullptr) return;
    product.op = &kGuardedAttention;
    product.inputs = {sum->inputs[0], sum->inputs[1], product.inputs[1]};
    for (Step* merged : {guard, test, softmax, sum}) merged->op = nullptr;
  }

  const Values& constants_;
  std::vector<Producer> producers_;
  std::vector<int64_t> readers_;
};

}  // namespace

void merge_guarded_attention(Program& program) { Merger(program).merge(program.main); }

}  // namespace lisse::onnx
