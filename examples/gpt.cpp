// Trains a small transformer on the bytes of a file, and continues its first few: gpt TEXT [STEPS].
// gpt.py is the same program.
#include <lisse/lisse.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>

using namespace lisse;

constexpr int64_t kLayers = 2, kWidth = 64, kHeads = 4, kContext = 32, kBatchSize = 16;

struct Block {
  nn::LayerNorm attention_norm, mlp_norm;
  nn::MultiheadAttention attention;
  nn::MLP mlp;
  LISSE_FIELDS(attention_norm, mlp_norm, attention, mlp);

  explicit Block(const Array& key)
      : attention_norm(kWidth),
        mlp_norm(kWidth),
        attention(kHeads, kWidth, random::fold_in(key, 0)),
        mlp(kWidth, kWidth, 4 * kWidth, 1, random::fold_in(key, 1)) {}

  Array operator()(const Array& x) const {
    const Array normed = attention_norm(x);
    const Array mixed = x + attention(normed, normed, normed, {.is_causal = true});
    return mixed + mlp(mlp_norm(mixed));
  }
};

struct Gpt {
  nn::Embedding bytes;
  Array positions;
  std::vector<Block> blocks;
  nn::LayerNorm norm;
  nn::Linear head;
  LISSE_FIELDS(bytes, positions, blocks, norm, head);

  explicit Gpt(const Array& key)
      : bytes(256, kWidth, random::fold_in(key, 0)),
        positions(random::normal(random::fold_in(key, 1), {kContext, kWidth})),
        norm(kWidth),
        head(kWidth, 256, random::fold_in(key, 2)) {
    for (int64_t i = 0; i < kLayers; ++i) blocks.emplace_back(random::fold_in(key, 3 + i));
  }

  // The logits of the byte that follows each of [..., kContext].
  Array operator()(const Array& window) const {
    Array x = bytes(window) + positions;
    for (const Block& block : blocks) x = block(x);
    return head(norm(x));
  }
};

int main(int argc, char** argv) try {
  std::ifstream file(argc > 1 ? argv[1] : "", std::ios::binary);
  const std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
  const auto windows = static_cast<int64_t>(bytes.size()) - kContext;
  if (windows < kBatchSize) throw ValueError("usage: gpt TEXT [STEPS], where TEXT is a file of some length");
  const Array text = astype(Array::from_vector(bytes), int32);

  // An example is the place where its window starts.
  const auto loss_of = [&](const Gpt& model, const Array& starts) {
    const Array places = expand_dims(starts, 1) + arange(kContext);
    return mean(optim::softmax_cross_entropy_with_integer_labels(model(text[places]), text[places + 1]));
  };
  train::Loader batches(arange(windows), {.batch_size = kBatchSize});
  const train::Step step(loss_of, optim::adamw({.learning_rate = 3e-3}));
  train::Trainer trainer(step, step.init(Gpt(random::key(0))));
  trainer.fit(batches, {.steps = argc > 2 ? std::atoi(argv[2]) : 2000});

  const auto slide = jit([](const Gpt& model, const Array& window, const Array& key) {
    const Array next = random::categorical(key, 2 * model(window)[-1]);
    return concatenate({window[Slice{1, kContext}], expand_dims(next, 0)});
  });
  Array window = text[Slice{0, kContext}];
  for (int i = 0; i < 200; ++i) {
    window = slide(trainer.model(), window, random::key(i));
    std::putchar(window[-1].item<int>());
  }
  std::putchar('\n');
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
