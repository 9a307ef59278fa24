// From a simplified graph to kernels.
#pragma once

#include "compiler/program.h"
#include "ir/graph.h"
#include "runtime/control_steps.h"

namespace lisse {

// What lowering needs to know of the back end.
struct LoweringTarget {
  MatmulBlocking (*choose_blocking)(DType dtype, const MatmulShape& shape);
  std::function<std::optional<ControlStep>(const Primitive& op, Types in)> compile_control_flow;
  bool is_cpu = true;
};

// Fuses the graph, and writes each group in the loop IR.
Program lower_to_kernels(const Graph& graph, const LoweringTarget& target);

}  // namespace lisse
