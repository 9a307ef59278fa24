#include "numpy/formula.h"

#include "base/format.h"
#include "jit/fused.h"
#include "lisse/operators.h"

namespace lisse {

ElementType inexact_element(std::string_view function, Span<ArrayLike> operands) {
  ElementType common = operands[0].type().element();
  for (const ArrayLike& operand : operands) {
    if (operand.is_null()) continue;
    if (operand.dtype() == DType::key) {
      throw DTypeError(fmt::format("{} needs numbers, but got {}", function, operand.type()));
    }
    common = promote(common, operand.type().element());
  }
  return {inexact_dtype(common.dtype), common.weak};
}

Array fused_inexact(std::string_view function, Span<ArrayLike> operands,
                    const std::function<Array(const Arrays&)>& formula, DType least) {
  const ElementType result = inexact_element(function, operands);
  const ElementType working = promote(ElementType{result.dtype}, ElementType{least});
  Arrays arguments;
  // A bare number is converted here, while it still has its full precision.
  for (const ArrayLike& operand : operands) {
    arguments.push_back(operand.number() ? cast(operand, working) : Array(operand));
  }
  return fused(arguments, [&](Arrays in) {
    for (Array& x : in) x = cast(x, working);
    return cast(formula(in), result);
  });
}

Arrays fused_nullable(const Arrays& arguments, const std::function<Arrays(const Arrays&)>& f) {
  Arrays present;
  for (const Array& argument : arguments) {
    if (!argument.is_null()) present.push_back(argument);
  }
  return fused_all(present, [&](const Arrays& in) {
    Arrays all;
    size_t next = 0;
    for (const Array& argument : arguments) all.push_back(argument.is_null() ? Array() : in[next++]);
    return f(all);
  });
}

}  // namespace lisse
