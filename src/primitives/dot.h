// The general matrix product.
#pragma once

#include "ir/primitive.h"
#include "lisse/lax.h"

namespace lisse {

// (b, i, k), (b, k, j) -> (b, i, j), where each letter is any number of axes, in any order in the operands.
class DotGeneral final : public Primitive {
 public:
  // The axes of one operand, by their part in the product.
  struct Side {
    Axes batch, free, contracting;
  };

  explicit DotGeneral(lax::DotDimensions dimensions) : dimensions_(std::move(dimensions)) {}
  const lax::DotDimensions& dimensions() const { return dimensions_; }
  Side side(int operand, int64_t ndim) const;

  std::string_view name() const override { return "dot_general"; }
  Attributes attributes() const override;
  DimRule dims(Types in) const override;
  ElementType element(Types in) const override;
  Array tangent(Inputs primals, Inputs tangents, const Array& result) const override;
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  std::optional<Batched> batch(Inputs in, const Mask& mapped, Dim size) const override;
  Lowering lowering() const override { return Lowering::kContraction; }

 private:
  lax::DotDimensions dimensions_;
};

}  // namespace lisse
