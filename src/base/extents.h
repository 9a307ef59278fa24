// Sizes that are known numbers, as a kernel's are.
#pragma once

#include "base/array_types.h"

namespace lisse {

inline int64_t product_of(const Ints& sizes) { return element_count({sizes.begin(), sizes.end()}).value(); }

}  // namespace lisse
