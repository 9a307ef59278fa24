// Showing the elements of arrays in messages.
#pragma once

#include <string>

#include "base/array_types.h"

namespace lisse {

// "[1, 2]": the position of the element at `offset`.
std::string position_text(const Shape& shape, int64_t offset);

// `spec` is what follows the colon in a format, such as ".3f", or is empty. Throws ValueError if it doesn't suit.
std::string element_text(DType dtype, const std::byte* element, const std::string& spec = "");
// One number, or the first few in brackets.
std::string elements_text(const ArrayType& type, const std::byte* data, const std::string& spec = "");

}  // namespace lisse
