#include "transforms/manual_axes.h"

#include "base/mesh_context.h"
#include "primitives/placement.h"
#include "primitives/rules.h"
#include "transforms/batch.h"

namespace lisse {
namespace {

// Sums operand 0 over the axis, or divides it by the axis's size, unless operand 1 varies along it. Only the shard_map
// knows that, so under jit and in loops the choice waits until the shard_map sees the operation.
class UnlessVarying final : public Collective {
 public:
  UnlessVarying(std::string axis, bool sums) : Collective(std::move(axis)), sums_(sums) {}

  std::string_view name() const override { return sums_ ? "sum_unless_varying" : "share_unless_varying"; }
  Attributes attributes() const override { return {{"axis", axis()}}; }
  std::vector<ArrayType> infer(Types in) const override { return {in[0]}; }
  Arrays expand(Inputs in) const override { return {in[0]}; }
  Op batched(Dim /*size*/) const override { return shared_from_this(); }

  Batched across(const Batched& in, Dim size) const override {
    const Array& x = in.values[0];
    if (in.mapped[1]) return {{x}, {in.mapped[0]}};
    if (!sums_) return {{x / size.value()}, {in.mapped[0]}};
    return {{in.mapped[0] ? lax::reduce_sum(x, {0}) : x * size.value()}, {false}};
  }

  Array tangent(Inputs primals, Inputs tangents, const Array& /*result*/) const override {
    return tangents[0].is_null() ? Array() : bind_one({tangents[0], primals[1]});
  }
  Arrays transpose(Inputs cotangents, Inputs known, Types /*in*/) const override {
    return {bind_one({cotangents[0], known[1]}), Array()};
  }

 private:
  bool sums_;
};

Arrays unless_varying(Arrays tangents, Inputs primals, bool sums) {
  for (const ManualAxis& axis : mesh_context().manual_axes) {
    if (!axis.is_checked) continue;
    const Op op = make_op<UnlessVarying>(axis.name, sums);
    for (size_t i = 0; i < tangents.size(); ++i) {
      if (!tangents[i].is_null()) tangents[i] = op->bind_one({tangents[i], primals[i]});
    }
  }
  return tangents;
}

}  // namespace

Array split_leading(const Array& x, Mesh mesh, const std::string& axis) {
  PartitionSpec spec(x.ndim(), kUnconstrained);
  spec[0] = Split(std::vector{axis});
  return constrain(x, {mesh, std::move(spec)});
}

Arrays summed_in_reverse(Arrays tangents, Inputs primals) { return unless_varying(std::move(tangents), primals, true); }
Arrays shared_in_reverse(Arrays tangents, Inputs primals) {
  return unless_varying(std::move(tangents), primals, false);
}

}  // namespace lisse
