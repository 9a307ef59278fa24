// What the primitives that hold the user's own rules share.
#pragma once

#include "ir/primitive.h"

namespace lisse {

// These have the meaning of Primitive::jvp and Primitive::transpose.
using JvpRule = std::function<Duals(Inputs primals, Inputs tangents)>;
using TransposeRule = std::function<Arrays(Inputs cotangents, Inputs known)>;

// The rules of an operation under the vmap whose rule is running, when all its results are mapped.
JvpRule batched_jvp(JvpRule rule, const Mask& mapped, Dim size);
TransposeRule batched_transpose(TransposeRule rule, const Mask& mapped, Dim size);

std::vector<ArrayType> batched_types(Types types, Dim size);

// Throws unless what `source` returned has these shapes and dtypes.
void require_results(Inputs results, Types types, const std::string& source);
// The same, and gives the results the weakness of `types`.
Arrays checked_results(Inputs results, Types types, const std::string& source);

// Functions can't be compared, so an operation that holds one has a number of its own among its attributes.
int64_t new_identity();

}  // namespace lisse
