// Sums of outer products, which are matrix products.
#pragma once

#include "compiler/simplify/rewrite.h"

namespace lisse {

// A rule. The sum over b of w[b] * (u[b, i] * v[b, j]) becomes the product of w * u with v, so the outer products,
// which is what a layer's gradients for each example are, are never formed.
std::optional<Arrays> contract_outer_products(Rewriter& graph, const Primitive& op, Inputs in);

}  // namespace lisse
