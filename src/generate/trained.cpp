// The model that `lisse train` writes is a GPT-2 over bytes, with no biases in its attention and a head of its own.
#include <charconv>
#include <filesystem>

#include "base/format.h"
#include "lisse/generate.h"
#include "lisse/numpy/creation.h"
#include "numpy/common.h"

namespace lisse::generate {
namespace {

constexpr int64_t kByteValues = 256;

class TrainedFile {
 public:
  explicit TrainedFile(const std::string& path) : file_(path, {}, {nullptr}) {}

  int64_t setting(const std::string& flag) const {
    const auto found = file_.metadata().find("setting." + flag);
    const std::string text = found == file_.metadata().end() ? "" : found->second;
    int32_t value = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), value).ptr == text.data() + text.size() && value > 0)
      return value;
    throw FileError(fmt::format("'{}' was not written by `lisse train`", file_.path()),
                    {.detail = fmt::format("its metadata has no number for {}", flag)});
  }

  Array tensor(const std::string& name, const Shape& shape) const {
    const ArrayType &type = file_.type(name, {nullptr}), wanted{float32, shape};
    if (type != wanted)
      throw FileError(fmt::format("'{}' has {} as '{}', but its settings need {}", file_.path(), type, name, wanted));
    return file_.read(name, {nullptr});
  }

  nn::Linear linear(const std::string& name, int64_t in, int64_t out, bool has_bias) const {
    nn::Linear layer;
    layer.weight = tensor(name + ".weight", {out, in});
    layer.bias = has_bias ? tensor(name + ".bias", {out}) : zeros({out}, float32);
    layer.in_features = in;
    layer.out_features = out;
    return layer;
  }

  nn::LayerNorm norm(const std::string& name, int64_t width) const {
    const Array weight = tensor(name + ".weight", {width});
    nn::LayerNorm layer(width);
    layer.weight = weight;
    layer.bias = tensor(name + ".bias", {width});
    return layer;
  }

  models::Gpt2Block block(const std::string& name, int64_t width) const {
    const auto projection = [&](const char* role) {
      return linear(fmt::format("{}.attention.{}_proj", name, role), width, width, false);
    };
    nn::Linear qkv = projection("query");
    qkv.weight = lax::concatenate({qkv.weight, projection("key").weight, projection("value").weight}, 0);
    qkv.bias = zeros({qkv.out_features = 3 * width}, float32);
    return {norm(name + ".attention_norm", width),
            {qkv, projection("output")},
            norm(name + ".mlp_norm", width),
            {{}, linear(name + ".up", width, 4 * width, true), linear(name + ".down", 4 * width, width, true)}};
  }

 private:
  io::TensorFile file_;
};

}  // namespace

models::Model load_trained(const std::string& folder, Caller /*caller*/) {
  const TrainedFile file(std::filesystem::path(folder) / "model.safetensors");
  const int64_t layers = file.setting("--layers"), width = file.setting("--width"), context = file.setting("--context");
  models::Model model;
  model.config = models::Config(
      fmt::format(R"({{"architectures": ["GPT2LMHeadModel"], "model_type": "gpt2", "vocab_size": {}, "n_layer": {}, )"
                  R"("n_embd": {}, "n_head": {}, "n_positions": {}, "tie_word_embeddings": false, )"
                  R"("bos_token_id": null, "eos_token_id": null}})",
                  kByteValues, layers, width, file.setting("--heads"), context),
      {}, {nullptr});
  auto& gpt = model.base.emplace<models::Gpt2>();
  gpt.tokens = nn::Embedding(file.tensor("bytes.weight", {kByteValues, width}));
  gpt.positions = nn::Embedding(file.tensor("positions", {context, width}));
  for (int64_t i = 0; i < layers; ++i) gpt.blocks.push_back(file.block(fmt::format("blocks.{}", i), width));
  gpt.norm = file.norm("norm", width);
  model.head.output = file.linear("head", width, kByteValues, true);
  return model;
}

}  // namespace lisse::generate
