// ViT: an encoder of a picture's patches and one class token, which normalises before each half of a block.
#include "base/format.h"
#include "lisse/numpy/shapes.h"
#include "lisse/operators.h"
#include "models/family.h"

namespace lisse::models {
namespace {

// One size, or a height and a width.
Ints read_sides(const Json& sides, int64_t otherwise) {
  if (!sides.is_list()) return Ints(2, sides.size(otherwise));
  const std::vector<Json> both = sides.items();
  if (both.size() != 2) sides.fail("but must be one size or two");
  return {both[0].size(), both[1].size()};
}

int64_t count_patches(const Settings& s) {
  return (s.image_size[0] / s.patch_size[0]) * (s.image_size[1] / s.patch_size[1]);
}

void configure_vit(const Json& json, Settings& s) {
  s.hidden_size = json["hidden_size"].size(768);
  s.mlp_size = json["intermediate_size"].size(3072);
  s.num_layers = read_depth(json["num_hidden_layers"], 12);
  const Json head_size = json["head_dim"];
  read_heads(json["num_attention_heads"], 12, s, &head_size);
  s.eps = json["layer_norm_eps"].positive(1e-12);
  s.activation = read_activation(json["hidden_act"], "gelu");
  s.has_qkv_bias = json["qkv_bias"].flag(true);
  s.num_channels = json["num_channels"].size(3);
  s.image_size = read_sides(json["image_size"], 224);
  s.patch_size = read_sides(json["patch_size"], 16);
  if (count_patches(s) == 0) json["patch_size"].fail(fmt::format("but must fit in image_size, {}", s.image_size));
  s.pooler_size = json["pooler_output_size"].size(s.hidden_size);
  s.pooler_activation = read_activation(json["pooler_act"], "tanh");
  const double rate = json["hidden_dropout_prob"].probability(0);
  s.dropout = {rate, json["attention_probs_dropout_prob"].probability(0), rate, rate};
}

// transformers writes the first names, unless it is told to write those that it has used in memory since version 5.
void describe_vit_block(EncoderBlock& block, const Settings& s, const Tensors& layer, bool has_first_names) {
  layer["layernorm_before"].norm(block.attention_norm, s.hidden_size, s.eps);
  layer["layernorm_after"].norm(block.mlp_norm, s.hidden_size, s.eps);
  const Tensors attention = layer["attention"];
  if (has_first_names) {
    describe(block.attention, s, attention, {"attention.query", "attention.key", "attention.value", "output.dense"});
    describe(block.mlp, s, layer["intermediate.dense"], layer["output.dense"]);
  } else {
    describe(block.attention, s, attention, {"q_proj", "k_proj", "v_proj", "o_proj"});
    describe(block.mlp, s, layer["mlp.fc1"], layer["mlp.fc2"]);
  }
}

void describe_vit(Model& model, const Settings& s, const Tensors& base, const Tensors& top) {
  auto& vit = base_of<Vit>(model, base);
  const int64_t width = s.hidden_size;
  const Tensors tables = base["embeddings"];
  tables["patch_embeddings.projection"].conv(vit.patches, s.num_channels, width, s.patch_size, s.patch_size, 0, true);
  tables.array(vit.class_token, {"cls_token", {1, 1, width}, 0, s.initializer_range});
  tables.array(vit.positions, {"position_embeddings", {1, count_patches(s) + 1, width}, 0, s.initializer_range});
  const bool has_first_names = !base.has("layers.0.layernorm_before.weight", false);
  const Tensors layers = base[has_first_names ? "encoder.layer" : "layers"];
  layers.repeat(vit.blocks, s.num_layers);
  for (size_t i = 0; i < vit.blocks.size(); ++i) describe_vit_block(vit.blocks[i], s, layers[i], has_first_names);
  base["layernorm"].norm(vit.norm, width, s.eps);

  const Tensors pooler = base["pooler.dense"];
  if (s.task == Task::kImage) {
    describe_classifier(model.head, s, top["classifier"]);
  } else if (pooler.has("weight", model.head.pooler || !pooler.is_writing())) {
    pooler.linear(pooler.present(model.head.pooler), width, s.pooler_size);
  }
}

Array vit_forward(const Base& base, const Settings& s, const Inputs& inputs, Pass& pass) {
  const auto& vit = base_as<Vit>(base, s);
  const Array grid = vit.patches(inputs.values);
  const Dim batch = grid.dim(0), width = grid.dim(1);
  const Array patches = matrix_transpose(reshape(grid, {batch, width, grid.dim(2) * grid.dim(3)}));
  Array x = concatenate({broadcast_to(vit.class_token, {batch, 1, width}), patches}, 1) + vit.positions;
  x = pass.drop(x, s.dropout.embeddings);
  for (size_t layer = 0; const EncoderBlock& block : vit.blocks) {
    x += self_attention(block.attention, s, block.attention_norm(x), layer++, pass);
    x += pass.drop(feed_forward(block.mlp, s, block.mlp_norm(x)), s.dropout.mlp_output);
  }
  return vit.norm(x);
}

}  // namespace

const Family kVit{.name = "ViT",
                  .model_type = "vit",
                  .base_prefix = "vit",
                  .tasks = {Task::kBare, Task::kImage},
                  .configure = configure_vit,
                  .describe = describe_vit,
                  .forward = vit_forward};

}  // namespace lisse::models
