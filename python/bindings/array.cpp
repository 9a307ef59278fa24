// lisse.Array: the object, its operators and what describes it. The type is written by hand so that `a + b` goes from
// the interpreter to C++ in one call.
#include <Python.h>
#include <structmember.h>

#include "base/format.h"
#include "bind.h"
#include "errors.h"
#include "ir/stored.h"
#include "lisse/gpus.h"
#include "lisse/operators.h"
#include "setup.h"

namespace lisse::python {

PyTypeObject* array_type = nullptr;

nb::object wrap(Array array) {
  if (array.is_null()) return nb::none();
  ArrayObject* object = PyObject_New(ArrayObject, array_type);
  if (object == nullptr) throw nb::python_error();
  new (&object->array) Array(std::move(array));
  object->weak_references = nullptr;
  return nb::steal(&object->base);
}

namespace {

const Array& array_of(PyObject* self) { return reinterpret_cast<ArrayObject*>(self)->array; }

void deallocate(PyObject* self) {
  auto* object = reinterpret_cast<ArrayObject*>(self);
  if (object->weak_references != nullptr) PyObject_ClearWeakRefs(self);
  object->array.~Array();
  PyObject_Free(self);
  Py_DECREF(array_type);
}

PyObject* apply(BinaryFunction function, PyObject* a, PyObject* b) {
  return guarded([&] {
    const Array *left = as_array(a), *right = as_array(b);
    if (left != nullptr && right != nullptr) return wrap(function(*left, *right));
    if (!is_array_like(left == nullptr ? a : b)) return nb::borrow(Py_NotImplemented);
    return wrap(function(to_array_like(a), to_array_like(b)));
  });
}

template <BinaryFunction Function>
PyObject* binary(PyObject* a, PyObject* b) {
  return apply(Function, a, b);
}

template <Array (*Function)(const ArrayLike&)>
PyObject* unary(PyObject* self) {
  return guarded([&] { return wrap(Function(array_of(self))); });
}

PyObject* identity(PyObject* self) { return Py_NewRef(self); }

PyObject* compare(PyObject* self, PyObject* other, int relation) {
  // Python would fall back on identity, and answer False.
  if (PyList_Check(other) || PyTuple_Check(other)) {
    return guarded([&]() -> nb::object {
      throw DTypeError(fmt::format("an array can't be compared with {}", describe(other)),
                       {.hint = "convert the sequence with asarray"});
    });
  }
  switch (relation) {
    case Py_LT: return apply(operator<, self, other);
    case Py_LE: return apply(operator<=, self, other);
    case Py_EQ: return apply(operator==, self, other);
    case Py_NE: return apply(operator!=, self, other);
    case Py_GT: return apply(operator>, self, other);
    default: return apply(operator>=, self, other);
  }
}

// The attributes that are read most are plain getters.
template <nb::object (*Read)(const Array&)>
PyObject* attribute(PyObject* self, void* /*unused*/) {
  return guarded([&] { return Read(array_of(self)); });
}
nb::object read_shape(const Array& x) { return to_python(x.shape()); }
nb::object read_dtype(const Array& x) { return to_python(x.dtype()); }
nb::object read_ndim(const Array& x) { return nb::int_(x.ndim()); }

// What the slots and getters above define, for the stubs.
std::string slot_declarations() {
  std::string text =
      "shape: tuple[int, ...]\ndtype: DType\nndim: int\n"
      "__hash__: None  # type: ignore[assignment]\n"
      "def __eq__(self, other: object, /) -> Array: ...  # type: ignore[override]\n"
      "def __ne__(self, other: object, /) -> Array: ...  # type: ignore[override]\n";
  for (const char* name : {"neg", "pos", "invert"}) text += fmt::format("def __{}__(self) -> Array: ...\n", name);
  for (const char* name :
       {"lt",  "le",   "gt", "ge",  "add", "radd", "sub",    "rsub",    "mul",    "rmul",    "truediv",
        "and", "rand", "or", "ror", "xor", "rxor", "lshift", "rlshift", "rshift", "rrshift", "rtruediv"}) {
    text += fmt::format("def __{}__(self, other: ArrayLike, /) -> Array: ...\n", name);
  }
  return text;
}

int64_t length(const Array& x) {
  if (x.ndim() == 0)
    throw ShapeError(fmt::format("an array of type {} has no axis to count or iterate over", x.type()));
  return x.shape()[0].value();
}

nb::object iterate(nb::handle self) {
  const nb::object builtins = nb::module_::import_("builtins");
  return builtins.attr("map")(self.attr("__getitem__"), builtins.attr("range")(length(to_array(self))));
}

void refuse_assignment(Ignored /*self*/, Ignored /*index*/, Ignored /*value*/) {
  throw DTypeError("arrays are immutable, so `x[index] = value` isn't possible",
                   {.hint = "`x = x.at[index].set(value)` makes an updated array; under jit it updates in place"});
}

const Registration array_names("", [](Scope& /*core*/) {
  Scope array = Scope::array();
  array.def_property("size", "(self) -> int", "The number of elements.", [](const Array& x) { return x.size(); });
  array.def_property("itemsize", "(self) -> int", "The bytes in one element.",
                     [](const Array& x) { return static_cast<int64_t>(itemsize(x.dtype())); });
  array.def_property("nbytes", "(self) -> int", "The bytes in all the elements.",
                     [](const Array& x) { return x.type().nbytes(); });
  array.def_property("weak_type", "(self) -> bool",
                     "Whether this came from a bare number, and so takes the width of what it is combined with.",
                     [](const Array& x) { return x.weak(); });
  array.def("__len__", "(self) -> int", "The size of the first axis.", length);
  array.def("__iter__", "(self) -> Iterator[Array]", "The rows along the first axis.", iterate);
  array.def("__setitem__", "(self, index: Any, value: Any, /) -> NoReturn", "Always fails: use x.at[index].set(value).",
            refuse_assignment);
  array.def("is_deleted", "(self) -> bool", "Whether the array was donated or deleted.",
            [](const Array& x) { return x.is_donated(); });
  array.def("delete", "(self) -> None", "Frees the data now. Any later use is an error.", [](const Array& x) {
    if (x.is_tracer()) throw DTypeError(fmt::format("a traced {} has no data of its own to delete", x.type()));
    if (!x.is_donated()) donate(x);
  });
  array.def("block_until_ready", "(self) -> Array", "Returns the array, once a GPU has computed it.",
            [](nb::handle self) {
              block_until_ready(to_array(self));
              return self;
            });
  array.def("copy_to_host_async", "(self) -> None",
            "A hint, which has no effect: an array on a GPU is copied when it is read.", [](const Array&) {});
});

template <class Function>
PyType_Slot slot(int id, Function* function) {
  return {id, reinterpret_cast<void*>(function)};
}

}  // namespace

void create_array_type(nb::module_& core) {
  static PyMemberDef members[] = {
      {"__weaklistoffset__", T_PYSSIZET, offsetof(ArrayObject, weak_references), READONLY, nullptr}, {}};
  static PyGetSetDef properties[] = {{"shape", attribute<read_shape>, nullptr, "The size of each axis.", nullptr},
                                     {"dtype", attribute<read_dtype>, nullptr, "The type of the elements.", nullptr},
                                     {"ndim", attribute<read_ndim>, nullptr, "The number of axes.", nullptr},
                                     {}};
  static char doc[] = "An immutable n-dimensional array. Inside a transform it may be traced, with no data yet.";
  PyType_Slot slots[] = {{Py_tp_doc, doc},
                         {Py_tp_members, members},
                         {Py_tp_getset, properties},
                         slot(Py_tp_dealloc, deallocate),
                         slot(Py_tp_hash, PyObject_HashNotImplemented),
                         slot(Py_tp_richcompare, compare),
                         slot(Py_nb_positive, identity),
                         slot(Py_nb_negative, unary<(operator-)>),
                         slot(Py_nb_invert, unary<operator~ >),
                         slot(Py_nb_add, binary<operator+ >),
                         slot(Py_nb_subtract, binary<(operator-)>),
                         slot(Py_nb_multiply, binary<operator*>),
                         slot(Py_nb_true_divide, binary<operator/ >),
                         slot(Py_nb_and, binary<operator&>),
                         slot(Py_nb_or, binary<operator| >),
                         slot(Py_nb_xor, binary<operator^ >),
                         slot(Py_nb_lshift, binary<(operator<<)>),
                         slot(Py_nb_rshift, binary<(operator>>)>),
                         {}};
  PyType_Spec spec{"lisse.Array", sizeof(ArrayObject), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots};
  const nb::handle type = checked(PyType_FromSpec(&spec)).release();
  array_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  type.attr("__array_priority__") = 100;  // NumPy then leaves `ndarray * Array` to us
  type.attr("_slot_declarations") = slot_declarations().c_str();
  core.attr("Array") = type;
}

}  // namespace lisse::python
