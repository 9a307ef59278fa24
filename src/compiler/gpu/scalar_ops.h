// The operations of the loop IR as C, with the results that docs/numerics.md states and no undefined behaviour.
#pragma once

#include <string>

#include "lisse/containers.h"
#include "loops/scalar_op.h"

namespace lisse::gpu {

// The operands are names. All but a selection's condition have the dtype `operand`.
std::string scalar_text(ScalarOp op, Span<std::string> operands, DType operand, DType result);
std::string combined_text(ScalarOp op, const std::string& x, const std::string& y, DType dtype);

// The element whose bits are these expressions: one, or two for complex128.
std::string element_of_bits(DType dtype, Span<std::string> bits);
std::string literal_text(DType dtype, const int64_t* bits);
std::string literal_text(DType dtype, const Scalar& value);

}  // namespace lisse::gpu
