#include "sizes.h"

#include "base/context.h"
#include "base/format.h"
#include "base/symbolic.h"
#include "primitives/sizes.h"

namespace lisse::python {
namespace {

PyTypeObject* symbolic_type = nullptr;

bool is_size(nb::handle object) {
  if (as_symbolic(object) != nullptr || PyLong_Check(object.ptr())) return true;
  return is_numpy(object) && !nb::hasattr(object, "__len__") && PyIndex_Check(object.ptr()) != 0;
}

nb::object as_value(nb::handle operand) {
  const Dim* size = as_symbolic(operand);
  return size != nullptr ? wrap(size_operand(*size)) : nb::borrow(operand);
}

// Sizes give a size. With a float or an array, a size is a traced integer.
template <Dim (*OfSizes)(Dim, Dim), binaryfunc OfValues>
nb::object combine(nb::handle a, nb::handle b) {
  if (OfSizes != nullptr && is_size(a) && is_size(b)) return to_python(OfSizes(to_size(a), to_size(b)));
  if (!is_array_like(a) || !is_array_like(b)) return nb::borrow(Py_NotImplemented);
  return checked(OfValues(as_value(a).ptr(), as_value(b).ptr()));
}

template <Dim (*OfSizes)(Dim, Dim), binaryfunc OfValues>
void def_operator(Scope& type, const char* name, const char* reflected) {
  constexpr const char* kSignature = "(self, other: Any, /) -> Any";
  type.def(name, kSignature, "", combine<OfSizes, OfValues>);
  type.def(reflected, kSignature, "", [](nb::handle b, nb::handle a) { return combine<OfSizes, OfValues>(a, b); });
}

Dim sum_of(Dim a, Dim b) { return a + b; }
Dim difference_of(Dim a, Dim b) { return a - b; }
Dim product_of(Dim a, Dim b) { return a * b; }
PyObject* power_of_values(PyObject* a, PyObject* b) { return PyNumber_Power(a, b, Py_None); }

nb::object power(nb::handle base, nb::handle exponent) {
  if (!PyLong_Check(exponent.ptr()) || to_int(exponent) < 0) return combine<nullptr, power_of_values>(base, exponent);
  Dim total = 1;
  for (int64_t left = to_int(exponent); left > 0; --left) total = total * to_size(base);
  return to_python(total);
}

// Whether greater >= lesser + margin. `question` words the comparison for the error.
bool decided(Dim greater, Dim lesser, int64_t margin, const std::string& question) {
  if (const std::optional<bool> answer = is_at_least(greater, lesser + margin)) return *answer;
  const ShapeError error(fmt::format("whether {} depends on the values of its names", question),
                         {.hint = "give symbolic_shape a constraint that settles it, use export.min_dim or "
                                  "export.max_dim, or compare as arrays with asarray(size)"});
  PyErr_SetObject(nb::module_::import_("lisse.errors").attr("InconclusiveDimensionOperation").ptr(),
                  to_python(std::string(error.what())).ptr());
  throw nb::python_error();
}

template <int Operation>
nb::object compare_sizes(nb::handle self, nb::handle other) {
  constexpr bool kIsEquality = Operation == Py_EQ || Operation == Py_NE;
  if (!is_size(other)) {
    if (kIsEquality || !is_array_like(other)) return nb::borrow(Py_NotImplemented);
    return checked(PyObject_RichCompare(as_value(self).ptr(), other.ptr(), Operation));
  }
  const Dim a = to_size(self), b = to_size(other);
  if (kIsEquality) return nb::bool_((a == b) == (Operation == Py_EQ));
  const bool is_less = Operation == Py_LT || Operation == Py_LE, is_strict = Operation == Py_LT || Operation == Py_GT;
  const std::string question = fmt::format("{} {}{} {}", a, is_less ? '<' : '>', is_strict ? "" : "=", b);
  return nb::bool_(decided(is_less ? b : a, is_less ? a : b, is_strict ? 1 : 0, question));
}

const Registration sizes_names("", [](Scope& m) {
  const nb::class_<Dim> size_class(m.object(), "SymbolicSize", "A size with names in it, from export.symbolic_shape.");
  symbolic_type = reinterpret_cast<PyTypeObject*>(size_class.ptr());
  size_class.attr("__array_ufunc__") = nb::none();  // NumPy then leaves its operators to ours
  Scope type(size_class);
  def_operator<sum_of, PyNumber_Add>(type, "__add__", "__radd__");
  def_operator<difference_of, PyNumber_Subtract>(type, "__sub__", "__rsub__");
  def_operator<product_of, PyNumber_Multiply>(type, "__mul__", "__rmul__");
  def_operator<floor_div, PyNumber_FloorDivide>(type, "__floordiv__", "__rfloordiv__");
  def_operator<floor_mod, PyNumber_Remainder>(type, "__mod__", "__rmod__");
  def_operator<nullptr, PyNumber_TrueDivide>(type, "__truediv__", "__rtruediv__");
  constexpr const char* kBinary = "(self, other: Any, /) -> Any";
  type.def("__pow__", kBinary, "", power);
  type.def("__rpow__", kBinary, "", [](nb::handle b, nb::handle a) { return combine<nullptr, power_of_values>(a, b); });
  type.def("__divmod__", kBinary, "", [](Size a, Size b) { return std::pair(floor_div(a, b), floor_mod(a, b)); });
  type.def("__eq__", kBinary, "Whether the two are the same formula.", compare_sizes<Py_EQ>);
  type.def("__ne__", kBinary, "", compare_sizes<Py_NE>);
  type.def("__lt__", kBinary, "", compare_sizes<Py_LT>);
  type.def("__le__", kBinary, "", compare_sizes<Py_LE>);
  type.def("__gt__", kBinary, "", compare_sizes<Py_GT>);
  type.def("__ge__", kBinary, "", compare_sizes<Py_GE>);
  type.def("__neg__", "(self) -> Any", "", [](Size size) { return 0 - size; });
  type.def("__pos__", "(self) -> Any", "", [](nb::handle size) { return size; });
  type.def("__bool__", "(self) -> bool", "", [](Size size) {
    return is_at_least(size, 0) == false || decided(size, 0, 1, fmt::format("{} != 0", Dim(size)));
  });
  type.def("__index__", "(self) -> int", "", [](Size size) { return size.value(); });
  type.def("__hash__", "(self) -> int", "", [](Size size) { return static_cast<int64_t>(size.hash()); });
  type.def("__repr__", "(self) -> str", "", [](Size size) { return to_string(Dim(size)); });
  type.def("__deepcopy__", "(self, memo: Any, /) -> Any", "", [](nb::handle size, Ignored) { return size; });
});

}  // namespace

const Dim* as_symbolic(nb::handle object) {
  return Py_IS_TYPE(object.ptr(), symbolic_type) ? nb::inst_ptr<Dim>(object) : nullptr;
}

Dim to_size(nb::handle object) {
  const Dim* size = as_symbolic(object);
  return size != nullptr ? *size : Dim(to_int(object));
}

}  // namespace lisse::python
