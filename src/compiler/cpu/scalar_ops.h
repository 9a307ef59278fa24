// The loop IR's operations on elements, in generated code.
#pragma once

#include "compiler/cpu/emitter.h"
#include "loops/scalar_op.h"

namespace lisse::cpu {

// Defined for every input. The operands have equal lanes.
Value emit_scalar_op(ScalarOp op, Span<Value> operands, DType result);

}  // namespace lisse::cpu
