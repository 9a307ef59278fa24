// A product with a weight that is read where it lies, be it floats or small integers.
#pragma once

#include "ir/primitive.h"
#include "runtime/projection_step.h"

namespace lisse {

// x [..., in], in float32, times the transpose of a weight [out, in]. A row of the result has the same bits whatever
// rows come with it. With P panels of outputs and G groups of depth, the operands after x are:
//
//   0 bits   the weight, in float32, bfloat16 or float16
//   8 bits   codes i8[P, 8 G, 16, 2], output scales f32[out], input scales f32[in], input offsets f32[in]
//   4 bits   codes i16[P, 2 G, 16, 2], the same three, and group scales i8[P, G, 16]
//
// lisse/nn/quantized.h says what they mean. A counted projection has one more operand, an int32 scalar: it computes
// only that many rows, and gives zeros for the rest. It is made after the transforms have run, and has no rules for
// them.
class Projection final : public Primitive {
 public:
  Projection(int64_t bits, bool is_counted);
  int64_t bits() const { return bits_; }
  ProjectionShape shape(Types in) const;
  // The same, but for rounding, as a dot_general. It serves a back end that has no projection.
  Array plain_form(Inputs in) const;

  std::string_view name() const override { return "projection"; }
  Attributes attributes() const override;
  DimRule dims(Types in) const override;
  ElementType element(Types in) const override;
  Array tangent(Inputs primals, Inputs tangents, const Array& result) const override;
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  std::optional<Batched> batch(Inputs in, const Mask& mapped, Dim size) const override;
  Lowering lowering() const override { return Lowering::kHost; }

 private:
  std::vector<ArrayType> weight_types(Dim outputs, Dim inputs, DType dtype) const;

  int64_t bits_;
  bool is_counted_;
};

// The weight [..., out, in] that the operands after x stand for. They may have leading axes, the same in each.
Array unpacked_weight(Inputs parts);
// The same of some rows, as [..., in], from codes [..., 8 G or 2 G, 2], scales [...] and group scales [..., G].
Array unpacked_rows(Inputs parts);

}  // namespace lisse
