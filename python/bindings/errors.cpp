#include "errors.h"

#include <cstring>

#include "base/format.h"
#include "lisse/debug.h"

namespace lisse::python {
namespace {

constexpr Py_ssize_t kLongestRepr = 80;

// File names and users' text need not be valid UTF-8.
void raise(PyObject* type, const char* message) noexcept {
  const auto length = static_cast<Py_ssize_t>(std::strlen(message));
  const nb::object text = nb::steal(PyUnicode_DecodeUTF8(message, length, "backslashreplace"));
  if (text.is_valid()) PyErr_SetObject(type, text.ptr());
}

const char* class_of(const Error& error) {
  if (dynamic_cast<const CheckError*>(&error) != nullptr) return "CheckError";
  if (dynamic_cast<const FloatingPointError*>(&error) != nullptr) return "FloatingPointError";
  return dynamic_cast<const KeyReuseError*>(&error) != nullptr ? "KeyReuseError" : name_of(error.kind());
}

void raise(const Error& error) noexcept {
  const nb::object errors = nb::steal(PyImport_ImportModule("lisse.errors"));
  if (!errors.is_valid()) return;
  const nb::object type = nb::steal(PyObject_GetAttrString(errors.ptr(), class_of(error)));
  if (type.is_valid()) raise(type.ptr(), error.what());
}

}  // namespace

void raise_current_exception() noexcept {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    raise(error);
  } catch (const nb::builtin_exception& error) {
    raise(error.type() == nb::exception_type::attribute_error ? PyExc_AttributeError
          : error.type() == nb::exception_type::buffer_error  ? PyExc_BufferError
          : error.type() == nb::exception_type::index_error   ? PyExc_IndexError
          : error.type() == nb::exception_type::value_error   ? PyExc_ValueError
                                                              : PyExc_TypeError,
          error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::length_error& error) {
    raise(PyExc_MemoryError, error.what());
  } catch (const std::bad_cast&) {
    raise(PyExc_TypeError, "an object has the wrong type");
  } catch (const std::exception& error) {
    raise(PyExc_RuntimeError, error.what());
  }
}

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

std::string repr_of(nb::handle object) { return to_text(checked(PyObject_Repr(object.ptr()))); }

std::string describe(nb::handle object) {
  if (object.is_none()) return "None";
  if (const Array* array = as_array(object)) return fmt::format("an array of type {}", array->type());
  const char* type = Py_TYPE(object.ptr())->tp_name;
  const nb::object text = nb::steal(PyObject_Repr(object.ptr()));
  if (!text.is_valid()) {
    PyErr_Clear();
    return type;
  }
  return fmt::format("{} {}{}", type, to_text(checked(PyUnicode_Substring(text.ptr(), 0, kLongestRepr))),
                     PyUnicode_GET_LENGTH(text.ptr()) > kLongestRepr ? "..." : "");
}

WrongType::WrongType(const char* expected, nb::handle object)
    : DTypeError(fmt::format("expected {}, but got {}", expected, describe(object))),
      expected(expected),
      object(object.ptr()),
      got(describe(object)) {}

}  // namespace lisse::python
