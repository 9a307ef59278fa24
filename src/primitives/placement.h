// Operations that matter because of where their elements live. The partitioner turns them into communication.
#pragma once

#include "ir/primitive.h"
#include "lisse/mesh.h"

namespace lisse {

// An identity whose result has the given sharding.
class Constraint final : public Primitive {
 public:
  explicit Constraint(Sharding sharding) : sharding_(std::move(sharding)) {}
  const Sharding& sharding() const { return sharding_; }

  std::string_view name() const override { return "sharding_constraint"; }
  Attributes attributes() const override;
  DimRule dims(Types in) const override;
  bool is_linear() const override { return true; }
  Arrays transpose(Inputs cotangents, Inputs /*known*/, Types /*in*/) const override { return bind(cotangents); }
  Op batched(Dim size) const override;
  Lowering lowering() const override { return Lowering::kHost; }
  HostRoutine host_routine(Types in, Location where) const override;

 private:
  Sharding sharding_;
};

// Slice i along `axis` is slice sources[i] of the operand, or zeros if that is negative. No slice is taken twice.
class Shuffle final : public Primitive {
 public:
  Shuffle(int64_t axis, Ints sources) : axis_(axis), sources_(std::move(sources)) {}
  int64_t axis() const { return axis_; }
  const Ints& sources() const { return sources_; }

  std::string_view name() const override { return "shuffle"; }
  Attributes attributes() const override { return {{"axis", axis_}, {"sources", sources_}}; }
  DimRule dims(Types in) const override;
  bool is_linear() const override { return true; }
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  Op batched(Dim /*size*/) const override { return make_op<Shuffle>(axis_ + 1, sources_); }
  Lowering lowering() const override { return Lowering::kHost; }
  HostRoutine host_routine(Types in, Location where) const override;

 private:
  int64_t axis_;
  Ints sources_;
};

Array constrain(const Array& x, const Sharding& sharding);
// The sources of the shuffle that undoes this one.
Ints inverse_sources(const Ints& sources);

}  // namespace lisse
