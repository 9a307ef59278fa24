// The primitive that puts a stored array into a graph.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace lisse {

class Constant final : public Primitive {
 public:
  explicit Constant(const Array& value);
  const Array& value() const { return value_; }
  // The same data behind a new handle, which can be donated without harm to the graph.
  Array share() const;

  std::string_view name() const override { return "constant"; }
  Attributes attributes() const override { return {{"value", value_}}; }
  DimRule dims(Types in) const override;
  ElementType element(Types /*in*/) const override { return value_.type().element(); }
  Lowering lowering() const override { return Lowering::kConstant; }

 private:
  Array value_;
};

// The array that `value` is, if it is a constant; else null.
const Array* constant_of(const Graph& graph, ValueId value);

}  // namespace lisse
