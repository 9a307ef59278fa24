// Operations on small arrays as straight-line code, with every index that can be known resolved as it is generated.
#pragma once

#include <memory>

#include "compiler/cpu/lanes.h"
#include "ir/primitive.h"

namespace lisse::cpu {

// Thrown when the code would be too long, or an operation has no unrolled form.
struct CannotUnroll {};

// No larger array is computed whole, though it may be indexed and updated where it lies.
inline constexpr int64_t kMostUnrolledElements = 1024;

struct Memory {
  Pointer base;
  int64_t offset = 0;  // in bytes
  bool is_writable = false;
};

// An array in generated code: in registers, in memory, or both. Handles to one Memory are counted, and the last may
// overwrite it.
struct Held {
  ArrayType type;
  Lanes lanes{};
  std::shared_ptr<const Memory> memory{};

  int64_t size() const { return element_count(type.shape).value(); }
  Pointer address() const { return (memory->base + memory->offset).as(type.dtype); }
  bool can_overwrite() const { return memory != nullptr && memory->is_writable && memory.use_count() == 1; }
};
using Helds = std::vector<Held>;

Held held_at(const ArrayType& type, const Memory& memory);
// Loads the elements, unless they are in registers.
Lanes lanes_of(const Held& array);
// Writes the elements to the memory of `home`.
void store(const Held& home, Span<Lane> lanes);

class Unroller {
 public:
  // `scratch` must have scratch_bytes() when the code runs.
  Unroller(Emitter& emitter, const Pointer& scratch, int64_t most_instructions)
      : emitter_(emitter), scratch_(scratch), most_instructions_(most_instructions) {}

  size_t scratch_bytes() const { return scratch_bytes_; }
  // Memory that nothing else uses.
  Held new_array(const ArrayType& type);
  Held in_memory(Held array);
  // The array in memory alone, where it may be overwritten: its own if nothing else needs it, else a copy.
  Held owned(Held array);

  // The results, of these types, of a view or a pointwise operation, a reduction, a product or an update.
  Helds compute(const Primitive& op, Helds in, Types results);
  // Throws if the code has become too long.
  void check_length() const;

 private:
  Helds pointwise(const Primitive& op, Helds& in, Types results);
  Held update(const Primitive& op, Helds& in);
  // Checks the length now and then, since that takes a walk over the code.
  void note_work(int64_t elements);

  Emitter& emitter_;
  Pointer scratch_;
  int64_t most_instructions_, scratch_bytes_ = 0, unchecked_work_ = 0;
};

}  // namespace lisse::cpu
