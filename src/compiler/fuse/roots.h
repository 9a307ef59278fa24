// The first half of fusion: which operations are computed where they are used, and which in one place.
#pragma once

#include "compiler/fuse/overwrites.h"
#include "ir/graph.h"

namespace lisse {

// A root is computed by exactly one kernel, once for each element. Every other operation is inlined: it is a function
// of its index, evaluated inside each root that uses it. A node is a root if it is no such function, if it must be in
// memory, or if inlining would repeat real work.
class Roots {
 public:
  explicit Roots(const Graph& graph);

  bool is_root(const Node& node) const { return is_root_[&node - graph_.nodes().data()]; }
  bool is_inlined(ValueId value) const;
  // Roughly the size of a root's code, with all that is inlined in it.
  int weight(const Node& node) const { return weights_[&node - graph_.nodes().data()]; }
  const Overwrites& overwrites() const { return overwrites_; }

 private:
  // Returns the nodes that some kernel computes. The rest, such as the reshape of an output, only pass memory on.
  Mask mark_shared();
  void mark_heavy(const Mask& is_computed);

  const Graph& graph_;
  Overwrites overwrites_;
  Mask is_root_;
  std::vector<int> weights_;
};

int64_t size_of(const Graph& graph, ValueId value);

// The value whose memory `value` can share: itself, or what it is a reshape of.
ValueId memory_source(const Graph& graph, ValueId value);

// The array in memory through which the node reads an operand that it needs there.
ValueId operand_memory(const Graph& graph, const Node& node, size_t operand);

// Whether the node reads this operand from memory as a whole array.
bool needs_in_memory(const Node& node, size_t operand);

}  // namespace lisse
