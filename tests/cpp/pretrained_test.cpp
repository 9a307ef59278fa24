#include "lisse/models.h"

#include "expect_error.h"
#include "lisse/indexing.h"
#include "lisse/nn/lora.h"
#include "lisse/numpy.h"
#include "lisse/save.h"
#include "lisse/transforms.h"
#include "models/decoder.h"
#include "sandbox.h"
#include "small_arrays.h"

namespace lisse {
namespace {

models::Model tiny_llama() {
  const models::Config config(R"({"architectures": ["LlamaForCausalLM"], "vocab_size": 20, "hidden_size": 16,
      "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2,
      "tie_word_embeddings": true, "initializer_range": 0.3})");
  return models::from_config(config, random::key(0));
}

TEST(Pretrained, AFolderComesBackUnderPythonsNames) {
  const sandbox::TemporaryFolder folder;
  const models::Model model = tiny_llama();
  models::save_pretrained(folder / "llama", model);
  EXPECT_TRUE(tree_equal(models::from_pretrained(folder / "llama"), model));
  save(folder / "tree", model);
  EXPECT_TRUE(io::TensorFile(folder / "tree").contains("base.blocks.1.mlp.gate.weight"));
  expect_mentions(ERROR_HERE(FileError, models::from_pretrained(folder / "none")), {"none/config.json"});
}

TEST(Pretrained, FlatTokensGetWhatAPaddedBatchGets) {
  const models::Model model = tiny_llama();
  const Array batch = model(array({{3, 1, 4}, {1, 5, 0}}), {.attention_mask = array({{1, 1, 1}, {1, 1, 0}})});
  const models::Attend causal = [](int64_t, const Array& q, const Array& k, const Array& v) {
    return nn::dot_product_attention(q, k, v, {.is_causal = true});
  };
  const Array hidden = models::hidden_states(model, array({1, 5}), array({0, 1}), causal);
  EXPECT_LT(distance(models::vocabulary_logits(model, hidden), batch[{1, Slice{0, 2}}]), 1e-5);
}

TEST(Pretrained, AStepAlongTheGradientOfLoraLowersTheLoss) {
  const auto parts = partition(nn::add_lora(tiny_llama(), 2, random::key(1)), Filter::of_type<nn::LoRA>());
  const auto loss = [&](const models::Model& lora) { return mean(square(combine(lora, parts.second)(array({3, 1})))); };
  const auto descend = [](const Array& x, const Array& slope) { return x - 0.01 * slope; };
  const models::Model next = tree::map(descend, parts.first, grad(loss)(parts.first));
  EXPECT_LT(loss(next).item<double>(), loss(parts.first).item<double>());
}

}  // namespace
}  // namespace lisse
