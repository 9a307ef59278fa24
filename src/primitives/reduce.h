// Reductions, and their running forms.
#pragma once

#include "ir/primitive.h"
#include "loops/scalar_op.h"

namespace lisse {

// Combines elements along increasing `axes` by kAdd, kMul, kMax, kMin, kAnd, kOr or kXor, and drops those axes.
class Reduce final : public Primitive {
 public:
  Reduce(ScalarOp op, Axes axes) : op_(op), axes_(std::move(axes)) {}
  ScalarOp op() const { return op_; }
  const Axes& axes() const { return axes_; }

  std::string_view name() const override { return "reduce"; }
  Attributes attributes() const override { return {{"op", std::string(name_of(op_))}, {"axes", axes_}}; }
  DimRule dims(Types in) const override;
  ElementType element(Types in) const override;
  bool is_linear() const override { return op_ == ScalarOp::kAdd; }
  Array tangent(Inputs primals, Inputs tangents, const Array& result) const override;
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  Op batched(Dim size) const override;
  Lowering lowering() const override { return Lowering::kReduction; }

 private:
  ScalarOp op_;
  Axes axes_;
};

// Element i along `axis` combines the elements up to i, or from i on, by kAdd, kMul, kMax or kMin.
class Cumulative final : public Primitive {
 public:
  Cumulative(ScalarOp op, int64_t axis, bool reverse) : op_(op), axis_(axis), reverse_(reverse) {}
  ScalarOp op() const { return op_; }
  int64_t axis() const { return axis_; }
  bool reverse() const { return reverse_; }
  // The same values in log(n) whole-array steps, for dtypes that kernels can't combine.
  Array by_doubling(const Array& x) const;

  std::string_view name() const override { return "cumulative"; }
  Attributes attributes() const override;
  DimRule dims(Types in) const override;
  ElementType element(Types in) const override;
  bool is_linear() const override { return op_ == ScalarOp::kAdd; }
  Array tangent(Inputs primals, Inputs tangents, const Array& result) const override;
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  Op batched(Dim /*size*/) const override { return make_op<Cumulative>(op_, axis_ + 1, reverse_); }
  Lowering lowering() const override { return Lowering::kUpdate; }
  UpdateDomain update_domain(Types in) const override;
  Update lower_update(LoopBuilder& loops, Operands in, const Index& at) const override;

 private:
  Duals doubling(Array x, Array tangent) const;

  ScalarOp op_;
  int64_t axis_;
  bool reverse_;
};

Array reduce_by(ScalarOp op, const Array& x, const Axes& axes);

}  // namespace lisse
