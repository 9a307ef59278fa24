#include "transforms/one_axis.h"

#include "base/mesh_context.h"
#include "lisse/collectives.h"
#include "lisse/error.h"
#include "primitives/placement.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"
#include "transforms/batch.h"
#include "transforms/manual_axes.h"

namespace lisse {
namespace {

[[noreturn]] void throw_unbound(const std::string& axis) {
  std::string known;
  for (const NamedAxis& other : named_axes()) known += (known.empty() ? "`" : ", `") + other.name + "`";
  throw ValueError(fmt::format("no enclosing vmap has the axis_name `{}`, and no shard_map maps it", axis),
                   {.detail = known.empty() ? "" : "the names in scope are " + known,
                    .hint = "call the function through vmap(f, axis_name=...)"});
}

// Its vmap replaces it by ordinary operations, so there is never one left to run.
class VmapCollective : public Collective {
 public:
  using Collective::Collective;
  Arrays expand(Inputs /*in*/) const final { throw_unbound(axis()); }
};

class AllReduce final : public VmapCollective {
 public:
  AllReduce(std::string axis, ScalarOp op) : VmapCollective(std::move(axis)), op_(op) {}

  std::string_view name() const override { return "all_reduce"; }
  Attributes attributes() const override { return {{"axis", axis()}, {"op", std::string(name_of(op_))}}; }
  std::vector<ArrayType> infer(Types in) const override { return {in[0]}; }
  Op batched(Dim /*size*/) const override { return shared_from_this(); }

  Batched across(const Batched& in, Dim size) const override {
    return {{reduce_by(op_, map_also(in, {true}, size).values[0], {0})}, {false}};
  }

  bool is_linear() const override { return op_ == ScalarOp::kAdd; }
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override {
    return is_linear() ? bind(cotangents) : Primitive::transpose(cotangents, known, in);
  }
  // Examples that tie for the extreme share the derivative.
  Array tangent(Inputs primals, Inputs tangents, const Array& result) const override {
    const Array is_extreme = lax::eq(primals[0], result);
    return lax::psum(lax::select(is_extreme, tangents[0], 0), axis()) /
           lax::psum(cast(is_extreme, result.type().element()), axis());
  }

 private:
  ScalarOp op_;
};

class AllGather final : public VmapCollective {
 public:
  AllGather(std::string axis, Dim size, int64_t position)
      : VmapCollective(std::move(axis)), size_(size), position_(position) {}

  std::string_view name() const override { return "all_gather"; }
  Attributes attributes() const override { return {{"axis", axis()}, {"size", Shape{size_}}, {"position", position_}}; }
  std::vector<ArrayType> infer(Types in) const override {
    ArrayType type = in[0];
    type.shape.insert(type.shape.begin() + position_, size_);
    return {type};
  }
  Op batched(Dim /*size*/) const override { return make_op<AllGather>(axis(), size_, position_ + 1); }

  Batched across(const Batched& in, Dim size) const override {
    return {{move_axis(map_also(in, {true}, size).values[0], 0, position_)}, {false}};
  }

  bool is_linear() const override { return true; }
  Arrays transpose(Inputs cotangents, Inputs /*known*/, Types /*in*/) const override {
    return {one_axis::sum_scatter(cotangents[0], axis(), position_)};
  }

 private:
  Dim size_;
  int64_t position_;
};

class SumScatter final : public VmapCollective {
 public:
  SumScatter(std::string axis, int64_t position) : VmapCollective(std::move(axis)), position_(position) {}

  std::string_view name() const override { return "sum_scatter"; }
  Attributes attributes() const override { return {{"axis", axis()}, {"position", position_}}; }
  std::vector<ArrayType> infer(Types in) const override {
    ArrayType type = in[0];
    type.shape.erase(type.shape.begin() + position_);
    return {type};
  }
  Op batched(Dim /*size*/) const override { return make_op<SumScatter>(axis(), position_ + 1); }

  Batched across(const Batched& in, Dim size) const override {
    return {{move_axis(lax::reduce_sum(map_also(in, {true}, size).values[0], {0}), position_, 0)}, {true}};
  }

  bool is_linear() const override { return true; }
  Arrays transpose(Inputs cotangents, Inputs /*known*/, Types /*in*/) const override {
    return {one_axis::stack(cotangents[0], axis(), position_, /*varies=*/true)};
  }

 private:
  int64_t position_;
};

class AllToAll final : public VmapCollective {
 public:
  AllToAll(std::string axis, int64_t position) : VmapCollective(std::move(axis)), position_(position) {}

  std::string_view name() const override { return "all_to_all"; }
  Attributes attributes() const override { return {{"axis", axis()}, {"position", position_}}; }
  std::vector<ArrayType> infer(Types in) const override { return {in[0]}; }
  Op batched(Dim /*size*/) const override { return make_op<AllToAll>(axis(), position_ + 1); }

