// C++ exceptions at the border with Python.
#pragma once

#include "convert.h"

namespace lisse::python {

// Sets the Python exception that matches the one being handled. Lisse's errors become those of `lisse.errors`.
void raise_current_exception() noexcept;

// Runs the body of a CPython slot, which returns an nb::object.
template <class Body>
PyObject* guarded(const Body& body) noexcept {
  try {
    return body().release().ptr();
  } catch (...) {
    raise_current_exception();
    return nullptr;
  }
}

}  // namespace lisse::python
