// The instructions on Values and Pointers.

#include <algorithm>
#include <numeric>

#include "base/array_types.h"
#include "base/error.h"
#include "compiler/cpu/emitter.h"

namespace lisse::cpu {
namespace {

bool is_float(const Value& x) { return x.dtype == float32 || x.dtype == float64; }
LLVMBuilderRef builder_of(const Value& x) { return x.emitter->builder(); }
Value like(const Value& x, LLVMValueRef ref) { return {x.emitter, ref, x.dtype, x.lanes}; }
Value as_value(const Term& term, const Value& model) {
  return term.value.is_null() ? model.constant(term.number) : splat(term.value, model.lanes);
}

// Both terms as values of one type.
std::pair<Value, Value> matched(const Term& a, const Term& b, int least_lanes = 1) {
  Value model = a.value.is_null() ? b.value : a.value;
  ensure(!model.is_null(), "an instruction has an operand that gives its type");
  model.lanes = std::max({a.value.lanes, b.value.lanes, least_lanes});
  return {as_value(a, model), as_value(b, model)};
}

Value arithmetic(const Term& a, const Term& b, LLVMOpcode on_floats, LLVMOpcode on_signed, LLVMOpcode on_unsigned) {
  const auto [x, y] = matched(a, b);
  const LLVMOpcode opcode = is_float(x) ? on_floats : is_signed(x.dtype) ? on_signed : on_unsigned;
  return like(x, LLVMBuildBinOp(builder_of(x), opcode, x.ref, y.ref, ""));
}

Value bitwise(const Term& a, const Term& b, LLVMOpcode opcode) { return arithmetic(a, b, opcode, opcode, opcode); }

Value compare(const Term& a, const Term& b, LLVMRealPredicate on_floats, LLVMIntPredicate on_signed,
              LLVMIntPredicate on_unsigned) {
  const auto [x, y] = matched(a, b);
  LLVMValueRef result =
      is_float(x) ? LLVMBuildFCmp(builder_of(x), on_floats, x.ref, y.ref, "")
                  : LLVMBuildICmp(builder_of(x), is_signed(x.dtype) ? on_signed : on_unsigned, x.ref, y.ref, "");
  return {x.emitter, result, bool_, x.lanes};
}

Value insert_lane(const Value& vector, const Value& x, int lane) {
  return like(vector,
              LLVMBuildInsertElement(builder_of(x), vector.ref, x.ref, x.emitter->constant(lane, int32).ref, ""));
}

Value undefined(Emitter& emitter, DType dtype, int lanes) {
  return {&emitter, LLVMGetPoison(emitter.type(dtype, lanes)), dtype, lanes};
}

// A bool takes a byte in memory.
DType stored_dtype(DType dtype) { return dtype == bool_ ? uint8 : dtype; }
unsigned alignment_of(DType dtype) { return itemsize(real_dtype(dtype)); }

Value all_or(const Value& mask, Emitter& emitter, int lanes) {
  return mask.is_null() ? emitter.constant(true, bool_, lanes) : splat(mask, lanes);
}

// llvm.masked.load and llvm.masked.gather take the same operands, and so do the two stores.
Value masked_read(const char* name, const Pointer& pointer, int lanes, const Value& mask) {
  Emitter& emitter = *pointer.emitter;
  const Value zeros = emitter.constant(0, stored_dtype(pointer.dtype), lanes);
  const Value read =
      like(zeros, emitter.call_intrinsic(name, {LLVMTypeOf(zeros.ref), LLVMTypeOf(pointer.ref)},
                                         {pointer.ref, emitter.constant(alignment_of(pointer.dtype), int32).ref,
                                          all_or(mask, emitter, lanes).ref, zeros.ref}));
  return convert(read, pointer.dtype);
}

void masked_write(const char* name, const Pointer& pointer, const Value& value, const Value& mask) {
  Emitter& emitter = *pointer.emitter;
  const Value stored = convert(value, stored_dtype(value.dtype));
  emitter.call_intrinsic(name, {LLVMTypeOf(stored.ref), LLVMTypeOf(pointer.ref)},
                         {stored.ref, pointer.ref, emitter.constant(alignment_of(pointer.dtype), int32).ref,
                          all_or(mask, emitter, value.lanes).ref});
}

}  // namespace

Value Value::constant(const Scalar& number) const { return emitter->constant(number, dtype, lanes); }

Value operator+(const Term& a, const Term& b) { return arithmetic(a, b, LLVMFAdd, LLVMAdd, LLVMAdd); }
Value operator-(const Term& a, const Term& b) { return arithmetic(a, b, LLVMFSub, LLVMSub, LLVMSub); }
Value operator*(const Term& a, const Term& b) { return arithmetic(a, b, LLVMFMul, LLVMMul, LLVMMul); }
Value operator/(const Term& a, const Term& b) { return arithmetic(a, b, LLVMFDiv, LLVMSDiv, LLVMUDiv); }
Value operator%(const Term& a, const Term& b) { return arithmetic(a, b, LLVMFRem, LLVMSRem, LLVMURem); }
Value operator&(const Term& a, const Term& b) { return bitwise(a, b, LLVMAnd); }
Value operator|(const Term& a, const Term& b) { return bitwise(a, b, LLVMOr); }
Value operator^(const Term& a, const Term& b) { return bitwise(a, b, LLVMXor); }
Value operator<<(const Term& a, const Term& b) { return bitwise(a, b, LLVMShl); }
Value operator>>(const Term& a, const Term& b) { return arithmetic(a, b, LLVMLShr, LLVMAShr, LLVMLShr); }
Value operator==(const Term& a, const Term& b) { return compare(a, b, LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ); }
Value operator!=(const Term& a, const Term& b) { return compare(a, b, LLVMRealUNE, LLVMIntNE, LLVMIntNE); }
Value operator<(const Term& a, const Term& b) { return compare(a, b, LLVMRealOLT, LLVMIntSLT, LLVMIntULT); }
Value operator<=(const Term& a, const Term& b) { return compare(a, b, LLVMRealOLE, LLVMIntSLE, LLVMIntULE); }
Value operator>(const Term& a, const Term& b) { return compare(a, b, LLVMRealOGT, LLVMIntSGT, LLVMIntUGT); }
Value operator>=(const Term& a, const Term& b) { return compare(a, b, LLVMRealOGE, LLVMIntSGE, LLVMIntUGE); }

Value operator-(const Value& x) {
  return like(x, is_float(x) ? LLVMBuildFNeg(builder_of(x), x.ref, "") : LLVMBuildNeg(builder_of(x), x.ref, ""));
}

Value operator~(const Value& x) { return like(x, LLVMBuildNot(builder_of(x), x.ref, "")); }

Value select(const Value& condition, const Term& a, const Term& b) {
  const auto [x, y] = matched(a, b, condition.lanes);
  return like(x, LLVMBuildSelect(builder_of(x), splat(condition, x.lanes).ref, x.ref, y.ref, ""));
}

Value lesser(const Term& a, const Term& b) {
  const auto [x, y] = matched(a, b);
  return select(x < y, x, y);
}

Value greater(const Term& a, const Term& b) {
  const auto [x, y] = matched(a, b);
  return select(x > y, x, y);
}

Value multiply_add(const Value& a, const Term& b, const Term& c) {
  if (!is_float(a)) return a * b + c;
  const auto [x, y] = matched(a, b, c.value.lanes);
  return intrinsic("llvm.fmuladd", {x, y, as_value(c, x)});
}

Value intrinsic(const char* name, Span<Value> operands) {
  std::vector<LLVMValueRef> refs;
  for (const Value& operand : operands) refs.push_back(operand.ref);
  return like(operands[0], operands[0].emitter->call_intrinsic(name, {LLVMTypeOf(refs[0])}, refs));
}

Value convert(const Value& x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (dtype == bool_) return x != 0;
  Value result{x.emitter, nullptr, dtype, x.lanes};
  LLVMTypeRef type = x.emitter->type(dtype, x.lanes);
  if (is_float(x) && is_float(result)) {
    result.ref = LLVMBuildFPCast(builder_of(x), x.ref, type, "");
  } else if (is_float(x)) {
    result.ref = LLVMBuildCast(builder_of(x), is_signed(dtype) ? LLVMFPToSI : LLVMFPToUI, x.ref, type, "");
  } else if (is_float(result)) {
    result.ref = LLVMBuildCast(builder_of(x), is_signed(x.dtype) ? LLVMSIToFP : LLVMUIToFP, x.ref, type, "");
  } else {
    result.ref = LLVMBuildIntCast2(builder_of(x), x.ref, type, is_signed(x.dtype) ? 1 : 0, "");
  }
  return result;
}

Value bitcast(const Value& x, DType dtype) {
  const int lanes = static_cast<int>(x.lanes * itemsize(x.dtype) / itemsize(dtype));
  return {x.emitter, LLVMBuildBitCast(builder_of(x), x.ref, x.emitter->type(dtype, lanes), ""), dtype, lanes};
}

Value splat(const Value& x, int lanes) {
  if (x.lanes == lanes) return x;
  ensure(x.lanes == 1, "only a single element is spread over lanes");
  const Value first = insert_lane(undefined(*x.emitter, x.dtype, lanes), x, 0);
  return pick_lanes(first, first, std::vector<int>(lanes, 0));
}

Value extract_lane(const Value& x, int lane) {
  if (x.lanes == 1) return x;
  return {x.emitter, LLVMBuildExtractElement(builder_of(x), x.ref, x.emitter->constant(lane, int32).ref, ""), x.dtype,
          1};
}

Value pick_lanes(const Value& a, const Value& b, const std::vector<int>& picks) {
  if (picks.size() == 1) return picks[0] < a.lanes ? extract_lane(a, picks[0]) : extract_lane(b, picks[0] - a.lanes);
  if (a.lanes == 1) {
    const Value pair = insert_lane(insert_lane(undefined(*a.emitter, a.dtype, 2), a, 0), b, 1);
    return pick_lanes(pair, pair, picks);
  }
  std::vector<LLVMValueRef> numbers;
  numbers.reserve(picks.size());
  LLVMTypeRef type = a.emitter->type(int32);
  for (const int pick : picks) numbers.push_back(pick == kAnyLane ? LLVMGetPoison(type) : LLVMConstInt(type, pick, 0));
  return {a.emitter,
          LLVMBuildShuffleVector(builder_of(a), a.ref, b.ref, LLVMConstVector(numbers.data(), numbers.size()), ""),
          a.dtype, static_cast<int>(picks.size())};
}

Value lanes_from(const Value& x, int first, int count) {
  std::vector<int> picks(count);
  std::iota(picks.begin(), picks.end(), first);
  return pick_lanes(x, x, picks);
}

// Exchanges ever smaller blocks between pairs of vectors.
std::vector<Value> transposed(std::vector<Value> rows) {
  const int size = static_cast<int>(rows.size());
  for (int block = size / 2; block > 0; block /= 2) {
    std::vector<int> low, high;
    for (int lane = 0; lane < size; ++lane) {
      low.push_back((lane & block) == 0 ? lane : size + lane - block);
      high.push_back((lane & block) == 0 ? lane + block : size + lane);
    }
    for (int row = 0; row < size; ++row) {
      if ((row & block) != 0) continue;
      const Value a = rows[row], b = rows[row + block];
      rows[row] = pick_lanes(a, b, low);
      rows[row + block] = pick_lanes(a, b, high);
    }
  }
  return rows;
}

Value any_lane(const Value& mask) {
  if (mask.lanes == 1) return mask;
  return {mask.emitter, mask.emitter->call_intrinsic("llvm.vector.reduce.or", {LLVMTypeOf(mask.ref)}, {mask.ref}),
          bool_, 1};
}

Value call_per_lane(const std::string& name, Span<Value> operands) {
  const Value& x = operands[0];
  Emitter& emitter = *x.emitter;
  std::vector<LLVMTypeRef> parameters(operands.size(), emitter.type(x.dtype));
  LLVMTypeRef signature = LLVMFunctionType(parameters[0], parameters.data(), parameters.size(), 0);
  LLVMValueRef function = LLVMGetNamedFunction(emitter.module(), name.c_str());
  if (function == nullptr) function = LLVMAddFunction(emitter.module(), name.c_str(), signature);
  const auto call = [&](const std::function<LLVMValueRef(const Value&)>& element_of) {
    std::vector<LLVMValueRef> arguments;
    for (const Value& operand : operands) arguments.push_back(element_of(operand));
    return LLVMBuildCall2(emitter.builder(), signature, function, arguments.data(), arguments.size(), "");
  };
  if (x.lanes == 1) return like(x, call([](const Value& operand) { return operand.ref; }));
  // A loop, since one call for each lane would take longer to compile than it saves.
  return emitter.loop(0, emitter.constant(x.lanes), 1, {x}, [&](const Value& lane, const Emitter::Values& results) {
    LLVMValueRef result = call(
        [&](const Value& operand) { return LLVMBuildExtractElement(emitter.builder(), operand.ref, lane.ref, ""); });
    return Emitter::Values{like(x, LLVMBuildInsertElement(emitter.builder(), results[0].ref, result, lane.ref, ""))};
  })[0];
}

Value select_rarely(const Value& condition, const std::function<Value()>& rare, const Value& usual) {
  const auto patched = [&] { return Emitter::Values{select(condition, rare(), usual)}; };
  return usual.emitter->branch(any_lane(condition), patched, {usual}, Emitter::Odds::kRare)[0];
}

Pointer Pointer::operator+(const Term& offset) const {
  Value steps = offset.value.is_null() ? emitter->constant(offset.number) : offset.value;
  return {emitter, LLVMBuildGEP2(emitter->builder(), emitter->type(stored_dtype(dtype)), ref, &steps.ref, 1, ""),
          dtype};
}

Value Pointer::load(int lanes, const Value& mask) const {
  if (!mask.is_null() && lanes > 1) return masked_read("llvm.masked.load", *this, lanes, mask);
  if (!mask.is_null())
    return emitter->branch(mask, [&] { return Emitter::Values{load()}; }, {emitter->constant(0, dtype)})[0];
  LLVMValueRef read = LLVMBuildLoad2(emitter->builder(), emitter->type(stored_dtype(dtype), lanes), ref, "");
  LLVMSetAlignment(read, alignment_of(dtype));
  return convert({emitter, read, stored_dtype(dtype), lanes}, dtype);
}

void Pointer::store(const Value& value, const Value& mask) const {
  if (mask.lanes > 1) return masked_write("llvm.masked.store", *this, value, mask);
  if (!mask.is_null()) return emitter->when(mask, [&] { store(value); });
  LLVMSetAlignment(LLVMBuildStore(emitter->builder(), convert(value, stored_dtype(dtype)).ref, ref),
                   alignment_of(dtype));
}

void Pointer::stream(const Value& value) const {
  const int alignment = std::min(value.lanes * static_cast<int>(itemsize(dtype)), emitter->target().vector_bytes);
  const Value address{emitter, LLVMBuildPtrToInt(emitter->builder(), ref, emitter->type(int64), ""), int64, 1};
  const Value is_aligned = (address & (alignment - 1)) == 0;
  emitter->when(~is_aligned, [&] { store(value); });
  emitter->when(is_aligned, [&] {
    LLVMContextRef context = emitter->context();
    LLVMValueRef write = LLVMBuildStore(emitter->builder(), convert(value, stored_dtype(dtype)).ref, ref);
    LLVMSetAlignment(write, alignment);
    LLVMMetadataRef one = LLVMValueAsMetadata(emitter->constant(1, int32).ref);
    const std::string_view kind = "nontemporal";
    LLVMSetMetadata(write, LLVMGetMDKindIDInContext(context, kind.data(), kind.size()),
                    LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, &one, 1)));
  });
}

