// Finds the values that shapes depend on.
#include <algorithm>

#include "onnx/operator.h"

namespace lisse::onnx {
namespace {

enum class Need : uint8_t {
  kNone,
  kIfKnown,  // it leads to a shape, but only together with the model's inputs
  kConstant,
};

class Needs {
 public:
  explicit Needs(Program& program) : varies_(program.constants.size()), needs_(program.constants.size()) {
    find_variation(program.main);
    find_needs(program.main, Need::kNone);
  }

  bool is_constant(Slot slot) const { return needs_[slot] == Need::kConstant; }

 private:
  // Which values follow from the elements of a graph's inputs, and not only from their shapes.
  void find_variation(const Block& block) {
    for (const Slot slot : block.inputs) varies_[slot] = true;
    for (const Step& step : block.steps) {
      bool varies = step.op->traits.is_random;
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        varies = varies || (varies_[step.inputs[i]] && !step.op->traits.typed.contains(i));
      }
      for (const Block* body : step.bodies()) {
        find_variation(*body);
        for (const Slot slot : body->outputs) varies = varies || varies_[slot];
      }
      for (const Slot slot : step.outputs) varies_[slot] = varies && slot != kAbsent;
    }
  }

  void raise(Slot slot, Need need) {
    if (slot != kAbsent) needs_[slot] = std::max(needs_[slot], varies_[slot] ? std::min(need, Need::kIfKnown) : need);
  }

  void find_needs(Block& block, Need least) {
    for (auto step = block.steps.rbegin(); step != block.steps.rend(); ++step) {
      Need need = least;
      for (const Slot slot : step->outputs) need = std::max(need, needs_[slot]);
      step->is_wanted = need != Need::kNone;
      // Whatever a loop carries may decide a shape on a later trip.
      const bool is_loop = step->op->name == "Loop";
      for (Block* body : step->bodies()) {
        for (const Slot slot : body->outputs) raise(slot, need);
        find_needs(*body, is_loop ? Need::kIfKnown : least);
      }
      if (is_loop) need = std::max(need, Need::kIfKnown);
      const Traits& traits = step->op->traits;
      for (size_t i = 0; i < step->inputs.size(); ++i) {
        if (!traits.typed.contains(i)) raise(step->inputs[i], traits.read.contains(i) ? Need::kConstant : need);
      }
    }
  }

  std::vector<bool> varies_;
  std::vector<Need> needs_;
};

}  // namespace

std::vector<bool> mark_wanted(Program& program) {
  const Needs needs(program);
  std::vector<bool> is_constant(program.constants.size());
  for (Slot slot = 0; slot < is_constant.size(); ++slot) is_constant[slot] = needs.is_constant(slot);
  return is_constant;
}

}  // namespace lisse::onnx
