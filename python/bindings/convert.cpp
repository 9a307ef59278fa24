#include "convert.h"

#include <cstring>

#include "base/format.h"
#include "host_data.h"
#include "ir/stored.h"
#include "lisse/lax.h"
#include "lisse/operators.h"
#include "primitives/sizes.h"
#include "sizes.h"

namespace lisse::python {
namespace {

constexpr size_t kDeepestNesting = 64;  // NumPy's limit on axes

bool is_list_or_tuple(nb::handle object) { return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()); }

// A Python number on its way to `dtype`, if that is known.
Scalar read_number(nb::handle object, std::optional<DType> dtype = {}) {
  PyObject* number = object.ptr();
  if (PyFloat_Check(number)) return PyFloat_AS_DOUBLE(number);
  if (PyBool_Check(number)) return number == Py_True;
  if (PyComplex_Check(number)) {
    if (dtype && !is_complex(*dtype) && dtype != bool_) {
      throw DTypeError(fmt::format("the complex number {} can't become {}", repr_of(object), *dtype));
    }
    return Scalar::complex(PyComplex_RealAsDouble(number), PyComplex_ImagAsDouble(number));
  }
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
  if (overflow == 0) return value;
  const uint64_t large = PyLong_AsUnsignedLongLong(number);
  if (PyErr_Occurred() == nullptr) return large;
  PyErr_Clear();
  if (dtype && is_inexact(*dtype)) return to_double(object);
  throw OverflowError(fmt::format("{} doesn't fit in {}", describe(object), dtype ? to_string(*dtype) : "64 bits"));
}

ElementType element_of_number(nb::handle number) {
  return (PyLong_Check(number.ptr()) && !PyBool_Check(number.ptr()) ? Scalar(0) : read_number(number)).element();
}

// Nested lists and tuples whose innermost items are numbers or arrays.
class NestedSequence {
 public:
  explicit NestedSequence(nb::handle root) {
    nb::object first = nb::borrow(root);
    while (is_list_or_tuple(first)) {
      if (shape_.size() == kDeepestNesting) {
        throw ShapeError(fmt::format("a sequence is nested more than {} deep, or contains itself", kDeepestNesting));
      }
      shape_.push_back(PySequence_Fast_GET_SIZE(first.ptr()));
      if (shape_.back() == 0) break;
      first = nb::borrow(PySequence_Fast_GET_ITEM(first.ptr(), 0));
    }
    if (!is_list_or_tuple(first)) shape_.append(to_array_type(first).shape);
    allocate_for({bool_, shape_});  // lists that repeat one list can be too large even to walk
    collect(root, 0);
  }

  ArrayType type(std::optional<DType> dtype) const {
    if (dtype || items_.empty()) return {dtype.value_or(default_float()), shape_};
    ElementType common = to_array_type(items_[0]).element();
    for (const nb::object& item : items_) {
      common = promote(common, is_number(item) ? element_of_number(item) : to_array_type(item).element());
    }
    return {common.dtype, shape_};
  }

  Array to_array(std::optional<DType> dtype) const { return assemble(type(dtype)); }

 private:
  void collect(nb::handle object, size_t axis) {
    if (is_list_or_tuple(object)) {
      const int64_t size = PySequence_Fast_GET_SIZE(object.ptr());
      if (axis == shape_.size() || shape_[axis] != size) refuse(axis, fmt::format("a sequence of length {}", size));
      for (const nb::handle item : to_tuple(object)) collect(item, axis + 1);
      return;
    }
    const bool is_ours = as_array(object) != nullptr || as_symbolic(object) != nullptr;
    items_.push_back(is_ours || is_number(object) ? nb::borrow(object) : read_with_numpy(object));
    const Shape shape = is_number(object) ? Shape() : to_array_type(items_.back()).shape;
    if (shape != shape_from(axis)) refuse(axis, fmt::format("shape {}", shape));
  }

  Shape shape_from(size_t axis) const { return {shape_.begin() + axis, shape_.end()}; }

