// Control flow under vmap, where each lane of the batch may go its own way. `live` is a vector of bools, one for each
// lane, that says which of them take a branch or a step.
#pragma once

#include "ir/primitive.h"

namespace lisse {

// Gives each lane that isn't live a copy of the mapped values of one that is, with no derivative. It then does just
// what that lane does: it fails no check, makes no NaN and enters no endless loop of its own. Some lane must be live.
// If `op` holds a collective over the batch, which reads every lane, they all keep their own values.
Arrays with_stand_ins(const Primitive& op, const Array& live, Inputs values, const Mask& mapped);

// `updated` in the live lanes, and `old` in the rest.
Arrays select_lanes(const Array& live, Inputs updated, Inputs old);

// The operation under vmap, where stand-ins won't do: there is no lane, or they would be seen repeating an effect.
// It then runs on one lane after another.
std::optional<Batched> batch_without_stand_ins(const Primitive& op, Inputs in, const Mask& mapped, Dim size);

}  // namespace lisse
