#include "scipy/formulas.h"

namespace lisse::scipy {

Array fused_real(std::string_view function, Span<ArrayLike> operands, const Formula& formula) {
  for (const Array& operand : operands) require_real(operand, function);
  return fused_inexact(function, operands, formula);
}

Array fused_wide(std::string_view function, Span<ArrayLike> operands, const Formula& formula) {
  for (const Array& operand : operands) require_real(operand, function);
  return fused_inexact(function, operands, formula, float64);
}

}  // namespace lisse::scipy
