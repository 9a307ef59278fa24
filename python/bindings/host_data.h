// NumPy's arrays. Only host_data.cpp sees NumPy's C API.
#pragma once

#include "convert.h"
#include "runtime/buffer.h"

namespace lisse::python {

// The dtype of a NumPy array or scalar, before any narrowing; none if it isn't numeric.
std::optional<DType> numpy_dtype(nb::handle data);
// A copy of a NumPy array or scalar.
Array copy_numpy(nb::handle data, std::optional<DType> dtype);
// `numpy.asarray(object)`. Throws WrongType unless the result is numeric.
nb::object read_with_numpy(nb::handle object);
// A read-only NumPy array over memory that `owner` keeps alive. Strides are in bytes; none means row-major.
nb::object numpy_view(const ArrayType& type, const void* data, nb::handle owner, const Ints& strides = {});

// Keeps the memory of a stored array alive and unchanged, whatever happens to the array.
struct PinnedData {
  explicit PinnedData(const Array& array);
  const void* data;
  nb::object owner;
};

// Keeps the memory alive for as long as Python holds it.
nb::capsule capsule_holding(Buffer buffer);

}  // namespace lisse::python
