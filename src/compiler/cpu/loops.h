// Generating the code of a Kernel.
#pragma once

#include "compiler/cpu/emitter.h"
#include "loops/kernel.h"

namespace lisse::cpu {

inline constexpr int kLoopFunctionParameters = 4;

// What one call of a kernel covers: a long stretch of its arrays, or a block of a product's matrices.
enum class Coverage { kStretches, kBlocks };

// Emits a LoopFunction. The last axis runs in vectors, and ends with a masked one.
void emit_loops(Emitter& emitter, const Kernel& kernel, Coverage coverage = Coverage::kStretches);

}  // namespace lisse::cpu
