#include "compiler/cpu/build_id.h"

namespace lisse::cpu {

// The build defines this for this file alone, so that a change to a generator recompiles little else.
const char* generator_digest() { return LISSE_GENERATOR_DIGEST; }

}  // namespace lisse::cpu
