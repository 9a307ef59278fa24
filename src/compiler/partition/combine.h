// Sending small arrays together.
#pragma once

#include "compiler/partition/reshard.h"
#include "ir/graph.h"

namespace lisse::partitioner {

// Up to this size, an exchange costs mostly the wait for the other devices.
inline constexpr int64_t kSmallExchangeBytes = 32 << 10;

// The larger of an exchange's operand and its result.
int64_t exchanged_bytes(const Graph& graph, const Node& exchange);

// Each small exchange takes along the later ones of its kind whose operands are already there. Results keep their bits.
GraphPtr combine_exchanges(const GraphPtr& graph, Resharder& resharder);

}  // namespace lisse::partitioner
