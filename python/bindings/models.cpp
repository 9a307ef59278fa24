// What `lisse.models` calls.
#include "models.h"

#include "base/format.h"
#include "files.h"
#include "layer_fields.h"
#include "lisse/nn/quantized.h"
#include "models/checkpoint.h"

namespace lisse::python {
namespace {

using models::Config;
using models::Model;

template <class... Parts>
struct PartList {
  template <class T>
  static constexpr bool kHas = (std::is_same_v<T, Parts> || ...);
  static std::map<std::string, nb::handle> fields() {
    return {{detail::type_name(typeid(Parts)), field_names(Parts::lisse_field_names())}...};
  }
};
// The structs that become the classes of `lisse.models.parts`.
using Parts = PartList<models::Attention, models::JointAttention, models::FeedForward, models::Gpt2Block, models::Gpt2,
                       models::LlamaBlock, models::Llama, models::EncoderBlock, models::Bert, models::Vit,
                       models::ConvNorm, models::ResNetBlock, models::ResNet, models::Head>;

template <class T>
nb::handle class_of() {
  constexpr bool kIsTop = std::is_same_v<T, Model> || std::is_same_v<T, Config>;
  const char* const module = kIsTop ? "lisse.models" : Parts::kHas<T> ? "lisse.models.parts" : "lisse.nn";
  static const nb::handle type =
      nb::object(nb::module_::import_(module).attr(detail::type_name(typeid(T)).c_str())).release();
  return type;
}

// ---- To Python

nb::object instance_of(nb::handle type, const nb::dict& fields) {
  nb::object instance = nb::handle(&PyBaseObject_Type).attr("__new__")(type);
  instance.attr("__dict__").attr("update")(fields);
  return instance;
}

template <class T>
nb::object given(const T& value) {
  if constexpr (Parts::kHas<T> || std::is_same_v<T, Model>) {
    nb::dict fields;
    for_each_field(value, [&](nb::handle name, const auto& field) { fields[name] = given(field); });
    return instance_of(class_of<T>(), fields);
  } else if constexpr (std::is_same_v<T, Config>) {
    nb::dict fields;
    fields["_checked"] = nb::cast(value);
    return instance_of(class_of<T>(), fields);
  } else if constexpr (std::is_same_v<T, models::Base>) {
    return std::visit([](const auto& family) { return given(family); }, value);
  } else if constexpr (requires { value.size(), value.front(); }) {
    nb::list items;
    for (const auto& item : value) items.append(given(item));
    return to_tuple(items);
  } else if constexpr (requires { value.has_value(); }) {
    return value ? given(*value) : nb::none();
  } else {
    return written(value);
  }
}

// ---- From Python

// Where an object lies in the model, for messages.
struct ModelPlace {
  const ModelPlace* parent = nullptr;
  nb::handle field{};
  size_t index = 0;

