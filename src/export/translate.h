// Making a new graph from an old one, nested graphs included.
#pragma once

#include <functional>
#include <optional>

#include "ir/stage.h"

namespace lisse::exporting {

// Offers each operation to a rule, which writes what stands for it with array functions, or returns nothing to keep
// it. What a rule binds is offered in turn, unless it goes to record().
class Translator final : public StageTrace {
 public:
  using Rule = std::function<std::optional<Arrays>(Translator& graph, const Primitive& op, Inputs in)>;

  explicit Translator(Rule rule) : StageTrace(nullptr), rule_(std::move(rule)) {}
  Arrays process(const Primitive& op, Inputs in) override;

 private:
  Rule rule_;
};

// The graph of f under `rule`, without dead code.
GraphPtr translate(const std::function<Arrays(const Arrays&)>& f, Types inputs, Translator::Rule rule);
// The same for a graph, whose results stay as weak as they were.
GraphPtr translate(const Graph& graph, Types inputs, Translator::Rule rule);

// The operation with `change` applied to the value of each attribute.
Op with_attributes(const Primitive& op, const std::function<void(Attribute::Value&)>& change);
// The operation with each graph that it holds replaced.
Op with_graphs(const Primitive& op, const std::function<GraphPtr(const Graph&)>& replace);

inline std::vector<ArrayType> input_types(const Graph& graph) { return graph.types(graph.inputs()); }

}  // namespace lisse::exporting
