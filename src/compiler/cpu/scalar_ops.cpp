#include "compiler/cpu/scalar_ops.h"

#include <cmath>

#include "base/array_types.h"
#include "compiler/cpu/vector_math.h"

namespace lisse::cpu {
namespace {

using enum ScalarOp;

int bits_of(DType dtype) { return static_cast<int>(8 * itemsize(dtype)); }

LLVMTypeRef half_type(const Value& x) {
  LLVMTypeRef half = LLVMHalfTypeInContext(x.emitter->context());
  return x.lanes == 1 ? half : LLVMVectorType(half, x.lanes);
}

Value from_half(const Value& x) {
  if (x.dtype == bfloat16) return bitcast(convert(bitcast(x, uint16), uint32) << 16, float32);
  LLVMBuilderRef builder = x.emitter->builder();
  return {x.emitter,
          LLVMBuildFPExt(builder, LLVMBuildBitCast(builder, x.ref, half_type(x), ""), x.emitter->type(float32, x.lanes),
                         ""),
          float32, x.lanes};
}

Value to_half(const Value& x, DType dtype) {
  if (dtype == bfloat16) {  // to nearest, ties to even
    const Value bits = bitcast(x, uint32), top = bits >> 16;
    return bitcast(convert(select(x != x, top | 0x40, (bits + 0x7fff + (top & 1)) >> 16), uint16), bfloat16);
  }
  LLVMBuilderRef builder = x.emitter->builder();
  return {x.emitter,
          LLVMBuildBitCast(builder, LLVMBuildFPTrunc(builder, x.ref, half_type(x), ""), x.emitter->type(dtype, x.lanes),
                           ""),
          dtype, x.lanes};
}

Value saturating_convert(const Value& x, DType dtype) {
  const double past_highest = std::ldexp(1.0, bits_of(dtype) - (is_signed(dtype) ? 1 : 0));
  const Value highest = x.emitter->constant(Scalar::highest(dtype), dtype, x.lanes);
  const Value raised = select(x != x, 0, greater(x, Scalar::lowest(dtype).real()));
  return select(x >= past_highest, highest, convert(raised, dtype));
}

// To float32, toward zero, with the last bit set if anything was lost. Rounding that again is as good as rounding once.
Value round_to_odd(const Value& x) {
  const Value nearest = convert(x, float32), back = convert(nearest, float64), bits = bitcast(nearest, uint32);
  const Value went_out = intrinsic("llvm.fabs", {back}) > intrinsic("llvm.fabs", {x});
  return bitcast(select(back == x, bits, select(went_out, bits - 1, bits) | 1), float32);
}

Value convert_any(const Value& x, DType dtype) {
  if (is_half(x.dtype)) return convert_any(from_half(x), dtype);
  if (x.dtype == float64 && dtype == float16) return to_half(round_to_odd(x), dtype);
  if (is_half(dtype)) return to_half(convert(x, float32), dtype);
  return is_floating(x.dtype) && is_integer(dtype) ? saturating_convert(x, dtype) : convert(x, dtype);
}

// Processors trap on x / 0 and on the least integer over -1, so neither reaches the instruction.
Value integer_quotient(const Value& x, const Value& y) {
  const Value negates = is_signed(x.dtype) ? y == -1 : x.emitter->constant(false, bool_, x.lanes);
  const Value divisor = select((y == 0) | negates, 1, y);
  // There is no vector instruction for integers, but float64 divides 32-bit ones exactly.
  const bool through_floats = x.lanes > 1 && itemsize(x.dtype) <= 4;
  const Value quotient =
      through_floats ? convert(convert(x, float64) / convert(divisor, float64), x.dtype) : x / divisor;
  return select(y == 0, -1, select(negates, -x, quotient));
}

Value shift(ScalarOp op, const Value& x, const Value& y) {
  const DType bits = unsigned_dtype(itemsize(x.dtype));
  const Value amount = bitcast(y, bits), fits = amount < bits_of(bits);
  if (op == kShiftRightArithmetic) {
    const DType with_sign = signed_dtype(itemsize(x.dtype));
    return bitcast(bitcast(x, with_sign) >> bitcast(select(fits, amount, bits_of(bits) - 1), with_sign), x.dtype);
  }
  return bitcast(select(fits, op == kShiftLeft ? bitcast(x, bits) << amount : bitcast(x, bits) >> amount, 0), x.dtype);
}

// `lesser` and `greater` give y if either is NaN, so only a NaN in x needs a test.
Value extreme(ScalarOp op, const Value& x, const Value& y) {
  const Value chosen = op == kMax ? greater(x, y) : lesser(x, y);
  return is_floating(x.dtype) ? select(x != x, x, chosen) : chosen;
}

Value make_pair(const Value& first, const Value& second, DType dtype) {
  std::vector<int> picks;
  for (int lane = 0; lane < first.lanes; ++lane) picks.insert(picks.end(), {lane, first.lanes + lane});
  return bitcast(pick_lanes(first, second, picks), dtype);
}

Value part_of_pair(const Value& pair, int which, DType dtype) {
  std::vector<int> picks;
  picks.reserve(pair.lanes);
  for (int lane = 0; lane < pair.lanes; ++lane) picks.push_back(2 * lane + which);
  const Value parts = bitcast(pair, dtype);
  return pick_lanes(parts, parts, picks);
}

Value count_leading_zeros(const Value& x) {
  Value count = x;
  count.ref =
      x.emitter->call_intrinsic("llvm.ctlz", {LLVMTypeOf(x.ref)}, {x.ref, x.emitter->constant(false, bool_).ref});
  return count;
}

}  // namespace

Value emit_scalar_op(ScalarOp op, Span<Value> operands, DType result) {
  const Value &x = operands[0], &y = operands.back();
  const bool on_floats = is_floating(x.dtype);
  switch (op) {
    case kNeg: return -x;
    case kAbs: return on_floats ? intrinsic("llvm.fabs", {x}) : select(x < 0, -x, x);
    case kSign: return select(x > 0, 1, select(x < 0, -1, x));
    case kSquare: return x * x;
    case kFloor: return intrinsic("llvm.floor", {x});
    case kCeil: return intrinsic("llvm.ceil", {x});
    case kRound: return intrinsic("llvm.nearbyint", {x});
    case kSqrt: return intrinsic("llvm.sqrt", {x});
    case kRsqrt: return 1 / intrinsic("llvm.sqrt", {x});
    case kNot: return ~x;
    case kPopulationCount: return intrinsic("llvm.ctpop", {x});
    case kClz: return count_leading_zeros(x);
    case kReal: return part_of_pair(x, 0, result);
    case kImag: return part_of_pair(x, 1, result);
    case kAdd: return x + y;
    case kSub: return x - y;
    case kMul: return x * y;
    case kDiv: return on_floats ? x / y : integer_quotient(x, y);
    case kRem: return on_floats ? emit_math(op, operands) : x - integer_quotient(x, y) * y;
    case kMax:
    case kMin: return extreme(op, x, y);
    case kAnd: return x & y;
    case kOr: return x | y;
    case kXor: return x ^ y;
    case kShiftLeft:
    case kShiftRightLogical:
    case kShiftRightArithmetic: return shift(op, x, y);
    case kEq: return x == y;
    case kNe: return x != y;
    case kLt: return x < y;
    case kLe: return x <= y;
    case kComplex: return make_pair(x, y, result);
    case kSelect: return select(x, operands[1], y);
    case kConvert: return convert_any(x, result);
    case kBitcast: return bitcast(x, result);
    default: return emit_math(op, operands);
  }
}

}  // namespace lisse::cpu
