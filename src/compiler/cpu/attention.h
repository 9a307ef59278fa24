// The generated parts of attention. None depends on a length or on the size of a head.
#pragma once

#include "compiler/cpu/code_cache.h"
#include "runtime/attention_step.h"

namespace lisse::cpu {

std::vector<CodeRequest> attention_requests(const AttentionShape& shape);

// Takes the code for those requests, in order, and moves `code` past it.
std::unique_ptr<Step> make_attention_step(const AttentionShape& shape, const Code*& code);

}  // namespace lisse::cpu
