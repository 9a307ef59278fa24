// GPT-2: a decoder with learned positions, which normalises before each half of a block.
#include <cmath>

#include "lisse/numpy/shapes.h"
#include "lisse/operators.h"
#include "models/family.h"

namespace lisse::models {
namespace {

void configure_gpt2(const Json& json, Settings& s) {
  s.vocab_size = json["vocab_size"].size(50257);
  s.hidden_size = json["hidden_size"].or_else(json["n_embd"]).size(768);
  s.mlp_size = json["n_inner"].size(4 * s.hidden_size);
  s.context_length = json["max_position_embeddings"].or_else(json["n_positions"]).size(1024);
  s.num_layers = read_depth(json["num_hidden_layers"].or_else(json["n_layer"]), 12);
  read_heads(json["num_attention_heads"].or_else(json["n_head"]), 12, s);
  s.eps = json["layer_norm_epsilon"].positive(1e-5);
  s.activation = read_activation(json["activation_function"], "gelu_new");
  s.is_tied = json["tie_word_embeddings"].flag(true);
  s.scales_by_head_size = json["scale_attn_weights"].flag(true);
  s.scales_by_depth = json["scale_attn_by_inverse_layer_idx"].flag(false);
  s.stop_tokens = {50256};
  s.dropout.embeddings = json["embd_pdrop"].probability(0.1);
  s.dropout.attention_weights = json["attn_pdrop"].probability(0.1);
  s.dropout.attention_output = s.dropout.mlp_output = json["resid_pdrop"].probability(0.1);
  if (s.task == Task::kToken)
    s.dropout.head = json["classifier_dropout"].or_else(json["hidden_dropout"]).probability(0.1);
}

void describe_gpt2(Model& model, const Settings& s, const Tensors& base, const Tensors& top) {
  auto& gpt = base_of<Gpt2>(model, base);
  const int64_t width = s.hidden_size;
  base["wte"].embedding(gpt.tokens, s.vocab_size, width);
  base["wpe"].embedding(gpt.positions, s.context_length, width);
  base["h"].repeat(gpt.blocks, s.num_layers);
  for (size_t i = 0; i < gpt.blocks.size(); ++i) {
    Gpt2Block& block = gpt.blocks[i];
    const Tensors layer = base["h"][i];
    layer["ln_1"].norm(block.attention_norm, width, s.eps);
    layer["attn.c_attn"].linear(block.attention.qkv, width, 3 * width, {.is_transposed = true});
    layer["attn.c_proj"].linear(block.attention.output, width, width, {.is_transposed = true});
    layer["ln_2"].norm(block.mlp_norm, width, s.eps);
    describe(block.mlp, s, layer["mlp.c_fc"], layer["mlp.c_proj"], true);
  }
  base["ln_f"].norm(gpt.norm, width, s.eps);

  if (s.task == Task::kCausalLm) describe_vocabulary(model.head, s, top["lm_head"]);
  if (s.task == Task::kSequence) describe_classifier(model.head, s, top["score"], false);
  if (s.task == Task::kToken) describe_classifier(model.head, s, top["classifier"]);
  if (s.task == Task::kSpan) describe_classifier(model.head, s, top["qa_outputs"]);
}

Array joint_attention(const JointAttention& attention, const Settings& s, const Array& x, int64_t layer, Pass& pass) {
  Arrays qkv = split(attention.qkv(x), 3, -1);
  for (Array& part : qkv) part = split_heads(part, s);
  if (!s.scales_by_head_size) qkv[0] *= std::sqrt(s.head_size);
  if (s.scales_by_depth) qkv[0] /= layer + 1;
  const Array mixed = pass.attend(layer, qkv[0], qkv[1], qkv[2]);
  return pass.drop(attention.output(join_heads(mixed)), s.dropout.attention_output);
}

Array gpt2_forward(const Base& base, const Settings& s, const Inputs& inputs, Pass& pass) {
  const auto& gpt = base_as<Gpt2>(base, s);
  Array x = embed(gpt.tokens, inputs.values) + embed(gpt.positions, inputs.positions);
  if (!inputs.token_types.is_null()) x += embed(gpt.tokens, inputs.token_types);
  x = pass.drop(x, s.dropout.embeddings);
  for (int64_t layer = 0; const Gpt2Block& block : gpt.blocks) {
    x += joint_attention(block.attention, s, block.attention_norm(x), layer++, pass);
    x += pass.drop(feed_forward(block.mlp, s, block.mlp_norm(x)), s.dropout.mlp_output);
  }
  return gpt.norm(x);
}

}  // namespace

const Family kGpt2{.name = "GPT2",
                   .model_type = "gpt2",
                   .base_prefix = "transformer",
                   .tasks = {Task::kBare, Task::kCausalLm, Task::kSequence, Task::kToken, Task::kSpan},
                   .is_causal = true,
                   .embedding_name = "wte.weight",
                   .output_name = "lm_head.weight",
                   .configure = configure_gpt2,
                   .describe = describe_gpt2,
                   .forward = gpt2_forward};

}  // namespace lisse::models
