// The generated parts of a matrix product, and the block sizes that suit them.
#pragma once

#include "runtime/matmul_step.h"

namespace lisse::cpu {

class Emitter;
struct Target;

MatmulBlocking blocking_for(const Target& target, DType dtype, const MatmulShape& shape);
// The same, for the host.
MatmulBlocking choose_blocking(DType dtype, const MatmulShape& shape);

// Which of an operand's strides is 1. An lhs that two strides don't describe is read through tables of offsets.
enum class PackSource : uint8_t { kAlongWidth, kAlongDepth, kStrided, kTabled };
PackSource pack_source(const MatrixView& view);

// Emits a TileFunction, which keeps up to `rows` by `columns` sums in registers. An lhs that lies along its width
// comes packed, and any other is read where it is.
void emit_tile(Emitter& emitter, DType dtype, int rows, int columns, PackSource lhs);

// Emits a PackFunction for panels of `width` elements.
void emit_pack(Emitter& emitter, DType dtype, int width, PackSource source);

}  // namespace lisse::cpu
