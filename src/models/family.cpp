#include "models/family.h"

#include "base/format.h"
#include "lisse/indexing.h"
#include "lisse/lax.h"
#include "lisse/operators.h"
#include "lisse/random.h"
#include "nn/layers.h"
#include "numpy/common.h"

namespace lisse::models {

Array Pass::drop(const Array& x, double rate) {
  return key_.is_null() || rate == 0 ? x : nn::dropout(x, rate, random::fold_in(key_, draws_++));
}

void throw_other_family(const Settings& settings) {
  throw ValueError(fmt::format("this model's config is that of a {}, but its base is not", settings.architecture));
}

void describe_classifier(Head& head, const Settings& settings, const Tensors& tensors, bool has_bias) {
  const Task task = settings.task;
  const bool is_pair = task == Task::kSpan || task == Task::kNextSentence;
  const int64_t outputs = is_pair ? 2 : task == Task::kChoice ? 1 : settings.num_labels;
  if (outputs == 0 && task == Task::kImage) return;
  tensors.linear(tensors.present(head.output), settings.hidden_size, outputs,
                 {.has_bias = has_bias, .has_row_per_label = true});
}

void describe_vocabulary(Head& head, const Settings& settings, const Tensors& tensors) {
  if (settings.is_tied) return tensors.spare("weight", {});
  tensors.linear(tensors.present(head.output), settings.hidden_size, settings.vocab_size, {.has_bias = false});
}

void describe(Attention& attention, const Settings& settings, const Tensors& tensors, Span<const char*> names) {
  const int64_t width = settings.hidden_size;
  const int64_t queries = settings.num_heads * settings.head_size, keys = settings.num_kv_heads * settings.head_size;
  tensors[names[0]].linear(attention.query, width, queries, {settings.has_qkv_bias});
  tensors[names[1]].linear(attention.key, width, keys, {settings.has_qkv_bias});
  tensors[names[2]].linear(attention.value, width, keys, {settings.has_qkv_bias});
  tensors[names[3]].linear(attention.output, queries, width, {settings.has_output_bias});
}

void describe(FeedForward& mlp, const Settings& settings, const Tensors& up, const Tensors& down, bool is_transposed) {
  up.linear(mlp.up, settings.hidden_size, settings.mlp_size, {settings.has_mlp_bias, is_transposed});
  down.linear(mlp.down, settings.mlp_size, settings.hidden_size, {settings.has_mlp_bias, is_transposed});
}

Array embed(const nn::Embedding& table, const Array& ids) {
  if (table.weight.is_null() && !table.quantized) {
    throw ValueError("this Embedding has no weight",
                     {.hint = "if it is a part that partition or filter gave, combine it with the rest first"});
  }
  // The label -100 is no token, and must not count from the end.
  const Array rows = table.quantized ? positions(table.num_embeddings) : table.weight;
  const Array taken = take(rows, ids, 0, {.wrap_negative_indices = false});
  return table.quantized ? table.quantized->rows(taken) : taken;
}

Array unembed(const nn::Embedding& table, const Array& x) {
  return table.quantized ? table.quantized->project(x) : nn::affine(x, table.weight, {}, "Embedding");
}

Array split_heads(const Array& x, const Settings& settings) {
  const Shape leading(x.shape().begin(), x.shape().end() - 1);
  return lax::reshape(x, joined(leading, {x.dim(-1) / settings.head_size, settings.head_size}));
}

Array join_heads(const Array& x) {
  const Shape leading(x.shape().begin(), x.shape().end() - 2);
  return lax::reshape(x, joined(leading, {x.dim(-2) * x.dim(-1)}));
}

Array self_attention(const Attention& attention, const Settings& settings, const Array& x, size_t layer, Pass& pass,
                     const Rotation* rotation) {
  Array query = split_heads(attention.query(x), settings), key = split_heads(attention.key(x), settings);
  if (rotation != nullptr) query = (*rotation)(query), key = (*rotation)(key);
  const Array value = split_heads(attention.value(x), settings);
  const Array mixed = pass.attend(static_cast<int64_t>(layer), query, key, value);
  return pass.drop(attention.output(join_heads(mixed)), settings.dropout.attention_output);
}

Array feed_forward(const FeedForward& mlp, const Settings& settings, const Array& x) {
  return mlp.down(mlp.gate ? settings.activation((*mlp.gate)(x)) * mlp.up(x) : settings.activation(mlp.up(x)));
}

}  // namespace lisse::models
