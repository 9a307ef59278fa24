// How a pass makes a new graph from an old one.
#pragma once

#include <unordered_set>

#include "ir/stage.h"

namespace lisse {

class Rewriter;

// Returns what stands for the operation, written with ordinary array functions, or nothing to keep it.
// The operations that a rule binds are rewritten in turn, so a rule must make progress.
using Rule = std::optional<Arrays> (*)(Rewriter& graph, const Primitive& op, Inputs in);

// A rule's view of the graph built so far. In it, a constant is a stored array.
class Rewriter final : public StageTrace {
 public:
  explicit Rewriter(Span<Rule> rules) : StageTrace(nullptr), rules_(rules.to_vector()) {}
  Arrays process(const Primitive& op, Inputs in) override;

  // The operation that made `array`, if it is a T.
  template <class T>
  const T* made_by(const Array& array) const {
    const Node* node = producer(array);
    return node == nullptr ? nullptr : node->op->as<T>();
  }
  // An operand of the operation that made `array`.
  Array operand_of(const Array& array, size_t number = 0) { return array_of(producer(array)->inputs[number]); }

  // Whether more than one operation of the old graph uses `array`, so that replacing one use would repeat its work.
  bool is_shared(const Array& array) const { return shared_.contains(array.state()); }

  // Records the operations that `write` binds as they are, with no rule applied.
  Array keep_all(const std::function<Array()>& write) {
    std::vector<Rule> rules = std::exchange(rules_, {});
    Array result = write();
    rules_ = std::move(rules);
    return result;
  }

  // Replays the graph on new inputs.
  GraphPtr replay(const Graph& graph);

 private:
  std::vector<Rule> rules_;
  std::unordered_set<const ArrayState*> shared_;
};

// Whether each element of the result is a function of the operands' elements at the same place, after broadcasting.
bool is_elementwise(const Primitive& op);

// Replays the graph, giving each operation to the first rule that takes it.
GraphPtr rewrite(const Graph& graph, Span<Rule> rules);

}  // namespace lisse
