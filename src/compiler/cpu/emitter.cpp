#include "compiler/cpu/emitter.h"

#include <cstring>
#include <utility>

#include "base/array_types.h"
#include "base/error.h"

namespace lisse::cpu {

Emitter::Emitter(const Target& target, const std::string& name, int pointer_parameters)
    : target_(target),
      context_(LLVMContextCreate()),
      module_(LLVMModuleCreateWithNameInContext("kernel", context_)),
      builder_(LLVMCreateBuilderInContext(context_)) {
  LLVMSetTarget(module_, target.triple.c_str());
  std::vector<LLVMTypeRef> parameters(pointer_parameters, LLVMPointerTypeInContext(context_, 0));
  function_ =
      LLVMAddFunction(module_, name.c_str(),
                      LLVMFunctionType(LLVMVoidTypeInContext(context_), parameters.data(), pointer_parameters, 0));
  const std::string_view no_unwind = "nounwind";
  LLVMAddAttributeAtIndex(
      function_, LLVMAttributeFunctionIndex,
      LLVMCreateEnumAttribute(context_, LLVMGetEnumAttributeKindForName(no_unwind.data(), no_unwind.size()), 0));
  LLVMPositionBuilderAtEnd(builder_, new_block());
}

Emitter::~Emitter() {
  LLVMDisposeBuilder(builder_);
  LLVMDisposeModule(module_);
  LLVMContextDispose(context_);
}

LLVMTypeRef Emitter::type(DType dtype, int lanes) const {
  LLVMTypeRef element = dtype == float32   ? LLVMFloatTypeInContext(context_)
                        : dtype == float64 ? LLVMDoubleTypeInContext(context_)
                                           : LLVMIntTypeInContext(context_, dtype == bool_ ? 1 : 8 * itemsize(dtype));
  return lanes == 1 ? element : LLVMVectorType(element, lanes);
}

Pointer Emitter::parameter(int number, DType pointee) { return {this, LLVMGetParam(function_, number), pointee}; }

Value Emitter::constant(const Scalar& number, DType dtype, int lanes) {
  uint64_t bits[2] = {};
  // An integer constant is a pattern of bits, so 0x80000000 and -1 are both welcome in either signedness.
  number.store(is_integer(dtype) ? (number.real() < 0 ? int64 : uint64) : dtype, bits);
  return constant_from_bits(bits, dtype, lanes);
}

Value Emitter::constant_from_bits(const void* element, DType dtype, int lanes) {
  uint64_t bits[2] = {};
  std::memcpy(bits, element, itemsize(dtype));
  LLVMValueRef value =
      LLVMConstIntOfArbitraryPrecision(type(is_floating(dtype) ? unsigned_dtype(itemsize(dtype)) : dtype), 2, bits);
  return splat({this, LLVMConstBitCast(value, type(dtype)), dtype, 1}, lanes);
}

Pointer Emitter::local(DType dtype) { return {this, LLVMBuildAlloca(builder_, type(dtype), ""), dtype}; }

Value Emitter::lane_numbers(DType dtype, int lanes) {
  std::vector<LLVMValueRef> numbers;
  numbers.reserve(lanes);
  for (int lane = 0; lane < lanes; ++lane) numbers.push_back(constant(lane, dtype).ref);
  return {this, lanes == 1 ? numbers[0] : LLVMConstVector(numbers.data(), lanes), dtype, lanes};
}

LLVMValueRef Emitter::call_intrinsic(const char* name, Span<LLVMTypeRef> overloads, Span<LLVMValueRef> operands) {
  const unsigned id = LLVMLookupIntrinsicID(name, std::strlen(name));
  ensure(id != 0, "LLVM has the intrinsics that kernels use");
  auto* types = const_cast<LLVMTypeRef*>(overloads.begin());
  return LLVMBuildCall2(builder_, LLVMIntrinsicGetType(context_, id, types, overloads.size()),
                        LLVMGetIntrinsicDeclaration(module_, id, types, overloads.size()),
                        const_cast<LLVMValueRef*>(operands.begin()), operands.size(), "");
}

Emitter::Values Emitter::loop(const Term& begin, const Value& end, int64_t step, const Values& carried,
                              const std::function<Values(const Value& i, const Values& carried)>& body) {
  const Value first = begin.value.is_null() ? constant(begin.number) : begin.value;
  const auto repeat = [&] {
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder_), top = new_block();
    LLVMBuildBr(builder_, top);
    LLVMPositionBuilderAtEnd(builder_, top);
    const Value i = join({first}, before)[0];
    const Values current = join(carried, before);
    LLVMBasicBlockRef outer_entry = std::exchange(loop_entry_, before);
    const Values next = body(i, current);
    loop_entry_ = outer_entry;
    Value stepped = i + step;
    if (hides_counters_) stepped.ref = LLVMBuildFreeze(builder_, stepped.ref, "");
    const Value again = stepped < end;
    add_incoming({i}, {stepped});
    add_incoming(current, next);
    LLVMBasicBlockRef after = new_block();
    LLVMBuildCondBr(builder_, again.ref, top, after);
    LLVMPositionBuilderAtEnd(builder_, after);
    return next;
  };
  return branch(first < end, repeat, carried);
}

