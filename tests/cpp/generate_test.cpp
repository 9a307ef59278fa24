#include "lisse/generate.h"

#include <gtest/gtest.h>

#include "lisse/indexing.h"
#include "lisse/nn/lora.h"
#include "lisse/nn/quantized.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/reductions.h"
#include "lisse/operators.h"

namespace lisse {
namespace {

TEST(Engine, TakesTheLikeliestTokenOfTheWholeText) {
  const models::Config config(R"({"architectures": ["GPT2LMHeadModel"], "model_type": "gpt2", "vocab_size": 50,
      "n_layer": 1, "n_embd": 16, "n_head": 2, "n_positions": 32, "initializer_range": 0.5})");
  const models::Model model = models::from_config(config, random::key(0));
  std::vector<int32_t> text{3, 1, 4};
  const std::vector<int32_t> tokens = generate::Engine(model).generate(text, {.max_tokens = 8});
  text.insert(text.end(), tokens.begin(), tokens.end() - 1);
  const std::vector<int32_t> likeliest = argmax(model(Array::from_vector(text)), -1).to_vector<int32_t>();
  EXPECT_EQ(tokens, std::vector(likeliest.begin() + 2, likeliest.end()));
}

TEST(Quantize, ChangesTheChosenLayersALittle) {
  const nn::MLP model(8, 4, 32, 1, random::key(0));
  const nn::MLP small = nn::quantize(model, nn::Quantization::kInt8, "layers.1");
  EXPECT_FALSE(small.layers[0].quantized);
  EXPECT_TRUE(small.layers[1].weight.is_null());
  const Array x = random::normal(random::key(1), {5, 8});
  EXPECT_LT(max(abs(small(x) - model(x))).item<float>(), 0.01);
  EXPECT_TRUE(nn::add_lora(small, 2, random::key(2)).layers[1].lora);
}

}  // namespace
}  // namespace lisse
