// What tells this build's generated code from another's.
#pragma once

namespace lisse::cpu {

// A digest of the sources of the code generators.
const char* generator_digest();

}  // namespace lisse::cpu
