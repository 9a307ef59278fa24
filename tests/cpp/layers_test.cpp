// Layers and whole models in C++. Their mathematics is checked from Python, which runs the same code.

#include "lisse/layers.h"

#include <gtest/gtest.h>

#include "expect_error.h"
#include "lisse/jit.h"
#include "lisse/numpy.h"
#include "lisse/stats.h"
#include "lisse/transforms.h"
#include "small_arrays.h"

namespace lisse {
namespace {

Array key(int64_t seed) { return random::key(seed); }
Array noise(const Shape& shape) { return random::normal(key(7), shape); }

struct Block {
  nn::LayerNorm norm;
  nn::MultiheadAttention attention;
  nn::Dropout dropout{0.5};
  LISSE_FIELDS(norm, attention, dropout);

  explicit Block(const Array& key) : norm(8), attention(2, 8, key) {}
  Array operator()(const Array& x, const Array& key) const {
    const Array h = norm(x);
    return x + dropout(attention(h, h, h, {.is_causal = true}), key);
  }
};

struct Tied {
  nn::Embedding embedding;
  nn::Linear head;
  LISSE_FIELDS(embedding, head);
};

TEST(Layers, AnMlpIsItsLayersWhetherScannedOrNot) {
  const nn::MLP plain(3, nn::kScalar, 4, 3, key(0)), scanned(3, nn::kScalar, 4, 3, key(0), {.scan = true});
  Array expected = noise({5, 3});
  for (const nn::Linear& layer : plain.layers) {
    expected = matmul(expected, transpose(layer.weight)) + layer.bias;
    if (&layer != &plain.layers.back()) expected = maximum(expected, 0);
  }
  EXPECT_LT(distance(plain(noise({5, 3})), squeeze(expected)), 1e-6);
  EXPECT_LT(distance(vmap(scanned)(noise({5, 3})), squeeze(expected)), 1e-6);
}

TEST(Layers, ASequenceThreadsItsStateAndKeys) {
  const auto [model, state] = nn::make_with_state(nn::Sequential(
      nn::Conv2d(1, 2, 3, key(0), {.padding = "SAME"}), nn::BatchNorm(2, {"batch"}), nn::Lambda{nn::relu},
      nn::Sequential(nn::MaxPool2d(2, {.stride = {2, 2}}), nn::Dropout{0.5}), nn::AdaptiveAvgPool2d(1)));
  const Array images = noise({3, 1, 4, 4});
  const auto train = [&](const Array& image) {
    const auto [y, next] = model(image, state, key(1));
    return std::pair(y, next.get(*std::get<1>(model.layers).ema_state_index)[0]);
  };
  const auto [y, running_mean] = jit(vmap(train, {.axis_name = "batch"}))(images);
  EXPECT_EQ(y.shape(), (Shape{3, 2, 1, 1}));
  EXPECT_LT(distance(running_mean[0], mean(std::get<0>(model.layers)(images), {0, 2, 3})), 1e-6);
  EXPECT_EQ(nn::inference_mode(model)(images[0], state).first.shape(), (Shape{2, 1, 1}));
  EXPECT_EQ(state.update(state.substate(model.layers)).values.size(), 2);
}

TEST(Layers, AStackEqualsALoopWithAndWithoutCheckpoints) {
  const std::vector<Block> blocks{Block(key(0)), Block(key(1))};
  const auto looped = [&](const std::vector<Block>& each) {
    return sum(each[1](each[0](noise({3, 8}), random::fold_in(key(2), 0)), random::fold_in(key(2), 1)));
  };
  const std::vector<Block> expected = jit(grad(looped))(blocks);
  for (const bool checkpoints : {false, true}) {
    const auto scanned = [](const nn::Stacked<Block>& stack) { return sum(stack(noise({3, 8}), key(2))); };
    const nn::Stacked<Block> gradient = jit(grad(scanned))(nn::Stacked(blocks, checkpoints));
    EXPECT_LT(distance(gradient[0].attention.value_proj.weight, expected[0].attention.value_proj.weight), 1e-4);
  }
}

TEST(Layers, NormsAreOneKernelEagerly) {
  const Array x = noise({4, 6, 32});
  const auto kernels = [&](const auto& layer, auto... more) {
    const int64_t before = stats().kernels_launched;
    layer(x, more...);
    return stats().kernels_launched - before;
  };
  EXPECT_EQ(kernels(nn::LayerNorm(32)), 1);
  EXPECT_EQ(kernels(nn::RMSNorm({6, 32})), 1);
  EXPECT_EQ(kernels(nn::GroupNorm(2, 6), 1), 1);
}

TEST(Layers, WeightsAreNormalised) {
  const nn::Linear layer(3, 4, key(0), {.use_bias = false});
  nn::WeightNorm by_row(layer);
  by_row.g = ones_like(by_row.g);
  EXPECT_LT(distance(sum(square(by_row(eye(3))), 0), ones({4})), 1e-6);
  const auto [by_spectrum, state] = nn::make_with_state(nn::SpectralNorm(layer, &nn::Linear::weight, key(1)));
  const Array greatest = state.get(by_spectrum.uv_index)[1];
  EXPECT_NEAR(sum(square(by_spectrum(greatest, state).first)).item<double>(), 1, 1e-4);
}

TEST(Models, FiltersChooseByPathAndType) {
  const Block block(key(0));
  EXPECT_EQ(select(block, Filter("attention.*y_proj") | "bias"), (std::vector<bool>{0, 1, 1, 1, 0, 0}));
  EXPECT_EQ(select(block, Filter("weight") & !Filter::of_type<nn::Linear>()), (std::vector<bool>{1, 0, 0, 0, 0, 0}));
  const auto [norm, rest] = partition(block, ".norm");
  EXPECT_EQ(tree::leaves(norm).size(), 2);
  EXPECT_TRUE(tree_equal(combine(rest, norm), block));
  EXPECT_FALSE(tree_equal(block, Block(key(1))));
  expect_mentions(ERROR_HERE(ValueError, filter(block, ".bias")), {".bias", "norm.weight"});
  EXPECT_EQ(summary(block, 1),
            "path       type      elements    size\n"
            "norm       2 arrays        16    64 B\n"
            "attention  4 arrays       256  1.0 kB\n"
            "total      6 arrays       272  1.1 kB");
}

TEST(Models, LoRATrainsItsFactorsAndMergesBack) {
  const nn::MLP base(3, 2, 4, 1, key(0));
  const Array x = noise({5, 3});
  auto [trainable, frozen] =
      partition(nn::add_lora(base, 2, key(1), {.where = "layers.1"}), Filter::of_type<nn::LoRA>());
  EXPECT_EQ(distance(combine(trainable, frozen)(x), base(x)), 0);
  const nn::MLP gradient = grad([&](const nn::MLP& part) { return sum(combine(part, frozen)(x)); })(trainable);
  ASSERT_EQ(tree::leaves(gradient).size(), 2);
  const nn::MLP tuned = combine(tree::map(add, trainable, gradient), frozen), merged = nn::merge_lora(tuned);
  EXPECT_GT(distance(tuned(x), base(x)), 1e-2);
  EXPECT_LT(distance(merged(x), tuned(x)), 1e-5);
  EXPECT_EQ(tree::structure(merged), tree::structure(base));
}

TEST(Models, ASharedArrayIsOneLeaf) {
  const nn::Shared tied(
      Tied{{5, 3, key(0)}, {3, 5, key(1), {.use_bias = false}}}, [](Tied& t) -> Array& { return t.head.weight; },
      [](const Tied& t) { return t.embedding.weight; });
  const auto both = [](const nn::Shared<Tied>& s) { return sum(s().head.weight + s().embedding.weight); };
  const Arrays gradient = tree::leaves(grad(both)(tied));
  ASSERT_EQ(gradient.size(), 1);
  EXPECT_EQ(distance(gradient[0], full({5, 3}, 2)), 0);
}

TEST(Models, TheLossScaleKeepsSmallGradientsAndBacksOff) {
  const nn::Precision half{.compute_dtype = float16};
  const nn::Linear model(2, 1, key(0));
  const auto step = jit([&](const nn::Linear& m, const nn::LossScale& scale, const Array& weight) {
    const auto loss = [&](const nn::Linear& narrow, const Array& x) {
      return astype(sum(narrow(x)), float32) * weight;
    };
    return half.value_and_grad(loss, scale, m, ones({2}));
  });
  const auto small = step(model, half.loss_scale(), asarray(1e-8));
  EXPECT_EQ(small.gradients.bias.dtype(), float32);
  EXPECT_NEAR(small.gradients.bias.item<double>(), 1e-8, 1e-11);
  const auto large = step(model, small.loss_scale, asarray(4.0));
  EXPECT_FALSE(large.is_finite.item<bool>());
  EXPECT_EQ(large.loss_scale.value.item<double>(), 16384);
}

TEST(Layers, ErrorsNameTheUsersLine) {
  const nn::Linear layer(3, 2, key(0));
  const Array x = noise({4});
  expect_mentions(ERROR_HERE(ShapeError, layer(x)), {"Linear", "f32[2,3]", "f32[4]"});
  expect_mentions(ERROR_HERE(ValueError, nn::Dropout{0.5}(x)), {"key", "inference_mode"});
  expect_mentions(ERROR_HERE(ValueError, nn::MaxPool2d({1, 2, 3})), {"2 spatial axes", "3 entries"});
  expect_mentions(ERROR_HERE(ValueError, nn::BatchNorm(4, {"batch"})(x, nn::State())), {"make_with_state"});
}

}  // namespace
}  // namespace lisse
