#include "lisse/train.h"

#include <cmath>

#include "expect_throw.h"
#include "lisse/nn/normalization.h"
#include "lisse/numpy.h"
#include "lisse/optim/optimizers.h"
#include "lisse/sharding.h"
#include "lisse/transforms.h"
#include "sandbox.h"

namespace lisse {
namespace {

struct Slope {
  Array slope, offset;
  LISSE_FIELDS(slope, offset);
};

// The data lie on y = 2x + 1.
Array line_loss(const Slope& line, const Array& x) { return mean(square(line.slope * x + line.offset - 2 * x - 1)); }

TEST(Train, AStepDescendsAndLeavesFrozenArraysAlone) {
  const Slope line{zeros({}), zeros({})};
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
    train::Trainer trainer(step, step.init(Slope{zeros({}), zeros({})}));
    const auto stop = [&](const train::Progress& progress) {
      if (progress.step == stop_at) trainer.stop();
    };
    const train::Result result =
        trainer.fit(data, validation, {.epochs = 30, .directory = directory, .callbacks = {stop}, .progress = false});
    EXPECT_EQ(result.step, stop_at);
    return trainer.model();
  };
  fit(folder.path(), 13);
  const Slope resumed = fit(folder.path(), 150);
  EXPECT_TRUE(tree_equal(resumed, fit("", 150)));
  EXPECT_TRUE(tree_equal(resumed, load(folder / "model.safetensors", resumed)));
  EXPECT_NEAR(resumed.slope.item<float>(), 2, 0.01);
}

TEST(Train, AShardedRunFollowsOneDeviceAndLoadsOnIt) {
  if (config::num_cpu_devices() < 4) config::set_num_cpu_devices(4);
  const sandbox::TemporaryFolder folder;
  const train::Step step(line_loss, optim::adam({.learning_rate = 0.1}));
  const Slope line{zeros({8}), zeros({8})};
  train::Trainer alone(step, step.init(line));
  train::Trainer spread(step, step.init(line), {.strategy = "fsdp", .mesh = make_mesh({4}, {"data"})});
  for (auto* trainer : {&alone, &spread}) {
    train::Loader data(reshape(linspace(-1.0, 1.0, 96), {12, 8}), {.batch_size = 4});
    trainer->fit(data, {.steps = 5, .directory = trainer == &spread ? folder.path() : "", .progress = false});
  }
  EXPECT_EQ(sharding_of(spread.model().slope).shard_shape({8}), Shape{2});
  const Slope loaded = train::load_state(folder.path(), step.init(line)).model;
  EXPECT_TRUE(sharding_of(loaded.slope).is_fully_replicated());
  EXPECT_LT(max(abs(loaded.slope - alone.model().slope)).item<float>(), 1e-5);
}

TEST(Plan, SplitsTwoLayersByColumnsAndThenRows) {
  if (config::num_cpu_devices() < 4) config::set_num_cpu_devices(4);
  const auto layers = [](const Arrays& w, const Array& x) { return matmul(tanh(matmul(x, w[0])), w[1]); };
  const Mesh mesh = make_mesh({4}, {"model"});
  const Arrays weights{full({4, 16}, 0.25), ones({16, 2})};
  const sharding::Plan plan = sharding::plan(layers, mesh, {.strategy = "tensor"}, weights, ones({8, 4}));
  EXPECT_EQ(plan.in_shardings, (std::vector<Sharding>{{mesh, {kWhole, "model"}}, {mesh, {"model"}}, {mesh, {}}}));
  ASSERT_EQ(plan.collectives.size(), 1);
  EXPECT_EQ(plan.collectives[0].bytes, 8 * 2 * 4);
  EXPECT_NEAR(mean(plan.jit(layers)(weights, ones({8, 4}))).item<float>(), 16 * std::tanh(1.0), 1e-4);

  // Terabytes of weights, which are never made.
  eval_shape([&] {
    const Arrays large{zeros({1 << 20, 1 << 20}), zeros({1 << 20, 1 << 20})};
    const Mesh absent = Mesh::abstract({1024}, {"model"});
    EXPECT_EQ(sharding::plan(layers, absent, {.memory = 10'000'000'000}, large, zeros({8, 1 << 20})).strategy,
              "tensor");
    return zeros({});
  });
}

TEST(Train, ANonFiniteLossNamesItsStep) {
  const train::Step step(line_loss, optim::sgd({.learning_rate = 0.1}));
  train::Loader data(Array::from_vector<float>({1, 2, NAN}), {.batch_size = 1, .shuffle = false});
  train::Trainer trainer(step, step.init(Slope{zeros({}), zeros({})}));
  EXPECT_THROW_SAYING(trainer.fit(data, {.steps = 5, .progress = false}), ValueError, "the loss is NaN at step 3");
}

}  // namespace
}  // namespace lisse
