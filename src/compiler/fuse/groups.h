// The second half of fusion: which roots share a kernel.
#pragma once

#include "compiler/fuse/roots.h"

namespace lisse {

// The elements that a kernel walks, in row-major order, and how its reductions cut them up.
struct Domain {
  int64_t size = 0;
  int64_t row_length = 0;  // 0 until a reduction fixes it
  int64_t period = 0;      // the rows that a column reduction combines; 0 if there is none
  bool reduces_rows = false;
  bool is_last_stage = false;  // its operand is partial results
  bool is_streamed = false;    // each of its rows stands for several, far apart in memory

  int64_t rows() const { return size / row_length; }
  // A row this long is shared among tasks. Its reductions are finished by another kernel, so this one can't use them.
  bool splits_rows() const;
};

// Whether the root is a concatenation of pieces of one shape. Its kernel walks that shape and stores an element of each
// piece at every step, so it tests nothing, and shares the work that the pieces have in common.
bool is_stored_by_pieces(const Graph& graph, const Node& root);

// The domain that a root would have in a kernel of its own.
Domain domain_of(const Graph& graph, const Node& root);

// Roots that become one kernel. Each has an element for every element of the domain, or one for every row, or is a
// reduction; and each reads the others only at its own position, so their values can pass in registers.
// A group with a matrix product has the rest as its epilogue. Updates and host calls stand alone.
struct Group {
  std::vector<const Node*> roots;  // in the graph's order
  Domain domain;
};

struct Fusion {
  std::vector<Group> groups;  // in the order that they run
  Mask is_stored;             // for each value of a root: whether anything outside its group needs it
};

Fusion fuse(const Graph& graph, const Roots& roots);

}  // namespace lisse
