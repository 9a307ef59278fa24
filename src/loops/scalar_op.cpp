#include "loops/scalar_op.h"

#include "base/error.h"

namespace lisse {
namespace {

struct Row {
  std::string_view name;
  int arity, cost;
};

constexpr Row kRows[] = {
#define LISSE_ROW(enumerator, name, arity, cost) {#name, arity, cost},
    LISSE_SCALAR_OPS(LISSE_ROW)
#undef LISSE_ROW
};

}  // namespace

std::string_view name_of(ScalarOp op) { return kRows[static_cast<int>(op)].name; }
int arity_of(ScalarOp op) { return kRows[static_cast<int>(op)].arity; }
int cost_of(ScalarOp op) { return kRows[static_cast<int>(op)].cost; }

Scalar identity_of(ScalarOp op, DType dtype) {
  switch (op) {
    case ScalarOp::kAdd:
    case ScalarOp::kOr:
    case ScalarOp::kXor: return 0;
    case ScalarOp::kMul: return 1;
    case ScalarOp::kMax: return Scalar::lowest(dtype);
    case ScalarOp::kMin: return Scalar::highest(dtype);
    case ScalarOp::kAnd: return is_signed(dtype) ? Scalar(-1) : Scalar::highest(dtype);
    default: throw_broken_invariant("a reduction's operation has an identity");
  }
}

}  // namespace lisse
