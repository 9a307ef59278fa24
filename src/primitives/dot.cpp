#include "primitives/dot.h"

#include "primitives/rules.h"

namespace lisse {
namespace {

Op parse_dot(const Attributes& a) {
  return make_op<DotGeneral>(lax::DotDimensions{a.ints("lhs_contracting"), a.ints("rhs_contracting"),
                                                a.ints("lhs_batch"), a.ints("rhs_batch")});
}

const RegisterPrimitives kDotPrimitives({
    {"dot_general", parse_dot, 2,
     "dot_general{lhs_contracting=[0], rhs_contracting=[2], lhs_batch=[1], rhs_batch=[0]} f32[4,2,3] f32[2,5,4]"},
});

}  // namespace

DotGeneral::Side DotGeneral::side(int operand, int64_t ndim) const {
  const Axes& batch = operand == 0 ? dimensions_.lhs_batch : dimensions_.rhs_batch;
  const Axes& contracting = operand == 0 ? dimensions_.lhs_contracting : dimensions_.rhs_contracting;
  return {batch, other_axes(joined(batch, contracting), ndim), contracting};
}

Attributes DotGeneral::attributes() const {
  return {{"lhs_contracting", dimensions_.lhs_contracting},
          {"rhs_contracting", dimensions_.rhs_contracting},
          {"lhs_batch", dimensions_.lhs_batch},
          {"rhs_batch", dimensions_.rhs_batch}};
}

DimRule DotGeneral::dims(Types in) const {
  const Side lhs = side(0, in[0].ndim()), rhs = side(1, in[1].ndim());
  const Axes lhs_paired = joined(lhs.batch, lhs.contracting), rhs_paired = joined(rhs.batch, rhs.contracting);
  require_axes(lhs_paired, in[0].ndim(), name());
  require_axes(rhs_paired, in[1].ndim(), name());
  if (lhs.batch.size() != rhs.batch.size() || lhs_paired.size() != rhs_paired.size()) {
    throw ShapeError(fmt::format("dot_general cannot pair the axes {} of {} with the axes {} of {}", lhs_paired, in[0],
                                 rhs_paired, in[1]));
  }
  DimRule rule;
  const Ints left = rule.factors(in[0].ndim());
  Ints right = rule.factors(in[1].ndim());
  for (size_t i = 0; i < lhs_paired.size(); ++i) right[rhs_paired[i]] = left[lhs_paired[i]];
  return rule.operand(left).operand(right).result(
      joined(pick(left, joined(lhs.batch, lhs.free)), pick(right, rhs.free)));
}

ElementType DotGeneral::element(Types in) const {
  if (in[0].dtype == DType::key) throw DTypeError(fmt::format("dot_general cannot multiply {}", describe(in)));
  return common_element(in, name());
}

Array DotGeneral::tangent(Inputs primals, Inputs tangents, const Array& /*result*/) const {
  return bilinear_tangent(*this, primals, tangents);
}

// The cotangent of one operand is the result's, contracted with the other operand over that one's free axes.
Arrays DotGeneral::transpose(Inputs cotangents, Inputs known, Types in) const {
  if (known[0].is_null() == known[1].is_null()) return Primitive::transpose(cotangents, known, in);
  const int wrt = known[0].is_null() ? 0 : 1;
  const Side own = side(wrt, in[wrt].ndim()), other = side(1 - wrt, in[1 - wrt].ndim());
  const auto batch = static_cast<int64_t>(own.batch.size());
  const auto first = static_cast<int64_t>(batch + (wrt == 0 ? own.free.size() : 0));
  const Axes summed = axis_range(first, first + static_cast<int64_t>(other.free.size()));

  // The other operand's contracting axes come out in its own order.
  Axes contracted;
  for (const int64_t axis : sorted(other.contracting))
    contracted.push_back(own.contracting[other.contracting.index_of(axis)]);

  // Each operand keeps its side, so that the usual layouts need no transpose afterwards.
  const Array product =
      wrt == 0 ? lax::dot_general(cotangents[0], known[1], {summed, other.free, axis_range(0, batch), other.batch})
               : lax::dot_general(known[0], cotangents[0], {other.free, summed, other.batch, axis_range(0, batch)});
  const Axes order = joined(own.batch, wrt == 0 ? joined(own.free, contracted) : joined(contracted, own.free));
  Arrays results(2);
  results[wrt] = lax::transpose(product, inverse_permutation(order));
  return results;
}

// An axis that only one operand has is one more free axis, so a mapped matrix-vector product is one matmul.
std::optional<Batched> DotGeneral::batch(Inputs in, const Mask& mapped, Dim /*size*/) const {
  const int64_t left = mapped[0] ? 1 : 0, right = mapped[1] ? 1 : 0;
  lax::DotDimensions moved{shifted(dimensions_.lhs_contracting, left), shifted(dimensions_.rhs_contracting, right),
                           shifted(dimensions_.lhs_batch, left), shifted(dimensions_.rhs_batch, right)};
  auto position =
      static_cast<int64_t>(mapped[0] ? moved.lhs_batch.size() : in[0].ndim() - moved.lhs_contracting.size());
  if (mapped[0] && mapped[1]) {
    moved.lhs_batch.insert(moved.lhs_batch.begin(), 0);
    moved.rhs_batch.insert(moved.rhs_batch.begin(), 0);
    position = 0;
  }
  return Batched{{move_axis(lax::dot_general(in[0], in[1], moved), position, 0)}, {true}};
}

Array lax::dot_general(const ArrayLike& lhs, const ArrayLike& rhs, const DotDimensions& dimensions) {
  const auto [x, y] = lhs.weak() || rhs.weak() ? promote(lhs, rhs) : std::pair<Array, Array>(lhs, rhs);
  return make_op<DotGeneral>(dimensions)->bind_one({x, y});
}

}  // namespace lisse
