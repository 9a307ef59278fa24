#include "lisse/train.h"

#include <cmath>

#include "expect_throw.h"
#include "lisse/nn/normalization.h"
#include "lisse/numpy.h"
#include "lisse/optim/optimizers.h"
#include "sandbox.h"

namespace lisse {
namespace {

struct Line {
  Array slope, offset;
  LISSE_FIELDS(slope, offset);
};

// The data lie on y = 2x + 1.
Array line_loss(const Line& line, const Array& x) { return mean(square(line.slope * x + line.offset - 2 * x - 1)); }

TEST(Train, AStepDescendsAndLeavesFrozenArraysAlone) {
  const Line line{zeros({}), zeros({})};
  const train::Step step(line_loss, optim::sgd({.learning_rate = 0.1}), {.accumulate = 2, .trainable = "slope"});
  const auto [state, metrics] = step(step.init(line), Array::from_vector<float>({1, 3}));
  EXPECT_FLOAT_EQ(metrics.at("loss").item<float>(), (9 + 49) / 2.0);
  EXPECT_FLOAT_EQ(state.model.slope.item<float>(), 0.1 * (3 * 1 + 7 * 3));
  EXPECT_EQ(state.model.offset.item<float>(), 0);
  EXPECT_FALSE(line.slope.is_donated());
}

TEST(Train, BatchNormKeepsItsRunningMean) {
  const auto [model, model_state] = nn::make_with_state(nn::BatchNorm(1, {}, {.mode = nn::BatchNormMode::kBatch}));
  const auto loss_of = [](const nn::BatchNorm& norm, const Array& x, const Array& /*key*/, const nn::State& state) {
    const auto [y, next] = norm(x, state, 1);
    return train::Loss{mean(y), {}, next};
  };
  const train::Step step(loss_of, optim::sgd({.learning_rate = 0}));
  const Array x = Array::from_vector<float>({4, 6}, Shape{2, 1});
  const auto state = step(step.init(model, {}, model_state), x).first;
  EXPECT_LT(step.evaluate(state, x - 1).at("loss").item<float>(), -0.01);  // its own mean would give 0
  EXPECT_NEAR(step.evaluate(state, x).at("loss").item<float>(), 0, 1e-4);
}

TEST(Train, AResumedRunEndsAsAnUnbrokenOne) {
  const sandbox::TemporaryFolder folder;
  const train::Step step(line_loss, optim::adam({.learning_rate = 0.1}));
  const auto fit = [&](const std::string& directory, int64_t stop_at) {
    train::Loader data(linspace(-1.0, 1.0, 20), {.batch_size = 4}), validation(ones({3}), {2, false});
    train::Trainer trainer(step, step.init(Line{zeros({}), zeros({})}));
    const auto stop = [&](const train::Progress& progress) {
      if (progress.step == stop_at) trainer.stop();
    };
    const train::Result result =
        trainer.fit(data, validation, {.epochs = 30, .directory = directory, .callbacks = {stop}, .progress = false});
    EXPECT_EQ(result.step, stop_at);
    return trainer.model();
  };
  fit(folder.path(), 13);
  const Line resumed = fit(folder.path(), 150);
  EXPECT_TRUE(tree_equal(resumed, fit("", 150)));
  EXPECT_TRUE(tree_equal(resumed, load(folder / "model.safetensors", resumed)));
  EXPECT_NEAR(resumed.slope.item<float>(), 2, 0.01);
}

TEST(Train, ANonFiniteLossNamesItsStep) {
  const train::Step step(line_loss, optim::sgd({.learning_rate = 0.1}));
  train::Loader data(Array::from_vector<float>({1, 2, NAN}), {.batch_size = 1, .shuffle = false});
  train::Trainer trainer(step, step.init(Line{zeros({}), zeros({})}));
  EXPECT_THROW_SAYING(trainer.fit(data, {.steps = 5, .progress = false}), ValueError, "the loss is NaN at step 3");
}

}  // namespace
}  // namespace lisse
