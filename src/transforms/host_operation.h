// The primitive behind users' operations and callbacks.
#pragma once

#include "ir/primitive.h"
#include "lisse/operation.h"
#include "transforms/user_rules.h"

namespace lisse {

class HostOperation final : public Primitive {
 public:
  explicit HostOperation(OperationDefinition definition) : definition_(std::move(definition)) {}

  // On stored arrays. There is nothing to compile.
  Arrays run(Inputs in) const;

  std::string_view name() const override { return "host_operation"; }
  Attributes attributes() const override { return {{"name", definition_.name}, {"kernel", identity_}}; }
  bool has_effect() const override { return definition_.has_effect; }
  DimRule dims(Types in) const override;
  std::vector<ArrayType> infer(Types in) const override { return definition_.result_types(in.to_vector()); }

  bool is_linear() const override { return definition_.transpose && !definition_.jvp; }
  Duals jvp(Inputs primals, Inputs tangents) const override;
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  std::optional<Batched> batch(Inputs in, const Mask& mapped, Dim size) const override;

  Lowering lowering() const override { return Lowering::kHost; }
  HostRoutine host_routine(Types in, Location where) const override;

 private:
  Op looped(const std::vector<ArrayType>& examples, const Mask& mapped, Dim size) const;

  OperationDefinition definition_;
  int64_t identity_ = new_identity();
};

}  // namespace lisse
