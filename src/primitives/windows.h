// The primitives behind gather and scatter, for the compiler's passes. primitives/indexing.h says what they do.
#pragma once

#include "ir/primitive.h"
#include "primitives/indexing.h"

namespace lisse {

// The operands are x and the starts.
class Gather final : public Primitive {
 public:
  explicit Gather(Windows windows) : windows_(std::move(windows)) {}
  const Windows& windows() const { return windows_; }

  std::string_view name() const override { return "gather"; }
  Attributes attributes() const override;
  DimRule dims(Types in) const override;
  bool is_linear() const override { return true; }
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  Op batched(Dim size) const override;
  std::optional<Batched> batch(Inputs in, const Mask& mapped, Dim size) const override;
  Lowering lowering() const override { return Lowering::kPointwise; }
  int cost() const override { return 8; }
  Expr lower(LoopBuilder& loops, Operands in, const Index& at, int result) const override;

 private:
  Windows windows_;
};

// The operands are x, the updates, and the starts.
class Scatter final : public Primitive {
 public:
  Scatter(Windows windows, std::optional<ScalarOp> combine) : windows_(std::move(windows)), combine_(combine) {}
  const Windows& windows() const { return windows_; }
  std::optional<ScalarOp> combine() const { return combine_; }

  std::string_view name() const override { return "scatter"; }
  Attributes attributes() const override;
  DimRule dims(Types in) const override;
  ElementType element(Types in) const override;
  bool is_linear() const override { return !combine_ || combine_ == ScalarOp::kAdd; }
  Array tangent(Inputs primals, Inputs tangents, const Array& result) const override;
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  Op batched(Dim size) const override;
  Lowering lowering() const override { return Lowering::kUpdate; }
  UpdateDomain update_domain(Types in) const override;
  Update lower_update(LoopBuilder& loops, Operands in, const Index& at) const override;

 private:
  Array product_tangent(Inputs primals, Inputs tangents) const;
  Array extreme_tangent(Inputs primals, Inputs tangents, const Array& result) const;

  Windows windows_;
  std::optional<ScalarOp> combine_;
};

}  // namespace lisse
