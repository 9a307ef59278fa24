// What lisse.dtypes needs of the promotion rules.
#include "bind.h"

namespace lisse::python {
namespace {

// A value or a dtype. Python's number types are weak, like their instances.
ElementType element_of(nb::handle object) {
  if (is_array_like(object)) return to_array_type(object).element();
  if (!object.is_type() && nb::hasattr(object, "dtype")) return {to_dtype(object.attr("dtype"))};
  return {to_dtype(object), object.is(&PyLong_Type) || object.is(&PyFloat_Type) || object.is(&PyComplex_Type)};
}

std::pair<DType, bool> result_type(const nb::tuple& operands) {
  if (operands.size() == 0) throw ValueError("result_type needs at least one array or dtype");
  ElementType common = element_of(operands[0]);
  for (const nb::handle operand : operands) common = promote(common, element_of(operand));
  return {common.dtype, common.weak};
}

const Registration dtypes_names("", [](Scope& m) {
  m.def("is_array_like", "(x: object) -> bool", "Whether x is an Array, a number or numeric NumPy data.",
        is_array_like);
  m.def("to_dtype", "(dtype: DTypeLike) -> DType", "The dtype that a name or a type stands for.",
        [](DType dtype) { return dtype; });
  m.def("canonical_dtype", "(dtype: DTypeLike) -> DType", "What data of this dtype becomes by default.",
        canonical_dtype);
  m.def("result_type", "(*operands: Any) -> tuple[DType, bool]", "The common dtype, and whether it is weak.",
        result_type);
});

}  // namespace
}  // namespace lisse::python
