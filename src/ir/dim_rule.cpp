#include "ir/dim_rule.h"

#include "base/format.h"

namespace lisse {

int64_t DimRule::factor() {
  sizes_.push_back(std::nullopt);
  return static_cast<int64_t>(sizes_.size()) - 1;
}

int64_t DimRule::factor(Dim size) {
  const int64_t made = factor();
  sizes_.back() = size;
  return made;
}

DimRule::Factors DimRule::factors(int64_t count) {
  Factors made;
  for (int64_t i = 0; i < count; ++i) made.push_back(factor());
  return made;
}

DimRule::Factors DimRule::factors(const Shape& sizes) {
  Factors made;
  for (const Dim size : sizes) made.push_back(factor(size));
  return made;
}

DimRule& DimRule::operand(Factors factors) {
  operands_.push_back(std::move(factors));
  return *this;
}

DimRule& DimRule::result(Factors factors) {
  results_.push_back(std::move(factors));
  return *this;
}

DimRule DimRule::broadcasting(Types in, std::string_view operation, int results) {
  Shape shape = in[0].shape;
  try {
    for (const ArrayType& type : in.from(1)) shape = broadcast_shapes(shape, type.shape);
  } catch (const ShapeError&) {
    throw ShapeError(fmt::format("{} cannot broadcast {} together", operation, describe(in)),
                     {.detail = "counting from the last axis, sizes must be equal or 1",
                      .hint = "line the axes up by adding some of size 1, as x[:, None] or expand_dims does"});
  }
  DimRule rule;
  rule.operands_.reserve(in.size());
  const Factors all = rule.factors(shape);
  for (const ArrayType& type : in) {
    Factors own(all.end() - type.ndim(), all.end());
    for (size_t axis = 0; axis < own.size(); ++axis) {
      if (type.shape[axis] != shape[own[axis]]) own[axis] = rule.factor(1);
    }
    rule.operand(std::move(own));
  }
  for (int i = 0; i < results; ++i) rule.result(all);
  return rule;
}

std::vector<Shape> DimRule::result_shapes(Types in, std::string_view operation) const {
  const auto fail = [&](const std::string& detail) {
    throw ShapeError(fmt::format("{} cannot take {}", operation, describe(in)), {.detail = detail});
  };
  if (in.size() != operands_.size()) fail(fmt::format("it needs {} operands", operands_.size()));
  auto sizes = sizes_;
  for (size_t i = 0; i < in.size(); ++i) {
    if (in[i].shape.size() != operands_[i].size())
      fail(fmt::format("operand {} needs {} axes", i, operands_[i].size()));
    for (size_t axis = 0; axis < operands_[i].size(); ++axis) {
      std::optional<Dim>& size = sizes[operands_[i][axis]];
      if (size && *size != in[i].shape[axis]) {
        fail(
            fmt::format("axis {} of operand {} has size {}, but must have size {}", axis, i, in[i].shape[axis], *size));
      }
      size = in[i].shape[axis];
    }
  }
  std::vector<Shape> shapes(results_.size());
  for (size_t i = 0; i < results_.size(); ++i) {
    for (const int64_t factor : results_[i]) shapes[i].push_back(sizes[factor].value_or(0));
    for (const Dim size : shapes[i]) {
      if (size.is_static() && size.value() < 0) {
        throw ShapeError(fmt::format("{} cannot make an array of shape {}", operation, shapes[i]));
      }
    }
  }
  return shapes;
}

std::string describe(Types types) {
  if (types.empty()) return "no operands";
  const std::string leading = join(types.first(types.size() - 1), ", ", [](const auto& t) { return to_string(t); });
  return (leading.empty() ? "" : leading + " and ") + to_string(types.back());
}

}  // namespace lisse
