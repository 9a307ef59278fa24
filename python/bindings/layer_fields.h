// A layer's struct and its Python class have fields of the same names, so LISSE_FIELDS converts one to the other.
#pragma once

#include <string_view>
#include <type_traits>

#include "bind.h"
#include "lisse/layers.h"

namespace lisse::python {

// As an argument, it is read from the attributes of any object. As a result, it is a dict of the fields.
template <class Layer>
struct Fields {
  Layer layer;
};

// The interned names in a list such as "weight, bias". The tuple is never freed.
nb::handle field_names(std::string_view list);
// The instance of `lisse.nn`'s class of this name that has these fields.
nb::object make_layer(const std::type_info& type, const nb::dict& fields);

// Functions and axis names, which in Python can be any object, and so are kept there.
template <class T>
concept StaysInPython =
    std::is_same_v<T, nn::Activation> || std::is_same_v<T, nn::Pooling> || std::is_same_v<T, std::vector<std::string>>;

void read(nb::handle object, Array& array);
void read(nb::handle object, int64_t& size);
void read(nb::handle object, lax::WindowPadding& padding);
void read(nb::handle object, nn::PaddingMode& mode);
void read(nb::handle object, nn::BatchNormMode& mode);
inline void read(nb::handle /*object*/, nn::StateIndex& /*index*/) {}  // Python looks its own state up
template <class T>
void read(nb::handle object, std::optional<T>& value);
template <class T>
void read(nb::handle object, T& value);

nb::object written(int64_t size);
nb::object written(const lax::WindowPadding& padding);
nb::object written(nn::PaddingMode mode);
nb::object written(nn::BatchNormMode mode);
nb::object written(const nn::StateIndex& index);
nb::object written(const std::vector<nn::Linear>& layers);
template <class T>
nb::object written(const std::optional<T>& value);
template <class T>
nb::object written(const T& value);

// Calls visit(name, field) on each field that crosses over.
template <class Layer, class Visit>
void for_each_field(Layer& layer, const Visit& visit) {
  static const nb::handle names = field_names(Layer::lisse_field_names());
  Py_ssize_t next = 0;
  const auto visit_one = [&]<class Field>(Field& field) {
    if constexpr (!StaysInPython<std::remove_const_t<Field>>) visit(PyTuple_GET_ITEM(names.ptr(), next), field);
    ++next;
  };
  std::apply([&](auto&... fields) { (visit_one(fields), ...); }, layer.lisse_fields());
}

template <class Layer>
nb::dict fields_of(const Layer& layer) {
  nb::dict fields;
  for_each_field(layer, [&](nb::handle name, const auto& field) { fields[name] = written(field); });
  return fields;
}

template <class T>
void read(nb::handle object, std::optional<T>& value) {
  if (!object.is_none()) read(object, value.emplace());
}

template <class T>
void read(nb::handle object, T& value) {
  if constexpr (detail::HasFields<T>) {
    for_each_field(value, [&](nb::handle name, auto& field) { read(nb::getattr(object, name), field); });
  } else {
    value = Caster<T>::load(object);
  }
}

template <class T>
nb::object written(const std::optional<T>& value) {
  return value ? written(*value) : nb::none();
}

template <class T>
nb::object written(const T& value) {
  if constexpr (detail::HasFields<T>) {
    return make_layer(typeid(T), fields_of(value));
  } else {
    return Caster<T>::dump(value);
  }
}

template <class Layer>
struct Caster<Fields<Layer>> {
  static Fields<Layer> load(nb::handle object) {
    Fields<Layer> fields{Layer()};
    read(object, fields.layer);
    return fields;
  }
  static nb::object dump(const Fields<Layer>& fields) { return fields_of(fields.layer); }
};

// One field as an argument: a size that may be "scalar", an array that may be None, or a mode by its name.
template <class T>
struct Field {
  T value{};
  operator T() const { return value; }
};
template <class T>
struct Caster<Field<T>> {
  static Field<T> load(nb::handle object) {
    Field<T> field;
    read(object, field.value);
    return field;
  }
};

// The key that weights are drawn from. None, which a caller's own default often is, gets an error of its own.
struct Key : Array {};
template <>
struct Caster<Key> {
  static Key load(nb::handle object) {
    if (!object.is_none()) return {to_array(object)};
    throw DTypeError("drawing weights needs a random key, but got None", {.hint = "pass key=lisse.random.key(seed)"});
  }
};

nn::Sizes to_sizes(nb::handle object);
nn::Padding to_padding(nb::handle object);
template <>
struct Caster<nn::Sizes> {
  static nn::Sizes load(nb::handle object) { return to_sizes(object); }
};
template <>
struct Caster<nn::Padding> {
  static nn::Padding load(nb::handle object) { return to_padding(object); }
};

}  // namespace lisse::python
