// DLPack for arrays in the memory of a CUDA device. OpenCL's go through the host, since no other library shares our
// context.
#pragma once

#include <nanobind/ndarray.h>

#include "bind.h"

namespace lisse::python {

// If the array lies whole on one device of CUDA.
std::optional<int> cuda_ordinal_of(const Array& x);
// An object with `__dlpack__`. The array has been computed by then, so the consumer's stream need wait for nothing.
nb::object cuda_tensor(const Array& x, int ordinal, nb::dlpack::dtype dtype, bool copies);

// For a tensor on CUDA, a capsule that is safe to read in Lisse's stream. Any other object is returned as it is.
nb::object ready_for_our_stream(nb::handle object);
// `strides` count bytes.
Array copy_from_cuda(const ArrayType& type, const void* data, const Ints& strides, int ordinal);

}  // namespace lisse::python
