// The elements of an array as text that reads back to the same bits.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "lisse/dtype.h"

namespace lisse {

// A complex number or a key is written as a pair, "(a,b)". This is the dtype of each half; other dtypes are unchanged.
DType component_dtype(DType dtype);

// `dtype` is that of a component. A NaN with a payload is written as its bits, such as 0x7fc00001.
std::string write_component(DType dtype, const std::byte* source);
// False if `text` isn't a value of `dtype`.
bool read_component(DType dtype, std::string_view text, std::byte* destination);

}  // namespace lisse
