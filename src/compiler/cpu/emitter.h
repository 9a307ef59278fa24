// A thin layer over LLVM's C API, so that code generators read as the code they generate.
#pragma once

#include <llvm-c/Core.h>

#include <functional>
#include <string>
#include <vector>

#include "compiler/cpu/target.h"
#include "lisse/containers.h"
#include "lisse/scalar.h"

namespace lisse::cpu {

class Emitter;

// A value in generated code: one element, or a vector of `lanes`. bool is i1; 16-bit floats, complex numbers and keys
// are integers of their size.
struct Value {
  Emitter* emitter = nullptr;
  LLVMValueRef ref = nullptr;
  DType dtype = int64;
  int lanes = 1;

  bool is_null() const { return ref == nullptr; }
  // A constant of this type, in every lane.
  Value constant(const Scalar& number) const;
};

// An operand of the operators below: a Value, or a number that takes the other operand's type.
// A single element is spread over the other operand's lanes.
struct Term {
  Term(const Value& value) : value(value) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Term(T number) : number(number) {}

  Value value;
  Scalar number = 0;
};

// These are LLVM's instructions, chosen by dtype. Integers wrap. Integer division by zero and shifts by the width or
// more are undefined, so callers rule them out. Comparisons with NaN are false, but for !=.
Value operator+(const Term& a, const Term& b);
Value operator-(const Term& a, const Term& b);
Value operator*(const Term& a, const Term& b);
Value operator/(const Term& a, const Term& b);
Value operator%(const Term& a, const Term& b);
Value operator&(const Term& a, const Term& b);
Value operator|(const Term& a, const Term& b);
Value operator^(const Term& a, const Term& b);
Value operator<<(const Term& a, const Term& b);
Value operator>>(const Term& a, const Term& b);
Value operator==(const Term& a, const Term& b);
Value operator!=(const Term& a, const Term& b);
Value operator<(const Term& a, const Term& b);
Value operator<=(const Term& a, const Term& b);
Value operator>(const Term& a, const Term& b);
Value operator>=(const Term& a, const Term& b);
Value operator-(const Value& x);
Value operator~(const Value& x);

Value select(const Value& condition, const Term& a, const Term& b);
// a < b ? a : b and a > b ? a : b, which are one instruction each. They give b if either is NaN.
Value lesser(const Term& a, const Term& b);
Value greater(const Term& a, const Term& b);
// a * b + c, with one rounding on targets that have the instruction.
Value multiply_add(const Value& a, const Term& b, const Term& c);
// An LLVM intrinsic whose operands and result all have one type, such as "llvm.sqrt".
Value intrinsic(const char* name, Span<Value> operands);
// Between bool, integers, float32 and float64. A float outside an integer's range gives an undefined value.
Value convert(const Value& x, DType dtype);
// The same bits. The lanes change if the width does.
Value bitcast(const Value& x, DType dtype);

Value splat(const Value& x, int lanes);
Value extract_lane(const Value& x, int lane);
// Lanes of a followed by b, picked by number. One picked as kAnyLane is undefined.
inline constexpr int kAnyLane = -1;
Value pick_lanes(const Value& a, const Value& b, const std::vector<int>& picks);
Value lanes_from(const Value& x, int first, int count);
// Of a square of vectors, whose side is a power of two.
std::vector<Value> transposed(std::vector<Value> rows);
Value any_lane(const Value& mask);
// Calls the C function `name` once for each lane. Its operands and result have the operands' dtype.
Value call_per_lane(const std::string& name, Span<Value> operands);
// condition ? rare() : usual, where rare() is run only if some lane needs it.
Value select_rarely(const Value& condition, const std::function<Value()>& rare, const Value& usual);

// An address in generated code.
struct Pointer {
  Emitter* emitter = nullptr;
  LLVMValueRef ref = nullptr;
  DType dtype = uint8;

  // Steps by whole elements. A vector of offsets gives a vector of addresses, for gather and scatter.
  Pointer operator+(const Term& offset) const;
  Pointer as(DType other) const { return {emitter, ref, other}; }

