// The weights of each family of models, as trees of layers. Python's classes are made from these lists of fields.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "lisse/nn/linear.h"
#include "lisse/nn/normalization.h"
#include "lisse/nn/spatial.h"

namespace lisse::models {

struct Attention {
  nn::Linear query, key, value, output;
  LISSE_FIELDS(query, key, value, output);
};

// With one projection for the queries, keys and values, in that order.
struct JointAttention {
  nn::Linear qkv, output;
  LISSE_FIELDS(qkv, output);
};

// down(activation(up(x))), or with a gate, down(activation(gate(x)) * up(x)).
struct FeedForward {
  std::optional<nn::Linear> gate;
  nn::Linear up, down;
  LISSE_FIELDS(gate, up, down);
};

struct Gpt2Block {
  nn::LayerNorm attention_norm;
  JointAttention attention;
  nn::LayerNorm mlp_norm;
  FeedForward mlp;
  LISSE_FIELDS(attention_norm, attention, mlp_norm, mlp);
};

struct Gpt2 {
  nn::Embedding tokens, positions;
  std::vector<Gpt2Block> blocks;
  nn::LayerNorm norm;
  LISSE_FIELDS(tokens, positions, blocks, norm);
};

struct LlamaBlock {
  nn::RMSNorm attention_norm;
  Attention attention;
  nn::RMSNorm mlp_norm;
  FeedForward mlp;
  LISSE_FIELDS(attention_norm, attention, mlp_norm, mlp);
};

// And Qwen2.
struct Llama {
  nn::Embedding tokens;
  std::vector<LlamaBlock> blocks;
  nn::RMSNorm norm;
  LISSE_FIELDS(tokens, blocks, norm);
};

// BERT normalises after each half of a block, and ViT before.
struct EncoderBlock {
  nn::LayerNorm attention_norm;
  Attention attention;
  nn::LayerNorm mlp_norm;
  FeedForward mlp;
  LISSE_FIELDS(attention_norm, attention, mlp_norm, mlp);
};

// And DistilBERT, which has no token types.
struct Bert {
  nn::Embedding tokens, positions;
  std::optional<nn::Embedding> token_types;
  nn::LayerNorm norm;  // of the embeddings
  std::vector<EncoderBlock> blocks;
  LISSE_FIELDS(tokens, positions, token_types, norm, blocks);
};

struct Vit {
  nn::Conv patches;
  Array class_token, positions;
  std::vector<EncoderBlock> blocks;
  nn::LayerNorm norm;
  LISSE_FIELDS(patches, class_token, positions, blocks, norm);
};

// A convolution, then batch normalisation by stored statistics. Those never change, and have no gradient.
struct ConvNorm {
  nn::Conv conv;
  Array weight, bias, running_mean, running_var;
  LISSE_FIELDS(conv, weight, bias, running_mean, running_var);
};

struct ResNetBlock {
  std::vector<ConvNorm> layers;
  std::optional<ConvNorm> shortcut;
  LISSE_FIELDS(layers, shortcut);
};

struct ResNet {
  ConvNorm stem;
  std::vector<std::vector<ResNetBlock>> stages;
  LISSE_FIELDS(stem, stages);
};

using Base = std::variant<Gpt2, Llama, Bert, Vit, ResNet>;

// What turns hidden states into the outputs of one task. It has only the parts that the task needs.
struct Head {
  std::optional<nn::Linear> pooler;     // of the first token's state
  std::optional<nn::Linear> transform;  // with `norm`, what a masked language model does before `output`
  std::optional<nn::LayerNorm> norm;
  std::optional<nn::Linear> output;  // a language model that is tied has none, and uses the base's `tokens`
  Array bias;                        // of a masked language model's logits
  std::optional<nn::Linear> next_sentence;
  LISSE_FIELDS(pooler, transform, norm, output, bias, next_sentence);
};

}  // namespace lisse::models

// A Base adds no step to a path, so leaves have the same names as in Python.
template <>
struct lisse::tree::Container<lisse::models::Base> {
  static constexpr detail::Notation kNotation = detail::Notation::kOptional;
  static void for_each_child(auto& base, auto& visit) {
    std::visit([&](auto& family) { visit(family); }, base);
  }
};
