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

}  // namespace lisse
