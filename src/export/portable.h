// Rewriting an exported graph in the few operations that another format has.
#pragma once

#include "export/translate.h"

namespace lisse::exporting {

enum class Target : uint8_t { kOnnx, kStableHlo };

// Checks are dropped. Complex numbers are only made, taken apart, moved and transformed; keys, and for ONNX complex
// numbers too, aren't even moved, except by control flow. Throws a ValueError that names what can't be written.
GraphPtr portable(const Graph& graph, Target target);

[[noreturn]] void refuse(std::string_view what, Target target);

// The rules behind it. Each gives nothing for an operation that it leaves alone.

// Factorisations and solves, as loops.
std::optional<Arrays> plain_linear_algebra(const Primitive& op, Inputs in);
// Arithmetic that ONNX lacks, or leaves undefined.
std::optional<Array> onnx_arithmetic(Translator& graph, const Primitive& op, Inputs in);
// Leaves gathers and scatters of whole rows that lie in range, and padding of the edges by a scalar.
std::optional<Array> onnx_movement(Translator& graph, const Primitive& op, Inputs in);

}  // namespace lisse::exporting
