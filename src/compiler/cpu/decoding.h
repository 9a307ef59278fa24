// The code of the generation engine's attention and sampling.
#pragma once

#include "lisse/dtype.h"
#include "runtime/decoding.h"

namespace lisse::cpu {

// For a cache of float32, float16 or bfloat16.
DecodingCode decoding_code(DType cache);

}  // namespace lisse::cpu
