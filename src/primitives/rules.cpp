#include "primitives/rules.h"

#include <algorithm>

namespace lisse {

Array zeros_of(const ArrayType& type) { return lax::broadcast(Array::scalar(0, type.element()), type.shape); }

Array or_zeros(const Array& tangent, const ArrayType& type) { return tangent.is_null() ? zeros_of(type) : tangent; }

Array add_tangents(const Array& a, const Array& b) { return a.is_null() ? b : b.is_null() ? a : lax::add(a, b); }

Array bilinear_tangent(const Primitive& op, Inputs primals, Inputs tangents) {
  const Array from_first = tangents[0].is_null() ? Array() : op.bind_one({tangents[0], primals[1]});
  return add_tangents(from_first, tangents[1].is_null() ? Array() : op.bind_one({primals[0], tangents[1]}));
}

Array broadcast_to_shape(const Array& x, const Shape& shape) {
  const auto ndim = static_cast<int64_t>(shape.size());
  return lax::broadcast_in_dim(x, shape, axis_range(ndim - x.ndim(), ndim));
}

Array sum_to_shape(const Array& x, const Shape& shape) {
  const int64_t added = x.ndim() - static_cast<int64_t>(shape.size());
  Axes axes = axis_range(0, added);
  for (int64_t axis = added; axis < x.ndim(); ++axis) {
    if (shape[axis - added] != x.shape()[axis]) axes.push_back(axis);
  }
  return lax::reshape(lax::reduce_sum(x, axes), shape);
}

Array move_axis(const Array& x, int64_t from, int64_t to) { return lax::transpose(x, moving_axis(from, to, x.ndim())); }

ElementType common_element(Types in, std::string_view operation) {
  ElementType element = in[0].element();
  for (const ArrayType& type : in) {
    if (type.dtype != element.dtype) {
      throw DTypeError(fmt::format("{} needs operands of one dtype, but got {}", operation, describe(in)),
                       {.hint = "convert one with astype, or use the function in numpy, which promotes them"});
    }
    element.weak = element.weak && type.weak;
  }
  return element;
}

Batched batch_broadcasting(const Primitive& op, Inputs in, const Mask& mapped) {
  std::vector<ArrayType> examples = types_of(in);
  int64_t ndim = 0;
  for (size_t i = 0; i < in.size(); ++i) {
    if (mapped[i]) examples[i].shape.erase(examples[i].shape.begin());
    ndim = std::max(ndim, examples[i].ndim());
  }
  Arrays aligned = in.to_vector();
  for (size_t i = 0; i < in.size(); ++i) {
    if (mapped[i]) aligned[i] = lax::expand_dims(in[i], axis_range(1, 1 + ndim - examples[i].ndim()));
  }
  Arrays results = op.bind(aligned);
  Mask all(results.size(), true);
  return {std::move(results), std::move(all)};
}

Shape with_leading(Dim size, Shape shape) {
  shape.insert(shape.begin(), size);
  return shape;
}

ScalarOp scalar_op_named(std::string_view name) {
  for (int i = 0; i < kScalarOpCount; ++i) {
    if (name_of(static_cast<ScalarOp>(i)) == name) return static_cast<ScalarOp>(i);
  }
  throw ValueError(fmt::format("there is no operation `{}`", name));
}

}  // namespace lisse
