// Making a model: from a folder, or from a config and a key.
#include <algorithm>
#include <cstring>
#include <filesystem>
#include <set>

#include "base/format.h"
#include "io/formats.h"
#include "jit/fused.h"
#include "lisse/numpy/shapes.h"
#include "models/checkpoint.h"
#include "models/family.h"
#include "numpy/common.h"

namespace lisse::models {
namespace {

// Tensors that older versions of transformers stored, or that serve only pretraining.
constexpr std::string_view kNeedless[] = {".attn.bias",
                                          ".attn.masked_bias",
                                          "rotary_emb.inv_freq",
                                          "embeddings.position_ids",
                                          "embeddings.token_type_ids",
                                          "embeddings.mask_token"};

DType checked(DType dtype) {
  if (!is_floating(dtype)) throw DTypeError(fmt::format("a model needs a float dtype, but got {}", dtype));
  return dtype;
}

class Drawer final : public TensorStore {
 public:
  Drawer(Array key, DType dtype) : key_(std::move(key)), dtype_(dtype) {}
  void exchange(Array& array, const Tensor& tensor) override { array = draw(tensor, key_, dtype_); }

 private:
  Array key_;
  DType dtype_;
};

class Reader final : public TensorStore {
 public:
  Reader(const std::string& folder, Checkpoint& checkpoint, const PretrainedOptions& options, DType dtype,
         std::string token_table)
      : folder_(folder),
        checkpoint_(checkpoint),
        options_(options),
        dtype_(dtype),
        token_table_(std::move(token_table)) {}

  std::optional<bool> contains(const std::string& name) const override { return checkpoint_.contains(name); }

  void exchange(Array& array, const Tensor& tensor) override {
    used_.insert(tensor.name);
    array = is_drawn(tensor) ? draw(tensor, options_.key, dtype_) : read(tensor);
    is_token_table_ = tensor.name == token_table_;
    stays_float_ = tensor.has_row_per_label || is_drawn(tensor);
  }

  void spare(const std::string& name, const Array& /*array*/) override { used_.insert(name); }
  // Each layer is quantised as soon as it is read, so that the model is never whole in floats.
  void finish(nn::Linear& layer) override {
    if (options_.quantize && !stays_float_)
      layer.quantized.emplace(std::exchange(layer.weight, {}), *options_.quantize);
  }
  void finish(nn::Embedding& layer) override {
    if (options_.quantize && is_token_table_)
      layer.quantized.emplace(std::exchange(layer.weight, {}), *options_.quantize);
  }

  // A tensor that is left over belongs to another head, unless it lies in a part of the model that was read.
  void require_all_used(const std::string& base_prefix) const {
    const auto part_of = [&](const std::string& name) {
      const bool is_in_base = name.starts_with(base_prefix) && !name.starts_with("cls.");
      return name.substr(0, is_in_base ? name.find('.', base_prefix.size()) : name.rfind('.'));
    };
    std::set<std::string> parts;
    for (const std::string& name : used_) parts.insert(part_of(name));
    for (const std::string& name : checkpoint_.names()) {
      const bool is_needless = std::ranges::any_of(kNeedless, [&](auto end) { return name.ends_with(end); });
      if (used_.contains(name) || is_needless || !parts.contains(part_of(name))) continue;
      io::TensorPlace{checkpoint_.path(name), name}.fail("has no place in the model that config.json describes");
    }
  }

 private:
  bool is_drawn(const Tensor& tensor) const {
    if (!tensor.is_in_head || options_.key.is_null()) return false;
    if (!checkpoint_.contains(tensor.name)) return true;
    return tensor.has_row_per_label && options_.num_labels && checkpoint_.type(tensor.name).shape != tensor.shape;
  }

  Array read(const Tensor& tensor) {
    const std::string& name = tensor.name;
    if (!checkpoint_.contains(name)) {
      throw FileError(fmt::format("the checkpoint in '{}' has no tensor {}", folder_, io::quoted(name)),
                      {.hint = tensor.is_in_head ? "to draw a new head, which then needs training, pass a key" : ""});
    }
    const ArrayType& type = checkpoint_.type(name);
    const io::TensorPlace place{checkpoint_.path(name), name};
    if (type.shape != tensor.shape) {
      place.fail(fmt::format("has the shape {}, but the config needs {}", type.shape, tensor.shape),
                 tensor.has_row_per_label ? "to draw a head for other labels, pass num_labels and a key" : "");
    }
    if (!is_floating(type.dtype)) place.fail(fmt::format("is {}, but must hold floats", type));
    const bool is_converted = tensor.is_transposed || type.dtype != dtype_;
    const Array stored = checkpoint_.read(name, !is_converted && !options_.quantize);
    if (!is_converted) return stored;
    return fused({stored},
                 [&](const Arrays& in) { return cast(tensor.is_transposed ? transpose(in[0]) : in[0], {dtype_}); });
  }

