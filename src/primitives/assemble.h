// Operations that choose each element by its position: iota, pad and concatenate.
#pragma once

#include "primitives/views.h"

namespace lisse {

class Concatenate final : public Primitive, public Permutable {
 public:
  explicit Concatenate(int64_t axis) : axis_(axis) {}
  int64_t axis() const { return axis_; }

  std::string_view name() const override { return "concatenate"; }
  Attributes attributes() const override { return {{"axis", axis_}}; }
  DimRule dims(Types in) const override;
  ElementType element(Types in) const override;
  bool is_linear() const override { return true; }
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  Op batched(Dim /*size*/) const override { return make_op<Concatenate>(axis_ + 1); }
  Op permuted(const Axes& order) const override { return make_op<Concatenate>(order.index_of(axis_)); }
  Lowering lowering() const override { return Lowering::kPointwise; }
  int cost() const override { return 6; }
  Expr lower(LoopBuilder& loops, Operands in, const Index& at, int result) const override;

 private:
  int64_t axis_;
};

// pad_by counts size - 1 gaps in a symbolic axis, which is what undoes a strided slice. This one counts none where a
// size such as n-1 turns out to be 0.
Array pad_any_size(const Array& x, const ArrayLike& value, const Shape& low, Shape high, const Ints& interior);

}  // namespace lisse
