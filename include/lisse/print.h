// Showing arrays.
#pragma once

#include <iosfwd>
#include <string>

#include "lisse/array.h"

namespace lisse {

// "[[1 2] [3 4]]". Of more than 1,000 elements, it shows the first and last three along each axis. It reads the array,
// and so breaks the graph under jit; where there is no value to read, as under vmap, it gives the type.
std::string to_string(const Array& x);
std::ostream& operator<<(std::ostream& stream, const Array& x);

}  // namespace lisse