Value Pointer::gather(int lanes, const Value& mask) const {
  return masked_read("llvm.masked.gather", *this, lanes, mask);
}

void Pointer::scatter(const Value& value, const Value& mask) const {
  masked_write("llvm.masked.scatter", *this, value, mask);
}

Pointer Pointer::load_pointer(DType pointee) const {
  return {emitter, LLVMBuildLoad2(emitter->builder(), LLVMTypeOf(ref), ref, ""), pointee};
}

void Pointer::store_pointer(const Pointer& address) const { LLVMBuildStore(emitter->builder(), address.ref, ref); }

Value Pointer::call(DType result, Span<LLVMValueRef> arguments) const {
  std::vector<LLVMTypeRef> parameters;
  for (LLVMValueRef argument : arguments) parameters.push_back(LLVMTypeOf(argument));
  LLVMTypeRef signature = LLVMFunctionType(emitter->type(result), parameters.data(), parameters.size(), 0);
  std::vector<LLVMValueRef> values = arguments.to_vector();
  return {emitter, LLVMBuildCall2(emitter->builder(), signature, ref, values.data(), values.size(), ""), result, 1};
}

void Pointer::prefetch(Cache into) const {
  const auto number = [&](int value) { return emitter->constant(value, int32).ref; };
  emitter->call_intrinsic(
      "llvm.prefetch", {LLVMTypeOf(ref)},
      {ref, /*read*/ number(0), /*locality*/ number(into == Cache::kL1 ? 3 : 2), /*data*/ number(1)});
}

}  // namespace lisse::cpu
