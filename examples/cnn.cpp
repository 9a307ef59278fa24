// Trains a convolutional network on Fashion-MNIST: cnn [FOLDER [RUN]]. With RUN, it keeps checkpoints and logs in that
// folder, and resumes from them. cnn.py is the same program.
#include <lisse/lisse.h>

#include <cstdio>

#include "fashion_data.h"

using namespace lisse;

constexpr int64_t kEpochs = 6, kBatchSize = 64;

struct Cnn {
  nn::Conv2d first, second;
  nn::Linear hidden, output;
  nn::Dropout dropout;
  LISSE_FIELDS(first, second, hidden, output, dropout);

  static Cnn init(int64_t height, int64_t width, const Array& key) {
    const auto keys = random::split<4>(key);
    return {{1, 16, 3, keys[0], {.padding = 1}},
            {16, 32, 3, keys[1], {.padding = 1}},
            {32 * (height / 4) * (width / 4), 128, keys[2]},
            {128, 10, keys[3]},
            {.p = 0.2}};
  }

  // The scores of the classes, for one image.
  Array operator()(const Array& image, const Array& key) const {
    const nn::MaxPool2d pool(2, {.stride = 2});
    Array x = expand_dims(image / 90.0 - 0.8, 0);
    x = nn::relu(pool(first(x)));
    x = nn::relu(pool(second(x)));
    return output(dropout(nn::relu(hidden(ravel(x))), key));
  }
};

static train::Loss loss_of(const Cnn& model, const Data& batch, const Array& key) {
  const Array scores = vmap(model)(batch.images, random::split(key, batch.labels.dim(0)));
  return {mean(optim::softmax_cross_entropy_with_integer_labels(scores, batch.labels)),
          {{"accuracy", mean(argmax(scores, 1) == batch.labels)}}};
}

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : kDataFolder;
  const Data data = read_data(folder + "/train");
  train::Loader batches(data, {.batch_size = kBatchSize});
  train::Loader test(read_data(folder + "/t10k"), {.batch_size = 500, .shuffle = false});

  const Cnn model = Cnn::init(data.images.dim(1).value(), data.images.dim(2).value(), random::key(0));
  const optim::Schedule rate = optim::cosine_onecycle_schedule(static_cast<double>(kEpochs * batches.size()), 5e-3);
  const train::Step step(loss_of, optim::adamw({.learning_rate = rate, .weight_decay = 0.05}));
  train::Trainer trainer(step, step.init(model, random::key(1)));
  trainer.fit(batches, {.epochs = kEpochs, .directory = argc > 2 ? argv[2] : ""});
  std::printf("test accuracy: %.1f%%\n", 100 * trainer.evaluate(test).at("accuracy"));
} catch (const Error& error) {
  std::fprintf(stderr, "%s: %s\n", name_of(error.kind()), error.what());
  return 1;
}
