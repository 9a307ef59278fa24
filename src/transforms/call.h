// The primitive that calls a graph. It is what a jitted function is to the transforms around it: each rule
// transforms the graph once and keeps the result, so grad(jit(f)) runs two compiled programs.
#pragma once

#include "ir/graph.h"

namespace lisse {

// An operation that holds graphs. It has no dimension rule of its own: its types are those of its graphs.
class GraphPrimitive : public Primitive {
 public:
  DimRule dims(Types in) const final;
  std::vector<ArrayType> infer(Types in) const override = 0;

 protected:
  // Throws unless the graph takes these types. Weakness may differ, as a tangent's does from its primal's.
  void require_inputs(const Graph& graph, Types in) const;
};

// An operation that matters only to the transforms. It runs, and is compiled, as the operations that expand() binds.
class InlinedPrimitive : public GraphPrimitive {
 public:
  virtual Arrays expand(Inputs in) const = 0;
  // For one that holds a graph: the same operation, with its rules, round another of the same types.
  virtual Op with_body(const GraphPtr& /*body*/) const { return shared_from_this(); }
  Lowering lowering() const final { return Lowering::kInlined; }
};

class Call final : public GraphPrimitive {
 public:
  explicit Call(GraphPtr body) : body_(std::move(body)) {}
  const GraphPtr& body() const { return body_; }

  std::string_view name() const override { return "call"; }
  Attributes attributes() const override { return {{"body", body_}}; }
  bool has_effect() const override { return body_->has_effect(); }
  std::vector<ArrayType> infer(Types in) const override;
  Duals jvp(Inputs primals, Inputs tangents) const override;
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  std::optional<Arrays> split(SplitTrace& trace, Inputs in) const override;
  std::optional<Batched> batch(Inputs in, const Mask& mapped, Dim size) const override;
  Lowering lowering() const override { return Lowering::kInlined; }

 private:
  GraphPtr body_;
};

// The graphs among an operation's attributes.
std::vector<GraphPtr> graphs_of(const Primitive& op);

// Whether running the operation again would go unnoticed. A check may be made twice, but no other effect.
bool can_repeat(const Primitive& op);

Arrays call(const GraphPtr& graph, Inputs arguments);

}  // namespace lisse
