// Lets an update, a loop or a branch take over the memory of a large operand, by getting its other readers done first.
//
//   b.at[i].set(b[i - 1] + 3)
//
// Computed where it is used, b[i - 1] would keep the old b alive, and all of b would be copied to change one element.
#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace lisse {

class Overwrites {
 public:
  explicit Overwrites(const Graph& graph);

  // Whether the node reads a small part of an array that may be overwritten, so that its result should be stored.
  bool is_small_read(const Node& node) const { return is_small_read_[index_of(node)]; }
  // The small reads of the operands that this node may overwrite.
  Span<const Node*> reads_before(const Node& writer) const;
  // The graph's nodes, with small reads moved ahead of their writers where they can be.
  std::vector<const Node*> order() const;

 private:
  size_t index_of(const Node& node) const { return &node - graph_.nodes().data(); }
  std::vector<const Node*> needed_for(const Node& read, const Node& writer, const Mask& is_placed) const;

  const Graph& graph_;
  Mask is_small_read_;
  std::unordered_map<const Node*, std::vector<const Node*>> reads_;  // for each writer
};

}  // namespace lisse
