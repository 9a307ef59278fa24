// Fine-tuning by corrections of low rank.
//
//   model = nn::add_lora(model, 8, key, {.where = "attention"});
//   auto [trainable, frozen] = partition(model, Filter::of_type<nn::LoRA>());
#pragma once

#include <optional>
#include <utility>

#include "lisse/model.h"
#include "lisse/nn/linear.h"
#include "lisse/random.h"

namespace lisse::detail {
// The layer with a new correction, which starts at zero.
nn::Linear with_lora(nn::Linear layer, int64_t rank, std::optional<double> alpha, const Array& key);
// The layer with its correction, if any, added into its weight.
nn::Linear without_lora(nn::Linear layer);
void require_adapted(size_t layers);
}  // namespace lisse::detail

namespace lisse::nn {

struct LoRAOptions {
  Filter where = Filter::all();   // the Linear layers whose weights it chooses are adapted
  std::optional<double> alpha{};  // the correction is scaled by alpha / rank; 1 if left out
};

// The same function as `model`, with a LoRA in each chosen Linear.
template <class Model>
Model add_lora(Model model, int64_t rank, const ArrayLike& key, const LoRAOptions& options = {}) {
  const std::vector<bool> chosen = select(model, options.where);
  size_t adapted = 0;
  detail::visit_parts<Linear>(model, [&](Linear& layer, const detail::Place& place) {
    const size_t leaf = place.first_leaf + (layer.quantized && !layer.bias.is_null() ? 1 : 0);
    if ((layer.weight.is_null() && !layer.quantized) || !chosen[leaf]) return;
    layer = detail::with_lora(layer, rank, options.alpha, random::fold_in(key, {adapted++, nullptr}));
  });
  detail::require_adapted(adapted);
  return model;
}

// The same function again, with each correction added into its weight, which is then no longer quantised.
template <class Model>
Model merge_lora(Model model, Caller = {}) {
  detail::visit_parts<Linear>(model, [](Linear& layer, const detail::Place&) { layer = detail::without_lora(layer); });
  return model;
}

}  // namespace lisse::nn
