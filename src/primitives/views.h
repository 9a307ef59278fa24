// Operations that only rearrange elements. In a kernel they are index arithmetic.
#pragma once

#include "ir/primitive.h"

namespace lisse {

class View : public Primitive {
 public:
  bool is_linear() const final { return true; }
  Lowering lowering() const final { return Lowering::kView; }
  int cost() const final { return 0; }
};

// An operation whose result has the same axes as its operands, and whose attributes name them.
class Permutable {
 public:
  virtual ~Permutable() = default;
  // The same operation on operands that are transposed by `order`.
  virtual Op permuted(const Axes& order) const = 0;
};

// Axis i of the operand becomes axis axes[i] of the result, or is stretched to it from size 1.
class Broadcast final : public View {
 public:
  Broadcast(Shape shape, Axes axes) : shape_(std::move(shape)), axes_(std::move(axes)) {}
  const Shape& shape() const { return shape_; }
  const Axes& axes() const { return axes_; }

  std::string_view name() const override { return "broadcast"; }
  Attributes attributes() const override { return {{"shape", shape_}, {"axes", axes_}}; }
  DimRule dims(Types in) const override;
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  Op batched(Dim size) const override;
  bool keeps_layout(Types in) const override { return element_count(in[0].shape) == element_count(shape_); }
  Expr lower(LoopBuilder& loops, Operands in, const Index& at, int result) const override;

 private:
  Shape shape_;
  Axes axes_;
};

class Reshape final : public View {
 public:
  explicit Reshape(Shape shape) : shape_(std::move(shape)) {}
  const Shape& shape() const { return shape_; }

  std::string_view name() const override { return "reshape"; }
  Attributes attributes() const override { return {{"shape", shape_}}; }
  DimRule dims(Types in) const override;
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  Op batched(Dim size) const override;
  bool keeps_layout(Types /*in*/) const override { return true; }
  Expr lower(LoopBuilder& loops, Operands in, const Index& at, int result) const override;

 private:
  Shape shape_;
};

// Axis i of the result is axis order[i] of the operand.
class Transpose final : public View {
 public:
  explicit Transpose(Axes order) : order_(std::move(order)) {}
  const Axes& order() const { return order_; }

  std::string_view name() const override { return "transpose"; }
  Attributes attributes() const override { return {{"order", order_}}; }
  DimRule dims(Types in) const override;
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  Op batched(Dim size) const override;
  bool keeps_layout(Types in) const override;
  Expr lower(LoopBuilder& loops, Operands in, const Index& at, int result) const override;

 private:
  Axes order_;
};

// An identity that the compiler doesn't see through. What is computed from its result is neither merged with the same
// work on its operand, nor moved into the loop that made that operand, since the two share no factor.
class Barrier final : public View {
 public:
  std::string_view name() const override { return "barrier"; }
  DimRule dims(Types in) const override;
  Arrays transpose(Inputs cotangents, Inputs /*known*/, Types /*in*/) const override { return bind(cotangents); }
  Op batched(Dim /*size*/) const override { return shared_from_this(); }
  Expr lower(LoopBuilder& loops, Operands in, const Index& at, int result) const override;
};

}  // namespace lisse
