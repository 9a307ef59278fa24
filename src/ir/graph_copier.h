// Making a graph from the nodes of another, without replaying them.
#pragma once

#include "ir/graph.h"

namespace lisse {

// Copies nodes from one graph to the end of another. A value of the source has a name, which is a value of the target,
// once it is copied or is given one. It keeps its first.
class GraphCopier {
 public:
  GraphCopier(const Graph& source, Graph& target)
      : source_(source), target_(target), names_(source.value_count(), kUnnamed) {}

  bool is_named(ValueId value) const { return names_[value] != kUnnamed; }
  ValueIds names_of(Span<ValueId> values) const;
  void name(Span<ValueId> values, Span<ValueId> names);

  // Makes each of these values a further input of the target.
  void add_inputs(Span<ValueId> values);
  void copy(const Node& node);
  void set_outputs(Span<ValueId> values);

 private:
  static constexpr ValueId kUnnamed = -1;

  const Graph& source_;
  Graph& target_;
  std::vector<ValueId> names_;
};

// The part of a graph that leads from some of its values to others, and perhaps to its effects.
GraphPtr extracted(const Graph& graph, Span<ValueId> inputs, Span<ValueId> outputs, bool with_effects = false);

}  // namespace lisse