  [[noreturn]] void refuse(size_t axis, const std::string& found) const {
    throw ShapeError("the items of a nested sequence differ in shape",
                     {.detail = fmt::format("at depth {}, the first has shape {}, but another has {}", axis,
                                            shape_from(axis), found)});
  }

  // Copies the items together on the host, unless one turns out to be traced.
  Array assemble(ArrayType type) const {
    Buffer buffer = allocate_for(type);
    std::byte* next = buffer.data();
    for (const nb::object& item : items_) {
      if (is_number(item) && type.dtype != DType::key) {
        read_number(item, type.dtype).store(type.dtype, next);
        next += itemsize(type.dtype);
      } else {
        const Array part = python::to_array(item, type.dtype);
        if (part.is_tracer()) return concatenated(type.dtype);
        std::memcpy(next, part.data(), part.type().nbytes());
        next += part.type().nbytes();
      }
    }
    return stored_array(std::move(type), std::move(buffer));
  }

  Array concatenated(DType dtype) const {
    Arrays parts;
    for (const nb::object& item : items_) {
      const Array part = python::to_array(item, dtype);
      parts.push_back(lax::reshape(part, {part.size()}));
    }
    return lax::reshape(lax::concatenate(parts, 0), shape_);
  }

  Shape shape_;
  std::vector<nb::object> items_;
};

bool is_one_integer(nb::handle object) {
  if (as_array(object) != nullptr || is_numpy(object)) return to_array_type(object).ndim() == 0;
  return PyIndex_Check(object.ptr()) != 0;
}

template <class Items>
nb::object make_tuple_of(const Items& items, nb::object (*convert)(typename Items::value_type)) {
  nb::object tuple = checked(PyTuple_New(static_cast<Py_ssize_t>(items.size())));
  for (size_t i = 0; i < items.size(); ++i) PyTuple_SET_ITEM(tuple.ptr(), i, convert(items[i]).release().ptr());
  return tuple;
}

}  // namespace

bool is_number(nb::handle object) {
  PyObject* number = object.ptr();
  if (PyFloat_CheckExact(number) || PyLong_Check(number)) return true;
  return (PyFloat_Check(number) || PyComplex_Check(number)) && !is_numpy(object);
}

bool is_array_like(nb::handle object) {
  return as_array(object) != nullptr || is_number(object) || (is_numpy(object) && numpy_dtype(object)) ||
         as_symbolic(object) != nullptr;
}

Array to_array(nb::handle object, std::optional<DType> dtype) {
  if (const Array* array = as_array(object)) return dtype ? cast(*array, {*dtype}) : *array;
  if (is_number(object)) {
    if (dtype == DType::key) throw WrongType("keys", object);
    const Scalar number = read_number(object, dtype);
    return Array::scalar(number, dtype ? ElementType{*dtype} : number.element());
  }
  if (is_list_or_tuple(object)) return NestedSequence(object).to_array(dtype);
  if (const Dim* size = as_symbolic(object)) return to_array(wrap(size_operand(*size)), dtype);
  return copy_numpy(read_with_numpy(object), dtype);
}

ArrayLike to_array_like(nb::handle object) {
  if (const Array* array = as_array(object)) return *array;
  return is_number(object) ? ArrayLike(read_number(object)) : ArrayLike(to_array(object));
}

ArrayType to_array_type(nb::handle object) {
  if (const Array* array = as_array(object)) return array->type();
  if (is_number(object)) {
    const ElementType element = element_of_number(object);
    return {element.dtype, {}, element.weak};
  }
  if (is_list_or_tuple(object)) return NestedSequence(object).type({});
  if (as_symbolic(object) != nullptr) return {default_int(), {}, true};
  if (!is_numpy(object) && nb::hasattr(object, "shape") && nb::hasattr(object, "dtype")) {
    return {to_dtype(object.attr("dtype")), to_shape(object.attr("shape")),
            to_bool(nb::getattr(object, "weak_type", Py_False))};
  }
  const nb::object data = read_with_numpy(object);
  return {canonical_dtype(numpy_dtype(data).value()), to_shape(data.attr("shape"))};
}

