// Weights stored as small integers.
//
//   model = nn::quantize(model, nn::Quantization::kInt4);
#pragma once

#include <utility>
#include <vector>

#include "lisse/model.h"
#include "lisse/nn/linear.h"

namespace lisse::detail {
void require_quantized(size_t layers);
// "int8" or "int4". Throws ValueError for any other.
nn::Quantization quantization_named(std::string_view name);
}  // namespace lisse::detail

namespace lisse::nn {

// The model with a QuantizedWeight in place of the weight of each Linear and Embedding that `where` chooses.
template <class Model>
Model quantize(Model model, Quantization to, const Filter& where = Filter::all(), Caller = {}) {
  const std::vector<bool> chosen = select(model, where, {nullptr});
  std::vector<const Array*> weights;
  size_t leaf = 0;
  for (const Array* slot : detail::slots(model)) {
    if (!slot->is_null() && chosen[leaf++]) weights.push_back(slot);
  }
  size_t changed = 0;
  detail::walk(model, [&]<class Node>(Node& node) {
    if constexpr (std::is_same_v<Node, Linear> || std::is_same_v<Node, Embedding>) {
      for (const Array* weight : weights) {
        if (weight != &node.weight) continue;
        node.quantized = QuantizedWeight(ArrayLike(std::exchange(node.weight, {}), nullptr), to);
        ++changed;
      }
    }
    return true;
  });
  detail::require_quantized(changed);
  return model;
}

}  // namespace lisse::nn
