// How C++ values are taken apart and put together as trees. Not part of the API: see lisse/tree.h.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "lisse/array.h"
#include "lisse/tree_def.h"

namespace lisse::tree {
template <class T>
struct Container {};
}  // namespace lisse::tree

namespace lisse::detail {

using Kind = std::shared_ptr<const TreeNodeKind>;

enum class Notation : uint8_t { kStruct, kTuple, kList, kOptional };
// `names` is a comma-separated list of the children, or empty.
Kind container_kind(const std::type_info& type, Notation notation, std::string_view names = {});
Kind map_kind(const std::type_info& type, std::vector<Kind> keys);
Kind number_kind(const std::type_info& type, const Scalar& number);
Kind text_kind(const std::type_info& type, std::string_view text);
Kind null_array_kind();
// Without its namespaces.
std::string type_name(const std::type_info& type);

// Stands where a leaf was, in a value that is kept only for its structure.
const Array& placeholder();
void require_leaf_count(const TreeDef& structure, const Arrays& leaves);

// ---- Static values

// A static value that is neither a number nor text.
template <class T>
class ValueKind final : public TreeNodeKind {
 public:
  explicit ValueKind(const T& value) : value_(value) {}  // NOLINT(modernize-pass-by-value)
  bool equals(const TreeNodeKind& other) const override {
    const auto* that = dynamic_cast<const ValueKind*>(&other);
    if constexpr (std::is_empty_v<T>) {
      return that != nullptr;
    } else {
      return that != nullptr && value_ == that->value_;
    }
  }
  size_t hash() const override {
    if constexpr (requires { std::hash<T>{}(value_); }) return std::hash<T>{}(value_);
    return 0;
  }
  std::string describe(const std::vector<std::string>& /*children*/) const override {
    if constexpr (requires { std::string(to_string(value_)); }) return to_string(value_);
    return type_name(typeid(T));
  }
  std::string step(size_t /*child*/) const override { return {}; }

 private:
  T value_;
};

template <class T>
concept Comparable = std::is_empty_v<T> || requires(const T& value) {
  { value == value } -> std::convertible_to<bool>;
};
template <class T>
concept PointsToData =
    (std::is_pointer_v<T> && !std::is_function_v<std::remove_pointer_t<T>>) || requires { typename T::element_type; };

template <class T>
Kind static_kind(const T& value) {
  if constexpr (std::is_arithmetic_v<T> && sizeof(T) <= 8) {
    return number_kind(typeid(T), value);
  } else if constexpr (std::is_enum_v<T> && !std::is_same_v<T, DType>) {
    return number_kind(typeid(T), static_cast<std::underlying_type_t<T>>(value));
  } else if constexpr (std::is_same_v<T, const char*> || std::is_same_v<T, char*>) {
    return value == nullptr ? number_kind(typeid(T), 0) : text_kind(typeid(T), value);
  } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>) {
    return text_kind(typeid(T), value);
  } else {
    static_assert(!PointsToData<T>,
                  "A tree cannot hold a pointer, because what it points to could change unseen. Hold the value.");
    static_assert(Comparable<T>,
                  "This type is neither a tree nor a static value. A struct that holds arrays needs "
                  "LISSE_FIELDS(...) in its public part; any other type needs an operator== that returns bool.");
    return std::make_shared<ValueKind<T>>(value);
  }
}

// ---- Containers

template <class T>
concept HasFields = requires { T::lisse_field_names(); };
template <class T>
concept OrderedMap = requires {
  typename T::key_compare;
  typename T::mapped_type;
};

struct Anything {
  template <class T>
  operator T() const;
};

// False if T surely has a member besides `Fields`. A member left out would be frozen into a trace, silently.
template <class T, class... Fields>
constexpr bool lists_every_field(const std::tuple<Fields&...>* /*fields*/) {
  constexpr size_t kAlign = alignof(T);
  constexpr size_t kPadded = (0 + ... + ((sizeof(Fields) + kAlign - 1) / kAlign * kAlign));
  if constexpr (std::is_empty_v<T> || sizeof(T) <= (0 + ... + sizeof(Fields))) {
    return true;
  } else if constexpr (std::is_aggregate_v<T>) {
    return !requires { T{std::conditional_t<true, Anything, Fields>{}..., Anything{}}; };
  } else {
    return sizeof(T) <= kPadded + (std::is_polymorphic_v<T> ? sizeof(void*) : 0);
  }
}

// Whether a const struct's fields are all const. A reference's isn't, and rebuilding would write through it.
template <class Fields>
inline constexpr bool kOwnsFields = false;
template <class... Fields>
inline constexpr bool kOwnsFields<std::tuple<const Fields&...>> = true;

template <class Tuple, class Visit, size_t... I>
void visit_elements(Tuple& tuple, [[maybe_unused]] Visit& visit, std::index_sequence<I...> /*indices*/) {
  (visit(std::get<I>(tuple)), ...);
}

template <class... Elements>
struct TupleContainer {
  static_assert((!std::is_reference_v<Elements> && ...),
                "A tree holds values, not references. Write std::tuple{a, b} in place of std::tie(a, b).");
  static constexpr Notation kNotation = Notation::kTuple;
  static void for_each_child(auto& tuple, auto& visit) {
    visit_elements(tuple, visit, std::index_sequence_for<Elements...>{});
  }
};

