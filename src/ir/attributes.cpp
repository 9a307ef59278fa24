#include "ir/attributes.h"

#include <cstring>

#include "base/format.h"
#include "base/hash.h"
#include "ir/graph.h"
#include "ir/sharded.h"
#include "ir/stored.h"

namespace lisse {
namespace {

template <class T>
const T& find(const std::vector<Attribute>& items, std::string_view name, const char* kind) {
  for (const Attribute& item : items) {
    if (const T* value = std::get_if<T>(&item.value); value != nullptr && item.name == name) return *value;
  }
  throw ValueError(fmt::format("the operation needs an attribute `{}` that is {}", name, kind));
}

std::string_view bytes_of(const Array& array) {
  const Buffer& buffer = buffer_of(array);
  return {reinterpret_cast<const char*>(buffer.data()), buffer.size()};
}

// Of an array's data, without putting shards together.
const void* identity_of(const Array& array) {
  if (const Shards* shards = shards_of(array)) return shards;
  return buffer_of(array).data();
}

struct HashValue {
  size_t operator()(int64_t value) const { return value; }
  size_t operator()(const Shape& shape) const { return ArrayType{bool_, shape}.hash(); }
  size_t operator()(const std::string& text) const { return std::hash<std::string>()(text); }
  size_t operator()(const GraphPtr& graph) const { return structure_hash(*graph); }
  size_t operator()(const Array& array) const {
    return array.ndim() == 0 ? std::hash<std::string_view>()(bytes_of(array))
                             : std::hash<const void*>()(identity_of(array));
  }
};

struct EqualValues {
  template <class T>
  bool operator()(const T& value) const {
    return value == std::get<T>(other);
  }
  bool operator()(const GraphPtr& a) const {
    const auto& b = std::get<GraphPtr>(other);
    return a == b || same_structure(*a, *b);
  }
  bool operator()(const Array& a) const {
    const auto& b = std::get<Array>(other);
    if (a.type() != b.type()) return false;
    return a.ndim() == 0 ? bytes_of(a) == bytes_of(b) : identity_of(a) == identity_of(b);
  }

  const Attribute::Value& other;
};

}  // namespace

Attributes::Attributes(std::initializer_list<Attribute> items) : items_(items) {}
Attributes::Attributes(const Attributes&) = default;
Attributes::~Attributes() = default;

void Attributes::add(Attribute item) { items_.push_back(std::move(item)); }

int64_t Attributes::integer(std::string_view name) const { return find<int64_t>(items_, name, "an integer"); }
const Shape& Attributes::shape(std::string_view name) const { return find<Shape>(items_, name, "a list"); }
Ints Attributes::ints(std::string_view name) const { return static_sizes(shape(name)); }
const std::string& Attributes::text(std::string_view name) const { return find<std::string>(items_, name, "a string"); }
const Array& Attributes::array(std::string_view name) const { return find<Array>(items_, name, "an array"); }
const GraphPtr& Attributes::graph(std::string_view name) const { return find<GraphPtr>(items_, name, "a graph"); }

DType Attributes::dtype(std::string_view name) const {
  const std::optional<DType> dtype = parse_dtype(text(name));
  if (!dtype) throw ValueError(fmt::format("`{}` is not a dtype", text(name)));
  return *dtype;
}

size_t Attributes::hash() const {
  size_t hash = 0;
  for (const Attribute& item : items_) hash = hash_combine(hash, std::visit(HashValue(), item.value));
  return hash;
}

bool operator==(const Attributes& a, const Attributes& b) {
  if (a.items_.size() != b.items_.size()) return false;
  for (size_t i = 0; i < a.items_.size(); ++i) {
    const Attribute &x = a.items_[i], &y = b.items_[i];
    if (x.name != y.name || x.value.index() != y.value.index()) return false;
    if (!std::visit(EqualValues{y.value}, x.value)) return false;
  }
  return true;
}

}  // namespace lisse
