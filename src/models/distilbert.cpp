// DistilBERT: BERT without token types, under other names.
#include "models/family.h"

namespace lisse::models {
namespace {

// `sinusoidal_pos_embds` says only how the table of positions began. A checkpoint has the table either way.
void configure_distilbert(const Json& json, Settings& s) {
  s.vocab_size = json["vocab_size"].size(30522);
  s.hidden_size = json["hidden_size"].or_else(json["dim"]).size(768);
  s.mlp_size = json["hidden_dim"].size(3072);
  s.context_length = json["max_position_embeddings"].size(512);
  s.num_layers = read_depth(json["num_hidden_layers"].or_else(json["n_layers"]), 6);
  read_heads(json["num_attention_heads"].or_else(json["n_heads"]), 12, s);
  s.eps = 1e-12;
  s.activation = read_activation(json["activation"], "gelu");
  s.pooler_activation = nn::relu;
  s.is_tied = json["tie_word_embeddings"].flag(true);
  s.dropout.embeddings = s.dropout.mlp_output = s.dropout.head = json["dropout"].probability(0.1);
  s.dropout.attention_weights = json["attention_dropout"].probability(0.1);
  if (s.task == Task::kSequence || s.task == Task::kChoice)
    s.dropout.head = json["seq_classif_dropout"].probability(0.2);
  if (s.task == Task::kSpan) s.dropout.head = json["qa_dropout"].probability(0.1);
}

void describe_distilbert_head(Head& head, const Settings& s, const Tensors& top) {
  const int64_t width = s.hidden_size;
  if (s.task == Task::kMaskedLm) {
    const Tensors transform = top["vocab_transform"], norm = top["vocab_layer_norm"];
    transform.linear(transform.present(head.transform), width, width);
    norm.norm(norm.present(head.norm), width, s.eps);
    describe_vocabulary(head, s, top["vocab_projector"]);
    top["vocab_projector"].array(head.bias, {"bias", {s.vocab_size}});
  }
  if (s.task == Task::kSequence || s.task == Task::kChoice) {
    const Tensors pooler = top["pre_classifier"];
    pooler.linear(pooler.present(head.pooler), width, width);
    describe_classifier(head, s, top["classifier"]);
  }
  if (s.task == Task::kToken) describe_classifier(head, s, top["classifier"]);
  if (s.task == Task::kSpan) describe_classifier(head, s, top["qa_outputs"]);
}

void describe_distilbert(Model& model, const Settings& s, const Tensors& base, const Tensors& top) {
  auto& bert = base_of<Bert>(model, base);
  const int64_t width = s.hidden_size;
  base["embeddings.word_embeddings"].embedding(bert.tokens, s.vocab_size, width);
  base["embeddings.position_embeddings"].embedding(bert.positions, s.context_length, width);
  base["embeddings.LayerNorm"].norm(bert.norm, width, s.eps);
  base["transformer.layer"].repeat(bert.blocks, s.num_layers);
  for (size_t i = 0; i < bert.blocks.size(); ++i) {
    EncoderBlock& block = bert.blocks[i];
    const Tensors layer = base["transformer.layer"][i];
    describe(block.attention, s, layer["attention"], {"q_lin", "k_lin", "v_lin", "out_lin"});
    layer["sa_layer_norm"].norm(block.attention_norm, width, s.eps);
    describe(block.mlp, s, layer["ffn.lin1"], layer["ffn.lin2"]);
    layer["output_layer_norm"].norm(block.mlp_norm, width, s.eps);
  }
  describe_distilbert_head(model.head, s, top);
}

}  // namespace

const Family kDistilBert{
    .name = "DistilBert",
    .model_type = "distilbert",
    .base_prefix = "distilbert",
    .tasks = {Task::kBare, Task::kMaskedLm, Task::kSequence, Task::kChoice, Task::kToken, Task::kSpan},
    .embedding_name = "embeddings.word_embeddings.weight",
    .output_name = "vocab_projector.weight",
    .configure = configure_distilbert,
    .describe = describe_distilbert,
    .forward = bert_forward};

}  // namespace lisse::models
