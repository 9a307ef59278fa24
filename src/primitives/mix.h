// The transforms of Winograd's convolution.
#pragma once

#include "ir/primitive.h"

namespace lisse {

// A small constant matrix: `weights`, in row-major order, over `divisor`.
struct Mixing {
  int64_t rows;
  Ints weights;
  int64_t divisor = 1;

  int64_t columns() const { return std::ssize(weights) / rows; }
};

// M x M', along `axis` and the axis after it. Each element reads only those that M gives a weight, so a NaN spreads no
// further than it must.
class Mix final : public Primitive {
 public:
  Mix(Mixing matrix, int64_t axis) : matrix_(std::move(matrix)), axis_(axis) {}

  std::string_view name() const override { return "mix"; }
  Attributes attributes() const override;
  DimRule dims(Types in) const override;
  ElementType element(Types in) const override;
  bool is_linear() const override { return true; }
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  Op batched(Dim /*size*/) const override { return make_op<Mix>(matrix_, axis_ + 1); }
  Lowering lowering() const override { return Lowering::kPointwise; }
  int cost() const override { return 16; }
  Expr lower(LoopBuilder& loops, Operands in, const Index& at, int result) const override;

 private:
  Mixing matrix_;
  int64_t axis_;
};

}  // namespace lisse
