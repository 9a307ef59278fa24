// Rules that carry a layout through a graph, by moving each transpose past the operations that read it.
#pragma once

#include "compiler/simplify/rewrite.h"

namespace lisse {

//   f(transpose(a, p), b)   becomes   transpose(f(a, transpose(b, inverse of p)), p)
//
// A convolution gives a transpose of an array whose channels come last, and wants to read one. The two transposes
// meet and cancel, so a model that is written channels first moves no data for it.
std::optional<Arrays> sink_transposes(Rewriter& graph, const Primitive& op, Inputs in);

}  // namespace lisse
