#include "layer_fields.h"

#include <algorithm>
#include <cctype>

#include "base/format.h"

namespace lisse::python {
namespace {

// In the order of their enums.
constexpr const char* kPaddingTypes[] = {"VALID", "SAME", "SAME_LOWER"};
constexpr const char* kPaddingModes[] = {"ZEROS", "REFLECT", "REPLICATE", "CIRCULAR"};
constexpr const char* kBatchNormModes[] = {"ema", "batch"};

// In either case.
template <class Enum, size_t N>
Enum by_name(nb::handle object, const char* const (&names)[N], const char* what) {
  const std::string given = to_text(object);
  const auto same_letter = [](unsigned char a, unsigned char b) { return std::toupper(a) == std::toupper(b); };
  for (size_t i = 0; i < N; ++i) {
    if (std::ranges::equal(given, std::string_view(names[i]), same_letter)) return static_cast<Enum>(i);
  }
  const auto quoted = [](const char* name) { return fmt::format("'{}'", name); };
  throw ValueError(fmt::format("{} must be one of {}, not {}", what, join(names, ", ", quoted), repr_of(object)));
}

bool is_sequence(nb::handle object) { return PyTuple_Check(object.ptr()) || PyList_Check(object.ptr()); }

nb::object class_named(const char* name) { return nb::module_::import_("lisse.nn").attr(name); }

}  // namespace

nb::handle field_names(std::string_view list) {
  const nb::object intern = nb::module_::import_("sys").attr("intern");
  nb::list names;
  for (const nb::handle name : nb::str(list.data(), list.size()).attr("split")(",")) {
    names.append(intern(name.attr("strip")()));
  }
  return to_tuple(names).release();
}

nb::object make_layer(const std::type_info& type, const nb::dict& fields) {
  nb::object layer = nb::handle(&PyBaseObject_Type).attr("__new__")(class_named(detail::type_name(type).c_str()));
  layer.attr("__dict__").attr("update")(fields);
  return layer;
}

void read(nb::handle object, Array& array) { array = object.is_none() ? Array() : to_array(object); }

void read(nb::handle object, int64_t& size) {
  size = nb::isinstance<nb::str>(object) && to_text(object) == "scalar" ? nn::kScalar : to_int(object);
}

void read(nb::handle object, lax::WindowPadding& padding) {
  padding = nb::isinstance<nb::str>(object) ? by_name<lax::PaddingType>(object, kPaddingTypes, "padding")
                                            : lax::WindowPadding(Caster<lax::Pads>::load(object));
}

void read(nb::handle object, nn::PaddingMode& mode) {
  mode = by_name<nn::PaddingMode>(object, kPaddingModes, "padding_mode");
}

void read(nb::handle object, nn::BatchNormMode& mode) {
  mode = by_name<nn::BatchNormMode>(object, kBatchNormModes, "mode");
}

nb::object written(int64_t size) { return size == nn::kScalar ? nb::object(nb::str("scalar")) : nb::int_(size); }

nb::object written(const lax::WindowPadding& padding) {
  if (const auto* rule = std::get_if<lax::PaddingType>(&padding))
    return nb::str(kPaddingTypes[static_cast<int>(*rule)]);
  return to_tuple(Caster<lax::Pads>::dump(std::get<lax::Pads>(padding)));
}

nb::object written(nn::PaddingMode mode) { return nb::str(kPaddingModes[static_cast<int>(mode)]); }

nb::object written(nn::BatchNormMode mode) { return nb::str(kBatchNormModes[static_cast<int>(mode)]); }

nb::object written(const nn::StateIndex& index) {
  return class_named("StateIndex")(index.init.size() == 1 ? wrap(index.init[0]) : to_tuple(Span<Array>(index.init)));
}

nb::object written(const std::vector<nn::Linear>& layers) {
  nb::list list;
  for (const nn::Linear& layer : layers) list.append(written(layer));
  return to_tuple(list);
}

nn::Sizes to_sizes(nb::handle object) {
  return PyIndex_Check(object.ptr()) != 0 && !nb::hasattr(object, "__len__") ? nn::Sizes(to_int(object))
                                                                             : nn::Sizes(to_ints(object));
}

nn::Padding to_padding(nb::handle object) {
  if (nb::isinstance<nb::str>(object)) return by_name<lax::PaddingType>(object, kPaddingTypes, "padding");
  if (is_sequence(object) && nb::len(object) > 0 && is_sequence(nb::object(object[0]))) {
    return Caster<lax::Pads>::load(object);
  }
  return to_sizes(object);
}

}  // namespace lisse::python
