// The collectives along one whole named axis. Those of lisse/collectives.h check their arguments and are made of these.
#pragma once

#include <string>

#include "lisse/array.h"
#include "lisse/mesh.h"
#include "loops/scalar_op.h"

namespace lisse::one_axis {

// Throws a ValueError if no enclosing vmap or shard_map has the axis.
Dim size(const std::string& axis);
// That of the shard_map which maps the axis, if one does.
std::optional<Mesh> mesh(const std::string& axis);
Array index(const std::string& axis);

Array reduce(const Array& x, const std::string& axis, ScalarOp op);
// Stacks the examples along a new axis at `position`.
Array stack(const Array& x, const std::string& axis, int64_t position, bool varies);
// Example i gets slice i, along `position`, of the sum.
Array sum_scatter(const Array& x, const std::string& axis, int64_t position);
// Exchanges the axis of examples with the array's axis at `position`.
Array exchange(const Array& x, const std::string& axis, int64_t position);
// Example i gets the x of example sources[i], or zeros if that is negative.
Array permute(const Array& x, const std::string& axis, const Ints& sources);
Array vary(const Array& x, const std::string& axis);

}  // namespace lisse::one_axis
