// The operations on single elements, which every back end implements.
#pragma once

#include <cstdint>
#include <string_view>

#include "lisse/dtype.h"
#include "lisse/scalar.h"

// X(enumerator, name, operands, cost). The cost is a rough count of vector instructions for float32.
#define LISSE_SCALAR_OPS(X)                              \
  X(kNeg, neg, 1, 1)                                     \
  X(kAbs, abs, 1, 1)                                     \
  X(kSign, sign, 1, 3)                                   \
  X(kSquare, square, 1, 1)                               \
  X(kFloor, floor, 1, 1)                                 \
  X(kCeil, ceil, 1, 1)                                   \
  X(kRound, round, 1, 1)                                 \
  X(kSqrt, sqrt, 1, 8)                                   \
  X(kRsqrt, rsqrt, 1, 12)                                \
  X(kCbrt, cbrt, 1, 100)                                 \
  X(kExp, exp, 1, 16)                                    \
  X(kExpm1, expm1, 1, 20)                                \
  X(kLog, log, 1, 24)                                    \
  X(kLog1p, log1p, 1, 30)                                \
  X(kLogistic, logistic, 1, 24)                          \
  X(kSin, sin, 1, 40)                                    \
  X(kCos, cos, 1, 40)                                    \
  X(kTan, tan, 1, 100)                                   \
  X(kAsin, asin, 1, 100)                                 \
  X(kAcos, acos, 1, 100)                                 \
  X(kAtan, atan, 1, 100)                                 \
  X(kSinh, sinh, 1, 100)                                 \
  X(kCosh, cosh, 1, 100)                                 \
  X(kTanh, tanh, 1, 20)                                  \
  X(kAsinh, asinh, 1, 100)                               \
  X(kAcosh, acosh, 1, 100)                               \
  X(kAtanh, atanh, 1, 100)                               \
  X(kErf, erf, 1, 24)                                    \
  X(kErfc, erfc, 1, 40)                                  \
  X(kErfInv, erf_inv, 1, 50)                             \
  X(kNot, not, 1, 1)                                     \
  X(kPopulationCount, population_count, 1, 8)            \
  X(kClz, clz, 1, 8)                                     \
  X(kReal, real, 1, 1)                                   \
  X(kImag, imag, 1, 1)                                   \
  X(kConj, conj, 1, 1)                                   \
  X(kStopGradient, stop_gradient, 1, 0)                  \
  X(kAdd, add, 2, 1)                                     \
  X(kSub, sub, 2, 1)                                     \
  X(kMul, mul, 2, 1)                                     \
  X(kDiv, div, 2, 6)                                     \
  X(kRem, rem, 2, 30)                                    \
  X(kPow, pow, 2, 100)                                   \
  X(kAtan2, atan2, 2, 100)                               \
  X(kLogAddExp, logaddexp, 2, 50)                        \
  X(kMax, max, 2, 2)                                     \
  X(kMin, min, 2, 2)                                     \
  X(kAnd, and, 2, 1)                                     \
  X(kOr, or, 2, 1)                                       \
  X(kXor, xor, 2, 1)                                     \
  X(kShiftLeft, shift_left, 2, 1)                        \
  X(kShiftRightLogical, shift_right_logical, 2, 1)       \
  X(kShiftRightArithmetic, shift_right_arithmetic, 2, 1) \
  X(kEq, eq, 2, 1)                                       \
  X(kNe, ne, 2, 1)                                       \
  X(kLt, lt, 2, 1)                                       \
  X(kLe, le, 2, 1)                                       \
  X(kComplex, complex, 2, 1)                             \
  X(kSelect, select, 3, 1)                               \
  X(kConvert, convert, 1, 1)                             \
  X(kBitcast, bitcast, 1, 0)

namespace lisse {

// Arithmetic is on bool, integers, float32 and float64. The other dtypes are only moved, selected and converted; a
// complex number or a key is a pair, made by kComplex and taken apart by kReal and kImag. kRound ties to even.
enum class ScalarOp : uint8_t {
#define LISSE_ENUMERATOR(enumerator, ...) enumerator,
  LISSE_SCALAR_OPS(LISSE_ENUMERATOR)
#undef LISSE_ENUMERATOR
};
inline constexpr int kScalarOpCount = static_cast<int>(ScalarOp::kBitcast) + 1;

std::string_view name_of(ScalarOp op);
int arity_of(ScalarOp op);
int cost_of(ScalarOp op);
// The value that a reduction by `op` starts from.
Scalar identity_of(ScalarOp op, DType dtype);

}  // namespace lisse
