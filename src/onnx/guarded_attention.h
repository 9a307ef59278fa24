// Attention as PyTorch exports it when it has a boolean mask.
#pragma once

#include "onnx/program.h"

namespace lisse::onnx {

// To give zeros to a query that sees no key, such a graph looks for NaN among the weights:
//
//   w = Softmax(Add(scores, bias));  y = MatMul(Where(IsNaN(w), 0, w), values)
//
// That hides attention from the compiler, and puts NaN in the gradient. This makes those five steps one, which finds
// such queries from the bias. The results are the same, except that a score which is NaN or +inf now gives NaN.
void merge_guarded_attention(Program& program);

}  // namespace lisse::onnx
