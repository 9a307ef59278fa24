// Trains a classifier of clothes: fashion_mnist [FOLDER]. fashion_mnist.py does the same, and prints the same losses.
#include <lisse/lisse.h>

#include <algorithm>
#include <cstdio>

#include "fashion_data.h"
#include "progress.h"

using namespace lisse;

constexpr int kEpochs = 12;
constexpr int64_t kBatchSize = 128, kHidden = 256, kClasses = 10;
constexpr double kLearningRate = 0.1, kMomentum = 0.9;

struct Layer {
  Array weight, bias;
  LISSE_FIELDS(weight, bias);  // makes Layer a tree, so every transform accepts it

  static Layer init(const Array& key, Dim inputs, Dim outputs) {
    return {nn::initializers::he_normal()(key, {inputs, outputs}), zeros({outputs})};
  }
  Array operator()(const Array& x) const { return matmul(x, weight) + bias; }
};

struct Mlp {
  Layer hidden, output;
  LISSE_FIELDS(hidden, output);

  // The scores of the classes, for one image.
  Array operator()(const Array& pixels) const { return output(nn::relu(hidden(ravel(pixels) / 255.0 - 0.3))); }
};

static Array loss_of(const Mlp& model, const Array& images, const Array& labels) {
  const Array log_probabilities = nn::log_softmax(vmap(model)(images));
  return -mean(take_along_axis(log_probabilities, expand_dims(labels, 1), 1));
}

// One step of gradient descent with momentum, on some rows of the data.
static auto update(const Mlp& model, const Mlp& velocity, const Data& data, const Array& rows, const Array& rate) {
  const auto [loss, grads] = value_and_grad(loss_of)(model, data.images[rows], data.labels[rows]);
  const Mlp next = tree::map([](const Array& v, const Array& g) { return kMomentum * v + g; }, velocity, grads);
  return std::tuple{tree::map([&](const Array& w, const Array& v) { return w - rate * v; }, model, next), next, loss};
}

static Array accuracy(const Mlp& model, const Data& data) {
  return mean(argmax(vmap(model)(data.images), 1) == data.labels);
}

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : kDataFolder;
  const Data train = read_data(folder + "/train"), test = read_data(folder + "/t10k");
  const int64_t count = train.images.dim(0).value(), batch_size = std::min(kBatchSize, count);
  const int64_t batches = count / batch_size;

  const auto [hidden_key, output_key, order_key] = random::split<3>(random::key(0));
  Mlp model{Layer::init(hidden_key, train.images[0].size(), kHidden), Layer::init(output_key, kHidden, kClasses)};
  Mlp velocity = tree::map([](const Array& w) { return zeros_like(w); }, model);
  const auto step = jit(update, {.donate_argnums = {0, 1}});

  for (int epoch = 1; epoch <= kEpochs; ++epoch) {
    const Array order = random::permutation(random::fold_in(order_key, epoch), count);
    const Array rate = asarray(kLearningRate * (kEpochs + 1 - epoch) / kEpochs);
    double total = 0;
    for (int64_t i = 0; i < batches; ++i) {
      Array loss;
      const Array rows = order[Slice{i * batch_size, (i + 1) * batch_size}];
      std::tie(model, velocity, loss) = step(model, velocity, train, rows, rate);
      total += loss.item<double>();
      show_progress(epoch, i + 1, batches);
    }
    std::printf("epoch %2d of %d: loss %.4f\n", epoch, kEpochs, total / static_cast<double>(batches));
    std::fflush(stdout);
  }
  std::printf("test accuracy: %.1f%%\n", 100 * jit(accuracy)(model, test).item<double>());
} catch (const Error& error) {
  std::fprintf(stderr, "%s: %s\n", name_of(error.kind()), error.what());
  return 1;
}
