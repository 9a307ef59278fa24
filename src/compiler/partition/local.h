// An operation on whole arrays, as the operation on one device's parts of them.
#pragma once

#include "compiler/partition/factors.h"
#include "compiler/partition/reshard.h"

namespace lisse::partitioner {

// `in` are laid out as the assignment says. Where it splits a sum, the results are left unsummed.
std::vector<Held> apply_locally(const Graph& graph, const Node& node, const Factoring& factoring,
                                const Assignment& assignment, Arrays in, Resharder& resharder);

// x where `counts` is true, and elsewhere a term that changes no sum.
Array term_if(const Array& counts, const Array& x);

}  // namespace lisse::partitioner
