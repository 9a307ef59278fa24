// Rewriting the operations that call a library, since a standalone one links none.
#pragma once

#include "ir/graph.h"

namespace lisse::exporting {

// Factorisations and solves become loops, and Fourier transforms become products. Only `eig` is left.
GraphPtr self_contained(const Graph& graph);

}  // namespace lisse::exporting
