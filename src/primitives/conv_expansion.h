// Convolution written as matrix products and views, for the compiler.
#pragma once

#include "primitives/sliding.h"

namespace lisse {

// grouped_conv(input, kernel, geometry). The result is a transpose of an array whose channels come last.
Array expand_conv(const Array& input, const Array& kernel, const ConvGeometry& geometry);

}  // namespace lisse
