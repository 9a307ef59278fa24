// The pieces that graph breaks cut a function into.
#pragma once

#include <optional>
#include <string>

#include "ir/graph.h"

namespace lisse {

// A place where a function asked for a value.
struct Break {
  Location where;
  std::string cause;  // such as "bool() of bool[]"
};

// A graph as it was recorded, with an array for each input.
struct Recording {
  GraphPtr graph;
  Arrays operands;
};

// A graph that is ready to run. `donated` has one flag for each operand, or none.
struct Segment {
  GraphPtr graph;
  Arrays operands;
  Mask donated;
};

// What becomes of a recorded value at a break.
enum class Fate : uint8_t {
  kDropped,  // nothing can use it again
  kKept,     // an input that stays in use, or an output of the segment
  kPutOff,   // its node is recorded again by the segment that needs it
};

// A value that something holds is kept, unless it is large, and cheap to make from those that are kept anyway. Then it
// is put off, and fuses with its user as it would have without the break. Most such values are views and residuals.
std::vector<Fate> choose_fates(const Graph& graph, const Mask& held, std::optional<ValueId> wanted, bool may_put_off);

// The nodes that `outputs` and the effects need. Constants become operands, so that the same code makes the same graph
// on every call, whatever it has read from earlier segments. `spare` marks the values whose memory may be reused.
Segment cut_segment(Recording recording, Span<ValueId> outputs, const Mask& spare);

}  // namespace lisse
