// Lets attention read its operands where they lie.
#pragma once

#include "ir/graph.h"
#include "runtime/attention_shape.h"

namespace lisse {

struct PlacedAttention {
  AttentionShape shape;
  ValueIds sources;  // for each operand, the array that it is a strided view of. Widening from 16 bits is a view too
};

// Nothing if the node isn't attention.
std::optional<PlacedAttention> place_attention(const Graph& graph, const Node& node);

}  // namespace lisse
