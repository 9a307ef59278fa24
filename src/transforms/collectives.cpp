#include "lisse/collectives.h"

#include "lisse/error.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"
#include "transforms/batch.h"

namespace lisse {
namespace {

[[noreturn]] void throw_unbound(const std::string& axis) {
  std::string known;
  for (const NamedAxis& other : named_axes()) known += (known.empty() ? "`" : ", `") + other.name + "`";
  throw ValueError(fmt::format("no enclosing vmap has the axis_name `{}`", axis),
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
    const Array total = lax::psum(cotangents[0], axis());
    Arrays starts(total.ndim(), Array::scalar(0, {int32}));
    starts[position_] = lax::axis_index(axis());
    Shape sizes = total.shape();
    sizes[position_] = 1;
    return {lax::squeeze(lax::dynamic_slice(total, starts, sizes), {position_})};
  }

 private:
  Dim size_;
  int64_t position_;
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

}  // namespace

namespace lax {

Array psum(const ArrayLike& x, const std::string& axis_name) {
  return all_reduce(x.dtype() == bool_ ? convert_element_type(x, int32) : Array(x), axis_name, ScalarOp::kAdd);
}

Array pmean(const ArrayLike& x, const std::string& axis_name) {
  const int64_t size = axis_size(axis_name).value();
  // A sum of 16-bit floats may overflow where their mean doesn't.
  if (!is_half(x.dtype())) return psum(x, axis_name) / size;
  return cast(psum(cast(x, {float32}), axis_name) / size, x.type().element());
}

Array pmax(const ArrayLike& x, const std::string& axis_name) { return all_reduce(x, axis_name, ScalarOp::kMax); }
Array pmin(const ArrayLike& x, const std::string& axis_name) { return all_reduce(x, axis_name, ScalarOp::kMin); }

Array all_gather(const ArrayLike& x, const std::string& axis_name, GatherOptions options) {
  const Dim size = axis_size(axis_name);
  ArrayType result = x.type();
  if (!options.tiled) result.shape.push_back(size);
  const int64_t position = normalize_axis(options.axis, result, "all_gather");
  Array stacked = make_op<AllGather>(axis_name, size, position)->bind_one({x});
  if (!options.tiled) return stacked;
  result.shape[position] = result.shape[position] * size;
  return reshape(stacked, result.shape);
}

Array axis_index(const std::string& axis_name, Caller /*caller*/) {
  axis_size(axis_name);
  return make_op<AxisIndex>(axis_name)->bind_one({});
}

Dim axis_size(const std::string& axis_name, Caller /*caller*/) {
  for (const NamedAxis& axis : named_axes()) {
    if (axis.name == axis_name) return axis.size;
  }
  throw_unbound(axis_name);
}

}  // namespace lax
}  // namespace lisse
