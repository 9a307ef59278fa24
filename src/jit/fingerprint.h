// Telling whether two processes run the same program.
#pragma once

#include "ir/graph.h"

namespace lisse {

// A digest of the operations, types and constants. Unlike structure_hash, it depends on no address and no line.
uint64_t fingerprint_of(const Graph& graph);

}  // namespace lisse
