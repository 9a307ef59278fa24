// Rules that give matrix products the forms that run fastest.
#pragma once

#include "compiler/simplify/rewrite.h"

namespace lisse {

// Converts an array before it is cut into windows, which hold each element many times.
std::optional<Arrays> convert_before_sliding(Rewriter& graph, const Primitive& op, Inputs in);

// A small result of a deep product, as a weight's gradient is, leaves few blocks to share among threads. So the depth
// is cut into parts, by shapes alone, whose products are then summed.
std::optional<Arrays> split_deep_products(Rewriter& graph, const Primitive& op, Inputs in);

}  // namespace lisse
