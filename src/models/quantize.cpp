#include "lisse/detail/tree_parts.h"
#include "lisse/nn/quantized.h"
#include "models/family.h"

namespace lisse::models {

Model quantize(Model model, nn::Quantization to, Caller /*caller*/) {
  const Task task = model.config.settings().task;
  const bool has_vocabulary = task == Task::kCausalLm || task == Task::kMaskedLm || task == Task::kPreTraining;
  const nn::Linear* classifier = model.head.output && !has_vocabulary ? &*model.head.output : nullptr;
  size_t changed = 0;
  const auto change = [&](auto& layer) {
    if (layer.weight.is_null()) return;
    layer.quantized.emplace(ArrayLike(std::exchange(layer.weight, {}), nullptr), to);
    ++changed;
  };
  detail::walk(model, [&]<class Node>(Node& node) {
    if constexpr (requires { node.tokens.quantized; }) change(node.tokens);
    if constexpr (std::is_same_v<Node, nn::Linear>) {
      if (&node != classifier) change(node);
    }
    return true;
  });
  detail::require_quantized(changed);
  return model;
}

}  // namespace lisse::models