void Emitter::loop(const Term& begin, const Value& end, int64_t step, const std::function<void(const Value& i)>& body) {
  loop(begin, end, step, {}, [&](const Value& i, const Values& none) {
    body(i);
    return none;
  });
}

Pointer Emitter::ahead_of_loop(const std::function<Pointer()>& address) {
  LLVMBasicBlockRef current = LLVMGetInsertBlock(builder_);
  LLVMPositionBuilderBefore(builder_, LLVMGetBasicBlockTerminator(loop_entry_));
  const Pointer result = address();
  LLVMPositionBuilderAtEnd(builder_, current);
  return result;
}

Emitter::Values Emitter::branch(const Value& condition, const std::function<Values()>& then, const Values& otherwise,
                                Odds odds) {
  LLVMBasicBlockRef before = LLVMGetInsertBlock(builder_), taken = new_block(), after = new_block();
  LLVMValueRef jump = LLVMBuildCondBr(builder_, condition.ref, taken, after);
  if (odds == Odds::kRare) {
    const std::string_view kind = "branch_weights";
    LLVMMetadataRef weights[] = {LLVMMDStringInContext2(context_, kind.data(), kind.size()),
                                 LLVMValueAsMetadata(constant(1, int32).ref),
                                 LLVMValueAsMetadata(constant(1000, int32).ref)};
    LLVMSetMetadata(jump, LLVMGetMDKindIDInContext(context_, "prof", 4),
                    LLVMMetadataAsValue(context_, LLVMMDNodeInContext2(context_, weights, 3)));
  }
  LLVMPositionBuilderAtEnd(builder_, after);
  Values merged = join(otherwise, before);
  LLVMPositionBuilderAtEnd(builder_, taken);
  add_incoming(merged, then());
  LLVMBuildBr(builder_, after);
  LLVMMoveBasicBlockAfter(after, LLVMGetInsertBlock(builder_));
  LLVMPositionBuilderAtEnd(builder_, after);
  return merged;
}

void Emitter::when(const Value& condition, const std::function<void()>& then, Odds odds) {
  branch(
      condition,
      [&] {
        then();
        return Values();
      },
      {}, odds);
}

Emitter::Values Emitter::loop_while(const Values& carried, const std::function<Value(const Values&)>& test,
                                    const std::function<Values(const Values&)>& body) {
  LLVMBasicBlockRef before = LLVMGetInsertBlock(builder_), top = new_block();
  LLVMBuildBr(builder_, top);
  LLVMPositionBuilderAtEnd(builder_, top);
  Values current = join(carried, before);
  const Value again = test(current);
  LLVMBasicBlockRef inside = new_block(), after = new_block();
  LLVMBuildCondBr(builder_, again.ref, inside, after);
  LLVMPositionBuilderAtEnd(builder_, inside);
  add_incoming(current, body(current));
  LLVMBuildBr(builder_, top);
  LLVMPositionBuilderAtEnd(builder_, after);
  return current;
}

void Emitter::fence() { LLVMBuildFence(builder_, LLVMAtomicOrderingSequentiallyConsistent, 0, ""); }

void Emitter::return_if(const Value& condition) {
  LLVMBasicBlockRef leave = new_block(), stay = new_block();
  LLVMBuildCondBr(builder_, condition.ref, leave, stay);
  LLVMPositionBuilderAtEnd(builder_, leave);
  finish();
  LLVMPositionBuilderAtEnd(builder_, stay);
}

void Emitter::end_prologue() {
  LLVMBasicBlockRef rest = new_block();
  LLVMBuildBr(builder_, rest);
  LLVMPositionBuilderAtEnd(builder_, rest);
}

void Emitter::in_prologue(const std::function<void()>& emit) {
  LLVMBasicBlockRef current = LLVMGetInsertBlock(builder_);
  LLVMPositionBuilderBefore(builder_, LLVMGetBasicBlockTerminator(LLVMGetEntryBasicBlock(function_)));
  emit();
  LLVMPositionBuilderAtEnd(builder_, current);
}

int64_t Emitter::instruction_count() const {
  int64_t count = 0;
  for (auto* block = LLVMGetFirstBasicBlock(function_); block != nullptr; block = LLVMGetNextBasicBlock(block)) {
    for (auto* step = LLVMGetFirstInstruction(block); step != nullptr; step = LLVMGetNextInstruction(step)) ++count;
  }
  return count;
}

void Emitter::finish() { LLVMBuildRetVoid(builder_); }

LLVMBasicBlockRef Emitter::new_block() { return LLVMAppendBasicBlockInContext(context_, function_, ""); }

Emitter::Values Emitter::join(Values values, LLVMBasicBlockRef from) {
  for (Value& value : values) {
    LLVMValueRef phi = LLVMBuildPhi(builder_, type(value.dtype, value.lanes), "");
    LLVMAddIncoming(phi, &value.ref, &from, 1);
    value.ref = phi;
  }
  return values;
}

void Emitter::add_incoming(const Values& phis, Values values) {
  LLVMBasicBlockRef from = LLVMGetInsertBlock(builder_);
  for (size_t i = 0; i < phis.size(); ++i) LLVMAddIncoming(phis[i].ref, &values[i].ref, &from, 1);
}

}  // namespace lisse::cpu
