// Lets library functions run as one compiled program, even outside jit.
#pragma once

#include <functional>

#include "lisse/array.h"

namespace lisse {

// f(arguments). Under a transform that is all. Eagerly, f is traced and its graph is looked up by structure, so that
// softmax is one kernel and no intermediate is stored. f must get every array that varies through `arguments`, since
// one that it captures, a bare number included, is part of the structure.
Arrays fused_all(const Arrays& arguments, const std::function<Arrays(const Arrays&)>& f);
Array fused(const Arrays& arguments, const std::function<Array(const Arrays&)>& f);

}  // namespace lisse
