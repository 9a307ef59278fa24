// Python objects as Lisse's values, and back. Everything here needs the GIL, and throws on bad input.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>

#include "lisse/array.h"
#include "lisse/error.h"

namespace nb = nanobind;

namespace lisse::python {

// A TypeError for an object of the wrong kind. A bound function adds its own name and the argument's.
class WrongType : public DTypeError {
 public:
  // `expected` reads like "an integer".
  WrongType(const char* expected, nb::handle object);
  const char* expected;
  const PyObject* object;  // only ever compared
  std::string got;
};

// The object's type and a short repr, for messages: `str 'abc'`.
std::string describe(nb::handle object);
std::string repr_of(nb::handle object);
// Owns the result of a CPython call, and throws the pending exception if it is null.
nb::object checked(PyObject* result);

// The layout of `lisse.Array`.
struct ArrayObject {
  PyObject base;
  Array array;
  PyObject* weak_references;
};
extern PyTypeObject* array_type;

// The array inside a `lisse.Array`, or null for any other object.
inline const Array* as_array(nb::handle object) {
  return Py_IS_TYPE(object.ptr(), array_type) ? &reinterpret_cast<ArrayObject*>(object.ptr())->array : nullptr;
}
// A null array becomes None.
nb::object wrap(Array array);

// A Python bool, int, float or complex. NumPy's scalars aren't: they have a dtype.
bool is_number(nb::handle object);
// A NumPy array or scalar.
bool is_numpy(nb::handle object);
// A `lisse.Array`, a number, or NumPy data that is numeric.
bool is_array_like(nb::handle object);

// As `numpy.asarray`: takes arrays, numbers, nested sequences of both, and whatever NumPy can read. Host data is
// copied. Only a bare number with no `dtype` is weak.
Array to_array(nb::handle object, std::optional<DType> dtype = {});
// The same, but a bare number keeps its full precision.
ArrayLike to_array_like(nb::handle object);
// The type that to_array would give, with no copy. Also takes any object with a `shape` and a `dtype`.
ArrayType to_array_type(nb::handle object);
// An iterable of arrays, or the rows of one array.
Arrays to_arrays(nb::handle object);
// A number, or a concrete 0-d array.
Scalar to_scalar(nb::handle object);
// Whatever `numpy.dtype` takes. Python's `int`, `float` and `complex` are the default widths.
DType to_dtype(nb::handle object);
// Anything with `__index__`.
int64_t to_int(nb::handle object);
double to_double(nb::handle object);
bool to_bool(nb::handle object);
std::string to_text(nb::handle object);
// These two take one integer or a sequence of them.
Ints to_ints(nb::handle object);
Shape to_shape(nb::handle object);
// The items of an iterable.
nb::tuple to_tuple(nb::handle object);

nb::object to_python(DType dtype);
nb::object to_python(const Scalar& number);
nb::object to_python(Dim size);
nb::object to_python(const Shape& shape);  // a tuple, as is the next
nb::object to_python(const Ints& values);
nb::object to_python(const std::string& text);
nb::object to_list(Span<Array> arrays);
nb::object to_tuple(Span<Array> arrays);

}  // namespace lisse::python
