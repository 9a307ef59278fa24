// Runs a formula of several operations as one program, in a float type wide enough for it.
#pragma once

#include <functional>
#include <string_view>

#include "numpy/common.h"

namespace lisse {

// The type of a fractional function of these operands: their common one, with integers made floats. Operands
// after the first may be null.
ElementType inexact_element(std::string_view function, Span<ArrayLike> operands);

// `formula` of the operands, each in the working dtype of their inexact element, which the result then has.
// `least` widens the working dtype.
Array fused_inexact(std::string_view function, Span<ArrayLike> operands,
                    const std::function<Array(const Arrays&)>& formula, DType least = float32);

// fused_all, for arguments of which some may be absent. Those are null, outside and inside.
Arrays fused_nullable(const Arrays& arguments, const std::function<Arrays(const Arrays&)>& f);

}  // namespace lisse