  const std::string& folder_;
  Checkpoint& checkpoint_;
  const PretrainedOptions& options_;
  DType dtype_;
  std::string token_table_;
  bool is_token_table_ = false, stays_float_ = false;  // of the last tensor
  std::set<std::string> used_;
};

Json changed_as_asked(Json json, const PretrainedOptions& options) {
  if (!options.config.empty()) json = json.with(Json::parse(options.config, "the changes to the config"));
  if (!options.architecture.empty()) json = json.with("architectures", "[" + Json::quote(options.architecture) + "]");
  return options.num_labels ? with_labels(json, *options.num_labels) : json;
}

// Most checkpoints to be tuned are of a bare model or a language model, on which num_labels alone would do nothing.
void require_classifier(const Settings& settings) {
  const Task task = settings.task;
  if (task == Task::kSequence || task == Task::kToken || task == Task::kImage) return;
  throw ValueError(fmt::format("num_labels was given, but a {} has no labels", settings.architecture),
                   {.hint = "name an architecture too, such as \"AutoModelForSequenceClassification\""});
}

// What comes before the names of the base's tensors, in this checkpoint.
std::string find_base_prefix(const Checkpoint& checkpoint, const Family& family) {
  const std::vector<std::string> names = checkpoint.names();
  // The second is that of the decoders that answer questions.
  for (std::string prefix : {family.base_prefix, family.is_causal ? "transformer" : family.base_prefix}) {
    prefix += ".";
    if (std::ranges::any_of(names, [&](const std::string& name) { return name.starts_with(prefix); })) return prefix;
  }
  return "";
}

// Whether a model that is said to be tied can be. Its one tensor may have either name, or both; but if it has two that
// differ, then the config is wrong, and transformers leaves them apart too.
bool can_tie(Checkpoint& checkpoint, const std::string& embedding, const std::string& output) {
  if (!checkpoint.contains(output)) return true;
  if (!checkpoint.contains(embedding)) return checkpoint.alias(embedding, output), true;
  const Array a = checkpoint.read(embedding, false), b = checkpoint.read(output, false);
  return a.type() == b.type() && (a.size() == 0 || std::memcmp(a.data(), b.data(), a.type().nbytes()) == 0);
}

// That which most of the numbers have.
DType stored_dtype(const Checkpoint& checkpoint) {
  std::map<DType, int64_t> counts{{float32, 0}};
  for (const std::string& name : checkpoint.names()) {
    const ArrayType& type = checkpoint.type(name);
    if (is_floating(type.dtype)) counts[type.dtype] += element_count(type.shape).value();
  }
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

Model filled(const Config& config, TensorStore& store, const std::string& base_prefix) {
  const Settings& s = config.settings();
  Model model;
  model.config = config;
  s.family->describe(model, s, {store, base_prefix, s.initializer_range},
                     Tensors(store, "", s.initializer_range).in_head());
  return model;
}

}  // namespace

Model from_pretrained(const std::string& folder, const PretrainedOptions& options, Caller /*caller*/) {
  const std::filesystem::path root(folder), generation_path = root / "generation_config.json";
  std::error_code error;
  const Json json = changed_as_asked(Json::read(root / "config.json"), options);
  const auto generation = exists(generation_path, error) ? std::optional(Json::read(generation_path)) : std::nullopt;
  Config config = read_config(json, generation);
  const Family& family = *config.settings().family;
  if (options.num_labels && options.architecture.empty()) require_classifier(config.settings());

  Checkpoint checkpoint(folder);
  const std::string prefix = find_base_prefix(checkpoint, family);
  if (config.settings().is_tied && !can_tie(checkpoint, prefix + family.embedding_name, family.output_name)) {
    config = read_config(json.with("tie_word_embeddings", "false"), generation);
  }
  Reader reader(folder, checkpoint, options, options.dtype ? checked(*options.dtype) : stored_dtype(checkpoint),
                family.embedding_name == nullptr ? "" : prefix + family.embedding_name);
  Model model = filled(config, reader, prefix);
  reader.require_all_used(prefix);
  return model;
}

Model from_config(const Config& config, const ArrayLike& key, DType dtype) {
  Drawer drawer(key, checked(dtype));
  return filled(config, drawer, "");
}

}  // namespace lisse::models
