// What the rules of primitives are written with.
#pragma once

#include "base/axes.h"
#include "base/format.h"
#include "ir/primitive.h"
#include "lisse/lax.h"
#include "lisse/operators.h"
#include "loops/builder.h"

namespace lisse {

Array zeros_of(const ArrayType& type);
// `tangent`, or zeros of `type` if it is null.
Array or_zeros(const Array& tangent, const ArrayType& type);
// a + b, where null stands for zeros.
Array add_tangents(const Array& a, const Array& b);

// The tangent of an operation that is linear in each of its two operands.
Array bilinear_tangent(const Primitive& op, Inputs primals, Inputs tangents);

// NumPy's broadcasting, and its transpose.
Array broadcast_to_shape(const Array& x, const Shape& shape);
Array sum_to_shape(const Array& x, const Shape& shape);
Array move_axis(const Array& x, int64_t from, int64_t to);

// The element type that the operands share, weak only if all are. Throws a DTypeError that names `operation`.
ElementType common_element(Types in, std::string_view operation);

// The vmap rule of an operation whose operands broadcast: lines up their axes, and binds it as it is.
Batched batch_broadcasting(const Primitive& op, Inputs in, const Mask& mapped);

Shape with_leading(Dim size, Shape shape);

// Reads an attribute that names an operation on elements.
ScalarOp scalar_op_named(std::string_view name);

}  // namespace lisse
