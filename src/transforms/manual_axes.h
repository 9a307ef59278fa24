// What the axes of a shard_map add to those of a named vmap, which is what they are made of.
#pragma once

#include <string>

#include "ir/primitive.h"
#include "lisse/mesh.h"

namespace lisse {

// x with its leading axis split over the mesh axis. The compiler chooses the rest.
Array split_leading(const Array& x, Mesh mesh, const std::string& axis);
// The first device's example, for all of them. Its cotangent is shared out equally.
Array first_slice(const Array& x);

// Whether an enclosing shard_map maps the axis, and tells values that vary along it from those that don't.
bool is_checked_axis(const std::string& axis);
// x, counted as varying wherever `model` does.
Array varying_like(Array x, const Array& model);

// A value that doesn't vary along a manual axis is one value, of which every device has a copy. Reverse mode runs on
// each device, where the cotangent of such a value is only that device's term of a sum. These two linear maps convert
// at its ends. Each is the identity where `primals` vary, and outside shard_map. Null tangents stay null.

// Transposed, sums the terms of each input's cotangent.
Arrays summed_in_reverse(Arrays tangents, Inputs primals);
// Transposed, gives each device an equal share of each output's cotangent.
Arrays shared_in_reverse(Arrays tangents, Inputs primals);

// A user's backward pass takes and gives totals. One that it gives for a value that doesn't vary, but which varies
// itself, is taken to be a term already.
Arrays terms_as_totals(Arrays cotangents, Inputs primals);
Arrays totals_as_terms(Arrays cotangents, Inputs primals);

}  // namespace lisse