  std::string path() const {
    if (parent == nullptr) return "model";
    return parent->path() + (field ? "." + to_text(field) : fmt::format("[{}]", index));
  }
  [[noreturn]] void refuse(nb::handle object, const std::string& wanted) const {
    throw TreeError(fmt::format("{} must be of the class {}, but is of the class {}", path(), wanted,
                                to_text(nb::getattr(object.type(), "__name__"))),
                    {.hint = "a model runs in C++, so its parts keep their classes. For a head of your own, put a bare "
                             "model and your layers in a Module"});
  }
};

// A subclass of a layer will do, unless it computes something else.
bool is_a(nb::handle object, nb::handle type, bool is_layer) {
  if (object.type().is(type)) return true;
  return nb::isinstance(object, type) &&
         (!is_layer || nb::getattr(object.type(), "__call__").is(nb::getattr(type, "__call__")));
}

template <class T>
void take(nb::handle object, T& value, const ModelPlace& place);

template <class... Families>
void take(nb::handle object, std::variant<Families...>& base, const ModelPlace& place) {
  const auto take_as = [&]<class Family>() {
    if (!is_a(object, class_of<Family>(), false)) return false;
    take(object, base.template emplace<Family>(), place);
    return true;
  };
  if (!(take_as.template operator()<Families>() || ...)) place.refuse(object, "of a family's base");
}

template <class T>
void take(nb::handle object, T& value, const ModelPlace& place) {
  if constexpr (detail::HasFields<T> || std::is_same_v<T, Config>) {
    constexpr bool kIsLayer = !Parts::kHas<T> && !std::is_same_v<T, Model> && !std::is_same_v<T, Config>;
    if (!is_a(object, class_of<T>(), kIsLayer)) place.refuse(object, detail::type_name(typeid(T)));
    if constexpr (kIsLayer) {
      read(object, value);
    } else if constexpr (std::is_same_v<T, Config>) {
      value = Caster<Config>::load(nb::getattr(object, "_checked"));
    } else {
      for_each_field(value,
                     [&](nb::handle name, auto& field) { take(nb::getattr(object, name), field, {&place, name}); });
    }
  } else if constexpr (requires { value.emplace_back(); }) {
    for (const nb::handle item : to_tuple(object)) {
      const ModelPlace inner{&place, {}, value.size()};
      take(item, value.emplace_back(), inner);
    }
  } else if constexpr (requires { value.has_value(); }) {
    if (!object.is_none()) take(object, value.emplace(), place);
  } else {
    read(object, value);
  }
}

// ---- Functions

using MaybeArray = Field<Array>;

void bind_config(Scope& m) {
  const nb::class_<Config> type(m.object(), "CheckedConfig", "What lisse.models.Config wraps.");
  m.def("check_config", "(json: str, generation_json: str) -> CheckedConfig", "Reads a config.",
        [](const std::string& json, const std::string& generation) { return Config(json, generation); });
  Scope config(type);
  config.def("texts", "(self) -> tuple[str, str]", "Its JSON, and that of the generation config.",
             [](const Config& self) { return std::pair(self.json(), self.generation_json()); });
  config.def("labels", "(self) -> list[str]", "A classifier's.", [](const Config& self) { return self.labels(); });
  config.def("facts", "(self) -> dict[str, Any]", "What is the same in every family.", [](const Config& self) {
    nb::dict facts;
    facts["architecture"] = to_python(self.architecture());
    facts["vocab_size"] = self.vocab_size();
    facts["hidden_size"] = self.hidden_size();
    facts["num_layers"] = self.num_layers();
    facts["num_heads"] = self.num_heads();
    facts["num_kv_heads"] = self.num_kv_heads();
    facts["head_size"] = self.head_size();
    facts["context_length"] = self.context_length();
    facts["is_causal_lm"] = self.is_causal_lm();
    facts["stop_tokens"] = to_python(Ints(self.stop_tokens().begin(), self.stop_tokens().end()));
    return facts;
  });
}

const Registration models_names("models", [](Scope& m) {
  bind_config(m);
  m.def("part_fields", "() -> dict[str, tuple[str, ...]]", "The names of each part's fields.", Parts::fields);
  m.def("from_pretrained",
        "(folder: str | os.PathLike[str], dtype: DTypeLike | None, architecture: str, num_labels: int | None, "
        "config: str, key: ArrayLike | None, quantize: str | None) -> Any",
        "Reads a folder.",
        [](nb::handle folder, OptionalDType dtype, const std::string& architecture, std::optional<int64_t> num_labels,
           const std::string& config, const MaybeArray& key, const std::optional<std::string>& quantize) {
          models::PretrainedOptions options{dtype, architecture, num_labels, config, key.value};
          if (quantize) options.quantize = detail::quantization_named(*quantize);
          return models::from_pretrained(to_path(folder), options);
        });
  m.def("quantize", "(model: Any, to: str) -> Any", "Stores weights as small integers.",
        [](const Model& model, const std::string& to) {
          return models::quantize(model, detail::quantization_named(to));
        });
  m.def("from_config", "(config: CheckedConfig, key: ArrayLike, dtype: DTypeLike) -> Any", "Draws a model.",
        [](const Config& config, const Key& key, DType dtype) { return models::from_config(config, key, dtype); });
  m.def("save_pretrained", "(folder: str | os.PathLike[str], model: Any) -> None", "Writes a folder.",
        [](nb::handle folder, const Model& model) { models::save_pretrained(to_path(folder), model); });
  m.def("call",
        "(model: Any, inputs: ArrayLike, attention_mask: ArrayLike | None, token_type_ids: ArrayLike | None, "
        "position_ids: ArrayLike | None, key: ArrayLike | None, wants_all: bool) -> list[tuple[str, Array]]",
        "The first output, or all of them.",
        [](const Model& model, const Array& inputs, const MaybeArray& mask, const MaybeArray& types,
           const MaybeArray& positions, const MaybeArray& key, bool wants_all) {
          const models::CallOptions options{mask.value, types.value, positions.value, key.value};
          return wants_all ? model.outputs(inputs, options) : io::NamedArrays{{"", model(inputs, options)}};
        });
  m.def("weight_files", "(folder: str | os.PathLike[str]) -> list[str]", "The names of the files of its weights.",
        [](nb::handle folder) { return models::weight_files(to_path(folder)); });
  m.def("shard_names", "(index: str | os.PathLike[str]) -> list[str]", "The files that an index lists.",
        [](nb::handle index) { return models::shard_names(to_path(index)); });
});

}  // namespace

Model Caster<Model>::load(nb::handle object) {
  Model model;
  take(object, model, {});
  return model;
}

nb::object Caster<Model>::dump(const Model& model) { return given(model); }

}  // namespace lisse::python
