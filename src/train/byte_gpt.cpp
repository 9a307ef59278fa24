#include "train/byte_gpt.h"

#include <fcntl.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>

#include "base/context.h"
#include "base/format.h"
#include "io/descriptor.h"
#include "lisse/nn/multihead.h"
#include "lisse/nn/normalization.h"
#include "lisse/numpy.h"
#include "lisse/optim.h"
#include "lisse/processes.h"
#include "lisse/random.h"
#include "lisse/train/trainer.h"

namespace lisse::train {
namespace {

constexpr int64_t kByteValues = 256;
constexpr double kEmbeddingScale = 0.1, kTemperature = 0.7;

struct GptBlock {
  nn::LayerNorm attention_norm;
  nn::MultiheadAttention attention;
  nn::LayerNorm mlp_norm;
  nn::Linear up, down;
  LISSE_FIELDS(attention_norm, attention, mlp_norm, up, down);

  static GptBlock init(int64_t width, int64_t heads, const Array& key) {
    const auto [attention_key, up_key, down_key] = random::split<3>(key);
    return {nn::LayerNorm(width),
            {heads, width, attention_key},
            nn::LayerNorm(width),
            {width, 4 * width, up_key},
            {4 * width, width, down_key}};
  }

  Array operator()(const Array& x) const {
    const Array normed = attention_norm(x);
    const Array mixed = x + attention(normed, normed, normed, {.is_causal = true});
    return mixed + down(nn::gelu(up(mlp_norm(mixed))));
  }
};

struct Gpt {
  nn::Embedding bytes;
  Array positions;
  std::vector<GptBlock> blocks;
  nn::LayerNorm norm;
  nn::Linear head;
  LISSE_FIELDS(bytes, positions, blocks, norm, head);

  static Gpt init(const GptSettings& size, const Array& key) {
    const auto [bytes_key, positions_key, blocks_key, head_key] = random::split<4>(key);
    Gpt model{nn::Embedding(kEmbeddingScale * random::normal(bytes_key, {kByteValues, size.width}, float32)),
              kEmbeddingScale * random::normal(positions_key, {size.context, size.width}, float32),
              {},
              nn::LayerNorm(size.width),
              {size.width, kByteValues, head_key}};
    for (int64_t i = 0; i < size.layers; ++i) {
      model.blocks.push_back(GptBlock::init(size.width, size.heads, random::fold_in(blocks_key, i)));
    }
    return model;
  }

  // The logits of the byte that follows each of [..., context].
  Array operator()(const Array& window) const {
    Array x = bytes(window) + positions;
    for (const GptBlock& block : blocks) x = block(x);
    return head(norm(x));
  }
};

// Each row has one byte more than the context.
Array loss_of(const Gpt& model, const Array& rows) {
  const Array inputs = rows[{Slice{}, Slice{0, -1}}], targets = rows[{Slice{}, Slice{1, rows.dim(1).value()}}];
  return mean(optim::softmax_cross_entropy_with_integer_labels(model(inputs), targets));
}

// Read a piece at a time, so that it may be larger than memory.
class Text {
 public:
  Text(const std::string& path, int64_t context)
      : file_(path, O_RDONLY), size_(static_cast<int64_t>(file_.size())), context_(context) {
    if (size_ == 0) throw FileError(fmt::format("'{}' is empty", path));
    if (size_ <= context) {
      throw FileError(fmt::format("'{}' is too short: it has {} bytes, and a context of {} needs {}", path, size_,
                                  context, context + 1),
                      {.hint = "use more text, or a smaller --context"});
    }
  }

  int64_t windows() const { return size_ - context_; }
  std::string bytes(int64_t start, int64_t count) const { return file_.read(start, std::min(count, size_ - start)); }

  // A text with fewer windows than a batch repeats them.
  Array rows(const Ints& starts) const {
    std::vector<int32_t> values;
    for (const int64_t start : starts) {
      for (const unsigned char byte : bytes(start % windows(), context_ + 1)) values.push_back(byte);
    }
    return Array::from_vector(values, Shape{static_cast<int64_t>(starts.size()), context_ + 1});
  }

