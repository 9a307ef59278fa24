// The fixed parameters of an operation, in the one form that printing, parsing and comparing share.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/array_types.h"
#include "lisse/array.h"

namespace lisse {

class Graph;
using GraphPtr = std::shared_ptr<const Graph>;

struct Attribute {
  // Lists of integers are held as Shapes; flags as 0 or 1; dtypes and enumerators by name.
  using Value = std::variant<int64_t, Shape, std::string, Array, GraphPtr>;

  Attribute(std::string name, Value value) : name(std::move(name)), value(std::move(value)) {}
  Attribute(std::string name, const Ints& values) : Attribute(std::move(name), Shape(values.begin(), values.end())) {}
  Attribute(std::string name, DType dtype) : Attribute(std::move(name), std::string(short_name(dtype))) {}

  std::string name;
  Value value;
};

class Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<Attribute> items);
  Attributes(const Attributes&);
  ~Attributes();

  void add(Attribute item);
  const std::vector<Attribute>& items() const { return items_; }

  // These throw ValueError if the attribute is missing or of another kind.
  int64_t integer(std::string_view name) const;
  const Shape& shape(std::string_view name) const;
  Ints ints(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  DType dtype(std::string_view name) const;
  const Array& array(std::string_view name) const;
  const GraphPtr& graph(std::string_view name) const;

  // Graphs are compared by structure, and arrays by identity, except that 0-d ones are compared by their bits.
  size_t hash() const;
  friend bool operator==(const Attributes& a, const Attributes& b);

 private:
  std::vector<Attribute> items_;
};

}  // namespace lisse
