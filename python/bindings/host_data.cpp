#include "host_data.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <cstring>

#include "base/format.h"
#include "ir/stored.h"
#include "lisse/operators.h"
#include "setup.h"

namespace lisse::python {
namespace {

// NumPy's dtype for each of ours. The key dtype, which NumPy lacks, is fetched on first use.
PyObject* descriptors[kDTypeCount];

PyArray_Descr* descriptor(DType dtype) {
  return reinterpret_cast<PyArray_Descr*>(descriptors[static_cast<int>(dtype)]);
}
PyArrayObject* array_object(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

// Extended precision counts as 64 bits.
std::optional<DType> from_descriptor(PyArray_Descr* type) {
  const auto bytes = static_cast<size_t>(PyDataType_ELSIZE(type));
  if (type->type_num == descriptor(bfloat16)->type_num) return bfloat16;
  if (PyDataType_ISBOOL(type)) return bool_;
  if (PyDataType_ISSIGNED(type)) return signed_dtype(bytes);
  if (PyDataType_ISUNSIGNED(type)) return unsigned_dtype(bytes);
  if (PyDataType_ISFLOAT(type)) return bytes == 2 ? float16 : bytes == 4 ? float32 : float64;
  if (PyDataType_ISCOMPLEX(type)) return bytes == 8 ? complex64 : complex128;
  return std::nullopt;
}

nb::object make_view(const ArrayType& type, const void* data, const Ints& strides, int flags) {
  if (type.dtype == DType::key) {
    throw DTypeError("NumPy has no dtype for keys", {.hint = "random.key_data gives a key's words"});
  }
  const Ints sizes = static_sizes(type.shape);
  Py_INCREF(descriptor(type.dtype));
  return checked(PyArray_NewFromDescr(&PyArray_Type, descriptor(type.dtype), static_cast<int>(sizes.size()),
                                      sizes.data(), strides.empty() ? nullptr : strides.data(), const_cast<void*>(data),
                                      flags, nullptr));
}

void require_fit(nb::handle array, DType source, DType target, bool asked_for) {
  if (!is_integer(source) || !is_integer(target) || PyArray_SIZE(array_object(array)) == 0) return;
  if (Scalar::lowest(source).fits(target) && Scalar::highest(source).fits(target)) return;
  for (const auto extreme : {PyArray_Min, PyArray_Max}) {
    const nb::object found = checked(extreme(array_object(array), NPY_RAVEL_AXIS, nullptr));
    const Scalar value = to_scalar(checked(PyNumber_Long(found.ptr())));
    if (value.fits(target)) continue;
    throw OverflowError(
        fmt::format("{}, in NumPy data of dtype {}, doesn't fit in {}", value, source, target),
        {.detail = fmt::format("{} holds {} to {}", target, Scalar::lowest(target), Scalar::highest(target)),
         .hint = asked_for ? "" : fmt::format("64-bit data narrows unless you ask: asarray(x, dtype={})", source)});
  }
}

void refuse_masked(nb::handle data) {
  if (!PyArray_Check(data.ptr()) || PyArray_CheckExact(data.ptr())) return;
  if (!nb::isinstance(data, nb::module_::import_("numpy.ma").attr("MaskedArray"))) return;
  throw DTypeError("a masked array can't become an Array: its mask would be lost", {.hint = "pass x.filled(value)"});
}

nb::object plain_array(nb::handle object) {
  if (PyArray_CheckExact(object.ptr())) return nb::borrow(object);
  refuse_masked(object);
  return checked(PyArray_FromAny(object.ptr(), nullptr, 0, 0, NPY_ARRAY_ENSUREARRAY, nullptr));
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  nb::module_::import_("ml_dtypes");  // teaches NumPy the name bfloat16
  const nb::object dtype_named = nb::module_::import_("numpy").attr("dtype");
  for (int i = 0; i < static_cast<int>(DType::key); ++i) {
    descriptors[i] = dtype_named(to_string(static_cast<DType>(i)).c_str()).release().ptr();
  }
}

bool is_numpy(nb::handle object) { return PyArray_Check(object.ptr()) || PyArray_IsScalar(object.ptr(), Generic); }

std::optional<DType> numpy_dtype(nb::handle data) {
  if (PyArray_Check(data.ptr())) return from_descriptor(PyArray_DESCR(array_object(data)));
  const nb::object type = checked(reinterpret_cast<PyObject*>(PyArray_DescrFromScalar(data.ptr())));
  return from_descriptor(reinterpret_cast<PyArray_Descr*>(type.ptr()));
}

Array copy_numpy(nb::handle data, std::optional<DType> dtype) {
  const std::optional<DType> source = numpy_dtype(data);
  if (!source) throw WrongType("numeric data", data);
  const DType target = dtype.value_or(canonical_dtype(*source));
  // NumPy leaves these conversions undefined at the edges, or warns of them.
  const bool loses_kind = (is_inexact(*source) && !is_inexact(target)) || (is_complex(*source) && !is_complex(target));
  if (loses_kind || target == DType::key) return cast(copy_numpy(data, source), {target});

  const nb::object object = plain_array(data);
  PyArrayObject* array = array_object(object);
  ArrayType type{target, Shape(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array))};
  Buffer buffer = allocate_for(type);
  const auto bytes = static_cast<size_t>(type.nbytes());
  if (PyArray_DESCR(array) == descriptor(target) && PyArray_IS_C_CONTIGUOUS(array)) {
    std::memcpy(buffer.data(), PyArray_DATA(array), bytes);
  } else {
    require_fit(object, *source, target, dtype.has_value());
    const nb::object destination = make_view(type, buffer.data(), {}, NPY_ARRAY_WRITEABLE);
    if (PyArray_CopyInto(array_object(destination), array) < 0) throw nb::python_error();
  }
  // A view of other bytes can be true without being 1, which kernels rely on.
  for (size_t i = 0; target == bool_ && i < bytes; ++i) {
    buffer.data()[i] = std::byte{buffer.data()[i] != std::byte{0}};
  }
  return stored_array(std::move(type), std::move(buffer));
}

nb::object read_with_numpy(nb::handle object) {
  nb::object array = plain_array(object);
  if (!numpy_dtype(array)) throw WrongType("an array or a number", object);
  return array;
}

nb::object numpy_view(const ArrayType& type, const void* data, nb::handle owner, const Ints& strides) {
  nb::object view = make_view(type, data, strides, 0);
  if (PyArray_SetBaseObject(array_object(view), owner.inc_ref().ptr()) < 0) throw nb::python_error();
  return view;
}

nb::capsule capsule_holding(Buffer buffer) {
  return {new Buffer(std::move(buffer)), [](void* held) noexcept { delete static_cast<Buffer*>(held); }};
}

PinnedData::PinnedData(const Array& array) {
  Buffer buffer = buffer_of(array);
  data = buffer.data();
  owner = capsule_holding(std::move(buffer));
}

nb::object to_python(DType dtype) {
  PyObject*& known = descriptors[static_cast<int>(dtype)];
  if (known == nullptr) known = nb::getattr(nb::module_::import_("lisse.dtypes"), "key_dtype").release().ptr();
  return nb::borrow(known);
}

DType to_dtype(nb::handle object) {
  if (object.is(&PyFloat_Type)) return default_float();
  if (object.is(&PyLong_Type)) return default_int();
  if (object.is(&PyComplex_Type)) return default_complex();
  if (object.is(to_python(DType::key))) return DType::key;
  PyArray_Descr* type = nullptr;
  if (object.is_none() || PyArray_DescrConverter(object.ptr(), &type) == 0) {
    PyErr_Clear();
    throw WrongType("a dtype", object);
  }
  const nb::object held = nb::steal(reinterpret_cast<PyObject*>(type));
  const std::optional<DType> dtype = from_descriptor(type);
  if (!dtype || itemsize(*dtype) != static_cast<size_t>(PyDataType_ELSIZE(type))) {
    throw WrongType("a numeric dtype that Lisse has", object);
  }
  return *dtype;
}

}  // namespace lisse::python