  std::string fingerprint() const {
    constexpr int64_t kChunkBytes = 1 << 20;
    uint64_t hash = 0;
    for (int64_t start = 0; start < size_; start += kChunkBytes) {
      poll_interrupt();
      const std::string chunk = bytes(start, kChunkBytes);
      hash = XXH3_64bits_withSeed(chunk.data(), chunk.size(), hash);
    }
    return fmt::format("{} bytes with the hash {:016x}", size_, hash);
  }

 private:
  io::Descriptor file_;
  int64_t size_, context_;
};

io::Metadata to_metadata(const GptSettings& settings) {
  io::Metadata metadata{{"--learning-rate", fmt::format("{}", settings.learning_rate)}};
  for (const auto& [name, value] : {std::pair{"--steps", settings.steps},
                                    {"--seed", settings.seed},
                                    {"--layers", settings.layers},
                                    {"--width", settings.width},
                                    {"--heads", settings.heads},
                                    {"--context", settings.context},
                                    {"--batch-size", settings.batch_size}}) {
    metadata[name] = std::to_string(value);
  }
  return metadata;
}

Optimizer make_optimizer(const GptSettings& settings) {
  const double peak = settings.learning_rate, steps = std::max(static_cast<double>(settings.steps), 2.0);
  const optim::Schedule rate =
      optim::warmup_cosine_decay_schedule(peak / 10, peak, std::min(std::ceil(steps / 20), 200.0), steps, peak / 10);
  const auto is_matrix = [](const std::string& /*path*/, const Array& x) { return x.ndim() == 2; };
  return optim::chain({optim::clip_by_global_norm(1.0),
                       optim::adamw({.learning_rate = rate, .b2 = 0.99, .weight_decay = 0.1, .mask = is_matrix})});
}

std::string sample(const Gpt& model, std::string text, int64_t count, const Array& key) {
  // A window that isn't full is padded at its end, which causal attention keeps from mattering.
  const auto next_byte = jit([](const Gpt& model, const Array& window, const Array& last, const Array& key) {
    return random::categorical(key, model(window)[last] / kTemperature);
  });
  const auto context = static_cast<size_t>(model.positions.dim(0).value());
  for (int64_t i = 0; i < count; ++i) {
    poll_interrupt();
    const size_t used = std::min(text.size(), context);
    std::vector<int32_t> window(context);
    std::transform(text.end() - static_cast<int64_t>(used), text.end(), window.begin(),
                   [](unsigned char byte) { return byte; });
    const Array byte = next_byte(model, Array::from_vector(window), asarray(used - 1, int32), random::fold_in(key, i));
    text += static_cast<char>(byte.item<int32_t>());
  }
  return text;
}

}  // namespace

std::optional<std::string> train_byte_gpt(const GptSettings& settings, const GptRun& run) {
  constexpr int64_t kDefaultPromptBytes = 16;
  const Text text(run.text_path, settings.context);
  io::Metadata metadata = to_metadata(settings);
  metadata["the text"] = text.fingerprint();

  const auto [model_key, sample_key] = random::split<2>(random::key(asarray(settings.seed, int64)));
  Loader<Array> batches(std::max(text.windows(), settings.batch_size),
                        [&](const Ints& starts) { return text.rows(starts); },
                        {.batch_size = settings.batch_size, .seed = settings.seed});
  const Step step(loss_of, make_optimizer(settings));
  Trainer trainer(step, step.init(Gpt::init(settings, model_key)), {.strategy = run.strategy});
  const Result result = trainer.fit(batches, {.steps = settings.steps,
                                              .directory = run.directory,
                                              .checkpoint_every = run.checkpoint_every,
                                              .settings = metadata});
  if (result.outcome == Outcome::kInterrupted) return std::nullopt;
  if (process_index() != 0) return "";
  const Gpt model = trainer.plan() ? load(run.directory + "/model.safetensors", trainer.model()) : trainer.model();
  return sample(model, run.prompt.empty() ? text.bytes(0, kDefaultPromptBytes) : run.prompt, run.sample_bytes,
                sample_key);
}

}  // namespace lisse::train
