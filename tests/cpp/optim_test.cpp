// Optimizers on C++ structs.

#include "lisse/optim.h"

#include <gtest/gtest.h>

#include <cmath>

#include "lisse/jit.h"
#include "lisse/numpy.h"
#include "lisse/operators.h"
#include "lisse/random.h"
#include "lisse/transforms.h"
#include "lisse/tree_util.h"

namespace lisse {
namespace {

struct Line {
  Array slope, offset;
  float scale = 1;
  LISSE_FIELDS(slope, offset, scale);
};

Line start() { return {array({1.0, -2.0}), Array::scalar(3.0, {float32})}; }
Array bowl(const Line& line) { return line.scale * sum(square(line.slope - 0.5)) + 4 * square(line.offset + 1); }

TEST(Optim, AdamFollowsItsFormulaUnderJit) {
  const Optimizer adam = optim::adam({.learning_rate = 0.1, .b2 = 0.9});
  const auto step = jit([adam](const Line& line, const OptimizerState& state) {
    const auto [updates, next] = adam.update(grad(bowl)(line), state, line);
    return std::pair(optim::apply_updates(line, updates), next);
  });
  Line line = start();
  OptimizerState state = adam.init(line);
  double offset = 3, mu = 0, nu = 0;
  for (int t = 1; t <= 20; ++t) {
    std::tie(line, state) = step(line, state);
    const double g = 8 * (offset + 1), weight = 1 - std::pow(0.9, t);
    mu = 0.9 * mu + 0.1 * g;
    nu = 0.9 * nu + 0.1 * g * g;
    offset -= 0.1 * mu / weight / (std::sqrt(nu / weight) + 1e-8);
  }
  EXPECT_NEAR(line.offset.item<double>(), offset, 1e-5);
  EXPECT_NEAR(state[0]["mu"].as(line).offset.item<double>(), mu, 1e-4);
  EXPECT_EQ(step.cache_size(), 1);
  EXPECT_EQ(tree::leaves_with_path(state)[1].first, "[0].mu.slope");
}

TEST(Optim, MasksPickByPathAndNullGradientsChangeNothing) {
  const auto is_offset = [](const std::string& path, const Array& /*leaf*/) { return path == ".offset"; };
  const Optimizer optimizer =
      optim::chain({optim::add_decayed_weights(2.0, is_offset), optim::sgd({.learning_rate = 0.5, .momentum = 0.9})});
  const Line line = start(), grads{{}, Array::scalar(1.0, {float32})};
  const Line moved = optim::apply_updates(line, optimizer.update(grads, optimizer.init(line), line).first);
  EXPECT_EQ(moved.offset.item<double>(), 3 - 0.5 * (1 + 2 * 3));
  EXPECT_EQ(moved.slope.to_vector<float>(), line.slope.to_vector<float>());
}

TEST(Optim, InjectedRatesCanBeSetAndSchedulesWritten) {
  const Optimizer optimizer = optim::inject_hyperparams(
      [](const optim::Hyperparams& h) { return optim::chain({optim::scale(h.at("a")), optim::scale(h.at("b"))}); },
      {{"a", 1.0}, {"b", [](const Array& count) { return count + 2.0; }}});
  const Line line = start();
  const auto [updates, state] = optimizer.update(line, optim::tree_set(optimizer.init(line), "a", 10.0));
  EXPECT_EQ(updates.offset.item<double>(), 60);
  EXPECT_EQ(optim::tree_get(state, "b").array().item<double>(), 2);
}

TEST(Optim, LbfgsFindsTheBottomOfABowl) {
  const Optimizer lbfgs = optim::lbfgs();
  Line line = start();
  OptimizerState state = lbfgs.init(line);
  for (int i = 0; i < 6; ++i) {
    const auto [value, grads] = optim::value_and_grad_from_state(bowl, line, state);
    const auto [updates, next] = lbfgs.update(grads, state, line, optim::objective(bowl, line, value, grads));
    line = optim::apply_updates(line, updates);
    state = next;
  }
  EXPECT_NEAR(line.offset.item<double>(), -1, 1e-3);
}

// The slope's two elements, then the offset.
std::vector<float> coordinates(const Line& line) { return flatten_util::ravel_pytree(line).first.to_vector<float>(); }

void expect_at(const Line& line, const std::vector<float>& wanted) {
  for (size_t i = 0; i < wanted.size(); ++i) EXPECT_NEAR(coordinates(line).at(i), wanted[i], 1e-5) << i;
}

TEST(Optim, ArithmeticKeepsTheTypeOfATree) {
  const Line x = start();
  expect_at(optim::tree_sub(optim::tree_mul(x, x), optim::tree_ones_like(x)), {0, 3, 8});
  expect_at(optim::tree_add_scale(x, 2, optim::tree_clip(x, 0, 2)), {3, -2, 7});
  expect_at(optim::bias_correction(optim::update_moment(x, optim::tree_zeros_like(x), 0.75, 2), 0.75, 1), {1, 4, 9});
  EXPECT_EQ(optim::tree_sum(x).item<float>(), 2);
  EXPECT_EQ(optim::tree_min(x).item<float>(), -2);
  EXPECT_EQ(optim::tree_size(x), 3);
  EXPECT_TRUE(
      optim::tree_allclose(x, optim::tree_div(optim::tree_add(x, x), optim::tree_full_like(x, 2))).item<bool>());
}

TEST(Optim, TheDTypeOfAMixedTreeNeedsARule) {
  const Line half = optim::tree_cast(start(), bfloat16), mixed{half.slope, start().offset};
  EXPECT_EQ(optim::tree_dtype(optim::tree_cast_like(start(), half)), bfloat16);
  EXPECT_EQ(optim::tree_dtype(mixed, optim::MixedDTypes::kLowest), bfloat16);
  EXPECT_EQ(optim::tree_dtype(mixed, optim::MixedDTypes::kHighest), float32);
  EXPECT_THROW(optim::tree_dtype(mixed), ValueError);
}

TEST(Optim, EachLeafDrawsFromAKeyOfItsOwn) {
  const Array key = random::key(0), second = random::split(key)[1];
  EXPECT_EQ(optim::tree_random_like(key, start()).offset.item<float>(), random::normal(second).item<float>());
  const Line words = optim::tree_unwrap_random_key_data(optim::tree_split_key_like(key, start()));
  EXPECT_EQ(words.offset.to_vector<uint32_t>(), random::key_data(second).to_vector<uint32_t>());
}

TEST(Optim, ProjectionsSeeATreeAsOneVector) {
  const Line x = start();
  expect_at(optim::projection_simplex(x, 3), {0.5, 0, 2.5});
  expect_at(optim::projection_l1_ball(x, 3), {0, -1, 2});
  expect_at(optim::projection_l2_ball(x, std::sqrt(3.5)), {0.5, -1, 1.5});
  expect_at(optim::projection_hypercube(x), {1, 0, 1});
  expect_at(optim::projection_box(x, optim::tree_scale(0.5, x), 2), {1, -1, 2});
  expect_at(optim::projection_hyperplane(x, optim::tree_ones_like(x), 5), {2, -1, 4});
}

TEST(Optim, SomeFunctionsAreForTheirDerivatives) {
  expect_at(grad([](const Line& line) { return bowl(optim::scale_gradient(line, -0.5)); })(start()), {-0.5, 2.5, -16});
  const Array rows = array({{3.0, 4.0}, {0.0, 0.0}});
  const auto [total, slopes] = value_and_grad([](const Array& x) { return sum(optim::safe_norm(x, 1, 1)); })(rows);
  EXPECT_EQ(total.item<float>(), 6);
  EXPECT_TRUE(allclose(slopes, array({{0.6, 0.8}, {0.0, 0.0}})).item<bool>());
}

TEST(Optim, OptimisticAdamStartsAgainstTheSignOfTheGradient) {
  const Optimizer optimistic = optim::optimistic_adam({.learning_rate = 0.1, .nesterov = false});
  expect_at(optimistic.update(start(), optimistic.init(start())).first, {-0.1, 0.1, -0.1});
  EXPECT_THROW(optim::optimistic_adam({}), ValueError);
}

TEST(Optim, MistakesAreErrors) {
  const Line line = start();
  EXPECT_THROW(optim::adam({}), ValueError);
  const Optimizer adamw = optim::adamw({.learning_rate = 0.1});
  EXPECT_THROW(adamw.update(line, adamw.init(line)), ValueError);
  EXPECT_THROW(adamw.update(line, OptimizerState(), line), TreeError);
}

}  // namespace
}  // namespace lisse
