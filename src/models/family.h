// What a family of models supplies, and the pieces that the families share.
#pragma once

#include "base/array_types.h"
#include "lisse/models.h"
#include "models/decoder.h"
#include "models/settings.h"
#include "models/tensors.h"

namespace lisse::models {

// Token ids with their positions and types, all of one shape; or else pictures, [batch, channels, height, width].
// Only attention mixes tokens, so the shape is the caller's choice: [n] for flat tokens, or [batch, length].
struct Inputs {
  Array values, positions{}, token_types{};
};

// What the caller decides about one pass through a model.
class Pass {
 public:
  // Without a key nothing is dropped.
  explicit Pass(Attend attend, Array key = {}) : attend(std::move(attend)), key_(std::move(key)) {}
  Array drop(const Array& x, double rate);

  const Attend attend;

 private:
  Array key_;
  int64_t draws_ = 0;
};

struct Family {
  // In the names of transformers' classes, in the config, and before the base's tensors if there is a head.
  const char *name, *model_type, *base_prefix;
  SmallVector<Task, 8> tasks;
  bool is_causal = false;
  // The tensors that `tie_word_embeddings` makes one: the first within the base.
  const char *embedding_name = nullptr, *output_name = nullptr;

  void (*configure)(const Json& json, Settings& settings);
  // Goes through the model's layers. `base` and `top` are the tensors of the base and of the head.
  void (*describe)(Model& model, const Settings& settings, const Tensors& base, const Tensors& top);
  // The last hidden state.
  Array (*forward)(const Base& base, const Settings& settings, const Inputs& inputs, Pass& pass);
};

extern const Family kGpt2, kLlama, kQwen2, kBert, kDistilBert, kVit, kResNet;

[[noreturn]] void throw_other_family(const Settings& settings);
template <class Part>
const Part& base_as(const Base& base, const Settings& settings) {
  if (!std::holds_alternative<Part>(base)) throw_other_family(settings);
  return std::get<Part>(base);
}

// The same, made anew unless it is being written.
template <class Part>
Part& base_of(Model& model, const Tensors& tensors) {
  if (!tensors.is_writing()) return model.base.emplace<Part>();
  base_as<Part>(model.base, model.config.settings());
  return std::get<Part>(model.base);
}

// ---- For `describe`

// The layer that has an output for each label. There are two for Task::kSpan, and one for Task::kChoice.
void describe_classifier(Head& head, const Settings& settings, const Tensors& tensors, bool has_bias = true);
// The projection to the vocabulary, unless it is tied.
void describe_vocabulary(Head& head, const Settings& settings, const Tensors& tensors);
// `names` are those of the query, key, value and output.
void describe(Attention& attention, const Settings& settings, const Tensors& tensors, Span<const char*> names);
void describe(FeedForward& mlp, const Settings& settings, const Tensors& up, const Tensors& down,
              bool is_transposed = false);

// ---- For `forward`

// Every read of a table goes through these two: its rows for some ids, and the products of x with all its rows.
Array embed(const nn::Embedding& table, const Array& ids);
Array unembed(const nn::Embedding& table, const Array& x);

// [..., heads * head_size] to [..., heads, head_size], and back.
Array split_heads(const Array& x, const Settings& settings);
Array join_heads(const Array& x);
// With a `rotation`, that turns the queries and keys.
Array self_attention(const Attention& attention, const Settings& settings, const Array& x, size_t layer, Pass& pass,
                     const Rotation* rotation = nullptr);
Array feed_forward(const FeedForward& mlp, const Settings& settings, const Array& x);

// DistilBERT computes as BERT does.
Array bert_forward(const Base& base, const Settings& settings, const Inputs& inputs, Pass& pass);

}  // namespace lisse::models
