#include <algorithm>

#include "base/format.h"
#include "lisse/lax.h"
#include "lisse/operators.h"
#include "models/family.h"

namespace lisse::models {
namespace {

constexpr int64_t kMostLayers = 10'000, kLargestHead = 1 << 16, kMostLabels = 1 << 22;
constexpr const Family* kFamilies[] = {&kGpt2, &kLlama, &kQwen2, &kBert, &kDistilBert, &kVit, &kResNet};

// What follows the family in the name of a class.
constexpr std::pair<Task, std::string_view> kTaskNames[] = {
    {Task::kBare, "Model"},
    {Task::kCausalLm, "ForCausalLM"},
    {Task::kMaskedLm, "ForMaskedLM"},
    {Task::kPreTraining, "ForPreTraining"},
    {Task::kNextSentence, "ForNextSentencePrediction"},
    {Task::kSequence, "ForSequenceClassification"},
    {Task::kChoice, "ForMultipleChoice"},
    {Task::kToken, "ForTokenClassification"},
    {Task::kSpan, "ForQuestionAnswering"},
    {Task::kImage, "ForImageClassification"},
};

Array exact_gelu(const ArrayLike& x) { return nn::gelu(x, false); }
Array tanh_gelu(const ArrayLike& x) { return nn::gelu(x, true); }
Array quick_gelu(const ArrayLike& x) { return x * nn::sigmoid(1.702 * x); }
Array leaky_relu(const ArrayLike& x) { return nn::leaky_relu(x); }
Array squared_relu(const ArrayLike& x) { return lax::square(nn::relu(x)); }

constexpr std::pair<std::string_view, nn::Activation> kActivations[] = {
    {"gelu", exact_gelu},
    {"gelu_python", exact_gelu},
    {"gelu_new", tanh_gelu},
    {"gelu_fast", tanh_gelu},
    {"gelu_accurate", tanh_gelu},
    {"gelu_pytorch_tanh", tanh_gelu},
    {"gelu_python_tanh", tanh_gelu},
    {"quick_gelu", quick_gelu},
    {"relu", nn::relu},
    {"relu2", squared_relu},
    {"relu6", nn::relu6},
    {"leaky_relu", leaky_relu},
    {"silu", nn::silu},
    {"swish", nn::silu},
    {"hardswish", nn::hard_silu},
    {"mish", nn::mish},
    {"sigmoid", nn::sigmoid},
    {"tanh", lax::tanh},
    {"linear", nn::identity},
};

std::string_view name_of(Task task) {
  return std::ranges::find(kTaskNames, task, [](auto& row) { return row.first; })->second;
}

std::string class_name(const Family& family, Task task) {
  return std::string(family.name).append(&family == &kGpt2 && task == Task::kCausalLm ? "LMHeadModel" : name_of(task));
}

// As transformers names the class that serves every family.
std::string auto_name(Task task) { return std::string("AutoModel").append(task == Task::kBare ? "" : name_of(task)); }

void read_architecture(const Json& json, Settings& settings) {
  const std::vector<Json> listed = json["architectures"].items();
  const std::string name = listed.empty() ? "" : listed[0].text(), type = json["model_type"].text("");
  const Family* typed = nullptr;
  for (const Family* family : kFamilies) {
    if (family->model_type == type) typed = family;
    for (const Task task : family->tasks) {
      if (name != class_name(*family, task) && (name != auto_name(task) || family != typed)) continue;
      if (family != typed && !type.empty()) json["model_type"].fail("but the architecture is " + name);
      settings.family = family;
      settings.task = task;
      settings.architecture = class_name(*family, task);
      return;
    }
  }
  const std::string hint =
      typed != nullptr
          ? "`architecture` can choose among " + join(typed->tasks, ", ", [&](Task t) { return class_name(*typed, t); })
          : "the families are " + join(kFamilies, ", ", [](const Family* family) { return family->name; });
  if (!listed.empty() && !name.starts_with("AutoModel")) listed[0].unimplemented(hint);
  if (typed == nullptr && !type.empty()) json["model_type"].unimplemented(hint);
  if (!listed.empty()) listed[0].unimplemented(hint);
  json["architectures"].fail("but must name a class", hint);
}

// Options that change what a model of any family computes.
void refuse_general_options(const Json& json, const Family& family) {
  if (!json["quantization_config"].is_null())
    json["quantization_config"].unimplemented("load the model's float weights");
  for (const char* key : {"pruned_heads", "per_layer_config"}) {
    if (!json[key].keys().empty()) json[key].unimplemented();
  }
  for (const char* key : {"add_cross_attention", "is_encoder_decoder"}) require_off(json[key]);
  if (json["is_causal"].flag(family.is_causal) != family.is_causal) json["is_causal"].unimplemented();
}

int64_t count_labels(const Json& json) {
  if (!json["num_labels"].is_null()) return json["num_labels"].integer(0, kMostLabels);
  return json["id2label"].is_null() ? 2 : std::ssize(json["id2label"].keys());
}

std::vector<int32_t> read_tokens(const Json& ids) {
  std::vector<int32_t> tokens;
  for (const Json& id : ids.is_list() || ids.is_null() ? ids.items() : std::vector{ids}) {
    // Some configs say "none" with -1.
    if (const int64_t token = id.integer(-1, INT32_MAX); token >= 0) tokens.push_back(static_cast<int32_t>(token));
  }
  return tokens;
}

}  // namespace

nn::Activation read_activation(const Json& name, const char* otherwise) {
  const std::string wanted = name.text(otherwise);
  for (const auto& [known, function] : kActivations) {
    if (known == wanted) return function;
  }
  name.unimplemented("the activations are " + join(kActivations, ", ", [](const auto& row) { return row.first; }));
}

int64_t read_depth(const Json& count, int64_t otherwise) {
  return count.is_null() ? otherwise : count.integer(1, kMostLayers);
}

void read_heads(const Json& count, int64_t otherwise, Settings& settings, const Json* size) {
  settings.num_heads = settings.num_kv_heads = count.size(otherwise);
  if (size != nullptr && !size->is_null()) {
    settings.head_size = size->integer(1, kLargestHead);
    return;
  }
  settings.head_size = settings.hidden_size / settings.num_heads;
  if (settings.hidden_size % settings.num_heads == 0 && settings.head_size <= kLargestHead) return;
  count.fail(fmt::format("but {} heads must divide the hidden size, {}, into equal parts of at most {}",
                         settings.num_heads, settings.hidden_size, kLargestHead));
}

void require_off(const Json& flag) {
  if (flag.flag(false)) flag.unimplemented();
}

Json with_labels(const Json& json, int64_t count) {
  json.with("num_labels", std::to_string(count))["num_labels"].integer(1, kMostLabels);
  if (std::ssize(json["id2label"].keys()) == count) return json.without("num_labels");
  std::string names, numbers;
  for (int64_t i = 0; i < count; ++i) {
    names += fmt::format(R"({1}"{0}": "LABEL_{0}")", i, i == 0 ? "" : ",");
    numbers += fmt::format(R"({1}"LABEL_{0}": {0})", i, i == 0 ? "" : ",");
  }
  return json.without("num_labels").with("id2label", "{" + names + "}").with("label2id", "{" + numbers + "}");
}

Config read_config(const Json& json, const std::optional<Json>& generation) {
  Settings settings{json, "", generation ? generation->dump() : ""};
  read_architecture(json, settings);
  const Family& family = *settings.family;
  refuse_general_options(json, family);
  // A model's dtype is that of its arrays.
  settings.json = json.without("dtype")
                      .without("torch_dtype")
                      .with("architectures", "[" + Json::quote(settings.architecture) + "]")
                      .with("model_type", Json::quote(family.model_type));
  settings.text = settings.json.dump();
  settings.num_labels = count_labels(json);
  settings.initializer_range = json["initializer_range"].is_null() ? 0.02 : json["initializer_range"].number(0, 1e6);
  family.configure(json, settings);

  if (const std::vector<int32_t> pads = read_tokens(json["pad_token_id"]); !pads.empty()) settings.pad_token = pads[0];
  if (json.contains("eos_token_id")) settings.stop_tokens = read_tokens(json["eos_token_id"]);
  if (generation && !(*generation)["eos_token_id"].is_null()) {
    settings.stop_tokens = read_tokens((*generation)["eos_token_id"]);
  }
  return Config(std::make_shared<const Settings>(std::move(settings)));
}

Config::Config(const std::string& json, const std::string& generation_json, Caller /*caller*/)
    : Config(read_config(Json::parse(json, "the config"),
                         generation_json.empty()
                             ? std::nullopt
                             : std::optional(Json::parse(generation_json, "the generation config")))) {}

const Settings& Config::settings() const {
  if (settings_ != nullptr) return *settings_;
  throw ValueError("this model has no config", {.hint = "get a model from from_pretrained or from_config"});
}

const std::string& Config::json() const { return settings().text; }
const std::string& Config::generation_json() const { return settings().generation_text; }
const std::string& Config::architecture() const { return settings().architecture; }
int64_t Config::vocab_size() const { return settings().vocab_size; }
int64_t Config::hidden_size() const { return settings().hidden_size; }
int64_t Config::num_layers() const { return settings().num_layers; }
int64_t Config::num_heads() const { return settings().num_heads; }
int64_t Config::num_kv_heads() const { return settings().num_kv_heads; }
int64_t Config::head_size() const { return settings().head_size; }
int64_t Config::context_length() const { return settings().context_length; }
bool Config::is_causal_lm() const { return settings().task == Task::kCausalLm; }
const std::vector<int32_t>& Config::stop_tokens() const { return settings().stop_tokens; }

std::vector<std::string> Config::labels() const {
  const Json names = settings().json["id2label"];
  std::vector<std::string> labels(settings().num_labels);
  for (size_t i = 0; i < labels.size(); ++i) labels[i] = names[std::to_string(i)].text(fmt::format("LABEL_{}", i));
  return labels;
}

bool operator==(const Config& a, const Config& b) {
  if (a.settings_ == b.settings_) return true;
  return a.settings_ && b.settings_ && a.json() == b.json() && a.generation_json() == b.generation_json();
}

}  // namespace lisse::models
