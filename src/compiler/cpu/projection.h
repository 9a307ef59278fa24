// The generated parts of a projection.
#pragma once

#include "compiler/cpu/code_cache.h"
#include "runtime/projection_step.h"

namespace lisse::cpu {

// In the order that make_projection_step takes their code.
std::vector<CodeRequest> projection_requests(const ProjectionShape& shape);
std::unique_ptr<Step> make_projection_step(const ProjectionShape& shape, const Code*& code);

}  // namespace lisse::cpu
