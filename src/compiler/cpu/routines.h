// What the generators of products, attention and projections share. Each routine takes one argument, the address of a
// struct.
#pragma once

#include "compiler/cpu/emitter.h"

namespace lisse::cpu {

// Reads the fields of a struct: by default, of the function's one argument.
template <class Arguments>
class Fields {
 public:
  explicit Fields(Emitter& emitter) : bytes_(emitter.parameter(0, uint8)) {}
  explicit Fields(const Pointer& bytes) : bytes_(bytes) {}

  Value operator()(int64_t Arguments::* field) const { return at(field).as(int64).load(); }
  Value operator()(float Arguments::* field) const { return at(field).as(float32).load(); }
  template <class T>
  Pointer operator()(T* Arguments::* field, DType pointee) const {
    return at(field).load_pointer(pointee);
  }

 private:
  template <class T>
  Pointer at(T Arguments::* field) const {
    const Arguments model{};
    return bytes_ + (reinterpret_cast<const char*>(&(model.*field)) - reinterpret_cast<const char*>(&model));
  }

  Pointer bytes_;
};

// A 16-bit float as float32, and anything else as it is.
Value widened(const Value& x);

// The even lanes of a and b, and then the odd ones.
std::pair<Value, Value> unzipped(const Value& a, const Value& b);
// All the lanes combined, in every lane.
Value across_lanes(Value x, Value (*combine)(const Term&, const Term&));
// Which lanes, numbered from `first`, come before `end`.
Value lanes_before(const Value& first, const Value& end, int lanes);

// One step of a register tile: sums[j * rows + i] = add_product(left(i), right(j), sums[j * rows + i]). Each operand is
// made once, and whichever there are fewer of stay in registers meanwhile.
Emitter::Values add_outer_product(Emitter::Values sums, int rows, const std::function<Value(int)>& left,
                                  const std::function<Value(int)>& right,
                                  Value (*add_product)(const Value&, const Term&, const Term&));

// Visits the numbers below `count`, one from each of `streams` equal ranges at a time, because a core draws more from
// memory in several long runs than in one. The last ranges may reach `count` and beyond.
void in_streams(const Value& count, int streams, const std::function<void(const Emitter::Values& numbers)>& visit);

}  // namespace lisse::cpu
