#include "lisse/random.h"

#include <gtest/gtest.h>

#include <cmath>

#include "lisse/error.h"
#include "lisse/nn.h"
#include "lisse/numpy.h"
#include "primitives/random_bits.h"

namespace lisse {
namespace {

using Words = std::vector<uint32_t>;

Words hash(const Words& key, const Words& counter) {
  const auto pair_of = [](const Words& words) -> WordPair {
    return {Array::scalar(words[0], {uint32}), Array::scalar(words[1], {uint32})};
  };
  const auto [first, second] = threefry2x32(pair_of(key), pair_of(counter));
  return {first.item<uint32_t>(), second.item<uint32_t>()};
}

TEST(Random, ThreefryGivesTheKnownAnswersOfRandom123) {
  EXPECT_EQ(hash({0, 0}, {0, 0}), (Words{0x6b200159, 0x99ba4efe}));
  EXPECT_EQ(hash({0xffffffff, 0xffffffff}, {0xffffffff, 0xffffffff}), (Words{0x1cb996fc, 0xbb002be7}));
  EXPECT_EQ(hash({0x13198a2e, 0x03707344}, {0x243f6a88, 0x85a308d3}), (Words{0xc4923a9c, 0x483df7a0}));
}

TEST(Random, KeysOneByOneAreThoseOfSplit) {
  const Array key = random::key(3);
  const auto [first, second] = random::split<2>(key);
  EXPECT_EQ(random::key_data(stack({first, second})).to_vector<uint32_t>(),
            random::key_data(random::split(key)).to_vector<uint32_t>());
}

TEST(Random, ShapeIsGivenOrFollowsTheParameters) {
  const Array key = random::key(0), p = full({3}, 0.5);
  EXPECT_EQ(random::bernoulli(key, p).shape(), Shape{3});
  EXPECT_EQ(random::bernoulli(key, p, {2, 3}).shape(), (Shape{2, 3}));
  EXPECT_THROW(random::bernoulli(key, p, {3, 2}), ShapeError);
  EXPECT_THROW(random::normal(random::split(key)), ShapeError);
}

TEST(Nn, SoftmaxLeavesOutMaskedElements) {
  const Array x = array({0.0, std::log(3.0), 500.0});
  const std::vector<float> y = nn::softmax(x, -1, x < 100).to_vector<float>();
  EXPECT_FLOAT_EQ(y[0], 0.25F);
  EXPECT_FLOAT_EQ(y[1], 0.75F);
  EXPECT_EQ(y[2], 0);
  EXPECT_FLOAT_EQ(nn::logsumexp(x, {}, {.where = x < 100}).item<float>(), std::log(4.0F));
}

TEST(Nn, InitializerHasItsVariance) {
  const Array weights = nn::initializers::he_normal()(random::key(0), {200, 300});
  EXPECT_NEAR(var(weights).item<double>(), 2.0 / 200, 2e-4);
}

}  // namespace
}  // namespace lisse
