// Small arrays in registers. Each element is a lane of some vector, so rearranging them costs nothing until
// arithmetic needs them side by side.
#pragma once

#include <optional>

#include "compiler/cpu/emitter.h"
#include "loops/scalar_op.h"

namespace lisse::cpu {

struct Lane {
  Value vector;
  int number = 0;

  friend bool operator==(const Lane& a, const Lane& b) { return a.vector.ref == b.vector.ref && a.number == b.number; }
};
using Lanes = std::vector<Lane>;

Lanes lanes_of(Span<Value> vectors);
// The lane's value, if it is an integer or a bool that is known as the code is generated.
std::optional<int64_t> known_value(const Lane& lane);
bool is_uniform(Span<Lane> lanes);

Value as_vector(Span<Lane> lanes);
// Vectors of the target's length, and perhaps a shorter last one.
Emitter::Values as_vectors(Span<Lane> lanes);

// The operands have equally many lanes.
Lanes apply_to_lanes(ScalarOp op, Span<Span<Lane>> operands, DType result);
// Combines an array of shape [outer, length, inner] along its middle axis, pairwise.
Lanes reduce_lanes(ScalarOp op, Lanes lanes, int64_t length, int64_t inner);

// The elements at these offsets. Neighbours are moved by one instruction.
Lanes load_lanes(const Pointer& base, Span<int64_t> offsets);
void store_lanes(const Pointer& base, Span<int64_t> offsets, Span<Lane> lanes);

}  // namespace lisse::cpu