  Batched across(const Batched& in, Dim size) const override {
    const Array all = map_also(in, {true}, size).values[0];
    Axes order = axis_range(0, all.ndim());
    std::swap(order[0], order[position_ + 1]);
    return {{lax::transpose(all, order)}, {true}};
  }

  bool is_linear() const override { return true; }
  Arrays transpose(Inputs cotangents, Inputs /*known*/, Types /*in*/) const override {
    return {one_axis::exchange(cotangents[0], axis(), position_)};
  }

 private:
  int64_t position_;
};

class Permute final : public VmapCollective {
 public:
  Permute(std::string axis, Ints sources) : VmapCollective(std::move(axis)), sources_(std::move(sources)) {}

  std::string_view name() const override { return "permute"; }
  Attributes attributes() const override { return {{"axis", axis()}, {"sources", sources_}}; }
  std::vector<ArrayType> infer(Types in) const override { return {in[0]}; }
  Op batched(Dim /*size*/) const override { return shared_from_this(); }

  Batched across(const Batched& in, Dim size) const override {
    return {make_op<Shuffle>(0, sources_)->bind(map_also(in, {true}, size).values), {true}};
  }

  bool is_linear() const override { return true; }
  Arrays transpose(Inputs cotangents, Inputs /*known*/, Types /*in*/) const override {
    return make_op<Permute>(axis(), inverse_sources(sources_))->bind(cotangents);
  }

 private:
  Ints sources_;
};

// An identity whose result is mapped. Under shard_map, it also keeps each example on its own devices.
class Vary final : public VmapCollective {
 public:
  Vary(std::string axis, std::optional<Mesh> mesh) : VmapCollective(std::move(axis)), mesh_(mesh) {}

  std::string_view name() const override { return "vary"; }
  Attributes attributes() const override { return {{"axis", axis()}, {"mesh", mesh_ ? to_string(*mesh_) : ""}}; }
  std::vector<ArrayType> infer(Types in) const override { return {in[0]}; }
  Op batched(Dim /*size*/) const override { return shared_from_this(); }

  Batched across(const Batched& in, Dim size) const override {
    const Array all = map_also(in, {true}, size).values[0];
    return {{mesh_ ? split_leading(all, *mesh_, axis()) : all}, {true}};
  }

  bool is_linear() const override { return true; }
  Arrays transpose(Inputs cotangents, Inputs /*known*/, Types /*in*/) const override { return bind(cotangents); }

 private:
  std::optional<Mesh> mesh_;
};

class AxisIndex final : public VmapCollective {
 public:
  using VmapCollective::VmapCollective;

  std::string_view name() const override { return "axis_index"; }
  Attributes attributes() const override { return {{"axis", axis()}}; }
  std::vector<ArrayType> infer(Types /*in*/) const override { return {{int32}}; }
  Batched across(const Batched& /*in*/, Dim size) const override { return {{lax::iota(int32, size)}, {true}}; }
};

// Under shard_map, x on the devices of its own example.
Array on_own_devices(const Array& x, const std::string& axis) {
  return one_axis::mesh(axis) ? one_axis::vary(x, axis) : x;
}

}  // namespace

namespace one_axis {

Dim size(const std::string& axis) {
  for (const NamedAxis& named : named_axes()) {
    if (named.name == axis) return named.size;
  }
  throw_unbound(axis);
}

std::optional<Mesh> mesh(const std::string& axis) {
  std::optional<Mesh> innermost;
  for (const ManualAxis& manual : mesh_context().manual_axes) {
    if (manual.name == axis) innermost = manual.mesh;
  }
  return innermost;
}

Array index(const std::string& axis) { return on_own_devices(make_op<AxisIndex>(axis)->bind_one({}), axis); }

Array reduce(const Array& x, const std::string& axis, ScalarOp op) {
  return make_op<AllReduce>(axis, op)->bind_one({x});
}

Array stack(const Array& x, const std::string& axis, int64_t position, bool varies) {
  Array stacked = make_op<AllGather>(axis, size(axis), position)->bind_one({x});
  const std::optional<Mesh> devices = mesh(axis);
  if (!devices) return stacked;
  if (varies) return vary(stacked, axis);
  PartitionSpec whole(stacked.ndim(), kUnconstrained);
  whole[position] = kWhole;
  return constrain(stacked, {*devices, std::move(whole)});
}

Array sum_scatter(const Array& x, const std::string& axis, int64_t position) {
  return on_own_devices(make_op<SumScatter>(axis, position)->bind_one({x}), axis);
}

Array exchange(const Array& x, const std::string& axis, int64_t position) {
  return on_own_devices(make_op<AllToAll>(axis, position)->bind_one({x}), axis);
}

Array permute(const Array& x, const std::string& axis, const Ints& sources) {
  return on_own_devices(make_op<Permute>(axis, sources)->bind_one({x}), axis);
}

Array vary(const Array& x, const std::string& axis) { return make_op<Vary>(axis, mesh(axis))->bind_one({x}); }

}  // namespace one_axis
}  // namespace lisse
