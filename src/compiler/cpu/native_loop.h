// A loop with a small body as one function, with its state in registers.
#pragma once

#include "ir/graph.h"
#include "runtime/control_steps.h"

namespace lisse {
class Loop;
}

namespace lisse::cpu {

// Gives the graph of a loop or a branch as fusion would take it.
using Simplify = GraphPtr (*)(const GraphPtr& graph);

// Nothing if the body is too large. Nested loops and branches become part of the function, and it calls host routines.
std::optional<ControlStep> native_loop_step(const Loop& loop, Types in, Simplify simplify);

}  // namespace lisse::cpu