struct ListContainer {
  static constexpr Notation kNotation = Notation::kList;
  static void for_each_child(auto& list, auto& visit) {
    for (auto& item : list) visit(item);
  }
};

}  // namespace lisse::detail

namespace lisse::tree {

template <detail::HasFields T>
struct Container<T> {
  static constexpr const char* kNames = T::lisse_field_names();
  static void for_each_child(auto& object, auto& visit) {
    static_assert(detail::kOwnsFields<decltype(std::as_const(object).lisse_fields())>,
                  "A tree holds values: its fields cannot be references, or mutable.");
    auto fields = object.lisse_fields();
    static_assert(detail::lists_every_field<T>(static_cast<decltype(fields)*>(nullptr)),
                  "LISSE_FIELDS must list every data member of the struct, static values included.");
    detail::visit_elements(fields, visit, std::make_index_sequence<std::tuple_size_v<decltype(fields)>>{});
  }
};

template <class... Elements>
struct Container<std::tuple<Elements...>> : detail::TupleContainer<Elements...> {};
template <class First, class Second>
struct Container<std::pair<First, Second>> : detail::TupleContainer<First, Second> {};
template <class T, size_t N>
struct Container<std::array<T, N>> : detail::ListContainer {};
template <class T>
  requires(!std::is_same_v<T, bool>)
struct Container<std::vector<T>> : detail::ListContainer {};

template <class T>
struct Container<std::optional<T>> {
  static constexpr detail::Notation kNotation = detail::Notation::kOptional;
  static void for_each_child(auto& optional, auto& visit) {
    if (optional.has_value()) visit(*optional);
  }
};

template <detail::OrderedMap T>
struct Container<T> {
  static void for_each_child(auto& map, auto& visit) {
    for (auto& entry : map) visit(entry.second);
  }
};

}  // namespace lisse::tree

namespace lisse::detail {

// ---- Walks

struct Counter {
  size_t count = 0;
  template <class T>
  void operator()(const T& /*child*/) {
    ++count;
  }
};

template <class T>
concept IsContainer = requires(T& value, Counter& count) { tree::Container<T>::for_each_child(value, count); };
template <class T>
concept IsStatic = !std::is_same_v<T, Array> && !IsContainer<T>;

// The kind of every container of type T.
template <class T>
const Kind& kind_of_type() {
  using Rules = tree::Container<T>;
  static const Kind& kind = *new Kind([] {
    if constexpr (requires { Rules::kNames; }) return container_kind(typeid(T), Notation::kStruct, Rules::kNames);
    if constexpr (requires { Rules::kNotation; }) return container_kind(typeid(T), Rules::kNotation);
    return container_kind(typeid(T), Notation::kStruct);
  }());
  return kind;
}

struct Flattener {
  Arrays leaves;
  TreeDef structure;

  void operator()(const Array& array) {
    if (array.is_null()) {
      structure.add_node(null_array_kind(), 0);
    } else {
      structure.add_leaf();
      leaves.push_back(array);
    }
  }
  template <class T>
  void operator()(const T& value) {
    if constexpr (IsStatic<T>) {
      structure.add_node(static_kind(value), 0);
    } else {
      if constexpr (OrderedMap<T>) {
        std::vector<Kind> keys;
        keys.reserve(value.size());
        for (const auto& entry : value) keys.push_back(static_kind(entry.first));
        structure.add_node(map_kind(typeid(T), std::move(keys)), value.size());
      } else {
        Counter children;
        tree::Container<T>::for_each_child(value, children);
        structure.add_node(kind_of_type<T>(), children.count);
      }
      tree::Container<T>::for_each_child(value, *this);
    }
  }
};

// Overwrites each leaf with `*next`, which then advances by `stride`.
struct Filler {
  const Array* next;
  size_t stride;

  template <class T>
  void operator()(T& value) {
    if constexpr (!IsStatic<std::remove_const_t<T>>) {
      static_assert(!std::is_const_v<T>, "A member of a tree that holds arrays cannot be const.");
      if constexpr (std::is_same_v<T, Array>) {
        if (value.is_null()) return;
        value = *next;
        next += stride;
      } else {
        tree::Container<T>::for_each_child(value, *this);
      }
    }
  }
};

// The type in which a function's argument or result is kept.
template <class T>
using Held = std::conditional_t<std::is_base_of_v<Array, std::decay_t<T>>, Array, std::decay_t<const T>>;

template <class T>
Flattener flatten(const T& tree) {
  Flattener flat;
  flat(static_cast<const Held<T>&>(tree));
  return flat;
}

// Trees are rebuilt by copying one of the same structure, so their types need no default constructor.
template <class T>
T with_leaves(T tree, const Arrays& leaves) {
  Filler{leaves.data(), 1}(tree);
  return tree;
}

// A copy that keeps no array alive.
template <class T>
T hollow(T tree) {
  Filler{&placeholder(), 0}(tree);
  return tree;
}

}  // namespace lisse::detail
