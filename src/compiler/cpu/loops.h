// Generating the code of a Kernel.
#pragma once

#include "compiler/cpu/emitter.h"
#include "loops/kernel.h"

namespace lisse::cpu {

inline constexpr int kLoopFunctionParameters = 4;

// Emits a LoopFunction. The last axis runs in vectors, and ends with a masked one.
void emit_loops(Emitter& emitter, const Kernel& kernel);

}  // namespace lisse::cpu
