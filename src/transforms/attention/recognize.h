// Recognising attention that is written by hand.
#pragma once

#include "transforms/attention/history.h"

namespace lisse {

// If the operation multiplies values by a softmax of scaled, biased and masked products, binds attention on the
// queries and keys of those and returns its output. What made the weights is left for dead code removal.
//
// The compiler asks this of a graph. A derivative would scatter the pattern over two passes, so the trace that
// differentiates asks as well, while it still sees the forward operations alone.
std::optional<Array> recognize_attention(const History& history, const Primitive& op, Inputs in);

}  // namespace lisse
