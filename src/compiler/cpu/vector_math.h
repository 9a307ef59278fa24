// Elementary functions in generated code.
#pragma once

#include "compiler/cpu/emitter.h"
#include "loops/scalar_op.h"

namespace lisse::cpu {

// `op` on float32 or float64 operands with equal lanes, for the operations from kCbrt to kErfInv and for kPow, kAtan2,
// kLogAddExp and kRem. A lane's result never depends on the other lanes, nor on how many there are.
Value emit_math(ScalarOp op, Span<Value> operands);

}  // namespace lisse::cpu
