// Tangents and cotangents on their way from and to the user's code.
#pragma once

#include "ir/primitive.h"

namespace lisse {

// Tangents or cotangents for values of `types`, with those of integers made null. A weak one takes its value's dtype.
// `what` names them in errors.
Arrays checked_tangents(Inputs tangents, Types types, const char* what);
// With zeros in place of null.
Arrays instantiated(Inputs tangents, Types types);

}  // namespace lisse
