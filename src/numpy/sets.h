// What Python's set functions need besides lisse/numpy/sets.h.
#pragma once

#include "lisse/array.h"

namespace lisse {
inline namespace numpy {

// Where in the flattened x each of `members` first occurs, or x.size() if it doesn't.
Array first_positions(const ArrayLike& x, const ArrayLike& members);

}  // namespace numpy
}  // namespace lisse
