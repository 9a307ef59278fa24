// Reading an array across its rows, as a transpose does, without gathering single elements.
#pragma once

#include "compiler/cpu/emitter.h"

namespace lisse::cpu {

// Copies `rows` by `columns` elements, where the rows are at most kBandRows. Element (i, j) comes from
// source[i + j * stride] and goes to band[i * pitch + j]. The band must have room for whole vectors both ways.
void emit_band_copy(const Pointer& source, const Value& stride, const Value& rows, const Value& columns,
                    const Pointer& band, const Value& pitch);

}  // namespace lisse::cpu
