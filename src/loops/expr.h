// The expressions of the loop IR: one element's value, as a function of the loop indices.
#pragma once

#include <vector>

#include "base/array_types.h"
#include "lisse/shape.h"
#include "loops/scalar_op.h"

namespace lisse {

using ExprId = int32_t;
inline constexpr ExprId kNoExpr = -1;

enum class ExprKind : uint8_t {
  kAxis,       // the index along the kernel's axis number `slot`
  kPart,       // which partial result this task writes
  kLiteral,    // the element whose bits are in `numbers`
  kParameter,  // the same, but passed at run time
  kAffine,     // numbers[0] * operands[0] + ... + numbers.back()
  kQuotient,   // operands[0] / numbers[0], for a dividend that isn't negative
  kLoad,       // the element at offset operands[0] of buffer number `slot`; zero where the guard operands[1] is false
  kScalar,     // `op` applied to the operands
  kRowReduce,  // operands[0] combined by `op` over the inner axes
  // operands[0] combined by `op` with all before it: in its row, or if there is an operands[1], in its column since the
  // last row where that was true. A kernel has at most one.
  kRunning,
};

// Index expressions are int64. Only a literal's `numbers` are compiled in, and which coefficients are 1 or -1.
struct ExprNode {
  ExprKind kind = ExprKind::kLiteral;
  DType dtype = int64;
  ScalarOp op = ScalarOp::kAdd;
  int32_t slot = 0;
  SmallVector<ExprId, 4> operands{};
  SmallVector<int64_t, 4> numbers{};

  friend bool operator==(const ExprNode&, const ExprNode&) = default;
};

}  // namespace lisse
