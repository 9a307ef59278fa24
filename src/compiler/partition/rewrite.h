// The second half of partitioning: writing the program of one device.
#pragma once

#include "compiler/partition/propagate.h"
#include "compiler/partition/reshard.h"

namespace lisse::partitioner {

// The graph on local arrays. Its inputs are laid out as annotated, and its outputs as `outputs` says.
GraphPtr device_program(const Annotated& annotated, const std::vector<Layout>& outputs, Resharder& resharder);

}  // namespace lisse::partitioner
