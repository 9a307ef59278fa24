// The generated parts of a matrix product, and the block sizes that suit them.
#pragma once

#include "runtime/matmul_step.h"

namespace lisse::cpu {

class Emitter;

MatmulBlocking choose_blocking(DType dtype, const MatmulShape& shape);

// Emits a TileFunction, which keeps up to `rows` by `columns` sums in registers.
void emit_tile(Emitter& emitter, DType dtype, int rows, int columns);

// Which of a packed block's strides is 1.
enum class PackSource : uint8_t { kAlongWidth, kAlongDepth, kStrided };
PackSource pack_source(const MatrixView& view);

// Emits a PackFunction for panels of `width` elements.
void emit_pack(Emitter& emitter, DType dtype, int width, PackSource source);

}  // namespace lisse::cpu
