// Llama: a decoder with rotary positions, grouped heads, RMSNorm and a gated MLP. Qwen2 differs only in its biases.
#include "base/format.h"
#include "lisse/operators.h"
#include "models/family.h"

namespace lisse::models {
namespace {

// What the two spell alike. The sizes in `s` are the family's defaults.
void configure_both(const Json& json, Settings& s) {
  s.vocab_size = json["vocab_size"].size(s.vocab_size);
  s.hidden_size = json["hidden_size"].size(4096);
  s.mlp_size = json["intermediate_size"].size(s.mlp_size);
  s.context_length = json["max_position_embeddings"].size(s.context_length);
  s.num_layers = read_depth(json["num_hidden_layers"], 32);
  const Json head_size = json["head_dim"];
  read_heads(json["num_attention_heads"], 32, s, &head_size);
  s.num_kv_heads = json["num_key_value_heads"].size(s.num_heads);
  if (s.num_heads % s.num_kv_heads != 0) {
    json["num_key_value_heads"].fail(fmt::format("but must divide num_attention_heads, {}", s.num_heads));
  }
  s.eps = json["rms_norm_eps"].positive(1e-6);
  s.activation = read_activation(json["hidden_act"], "silu");
  s.is_tied = json["tie_word_embeddings"].flag(false);
  s.rope = read_rope(json, s.head_size, s.context_length);
  require_off(json["rope_interleaved"]);
  s.dropout.attention_weights = json["attention_dropout"].probability(0);
  if (s.task == Task::kToken)
    s.dropout.head = json["classifier_dropout"].or_else(json["hidden_dropout"]).probability(0.1);
}

void configure_llama(const Json& json, Settings& s) {
  s.vocab_size = 32000, s.mlp_size = 11008, s.context_length = 2048, s.stop_tokens = {2};
  configure_both(json, s);
  s.has_qkv_bias = s.has_output_bias = json["attention_bias"].flag(false);
  s.has_mlp_bias = json["mlp_bias"].flag(false);
  if (json["sliding_window"].size(s.context_length) < s.context_length) json["sliding_window"].unimplemented();
}

void configure_qwen2(const Json& json, Settings& s) {
  s.vocab_size = 151936, s.mlp_size = 22016, s.context_length = 32768;
  configure_both(json, s);
  s.has_output_bias = s.has_mlp_bias = false;
  // Most configs give a window and never use it.
  const Json is_on = json["use_sliding_window"], types = json["layer_types"], first = json["max_window_layers"];
  const bool has_window = is_on.flag(false) && !(json.contains("sliding_window") && json["sliding_window"].is_null());
  for (const Json& type : types.items()) {
    if (type.text() == "sliding_attention" && has_window) is_on.unimplemented("layer_types has sliding_attention");
    if (type.text() != "full_attention") type.unimplemented();
  }
  const int64_t first_sliding = first.is_null() ? 28 : first.integer(0, INT32_MAX);
  if (has_window && types.is_null() && first_sliding < s.num_layers) is_on.unimplemented();
}

void describe_llama(Model& model, const Settings& s, const Tensors& base, const Tensors& top) {
  auto& llama = base_of<Llama>(model, base);
  const int64_t width = s.hidden_size;
  base["embed_tokens"].embedding(llama.tokens, s.vocab_size, width);
  base["layers"].repeat(llama.blocks, s.num_layers);
  for (size_t i = 0; i < llama.blocks.size(); ++i) {
    LlamaBlock& block = llama.blocks[i];
    const Tensors layer = base["layers"][i], gate = layer["mlp.gate_proj"];
    layer["input_layernorm"].norm(block.attention_norm, width, s.eps);
    describe(block.attention, s, layer["self_attn"], {"q_proj", "k_proj", "v_proj", "o_proj"});
    layer["post_attention_layernorm"].norm(block.mlp_norm, width, s.eps);
    gate.linear(gate.present(block.mlp.gate), width, s.mlp_size, {s.has_mlp_bias});
    describe(block.mlp, s, layer["mlp.up_proj"], layer["mlp.down_proj"]);
  }
  base["norm"].norm(llama.norm, width, s.eps);

  if (s.task == Task::kCausalLm) describe_vocabulary(model.head, s, top["lm_head"]);
  if (s.task == Task::kSequence) describe_classifier(model.head, s, top["score"], false);
  if (s.task == Task::kToken)
    describe_classifier(model.head, s, top["score"], s.json["token_classification_bias"].flag(true));
  if (s.task == Task::kSpan) describe_classifier(model.head, s, top["qa_outputs"]);
}

Array llama_forward(const Base& base, const Settings& s, const Inputs& inputs, Pass& pass) {
  const auto& llama = base_as<Llama>(base, s);
  const Rotation rotation(s.rope, inputs.positions);
  Array x = embed(llama.tokens, inputs.values);
  for (size_t layer = 0; const LlamaBlock& block : llama.blocks) {
    x += self_attention(block.attention, s, block.attention_norm(x), layer++, pass, &rotation);
    x += feed_forward(block.mlp, s, block.mlp_norm(x));
  }
  return llama.norm(x);
}

Family family(const char* name, const char* model_type, void (*configure)(const Json&, Settings&)) {
  return {.name = name,
          .model_type = model_type,
          .base_prefix = "model",
          .tasks = {Task::kBare, Task::kCausalLm, Task::kSequence, Task::kToken, Task::kSpan},
          .is_causal = true,
          .embedding_name = "embed_tokens.weight",
          .output_name = "lm_head.weight",
          .configure = configure,
          .describe = describe_llama,
          .forward = llama_forward};
}

}  // namespace

const Family kLlama = family("Llama", "llama", configure_llama), kQwen2 = family("Qwen2", "qwen2", configure_qwen2);

}  // namespace lisse::models
