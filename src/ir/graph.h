// A traced function: a list of operations on numbered values, each defined before it is used.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ir/primitive.h"

namespace lisse {

using ValueId = int32_t;
using ValueIds = SmallVector<ValueId, 4>;

struct Node {
  Op op;
  ValueIds inputs;
  ValueIds outputs;
  Location where;
};

class Graph {
 public:
  ValueId add_input(ArrayType type);
  // `types` are those of the results. Nothing is checked here: see verify().
  const Node& add_node(Op op, ValueIds inputs, Types types, Location where);
  void set_outputs(std::vector<ValueId> outputs) { outputs_ = std::move(outputs); }

  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<ValueId>& outputs() const { return outputs_; }

  size_t value_count() const { return types_.size(); }
  const ArrayType& type(ValueId value) const { return types_[value]; }
  std::vector<ArrayType> types(Span<ValueId> values) const;
  // Null for an input.
  const Node* producer(ValueId value) const { return producers_[value] < 0 ? nullptr : &nodes_[producers_[value]]; }
  bool has_effect() const { return has_effect_; }

  // What `derive` makes of this graph, computed once for each `key` and kept as long as the graph. This is how a
  // jitted function keeps its compiled code and its derivatives. The graph must not change afterwards.
  template <class T, class Derive>
  std::shared_ptr<const T> derived(const std::string& key, const Derive& derive) const {
    std::shared_ptr<const void> found = find_derived(key);
    if (found == nullptr) found = keep_derived(key, std::make_shared<const T>(derive()));
    return std::static_pointer_cast<const T>(found);
  }

 private:
  std::shared_ptr<const void> find_derived(const std::string& key) const;
  std::shared_ptr<const void> keep_derived(const std::string& key, std::shared_ptr<const void> value) const;

  std::vector<ArrayType> types_;
  std::vector<int32_t> producers_;
  std::vector<ValueId> inputs_, outputs_;
  std::vector<Node> nodes_;
  bool has_effect_ = false;
  mutable std::vector<std::pair<std::string, std::shared_ptr<const void>>> derived_;
};

// Binds one node's operation under the current trace, on the node's line.
Arrays evaluate(const Node& node, Inputs in);
// Binds the graph's operations, in order, under the current trace.
Arrays evaluate(const Graph& graph, Inputs arguments);

// Whether two graphs have the same operations, types and wiring. Locations count only for effects, which report them.
bool same_structure(const Graph& a, const Graph& b);
size_t structure_hash(const Graph& graph);

}  // namespace lisse
