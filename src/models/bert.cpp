// BERT: an encoder with learned positions and token types, which normalises after each half of a block.
#include "lisse/lax.h"
#include "lisse/operators.h"
#include "models/family.h"

namespace lisse::models {
namespace {

void configure_bert(const Json& json, Settings& s) {
  s.vocab_size = json["vocab_size"].size(30522);
  s.hidden_size = json["hidden_size"].size(768);
  s.mlp_size = json["intermediate_size"].size(3072);
  s.context_length = json["max_position_embeddings"].size(512);
  s.num_token_types = json["type_vocab_size"].size(2);
  s.num_layers = read_depth(json["num_hidden_layers"], 12);
  read_heads(json["num_attention_heads"], 12, s);
  s.eps = json["layer_norm_eps"].positive(1e-12);
  s.activation = read_activation(json["hidden_act"], "gelu");
  s.pooler_activation = lax::tanh;
  s.is_tied = json["tie_word_embeddings"].flag(true);
  require_off(json["is_decoder"]);
  if (json["position_embedding_type"].text("absolute") != "absolute") json["position_embedding_type"].unimplemented();
  const double rate = json["hidden_dropout_prob"].probability(0.1);
  s.dropout = {rate, json["attention_probs_dropout_prob"].probability(0.1), rate, rate};
  if (s.task == Task::kSequence || s.task == Task::kChoice || s.task == Task::kToken) {
    s.dropout.head = json["classifier_dropout"].probability(rate);
  }
}

void describe_masked_lm(Head& head, const Settings& s, const Tensors& tensors) {
  const Tensors dense = tensors["transform.dense"], norm = tensors["transform.LayerNorm"];
  dense.linear(dense.present(head.transform), s.hidden_size, s.hidden_size);
  norm.norm(norm.present(head.norm), s.hidden_size, s.eps);
  describe_vocabulary(head, s, tensors["decoder"]);
  // The bias has two names, and a checkpoint has either or both.
  const bool is_in_decoder = tensors.has("decoder.bias", !s.is_tied);
  if (is_in_decoder) tensors.spare("bias", head.bias);
  tensors.array(head.bias, {is_in_decoder ? "decoder.bias" : "bias", {s.vocab_size}});
}

void describe_bert_head(Head& head, const Settings& s, const Tensors& pooler, const Tensors& top) {
  const auto is = [&](auto... tasks) { return ((s.task == tasks) || ...); };
  // A bare model that was taken from a masked one has no pooler, and needs none.
  const bool keeps_pooler = is(Task::kBare) && pooler.has("weight", head.pooler || !pooler.is_writing());
  if (keeps_pooler || is(Task::kSequence, Task::kChoice, Task::kNextSentence, Task::kPreTraining)) {
    pooler.linear(pooler.present(head.pooler), s.hidden_size, s.hidden_size);
  }
  const Tensors next = top["cls.seq_relationship"];
  if (is(Task::kMaskedLm, Task::kPreTraining)) describe_masked_lm(head, s, top["cls.predictions"]);
  if (is(Task::kPreTraining)) next.linear(next.present(head.next_sentence), s.hidden_size, 2);
  if (is(Task::kNextSentence)) describe_classifier(head, s, next);
  if (is(Task::kSequence, Task::kChoice, Task::kToken)) describe_classifier(head, s, top["classifier"]);
  if (is(Task::kSpan)) describe_classifier(head, s, top["qa_outputs"]);
}

void describe_bert(Model& model, const Settings& s, const Tensors& base, const Tensors& top) {
  auto& bert = base_of<Bert>(model, base);
  const int64_t width = s.hidden_size;
  const Tensors tables = base["embeddings"], types = tables["token_type_embeddings"];
  tables["word_embeddings"].embedding(bert.tokens, s.vocab_size, width);
  tables["position_embeddings"].embedding(bert.positions, s.context_length, width);
  types.embedding(types.present(bert.token_types), s.num_token_types, width);
  tables["LayerNorm"].norm(bert.norm, width, s.eps);
  base["encoder.layer"].repeat(bert.blocks, s.num_layers);
  for (size_t i = 0; i < bert.blocks.size(); ++i) {
    EncoderBlock& block = bert.blocks[i];
    const Tensors layer = base["encoder.layer"][i];
    describe(block.attention, s, layer["attention"], {"self.query", "self.key", "self.value", "output.dense"});
    layer["attention.output.LayerNorm"].norm(block.attention_norm, width, s.eps);
    describe(block.mlp, s, layer["intermediate.dense"], layer["output.dense"]);
    layer["output.LayerNorm"].norm(block.mlp_norm, width, s.eps);
  }
  describe_bert_head(model.head, s, base["pooler.dense"].in_head(), top);
}

}  // namespace

Array bert_forward(const Base& base, const Settings& s, const Inputs& inputs, Pass& pass) {
  const auto& bert = base_as<Bert>(base, s);
  Array x = embed(bert.tokens, inputs.values);
  if (bert.token_types) {
    x += embed(*bert.token_types, inputs.token_types.is_null() ? Array::scalar(0, {int32}) : inputs.token_types);
  }
  x = pass.drop(bert.norm(x + embed(bert.positions, inputs.positions)), s.dropout.embeddings);
  for (size_t layer = 0; const EncoderBlock& block : bert.blocks) {
    x = block.attention_norm(x + self_attention(block.attention, s, x, layer++, pass));
    x = block.mlp_norm(x + pass.drop(feed_forward(block.mlp, s, x), s.dropout.mlp_output));
  }
  return x;
}

const Family kBert{.name = "Bert",
                   .model_type = "bert",
                   .base_prefix = "bert",
                   .tasks = {Task::kBare, Task::kMaskedLm, Task::kPreTraining, Task::kNextSentence, Task::kSequence,
                             Task::kChoice, Task::kToken, Task::kSpan},
                   .embedding_name = "embeddings.word_embeddings.weight",
                   .output_name = "cls.predictions.decoder.weight",
                   .configure = configure_bert,
                   .describe = describe_bert,
                   .forward = bert_forward};

}  // namespace lisse::models
