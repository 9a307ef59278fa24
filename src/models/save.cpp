// Writing a model as transformers does.
#include <filesystem>

#include "base/format.h"
#include "io/atomic_file.h"
#include "lisse/numpy/shapes.h"
#include "lisse/save.h"
#include "models/checkpoint.h"
#include "models/family.h"

namespace lisse::models {
namespace {

class Writer final : public TensorStore {
 public:
  bool is_writing() const override { return true; }

  void exchange(Array& array, const Tensor& tensor) override {
    if (array.is_null()) {
      throw ValueError(fmt::format("the model has no array to store as '{}'", tensor.name),
                       {.hint = "if it is a part that partition or filter gave, combine it with the rest first"});
    }
    const Array stored = tensor.is_transposed ? transpose(array) : array;
    if (stored.shape() != tensor.shape || !is_floating(stored.dtype())) {
      throw ValueError(fmt::format("the array to store as '{}' is {}, but the model's config needs floats of shape {}",
                                   tensor.name, stored.type(), tensor.shape));
    }
    tensors.emplace_back(tensor.name, stored);
    array = Array();
  }

  void spare(const std::string& name, const Array& array) override {
    if (!array.is_null()) tensors.emplace_back(name, array);
  }

  io::NamedArrays tensors;
};

// The config, brought up to date with a head that the user has replaced.
Config config_for(const Model& model) {
  const Settings& s = model.config.settings();
  const std::optional<nn::Linear>& output = model.head.output;
  if (!output) return model.config;
  Json json = s.json;
  if (s.task == Task::kSequence || s.task == Task::kToken || s.task == Task::kImage) {
    if (output->out_features != s.num_labels) json = with_labels(json, output->out_features);
  } else if (s.is_tied && (s.task == Task::kCausalLm || s.task == Task::kMaskedLm || s.task == Task::kPreTraining)) {
    json = json.with("tie_word_embeddings", "false");
  }
  return read_config(json, {});
}

io::NamedArrays tensors_of(Model model) {
  const Settings& s = model.config.settings();
  const bool answers_as_gpt2 = s.family->is_causal && s.task == Task::kSpan;
  const std::string prefix = answers_as_gpt2 ? "transformer" : s.family->base_prefix;
  Writer writer;
  s.family->describe(model, s, {writer, s.task == Task::kBare ? "" : prefix + ".", 0}, {writer, "", 0});
  // The writer took the arrays that it stored.
  if (const io::NamedArrays rest = detail::named_leaves(detail::flatten(model)); !rest.empty()) {
    throw ValueError(fmt::format("{} has no place for this model's {}", s.architecture, rest[0].first));
  }
  return std::move(writer.tensors);
}

void write_text(const std::string& path, const std::string& text) {
  io::write_atomically(path, [&](const io::Descriptor& file) { file.write(text); });
}

}  // namespace

void save_pretrained(const std::string& folder, const Model& model, Caller /*caller*/) {
  Model described = model;
  described.config = config_for(model);
  const io::NamedArrays tensors = tensors_of(described);
  const std::string dtype = Json::quote(to_string(tensors[0].second.dtype()));
  // transformers 5 reads the first key, and 4 the second.
  const Json json = described.config.settings().json.with("dtype", dtype).with("torch_dtype", dtype);

  const std::filesystem::path root(io::system_path(folder));
  std::error_code error;
  create_directories(root, error);
  if (error) throw FileError(fmt::format("cannot make the folder '{}': {}", folder, error.message()));
  io::write_safetensors(root / kWeightsFile, tensors, {{"format", "pt"}});
  const std::string& generation = model.config.generation_json();
  if (!generation.empty()) write_text(root / "generation_config.json", generation);
  write_text(root / "config.json", json.dump());
}

}  // namespace lisse::models
