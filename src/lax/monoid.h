// What the reductions of lax share.
#pragma once

#include "lisse/folds.h"
#include "loops/scalar_op.h"

namespace lisse::lax {

// On bool, a sum is an `or` and a product an `and`.
ScalarOp scalar_op_for(Monoid monoid, DType dtype);
// `init` as a scalar of x's type.
Array initial_value(const ArrayLike& init, const Array& x);
// Combines `init` with each of `reduced`, unless it is known to change nothing.
Array with_initial(ScalarOp op, const Array& reduced, const Array& init);

}  // namespace lisse::lax
