// Operations on each element alone. Their operands broadcast as in NumPy.
#pragma once

#include "ir/primitive.h"
#include "loops/scalar_op.h"

namespace lisse {

struct ElementwiseRow;

class Elementwise final : public Primitive {
 public:
  explicit Elementwise(const ElementwiseRow& row) : row_(row) {}
  // The one instance for `op`, which is neither kConvert nor kBitcast.
  static const Primitive& of(ScalarOp op);
  ScalarOp op() const;

  std::string_view name() const override { return name_of(op()); }
  DimRule dims(Types in) const override { return DimRule::broadcasting(in, name()); }
  ElementType element(Types in) const override;
  std::vector<ArrayType> infer(Types in) const override;
  Array tangent(Inputs primals, Inputs tangents, const Array& result) const override;
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  std::optional<Batched> batch(Inputs in, const Mask& mapped, Dim size) const override;
  Lowering lowering() const override { return Lowering::kPointwise; }
  bool keeps_layout(Types /*in*/) const override { return op() == ScalarOp::kStopGradient; }
  int cost() const override { return cost_of(op()); }
  Expr lower(LoopBuilder& loops, Operands in, const Index& at, int result) const override;

 private:
  const ElementwiseRow& row_;
};

// Changes each element's type: by value, or with `bitcast` by bits.
class Convert final : public Primitive {
 public:
  Convert(ElementType to, bool bitcast) : to_(to), bitcast_(bitcast) {}
  bool is_bitcast() const { return bitcast_; }
  DType to() const { return to_.dtype; }

  std::string_view name() const override { return bitcast_ ? "bitcast" : "convert"; }
  Attributes attributes() const override;
  DimRule dims(Types in) const override { return DimRule::broadcasting(in, name()); }
  ElementType element(Types in) const override;
  Array tangent(Inputs primals, Inputs tangents, const Array& result) const override;
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  Op batched(Dim /*size*/) const override { return shared_from_this(); }
  Lowering lowering() const override { return Lowering::kPointwise; }
  bool keeps_layout(Types in) const override { return bitcast_ || in[0].dtype == to_.dtype; }
  Expr lower(LoopBuilder& loops, Operands in, const Index& at, int result) const override;

 private:
  ElementType to_;
  bool bitcast_;
};

// The operation of an elementwise primitive, if `op` is one.
std::optional<ScalarOp> scalar_op_of(const Primitive& op);

}  // namespace lisse
