// The backward pass of attention by itself, for programs that another framework has differentiated.
#pragma once

#include "lisse/nn.h"

namespace lisse::nn {

// What dot_product_attention_with_residual gave, and the cotangent of its output.
struct AttentionResults {
  Array output, residual, cotangent;
};

// The cotangents of the query, the key and the value, with no second forward pass. The scale must be one number. A
// query that sees no key has no gradient and gives none.
Arrays attention_gradients(const Array& query, const Array& key, const Array& value, const AttentionOptions& options,
                           const AttentionResults& known);

}  // namespace lisse::nn
