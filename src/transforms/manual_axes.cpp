#include "transforms/manual_axes.h"

#include <algorithm>

#include "base/mesh_context.h"
#include "primitives/indexing.h"
#include "primitives/placement.h"
#include "primitives/rules.h"
#include "primitives/sizes.h"
#include "transforms/batch.h"
#include "transforms/masks.h"

namespace lisse {
namespace {

// Sums operand 0 over the axis, or divides it by the axis's size, unless another operand varies along it. Only the
// shard_map knows that, so under jit and in loops the choice waits until the shard_map sees the operation.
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
    if (in.mapped[1] || in.mapped.back()) return map_also({{x}, {in.mapped[0]}}, {sums_ && in.mapped[1]}, size);
    if (!sums_) return {{x / size_operand(size)}, {in.mapped[0]}};
    return {{in.mapped[0] ? lax::reduce_sum(x, {0}) : x * size_operand(size)}, {false}};
  }

  Array tangent(Inputs primals, Inputs tangents, const Array& /*result*/) const override {
    return tangents[0].is_null() ? Array() : bind_one(concatenated(Arrays{tangents[0]}, primals.from(1)));
  }
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override {
    if (known.back().is_null()) return Primitive::transpose(cotangents, known, in);
    Arrays results(in.size());
    results[0] = bind_one(concatenated(Arrays{cotangents[0]}, known.from(1)));
    return results;
  }

 private:
  bool sums_;
};

// Operand 0, mapped if operand 1 is.
class VaryingLike final : public Collective {
 public:
  using Collective::Collective;

  std::string_view name() const override { return "varying_like"; }
  Attributes attributes() const override { return {{"axis", axis()}}; }
  std::vector<ArrayType> infer(Types in) const override { return {in[0]}; }
  Arrays expand(Inputs in) const override { return {in[0]}; }
  Op batched(Dim /*size*/) const override { return shared_from_this(); }

  Batched across(const Batched& in, Dim size) const override {
    return map_also({{in.values[0]}, {in.mapped[0]}}, {in.mapped[1]}, size);
  }

  Array tangent(Inputs /*primals*/, Inputs tangents, const Array& /*result*/) const override { return tangents[0]; }
  // A custom rule may make zeros like a tangent.
  Arrays transpose(Inputs cotangents, Inputs known, Types /*in*/) const override {
    return {known[0].is_null() ? cotangents[0] : Array(), Array()};
  }
};

// The first of the slices along an axis, which are taken to be equal: each gets an equal share of the cotangent.
class FirstSlice final : public InlinedPrimitive {
 public:
  explicit FirstSlice(int64_t axis) : axis_(axis) {}

  std::string_view name() const override { return "first_slice"; }
  Attributes attributes() const override { return {{"axis", axis_}}; }
  std::vector<ArrayType> infer(Types in) const override {
    ArrayType type = in[0];
    type.shape.erase(type.shape.begin() + axis_);
    return {type};
  }
  // As a lookup, which sends just that slice.
  Arrays expand(Inputs in) const override {
    return {lax::squeeze(gather(in[0], {Array::scalar(0, {int32})}, {{axis_}, {1}}), {axis_})};
  }
  Op batched(Dim /*size*/) const override { return make_op<FirstSlice>(axis_ + 1); }

  bool is_linear() const override { return true; }
  Arrays transpose(Inputs cotangents, Inputs /*known*/, Types in) const override {
    const Dim size = in[0].shape[axis_];
    return {move_axis(lax::broadcast(cotangents[0] / size_operand(size), {size}), 0, axis_)};
  }

 private:
  int64_t axis_;
};

Arrays unless_varying(Arrays tangents, Inputs primals, bool sums, bool looks_at_itself = false) {
  for (const ManualAxis& axis : mesh_context().manual_axes) {
    if (!axis.is_checked) continue;
    const Op op = make_op<UnlessVarying>(axis.name, sums);
    for (size_t i = 0; i < tangents.size(); ++i) {
      Array& x = tangents[i];
      if (x.is_null() || !is_inexact(x.dtype())) continue;
      x = looks_at_itself ? op->bind_one({x, primals[i], x}) : op->bind_one({x, primals[i]});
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

Array first_slice(const Array& x) { return make_op<FirstSlice>(0)->bind_one({x}); }

bool is_checked_axis(const std::string& axis) {
  return std::ranges::any_of(mesh_context().manual_axes,
                             [&](const ManualAxis& manual) { return manual.name == axis && manual.is_checked; });
}

Array varying_like(Array x, const Array& model) {
  if (!model.is_tracer()) return x;
  for (const ManualAxis& axis : mesh_context().manual_axes) {
    if (axis.is_checked) x = make_op<VaryingLike>(axis.name)->bind_one({x, model});
  }
  return x;
}

Arrays summed_in_reverse(Arrays tangents, Inputs primals) { return unless_varying(std::move(tangents), primals, true); }
Arrays shared_in_reverse(Arrays tangents, Inputs primals) {
  return unless_varying(std::move(tangents), primals, false);
}

Arrays terms_as_totals(Arrays cotangents, Inputs primals) {
  return unless_varying(std::move(cotangents), primals, true);
}
Arrays totals_as_terms(Arrays cotangents, Inputs primals) {
  return unless_varying(std::move(cotangents), primals, false, /*looks_at_itself=*/true);
}

}  // namespace lisse
