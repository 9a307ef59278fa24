#include "lisse/collectives.h"

#include "base/mesh_context.h"
#include "lisse/error.h"
#include "primitives/placement.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"
#include "primitives/sizes.h"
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

// Stacks the examples along a new axis, at `position`.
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
    return {lax::psum_scatter(cotangents[0], axis(), {position_})};
  }

 private:
  Dim size_;
  int64_t position_;
};

// Example i gets slice i, along `position`, of the sum.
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
    return {lax::all_gather(cotangents[0], axis(), {position_})};
  }

 private:
  int64_t position_;
};

// Exchanges the axis of examples with the array's axis at `position`.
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
    return {lax::all_to_all(cotangents[0], axis(), position_, position_)};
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

Array all_reduce(const Array& x, const std::string& axis, ScalarOp op) {
  lax::axis_size(axis);  // an unknown name is reported on this line, not at compile time
  return make_op<AllReduce>(axis, op)->bind_one({x});
}

std::optional<Mesh> mesh_of(const std::string& axis) {
  std::optional<Mesh> innermost;
  for (const ManualAxis& manual : mesh_context().manual_axes) {
    if (manual.name == axis) innermost = manual.mesh;
  }
  return innermost;
}

// Under shard_map, x on the devices of its own example.
Array on_own_devices(const Array& x, const std::string& axis) { return mesh_of(axis) ? lax::pvary(x, axis) : x; }

// x with `position` holding one slice for each example. With `tiled` that is a new axis, cut from the old one.
Array sliced_by_example(const Array& x, int64_t position, bool tiled, const std::string& axis, const char* operation) {
  const Dim size = lax::axis_size(axis), length = x.shape()[position];
  if ((tiled && size != 0 ? length / size * size : size) != length || size == 0) {
    throw ShapeError(fmt::format("{} over `{}` needs axis {} of {} to have {}size {}", operation, axis, position,
                                 x.type(), tiled ? "a multiple of " : "", size));
  }
  if (!tiled) return x;
  Shape shape = x.shape();
  shape[position] = length / size;
  shape.insert(shape.begin() + position, size);
  return lax::reshape(x, shape);
}

Array merged_with_next(const Array& x, int64_t position) {
  Shape shape = x.shape();
  shape[position + 1] = shape[position] * shape[position + 1];
  shape.erase(shape.begin() + position);
  return lax::reshape(x, shape);
}

Array gathered(const Array& x, const std::string& axis, lax::GatherOptions options, bool varies) {
  const Dim size = lax::axis_size(axis);
  ArrayType result = x.type();
  if (!options.tiled) result.shape.push_back(size);
  const int64_t position = normalize_axis(options.axis, result, "all_gather");
  Array stacked = make_op<AllGather>(axis, size, position)->bind_one({x});
  if (const std::optional<Mesh> mesh = mesh_of(axis)) {
    PartitionSpec whole(stacked.ndim(), kUnconstrained);
    whole[position] = kWhole;
    stacked = varies ? lax::pvary(stacked, axis) : constrain(stacked, {*mesh, std::move(whole)});
  }
  return options.tiled ? merged_with_next(stacked, position) : stacked;
}

Array summable(const ArrayLike& x) { return x.dtype() == bool_ ? lax::convert_element_type(x, int32) : Array(x); }

}  // namespace

Array all_gather_invariant(const ArrayLike& x, const std::string& axis_name, int64_t axis, bool tiled) {
  return gathered(x, axis_name, {axis, tiled}, /*varies=*/false);
}

namespace lax {

Array psum(const ArrayLike& x, const std::string& axis_name) {
  return all_reduce(summable(x), axis_name, ScalarOp::kAdd);
}

Array pmean(const ArrayLike& x, const std::string& axis_name) {
  const Dim size = axis_size(axis_name);
  // A sum of 16-bit floats may overflow where their mean doesn't.
  if (!is_half(x.dtype())) return psum(x, axis_name) / size_operand(size);
  return cast(psum(cast(x, {float32}), axis_name) / size_operand(size), x.type().element());
}

Array pmax(const ArrayLike& x, const std::string& axis_name) { return all_reduce(x, axis_name, ScalarOp::kMax); }
Array pmin(const ArrayLike& x, const std::string& axis_name) { return all_reduce(x, axis_name, ScalarOp::kMin); }

Array all_gather(const ArrayLike& x, const std::string& axis_name, GatherOptions options) {
  return gathered(x, axis_name, options, /*varies=*/true);
}

Array psum_scatter(const ArrayLike& x, const std::string& axis_name, GatherOptions options) {
  const int64_t position = normalize_axis(options.axis, x.type(), "psum_scatter");
  const Array slices = sliced_by_example(summable(x), position, options.tiled, axis_name, "psum_scatter");
  return on_own_devices(make_op<SumScatter>(axis_name, position)->bind_one({slices}), axis_name);
}

Array all_to_all(const ArrayLike& x, const std::string& axis_name, int64_t split_axis, int64_t concat_axis,
                 bool tiled) {
  split_axis = normalize_axis(split_axis, x.type(), "all_to_all");
  concat_axis = normalize_axis(concat_axis, x.type(), "all_to_all");
  const Array slices = sliced_by_example(x, split_axis, tiled, axis_name, "all_to_all");
  const Array arrived = on_own_devices(make_op<AllToAll>(axis_name, split_axis)->bind_one({slices}), axis_name);
  const Array stacked = move_axis(arrived, split_axis, concat_axis);
  return tiled ? merged_with_next(stacked, concat_axis) : stacked;
}

Array ppermute(const ArrayLike& x, const std::string& axis_name,
               const std::vector<std::pair<int64_t, int64_t>>& pairs) {
  const int64_t size = axis_size(axis_name).value();
  Ints sources(size, -1);
  Mask sends(size);
  for (const auto& [from, to] : pairs) {
    if (std::min(from, to) < 0 || std::max(from, to) >= size || sends[from] || sources[to] >= 0) {
      throw ValueError(
          fmt::format("ppermute over `{}` cannot send from {} to {}", axis_name, from, to),
          {.detail = fmt::format("each of the positions 0 to {} may send once and receive once", size - 1)});
    }
    sends[from] = true;
    sources[to] = from;
  }
  return on_own_devices(make_op<Permute>(axis_name, sources)->bind_one({x}), axis_name);
}

Array pvary(const ArrayLike& x, const std::string& axis_name) {
  axis_size(axis_name);
  return make_op<Vary>(axis_name, mesh_of(axis_name))->bind_one({x});
}

Array axis_index(const std::string& axis_name, Caller /*caller*/) {
  axis_size(axis_name);
  return on_own_devices(make_op<AxisIndex>(axis_name)->bind_one({}), axis_name);
}

Dim axis_size(const std::string& axis_name, Caller /*caller*/) {
  for (const NamedAxis& axis : named_axes()) {
    if (axis.name == axis_name) return axis.size;
  }
  throw_unbound(axis_name);
}

}  // namespace lax
}  // namespace lisse
