// Branches and loops. Each of their graphs is compiled on its own, and a step of the outer program runs it.
#pragma once

#include "ir/graph.h"
#include "runtime/control_steps.h"

namespace lisse {

// A pass. Drops the results of branches and loops that nothing needs, with the operands and the work behind them.
GraphPtr prune_control_flow(const GraphPtr& graph);

class Scan;
ScanLayout layout_of(const Scan& scan);

// The step for an operation on operands of these types, if it is a branch or a loop.
std::optional<ControlStep> compile_control_flow(const Primitive& op, Types in);

}  // namespace lisse
