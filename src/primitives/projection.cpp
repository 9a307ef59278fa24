#include "primitives/projection.h"

#include <algorithm>

#include "primitives/rules.h"

namespace lisse {
namespace {

enum Part : uint8_t { kCodes, kOutputScales, kInputScales, kInputOffsets, kGroupScales };

Op parse_projection(const Attributes& a) { return make_op<Projection>(a.integer("bits"), a.integer("counted") != 0); }

const RegisterPrimitives kProjectionPrimitives({
    {"projection", parse_projection, PrimitiveEntry::kSomeOperands,
     "projection{bits=4, counted=0} f32[2,5] i16[1,2,16,2] f32[3] f32[5] f32[5] i8[1,1,16]"},
});

Shape all_but_last(const Array& x, int64_t count) { return {x.shape().begin(), x.shape().end() - count}; }
Array new_axis(const Array& x, int64_t from_end) { return lax::expand_dims(x, {x.ndim() - from_end}); }

// From [..., panels, any, 16, more...] to [..., outputs, any, more...].
Array by_output(const Array& x, int64_t more, Dim outputs) {
  const int64_t axis = x.ndim() - more - 3;
  const Array moved = move_axis(x, axis + 2, axis + 1);
  Shape merged = all_but_last(x, more + 3);
  merged.push_back(x.dim(axis) * kPanelWidth);
  merged.append({moved.shape().begin() + axis + 2, moved.shape().end()});
  return lax::slice_in_dim(lax::reshape(moved, merged), 0, outputs, 1, axis);
}

Arrays parts_by_output(Inputs parts) {
  Arrays rows = parts.to_vector();
  const Dim outputs = parts[kOutputScales].dim(-1);
  rows[kCodes] = by_output(parts[kCodes], 1, outputs);
  if (rows.size() > kGroupScales) rows[kGroupScales] = by_output(parts[kGroupScales], 0, outputs);
  for (const Part part : {kInputScales, kInputOffsets}) rows[part] = new_axis(parts[part], 1);
  return rows;
}

// The integers that the codes and group scales of some rows stand for, as floats [..., in].
Array integers_of(Inputs rows) {
  const Shape leading = all_but_last(rows[kCodes], 2);
  Array values = rows[kCodes];
  if (rows.size() > kGroupScales) {
    const Array shifts = 12 - 4 * lax::broadcasted_iota(int16, {4, 1}, 0);
    const Array nibbles = lax::shift_right_arithmetic(lax::shift_left(new_axis(values, 1), shifts), 12);
    values = lax::reshape(nibbles, joined(rows[kGroupScales].shape(), {kGroupDepth})) *
             new_axis(lax::convert_element_type(rows[kGroupScales], int16), 0);
  }
  const Array flat = lax::reshape(values, joined(leading, {values.dim(-2) * values.dim(-1)}));
  return lax::convert_element_type(lax::slice_in_dim(flat, 0, rows[kInputScales].dim(-1), 1, flat.ndim() - 1), float32);
}

Array times_transposed(const Array& x, const Array& weight) {
  return lax::dot_general(x, weight, {{x.ndim() - 1}, {1}});
}

}  // namespace

Array unpacked_rows(Inputs parts) {
  return integers_of(parts) * new_axis(parts[kOutputScales], 0) * parts[kInputScales] + parts[kInputOffsets];
}

Array unpacked_weight(Inputs parts) {
  return parts.size() == 1 ? lax::convert_element_type(parts[0], float32) : unpacked_rows(parts_by_output(parts));
}

Projection::Projection(int64_t bits, bool is_counted) : bits_(bits), is_counted_(is_counted) {
  if (bits != 0 && bits != 4 && bits != 8)
    throw ValueError(fmt::format("a projection's weights have 0, 4 or 8 bits, and not {}", bits));
}

Attributes Projection::attributes() const { return {{"bits", bits_}, {"counted", int64_t{is_counted_ ? 1 : 0}}}; }

std::vector<ArrayType> Projection::weight_types(Dim outputs, Dim inputs, DType dtype) const {
  if (bits_ == 0) return {{is_half(dtype) ? dtype : float32, {outputs, inputs}}};
  // Unlike an integer's, a Dim's arithmetic refuses to overflow.
  const auto count = [](Dim size, int64_t step) { return (size + (step - 1)).value() / step; };
  const int64_t panels = count(outputs, kPanelWidth), groups = count(inputs, kGroupDepth);
  std::vector<ArrayType> types{{bits_ == 8 ? int8 : int16, {panels, groups * (bits_ == 8 ? 8 : 2), kPanelWidth, 2}},
                               {float32, {outputs}},
                               {float32, {inputs}},
                               {float32, {inputs}}};
  if (bits_ == 4) types.push_back({int8, {panels, groups, kPanelWidth}});
  return types;
}

DimRule Projection::dims(Types in) const {
  const size_t sized = bits_ == 0 ? 1 : 1 + kOutputScales;
  const auto refuse = [&] {
    return ShapeError(fmt::format("a projection of {} bits cannot take {}", bits_, describe(in)));
  };
  if (in.size() <= sized || in[0].ndim() == 0 || in[sized].ndim() == 0) throw refuse();
  const Dim outputs = in[sized].shape[0], inputs = in[0].shape.back();
  std::vector<ArrayType> wanted = weight_types(outputs, inputs, in[1].dtype);
  if (is_counted_) wanted.push_back({int32, {}});
  const auto is_same = [](const ArrayType& a, const ArrayType& b) { return a.dtype == b.dtype && a.shape == b.shape; };
  if (inputs == 0 || !std::equal(wanted.begin(), wanted.end(), in.begin() + 1, in.end(), is_same)) throw refuse();

  // Only the rows can be split, since panels and groups are padded.
  DimRule rule;
  const Ints rows = rule.factors(in[0].ndim() - 1);
  rule.operand(joined(rows, {rule.factor()}));
  for (const ArrayType& type : wanted) rule.operand(rule.factors(type.ndim()));
  return rule.result(joined(rows, {rule.factor(outputs)}));
}

ElementType Projection::element(Types in) const {
  if (in[0].dtype != float32) throw DTypeError(fmt::format("a projection needs float32, but got {}", in[0]));
  return {float32};
}

ProjectionShape Projection::shape(Types in) const {
  const int64_t depth = in[0].shape.back().value();
  return {.rows = element_count(in[0].shape).value() / depth,
          .columns = in[bits_ == 0 ? 1 : 1 + kOutputScales].shape[0].value(),
          .depth = depth,
          .dtype = bits_ == 0 ? in[1].dtype : float32,
          .bits = static_cast<int>(bits_),
          .is_counted = is_counted_};
}

Array Projection::plain_form(Inputs in) const { return times_transposed(in[0], unpacked_weight(in.from(1))); }

// The rounding of x counts as the identity.
Array Projection::tangent(Inputs primals, Inputs tangents, const Array& result) const {
  if (is_counted_) return Primitive::tangent(primals, tangents, result);
  const Inputs parts = primals.from(1), slopes = tangents.from(1);
  Array weight_slope;
  if (bits_ == 0 && !slopes[0].is_null()) weight_slope = unpacked_weight(slopes);
  if (bits_ != 0 && std::any_of(slopes.begin(), slopes.end(), [](const Array& x) { return !x.is_null(); })) {
    const auto slope = [&](Part part) { return or_zeros(slopes[part], parts[part].type()); };
    weight_slope = integers_of(parts_by_output(parts)) * (new_axis(slope(kOutputScales), 0) * parts[kInputScales] +
                                                          new_axis(parts[kOutputScales], 0) * slope(kInputScales)) +
                   slope(kInputOffsets);
  }
  return add_tangents(tangents[0].is_null() ? Array() : times_transposed(tangents[0], unpacked_weight(parts)),
                      weight_slope.is_null() ? Array() : times_transposed(primals[0], weight_slope));
}

Arrays Projection::transpose(Inputs cotangents, Inputs known, Types in) const {
  const auto is_null = [](const Array& x) { return x.is_null(); };
  if (is_counted_ || std::any_of(known.begin() + 1, known.end(), is_null))
    throw ValueError("a product with quantised weights can be transposed only in its input");
  Arrays results(in.size());
  results[0] = lax::dot_general(cotangents[0], unpacked_weight(known.from(1)), {{in[0].ndim() - 1}, {0}});
  return results;
}

std::optional<Batched> Projection::batch(Inputs in, const Mask& mapped, Dim size) const {
  if (is_counted_) return std::nullopt;
  if (std::count(mapped.begin() + 1, mapped.end(), true) == 0) return Batched{bind(in), {true}};
  Arrays all = in.to_vector();
  for (size_t i = 0; i < all.size(); ++i) {
    if (!mapped[i]) all[i] = lax::broadcast(all[i], {size});
  }
  const Array weights = unpacked_weight(Inputs(all).from(1));
  return Batched{{lax::dot_general(all[0], weights, {{all[0].ndim() - 1}, {2}, {0}, {0}})}, {true}};
}

}  // namespace lisse