Arrays to_arrays(nb::handle object) {
  Arrays arrays;
  for (const nb::handle item : to_tuple(object)) arrays.push_back(to_array(item));
  return arrays;
}

Scalar to_scalar(nb::handle object) {
  if (is_number(object)) return read_number(object);
  if (const Dim* size = as_symbolic(object)) return size->value();
  if (!is_array_like(object) || to_array_type(object).ndim() != 0) throw WrongType("a number", object);
  const Array* array = as_array(object);
  return array != nullptr ? array->item() : copy_numpy(object, numpy_dtype(object)).item();
}

int64_t to_int(nb::handle object) {
  if (PyLong_CheckExact(object.ptr())) return read_number(object).to_int64();
  if (!is_one_integer(object) || (is_array_like(object) && is_inexact(to_array_type(object).dtype))) {
    throw WrongType("an integer", object);
  }
  return read_number(checked(PyNumber_Index(object.ptr()))).to_int64();
}

double to_double(nb::handle object) {
  if (PyNumber_Check(object.ptr()) == 0) throw WrongType("a number", object);
  const double value = PyFloat_AsDouble(object.ptr());
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

bool to_bool(nb::handle object) {
  const int truth = PyObject_IsTrue(object.ptr());
  if (truth < 0) throw nb::python_error();
  return truth != 0;
}

std::string to_text(nb::handle object) {
  if (!PyUnicode_Check(object.ptr())) throw WrongType("a string", object);
  const nb::object bytes = checked(PyUnicode_AsEncodedString(object.ptr(), "utf-8", "backslashreplace"));
  return {PyBytes_AS_STRING(bytes.ptr()), static_cast<size_t>(PyBytes_GET_SIZE(bytes.ptr()))};
}

Ints to_ints(nb::handle object) {
  if (is_one_integer(object)) return {to_int(object)};
  if (!nb::iterable::check_(object) || PyUnicode_Check(object.ptr())) {
    throw WrongType("an integer or a sequence of integers", object);
  }
  Ints values;
  for (const nb::handle item : to_tuple(object)) {
    // The fault is put on the sequence, or another argument that is None would be blamed.
    if (item.is_none()) throw WrongType("an integer or a sequence of integers", object);
    values.push_back(to_int(item));
  }
  return values;
}

Shape to_shape(nb::handle object) {
  if (const Dim* size = as_symbolic(object)) return {*size};
  if (is_list_or_tuple(object)) {
    Shape shape;
    for (const nb::handle item : to_tuple(object)) {
      if (item.is_none()) throw WrongType("an integer or a sequence of integers", object);
      shape.push_back(to_size(item));
    }
    return shape;
  }
  const Ints sizes = to_ints(object);
  return {sizes.begin(), sizes.end()};
}

nb::tuple to_tuple(nb::handle object) {
  if (!nb::iterable::check_(object)) throw WrongType("a sequence", object);
  return nb::borrow<nb::tuple>(checked(PySequence_Tuple(object.ptr())));
}

nb::object to_python(const Scalar& number) {
  switch (number.kind()) {
    case Scalar::Kind::kBool: return nb::bool_(number.is_nonzero());
    case Scalar::Kind::kInt: return number.real() < 0 ? nb::int_(number.to_int64()) : nb::int_(number.to_uint64());
    case Scalar::Kind::kFloat: return nb::float_(number.real());
    case Scalar::Kind::kComplex: break;
  }
  return checked(PyComplex_FromDoubles(number.real(), number.imag()));
}

nb::object to_python(Dim size) { return size.is_static() ? nb::int_(size.value()) : nb::cast(size); }
nb::object to_python(const Shape& shape) { return make_tuple_of(shape, to_python); }

nb::object to_python(const Ints& values) {
  return make_tuple_of(values, [](int64_t value) -> nb::object { return nb::int_(value); });
}

nb::object to_python(const std::string& text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
}

nb::object to_list(Span<Array> arrays) {
  nb::list list;
  for (const Array& array : arrays) list.append(wrap(array));
  return list;
}

nb::object to_tuple(Span<Array> arrays) { return to_tuple(to_list(arrays)); }

}  // namespace lisse::python
