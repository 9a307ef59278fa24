// Optimizers on C++ structs.

#include "lisse/optim.h"

#include <gtest/gtest.h>

#include <cmath>

#include "lisse/jit.h"
#include "lisse/numpy.h"
#include "lisse/operators.h"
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

TEST(Optim, MistakesAreErrors) {
  const Line line = start();
  EXPECT_THROW(optim::adam({}), ValueError);
  const Optimizer adamw = optim::adamw({.learning_rate = 0.1});
  EXPECT_THROW(adamw.update(line, adamw.init(line)), ValueError);
  EXPECT_THROW(adamw.update(line, OptimizerState(), line), TreeError);
}

}  // namespace
}  // namespace lisse
