// What the graph needs before a GPU can schedule it.
#pragma once

#include "ir/graph.h"

namespace lisse::gpu {

// A pass, in place of form_attention. It also writes projections and narrow attention as products, cuts long cumulative
// operations into pieces that run side by side, and leaves each index check one element to look at.
GraphPtr prepare_for_gpu(const GraphPtr& graph);

bool is_index_check(const Primitive& op);

}  // namespace lisse::gpu