  // Where `mask` is false nothing is touched, and loads give zero. A null mask is all true.
  Value load(int lanes = 1, const Value& mask = {}) const;
  void store(const Value& value, const Value& mask = {}) const;
  // Past the caches, if the address is aligned to the vector. Other threads see it after Emitter::fence.
  void stream(const Value& value) const;
  Value gather(int lanes, const Value& mask = {}) const;
  void scatter(const Value& value, const Value& mask = {}) const;
  // Reads an address from memory.
  Pointer load_pointer(DType pointee) const;
  void store_pointer(const Pointer& address) const;
  enum class Cache : uint8_t { kL1, kL2 };
  void prefetch(Cache into = Cache::kL1) const;
  // Calls the C function at this address.
  Value call(DType result, Span<LLVMValueRef> arguments) const;
};

// Builds one module with one function, `void name(ptr, ...)`.
class Emitter {
 public:
  Emitter(const Target& target, const std::string& name, int pointer_parameters);
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  ~Emitter();

  const Target& target() const { return target_; }
  LLVMBuilderRef builder() const { return builder_; }
  LLVMModuleRef module() const { return module_; }
  LLVMContextRef context() const { return context_; }
  LLVMTypeRef type(DType dtype, int lanes = 1) const;

  Pointer parameter(int number, DType pointee);
  Value constant(const Scalar& number, DType dtype = int64, int lanes = 1);
  Value constant_from_bits(const void* element, DType dtype, int lanes = 1);
  // Room on the stack for one element. Only for use before any branch.
  Pointer local(DType dtype);
  // 0, 1, 2, ...
  Value lane_numbers(DType dtype, int lanes);
  LLVMValueRef call_intrinsic(const char* name, Span<LLVMTypeRef> overloads, Span<LLVMValueRef> operands);

  using Values = std::vector<Value>;
  // for (i = begin; i < end; i += step) carried = body(i, carried), and returns the last `carried`.
  Values loop(const Term& begin, const Value& end, int64_t step, const Values& carried,
              const std::function<Values(const Value& i, const Values& carried)>& body);
  void loop(const Term& begin, const Value& end, int64_t step, const std::function<void(const Value& i)>& body);
  // Keeps LLVM from analysing the counters of later loops, which takes a third of its time. Suits code whose
  // addresses are already a fixed pointer plus the counter.
  void hide_loop_counters() { hides_counters_ = true; }
  // Computes an address before the innermost `loop` begins. LLVM won't move it there when registers are scarce.
  Pointer ahead_of_loop(const std::function<Pointer()>& address);
  // while (test(carried)) carried = body(carried), and returns the last `carried`.
  Values loop_while(const Values& carried, const std::function<Value(const Values&)>& test,
                    const std::function<Values(const Values&)>& body);
  // condition ? then() : otherwise.
  enum class Odds : uint8_t { kEven, kRare };
  Values branch(const Value& condition, const std::function<Values()>& then, const Values& otherwise,
                Odds odds = Odds::kEven);
  void when(const Value& condition, const std::function<void()>& then, Odds odds = Odds::kEven);
  void fence();
  void return_if(const Value& condition);

  // The code so far, which has no branch, is the prologue. `in_prologue` adds straight-line code to its end later.
  void end_prologue();
  void in_prologue(const std::function<void()>& emit);

  int64_t instruction_count() const;
  // Ends the function.
  void finish();

 private:
  LLVMBasicBlockRef new_block();
  // Phis in the current block, each with its value on the way in from another.
  Values join(Values values, LLVMBasicBlockRef from);
  // Adds the values that the phis take on the way in from the current block.
  void add_incoming(const Values& phis, Values values);

  const Target& target_;
  LLVMContextRef context_;
  LLVMModuleRef module_;
  LLVMBuilderRef builder_;
  LLVMValueRef function_;
  bool hides_counters_ = false;
  LLVMBasicBlockRef loop_entry_ = nullptr;
};

}  // namespace lisse::cpu
