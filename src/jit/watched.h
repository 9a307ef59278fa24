// Running graphs while NaNs or infinities are being watched for.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace lisse {

// Returns run(), which computes the graph on `arguments` with no watch on. If a result holds what is watched
// for, the graph is run again, an operation at a time, and a FloatingPointError names the one that it came from.
Arrays run_watched(const Graph& graph, Inputs arguments, const std::function<Arrays()>& run);

}  // namespace lisse
