// The primitives that branch and loop. They have no code of their own: the compiler compiles their graphs.
#pragma once

#include "transforms/call.h"

namespace lisse {

class ControlFlow : public GraphPrimitive {
 public:
  struct Needs {
    Mask operands, results;
  };
  // What it takes to compute the `wanted` results, and any effects.
  virtual Needs needs(const Mask& wanted) const = 0;
  // The same operation with only these operands and results.
  virtual Op pruned(const Needs& needs) const = 0;

  Lowering lowering() const final { return Lowering::kHost; }
};

// Operand 0 is a bool or an int32, which is clamped, and chooses the branch that is given the other operands.
class Cond final : public ControlFlow {
 public:
  explicit Cond(std::vector<GraphPtr> branches) : branches_(std::move(branches)) {}
  const std::vector<GraphPtr>& branches() const { return branches_; }

  std::string_view name() const override { return "cond"; }
  Attributes attributes() const override;
  bool has_effect() const override;
  std::vector<ArrayType> infer(Types in) const override;
  Duals jvp(Inputs primals, Inputs tangents) const override;
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  std::optional<Arrays> split(SplitTrace& trace, Inputs in) const override;
  std::optional<Batched> batch(Inputs in, const Mask& mapped, Dim size) const override;
  Needs needs(const Mask& wanted) const override;
  Op pruned(const Needs& needs) const override;

 private:
  // What any branch marks.
  Mask in_any_branch(const std::function<Mask(const Graph&)>& marks) const;
  Op with_branches(const std::function<GraphPtr(const Graph&)>& derive) const;
  Arrays choose_by_lane(Inputs in, const Mask& mapped, Dim size) const;

  std::vector<GraphPtr> branches_;
};

// The operands of a loop, and the inputs of its body, begin with the constants and then the carry. Its results, and
// the outputs of its body, begin with the carry.
class Loop : public ControlFlow {
 public:
  Loop(GraphPtr body, size_t consts, size_t carries) : body_(std::move(body)), consts_(consts), carries_(carries) {}
  const GraphPtr& body() const { return body_; }
  size_t consts() const { return consts_; }
  size_t carries() const { return carries_; }

 protected:
  // Throws unless the body returns a carry of the types that it takes.
  void require_steady_carry() const;

  // How many constants, and how much of the carry, a mask over the operands marks.
  size_t consts_in(const Mask& operands) const;
  size_t carries_in(const Mask& operands) const;
  Mask carry_part(const Mask& operands) const;
  // Spreads marks on the operands to all of the carry that they ever reach. `reached` is their effect on one step.
  Mask settled(const Mask& operands, const std::function<Mask(const Mask& inputs)>& reached) const;
  // Those operands, and all of the carry, that the `wanted` results of the body or the `also` operands depend on.
  Needs body_needs(const Mask& wanted, const Mask& also) const;

  // Makes this kind of loop round a body in which each value is followed by its tangent, where that is `nonzero`.
  using MakeJvp = std::function<Op(GraphPtr body, const Mask& nonzero, size_t consts, size_t carries)>;
  Duals loop_jvp(Inputs primals, Inputs tangents, const MakeJvp& make) const;

  GraphPtr body_;
  size_t consts_, carries_;
};

// Runs the body for as long as the test, which has the same inputs, gives true.
class While final : public Loop {
 public:
  While(GraphPtr test, const GraphPtr& body)
      : Loop(body, body->inputs().size() - body->outputs().size(), body->outputs().size()), test_(std::move(test)) {}
  const GraphPtr& test() const { return test_; }

  std::string_view name() const override { return "while"; }
  Attributes attributes() const override { return {{"test", test_}, {"body", body_}}; }
  bool has_effect() const override { return test_->has_effect() || body_->has_effect(); }
  std::vector<ArrayType> infer(Types in) const override;
  Duals jvp(Inputs primals, Inputs tangents) const override;
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  std::optional<Arrays> split(SplitTrace& trace, Inputs in) const override;
  std::optional<Batched> batch(Inputs in, const Mask& mapped, Dim size) const override;
  Needs needs(const Mask& wanted) const override;
  Op pruned(const Needs& needs) const override;

 private:
  // The operands that are or become unknown; nothing if the test is among what they reach.
  std::optional<Mask> unknown_operands(const Mask& unknown) const;
  Arrays run_live_lanes(Inputs in, const Mask& mapped, Dim size) const;

  GraphPtr test_;
};

// The body is also given a slice of each further operand, and its further outputs are stacked.
class Scan final : public Loop {
 public:
  Scan(GraphPtr body, size_t consts, size_t carries, Dim length, bool reverse)
      : Loop(std::move(body), consts, carries), length_(length), reverse_(reverse) {}
  Dim length() const { return length_; }
  bool reverse() const { return reverse_; }

  std::string_view name() const override { return "scan"; }
  Attributes attributes() const override;
  bool has_effect() const override { return body_->has_effect(); }
  std::vector<ArrayType> infer(Types in) const override;
  Duals jvp(Inputs primals, Inputs tangents) const override;
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  std::optional<Arrays> split(SplitTrace& trace, Inputs in) const override;
  std::optional<Batched> batch(Inputs in, const Mask& mapped, Dim size) const override;
  Needs needs(const Mask& wanted) const override { return body_needs(wanted, {}); }
  Op pruned(const Needs& needs) const override;

 private:
  Op with_body(GraphPtr body, size_t consts, size_t carries) const;

  Dim length_;
  bool reverse_;
};

}  // namespace lisse
