// The nodes of C++ trees: how they compare, and how messages show them.
#include <cxxabi.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "base/format.h"
#include "base/hash.h"
#include "lisse/detail/tree_walk.h"

namespace lisse::detail {
namespace {

using Texts = std::vector<std::string>;

std::string comma_separated(const Texts& texts) {
  return join(texts, ", ", [](const std::string& text) { return text; });
}

Texts split_names(std::string_view list) {
  Texts names;
  if (!list.empty()) names.emplace_back();
  for (const char c : list) {
    if (c == ',') {
      names.emplace_back();
    } else if (c != ' ') {
      names.back() += c;
    }
  }
  return names;
}

// A kind that is equal only to those of the same class, for the same C++ type.
template <class Self>
class TypedKind : public TreeNodeKind {
 public:
  bool equals(const TreeNodeKind& other) const final {
    if (typeid(other) != typeid(Self)) return false;
    const auto& that = static_cast<const Self&>(other);
    return type_ == that.type_ && static_cast<const Self&>(*this).same_contents(that);
  }
  std::string step(size_t /*child*/) const override { return {}; }

 protected:
  const std::type_info& type() const { return type_; }

 private:
  friend Self;
  explicit TypedKind(const std::type_info& type) : type_(type) {}

  const std::type_info& type_;
};

class ContainerKind final : public TypedKind<ContainerKind> {
 public:
  ContainerKind(const std::type_info& type, Notation notation, std::string_view names)
      : TypedKind(type), notation_(notation), names_(split_names(names)), hash_(type.hash_code()) {}

  static bool same_contents(const ContainerKind& /*other*/) { return true; }
  size_t hash() const override { return hash_; }

  std::string describe(const Texts& children) const override {
    switch (notation_) {
      case Notation::kTuple: return "(" + comma_separated(children) + ")";
      case Notation::kList: return "[" + comma_separated(children) + "]";
      case Notation::kOptional: return children.empty() ? "nullopt" : "optional(" + children[0] + ")";
      case Notation::kStruct: break;
    }
    Texts fields = children;
    for (size_t i = 0; i < std::min(fields.size(), names_.size()); ++i) fields[i] = names_[i] + "=" + fields[i];
    return type_name(type()) + "{" + comma_separated(fields) + "}";
  }

  std::string step(size_t child) const override {
    if (notation_ == Notation::kOptional) return {};
    return child < names_.size() ? "." + names_[child] : fmt::format("[{}]", child);
  }

 private:
  Notation notation_;
  Texts names_;
  size_t hash_;
};

class MapKind final : public TypedKind<MapKind> {
 public:
  MapKind(const std::type_info& type, std::vector<Kind> keys) : TypedKind(type), keys_(std::move(keys)) {}

  bool same_contents(const MapKind& other) const {
    return std::equal(keys_.begin(), keys_.end(), other.keys_.begin(), other.keys_.end(),
                      [](const Kind& a, const Kind& b) { return a->equals(*b); });
  }
  size_t hash() const override {
    size_t hash = 0;
    for (const Kind& key : keys_) hash = hash_combine(hash, key->hash());
    return hash;
  }
  std::string describe(const Texts& children) const override {
    Texts entries = children;
    for (size_t i = 0; i < entries.size(); ++i) entries[i] = keys_[i]->describe({}) + ": " + entries[i];
    return "{" + comma_separated(entries) + "}";
  }
  std::string step(size_t child) const override { return "[" + keys_[child]->describe({}) + "]"; }

 private:
  std::vector<Kind> keys_;
};

class NumberKind final : public TypedKind<NumberKind> {
 public:
  NumberKind(const std::type_info& type, const Scalar& number) : TypedKind(type), number_(number) {}

  bool same_contents(const NumberKind& other) const { return bits() == other.bits(); }
  size_t hash() const override { return bits(); }
  std::string describe(const Texts& /*children*/) const override {
    if (type() == typeid(float)) return fmt::format("{}", static_cast<float>(number_.real()));
    return to_string(number_);
  }

 private:
  // Floats compare by their bits, so that -0.0 differs from 0.0 and a NaN equals itself.
  uint64_t bits() const {
    if (number_.kind() == Scalar::Kind::kFloat) return std::bit_cast<uint64_t>(number_.real());
    return number_.real() < 0 ? static_cast<uint64_t>(number_.to_int64()) : number_.to_uint64();
  }

  Scalar number_;
};

class TextKind final : public TypedKind<TextKind> {
 public:
  TextKind(const std::type_info& type, std::string_view text) : TypedKind(type), text_(text) {}

  bool same_contents(const TextKind& other) const { return text_ == other.text_; }
  size_t hash() const override { return std::hash<std::string>{}(text_); }
  std::string describe(const Texts& /*children*/) const override { return '"' + text_ + '"'; }

 private:
  std::string text_;
};

class NullArrayKind final : public TypedKind<NullArrayKind> {
 public:
  NullArrayKind() : TypedKind(typeid(Array)) {}

  static bool same_contents(const NullArrayKind& /*other*/) { return true; }
  size_t hash() const override { return 0; }
  std::string describe(const Texts& /*children*/) const override { return "null"; }
};

}  // namespace

Kind container_kind(const std::type_info& type, Notation notation, std::string_view names) {
  return std::make_shared<ContainerKind>(type, notation, names);
}

Kind map_kind(const std::type_info& type, std::vector<Kind> keys) {
  return std::make_shared<MapKind>(type, std::move(keys));
}

Kind number_kind(const std::type_info& type, const Scalar& number) {
  return std::make_shared<NumberKind>(type, number);
}

Kind text_kind(const std::type_info& type, std::string_view text) { return std::make_shared<TextKind>(type, text); }

Kind null_array_kind() { return std::make_shared<NullArrayKind>(); }

std::string type_name(const std::type_info& type) {
  char* demangled = abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr);
  const std::string name = demangled != nullptr ? demangled : type.name();
  std::free(demangled);

  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < name.size(); ++i) {
    if (name[i] == '<' || name[i] == '(' || name[i] == '{') ++depth;
    if (name[i] == '>' || name[i] == ')' || name[i] == '}') --depth;
    if (name[i] == ':' && depth == 0) start = i + 1;
  }
  return name.substr(start);
}

}  // namespace lisse::detail
