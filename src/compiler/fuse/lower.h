// From a simplified graph to kernels.
#pragma once

#include "compiler/program.h"
#include "ir/graph.h"

namespace lisse {

// What lowering needs to know of the back end.
using ChooseBlocking = MatmulBlocking (*)(DType dtype, const MatmulShape& shape);

// Fuses the graph, and writes each group in the loop IR.
Program lower_to_kernels(const Graph& graph, ChooseBlocking choose_blocking);

}  // namespace lisse
