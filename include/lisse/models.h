// Pretrained models, in the folders that Hugging Face's transformers reads and writes.
//
//   const models::Model model = models::from_pretrained("bert-base-uncased/");
//   const Array logits = model(token_ids, {.attention_mask = mask});
#pragma once

#include <optional>
#include <string>

#include "lisse/io.h"
#include "lisse/models/config.h"
#include "lisse/models/parts.h"

namespace lisse::models {

// The mask has the shape of the token ids, and the other ids broadcast to it.
struct CallOptions {
  // 1 for a token, and 0 for padding, whose outputs are unspecified. Unless it is traced, padding costs no work.
  ArrayLike attention_mask = none;
  ArrayLike token_type_ids = none;  // 0, if left out
  ArrayLike position_ids = none;    // 0, 1, 2... along each row, padding included, if left out
  ArrayLike key = none;             // for dropout, once `inference` is false
};

struct Model {
  Config config;
  Base base;
  Head head;
  bool inference = true;  // nn::inference_mode(model, false) turns on the config's dropout
  LISSE_FIELDS(config, base, head, inference);

  // The first output of the transformers class that the config names, for token ids of shape [..., length] or
  // pictures of shape [..., channels, height, width]. It is compiled, as if by jit.
  Array operator()(const ArrayLike& inputs, const CallOptions& options = {}) const;
  // All the outputs of that class, under their names and in their order, and "last_hidden_state" in any case.
  io::NamedArrays outputs(const ArrayLike& inputs, const CallOptions& options = {}) const;
};

struct PretrainedOptions {
  OptionalDType dtype = float32;  // std::nullopt keeps the checkpoint's
  // In place of the config's: a class such as "BertModel", or for any family "AutoModel", "AutoModelForCausalLM"...
  std::string architecture{};
  std::optional<int64_t> num_labels{};
  std::string config{};  // a JSON object, whose values replace those of config.json
  // Draws the parts of the head that the checkpoint lacks, or has for other than `num_labels`, to be fine-tuned.
  ArrayLike key = none;
  // As `quantize` does, but layer by layer as they are read. Parts that are drawn stay floats.
  std::optional<nn::Quantization> quantize{};
};

// Reads config.json, and model.safetensors or its shards. A tensor that is missing or misshapen, or that the config
// leaves no place for, is a FileError that names it.
Model from_pretrained(const std::string& folder, const PretrainedOptions& options = {}, Caller = {});

// A model with random weights.
Model from_config(const Config& config, const ArrayLike& key, DType dtype = float32);

// The model with small integers for weights: those of the table of tokens, and of each Linear but a classifier's.
Model quantize(Model model, nn::Quantization to, Caller = {});

// Writes a folder that from_pretrained and transformers load. Any LoRA is merged into the weights that are written, and
// quantised ones are written as the floats that they stand for.
void save_pretrained(const std::string& folder, const Model& model, Caller = {});

}  // namespace lisse::models
