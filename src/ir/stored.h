// Arrays that have data, and the way between an Array and its Buffer.
#pragma once

#include "lisse/array.h"
#include "runtime/buffer.h"

namespace lisse {

// `buffer` must hold type.nbytes() of row-major elements, and must not be written again.
Array stored_array(ArrayType type, Buffer buffer);
// A new buffer for an array of `type`. Its MemoryError names the type.
Buffer allocate_for(const ArrayType& type);

// The data of a stored array. Throws DonatedError, or EscapedTracerError for a tracer.
const Buffer& buffer_of(const Array& array);
// Takes the data away: every later use of the array, through any handle, is a DonatedError.
Buffer donate(const Array& array);

// The stored array that `array` stands for: itself, or the primal value of a tracer of grad outside jit.
// Otherwise throws a ConcretizationError that names `use`, such as "bool()".
Array concrete_value(const Array& array, const char* use);
// The same, or a null array where that would throw a ConcretizationError.
Array concrete_value_or_null(const Array& array);

}  // namespace lisse
