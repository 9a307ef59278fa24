// A config once it has been read: the same names for every family.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lisse/models/config.h"
#include "lisse/nn/linear.h"
#include "models/json.h"
#include "models/rope.h"

namespace lisse::models {

struct Family;

// What the head does.
enum class Task : uint8_t {
  kBare,
  kCausalLm,
  kMaskedLm,
  kPreTraining,  // kMaskedLm and kNextSentence together
  kNextSentence,
  kSequence,  // one label for each text
  kChoice,    // one score for each text
  kToken,     // one label for each token
  kSpan,      // the start and the end of an answer
  kImage,
};

struct DropoutRates {
  double embeddings = 0, attention_weights = 0, attention_output = 0, mlp_output = 0, head = 0;
};

struct ResNetSettings {
  int64_t stem_width = 0;
  Ints widths{}, depths{};
  bool is_bottleneck = true, first_stage_downsamples = false, bottleneck_downsamples = false;
};

struct Settings {
  Json json;
  std::string text, generation_text;
  const Family* family = nullptr;
  std::string architecture{};
  Task task = Task::kBare;

  int64_t vocab_size = 0, hidden_size = 0, mlp_size = 0, context_length = 0, num_token_types = 0, num_labels = 0;
  int64_t num_layers = 0, num_heads = 0, num_kv_heads = 0, head_size = 0;
  double eps = 0, initializer_range = 0;
  nn::Activation activation = nullptr, pooler_activation = nullptr;
  bool is_tied = false, has_qkv_bias = true, has_output_bias = true, has_mlp_bias = true;
  bool scales_by_head_size = true, scales_by_depth = false;  // the scores of attention
  DropoutRates dropout{};
  std::optional<int64_t> pad_token{};
  std::vector<int32_t> stop_tokens{};
  Rope rope{};

  int64_t num_channels = 0, pooler_size = 0;
  Ints image_size{}, patch_size{};
  ResNetSettings resnet{};
};

// `generation` is generation_config.json, if there is one.
Config read_config(const Json& json, const std::optional<Json>& generation);
// The JSON of a classifier with so many outputs. Their names are kept if there are that many.
Json with_labels(const Json& json, int64_t count);

// ---- For the families

nn::Activation read_activation(const Json& name, const char* otherwise);
int64_t read_depth(const Json& count, int64_t otherwise);
// Sets the numbers of heads, and their size, which is hidden_size over that number unless it is given.
void read_heads(const Json& count, int64_t otherwise, Settings& settings, const Json* size = nullptr);
// Refuses an option that is set.
void require_off(const Json& flag);

}  // namespace lisse::models
