// Getting values out of a lisse.Array and back in: Python numbers, text, NumPy, pickle and DLPack.
#include <nanobind/ndarray.h>

#include "base/format.h"
#include "bind.h"
#include "cuda_dlpack.h"
#include "dlpack.h"
#include "host_data.h"
#include "ir/concrete.h"
#include "ir/sharded.h"
#include "ir/trace.h"
#include "runtime/shards.h"

namespace lisse::python {
namespace {

// Raised whenever the arguments of _restore_array change meaning. Every earlier version must still load.
constexpr int64_t kArrayPickleVersion = 1;

Scalar only_element(const Array& x, const char* use) {
  if (x.dtype() == DType::key) throw DTypeError(fmt::format("{} can't take a key: it isn't a number", use));
  if (x.size() != 1) {
    throw ShapeError(fmt::format("{} needs one element, but the array has type {}", use, x.type()),
                     {.hint = "reduce it first, with any(), all() or sum()"});
  }
  return concrete_value(x, use).item();
}

Scalar real_element(const Array& x, const char* use) {
  if (is_complex(x.dtype())) throw DTypeError(fmt::format("{} can't take the complex {}", use, x.type()));
  return only_element(x, use);
}

nb::object as_index(const Array& x) {
  if (x.ndim() != 0 || !is_integer(x.dtype())) {
    throw DTypeError(fmt::format("only a 0-d array of integers can stand for an int, not {}", x.type()));
  }
  const char* hint = "take sizes from .shape, which is always known, and count with lax.fori_loop";
  return to_python(concrete_value(x, "use as an int", hint).item());
}

nb::object view(const Array& x, const char* use) {
  const PinnedData pinned(concrete_value(x, use, "compute with lisse.numpy, or call NumPy through pure_callback"));
  return numpy_view(x.type(), pinned.data, pinned.owner);
}

nb::object as_numpy(const Array& x, nb::handle dtype, nb::handle copy) {
  nb::object data = view(x, "conversion to NumPy");
  if (dtype.is_none() && !to_bool(copy)) return data;
  return nb::module_::import_("numpy").attr("array")(data, dtype, nb::arg("copy") = copy);
}

std::string dtype_name(const Array& x) { return to_text(nb::str(to_python(x.dtype()))); }

// `x` must be stored.
std::string stored_repr(const Array& x) {
  const nb::object numpy = nb::module_::import_("numpy");
  if (x.dtype() == DType::key) {
    ArrayType words{uint32, x.shape()};
    words.shape.push_back(2);
    const PinnedData pinned(x);
    return fmt::format("Array({}, dtype={}) overlaying:\n{}", repr_of(to_python(x.shape())), dtype_name(x),
                       to_text(nb::str(numpy_view(words, pinned.data, pinned.owner))));
  }
  const std::string prefix = "Array(";
  std::string text =
      prefix + to_text(numpy.attr("array2string")(view(x, "repr()"), nb::arg("separator") = ", ",
                                                  nb::arg("prefix") = prefix.c_str(), nb::arg("suffix") = ","));
  if (x.size() == 0) text += ", shape=" + repr_of(to_python(x.shape()));
  const std::string ending = fmt::format("dtype={}{})", dtype_name(x), x.weak() ? ", weak_type=True" : "");
  const size_t last_line = text.size() - (text.rfind('\n') + 1);
  const auto width = static_cast<size_t>(to_int(numpy.attr("get_printoptions")()["linewidth"]));
  return text + (last_line + 2 + ending.size() > width ? ",\n" + std::string(prefix.size(), ' ') : ", ") + ending;
}

bool is_partly_elsewhere(const Array& x) { return shards_of(x) != nullptr && !shards_of(x)->is_complete(); }

// Never throws for want of a value: debuggers and test reports print whatever they find.
std::string array_repr(const Array& x) {
  if (x.is_donated()) return fmt::format("Array({}, donated or deleted)", x.type());
  if (is_partly_elsewhere(x)) return fmt::format("Array({}, with parts in other processes)", x.type());
  if (!x.is_tracer()) return stored_repr(x);
  try {
    const Array value = concrete_value_or_null(x, "printing");
    return fmt::format("Tracer({})", value.is_null() ? to_string(x.type()) : array_repr(value));
  } catch (const EscapedTracerError&) {
    return fmt::format("Tracer({}, escaped)", x.type());
  }
}

// A traced array prints as its value, if that can be had.
Array printed_value(const Array& x) {
  if (!x.is_tracer() || x.state()->trace()->has_ended()) return x;
  const Array value = concrete_value_or_null(x, "printing");
  return value.is_null() ? x : value;
}

bool has_numbers(const Array& x) {
  return !x.is_tracer() && !x.is_donated() && x.dtype() != DType::key && !is_partly_elsewhere(x);
}

std::string array_str(const Array& array) {
  const Array x = printed_value(array);
  return has_numbers(x) ? to_text(nb::str(view(x, "str()"))) : array_repr(x);
}

nb::object array_format(const Array& array, const nb::str& specification) {
  const Array x = printed_value(array);
  if (nb::len(specification) == 0 && (x.ndim() != 0 || !has_numbers(x))) {
    return to_python(array_str(x));
  }
  return checked(PyObject_Format(to_python(only_element(x, "a number format")).ptr(), specification.ptr()));
}

// Shares the memory, which is safe: a buffer with two holders is never overwritten.
Array independent_copy(const Array& x) { return x.is_tracer() ? x : new_handle(x); }

nb::object reduce_array(const Array& x) {
  const nb::bytes data(concrete_value(x, "pickling").data(), x.type().nbytes());
  return nb::make_tuple(
      nb::module_::import_("lisse._core").attr("_restore_array"),
      nb::make_tuple(kArrayPickleVersion, to_python(to_string(x.dtype())), to_python(x.shape()), x.weak(), data));
}

Array restore_array(int64_t version, const std::string& dtype_name, const Shape& shape, bool weak,
                    const nb::bytes& data) {
  const std::optional<DType> dtype = parse_dtype(dtype_name);
  if (version != kArrayPickleVersion || !dtype) {
    throw FileError(
        fmt::format("a pickled array has version {} and dtype {}, which this Lisse can't read", version, dtype_name));
  }
  const ArrayType type{*dtype, shape, weak};
  bool valid = true;
  for (const Dim size : shape) valid = valid && size.value() >= 0;
  if (!valid || type.nbytes() != static_cast<int64_t>(data.size())) {
    throw FileError(fmt::format("a pickled array of type {} is damaged: it has {} bytes", type, data.size()));
  }
  return Array::from_bytes(type, data.data());
}

nb::object to_dlpack(const Array& x, nb::handle stream, nb::handle max_version, nb::handle device, nb::handle copy) {
  if (x.dtype() == DType::key)
    throw nb::buffer_error("DLPack has no dtype for keys; random.key_data gives their words");
  const Array value = concrete_value(x, "export by DLPack");
  if (const auto ordinal = cuda_ordinal_of(value);
      ordinal && !device.equal(nb::make_tuple(nb::device::cpu::value, 0))) {
    return cuda_tensor(value, *ordinal, to_dlpack_dtype(x.dtype()), to_bool(copy))
        .attr("__dlpack__")(nb::arg("max_version") = max_version, nb::arg("dl_device") = device);
  }
  const PinnedData pinned(to_bool(copy) ? Array::from_bytes(x.type(), value.data()) : value);
  const Ints sizes = static_sizes(x.shape());
  const std::vector<size_t> shape(sizes.begin(), sizes.end());
  const auto export_as = [&]<class... Traits>() -> nb::object {
    return nb::ndarray<nb::array_api, nb::device::cpu, Traits...>(const_cast<void*>(pinned.data), shape.size(),
                                                                  shape.data(), pinned.owner, nullptr,
                                                                  to_dlpack_dtype(x.dtype()))
        .cast(nb::rv_policy::reference);
  };
  const nb::object tensor = to_bool(copy) ? export_as.operator()<>() : export_as.operator()<nb::ro>();
  return tensor.attr("__dlpack__")(nb::arg("stream") = stream, nb::arg("max_version") = max_version,
                                   nb::arg("dl_device") = device);
}

Array from_dlpack(nb::handle object, OnlyNone /*device*/, std::optional<bool> copy) {
  if (const Array* array = as_array(object)) return independent_copy(*array);
  if (copy == false) throw ValueError("from_dlpack always copies, so that a later write by the owner changes nothing");
  nb::ndarray<nb::ro> tensor;
  const bool is_taken = nb::try_cast(ready_for_our_stream(object), tensor, false);
  const bool is_cuda = is_taken && tensor.device_type() == nb::device::cuda::value;
  if (!is_taken || (!is_cuda && tensor.device_type() != nb::device::cpu::value))
    throw WrongType("a tensor on the CPU or on CUDA that DLPack can export", object);
  const std::optional<DType> dtype = from_dlpack_dtype(tensor.dtype());
  if (!dtype) throw WrongType("a tensor of a dtype that Lisse has", object);
  ArrayType type{*dtype};
  Ints strides;
  for (size_t axis = 0; axis < tensor.ndim(); ++axis) {
    type.shape.push_back(static_cast<int64_t>(tensor.shape(axis)));
    strides.push_back(tensor.stride(axis) * static_cast<int64_t>(itemsize(type.dtype)));
  }
  if (is_cuda) return copy_from_cuda(type, tensor.data(), strides, tensor.device_id());
  return copy_numpy(numpy_view(type, tensor.data(), object, strides), {});
}

const Registration array_values_names("", [](Scope& m) {
  m.def("to_array", "(x: Any, dtype: DTypeLike | None = None) -> Array",
        "Any array, number or nested sequence as an Array.",
        [](nb::handle x, std::optional<DType> dtype) { return to_array(x, dtype); });
  m.def("from_dlpack", "(x: Any, /, *, device: None = None, copy: bool | None = None) -> Array",
        "A copy of another library's tensor. As with NumPy data, 64-bit dtypes narrow by default.", from_dlpack);
  m.def("_restore_array", "(version: int, dtype: str, shape: Shape, weak: bool, data: bytes) -> Array",
        "Rebuilds a pickled array. Stored files refer to this name.", restore_array);

  Scope array = Scope::array();
  array.def("__bool__", "(self) -> bool", "", [](const Array& x) { return only_element(x, "bool()").is_nonzero(); });
  array.def("__int__", "(self) -> int", "",
            [](const Array& x) { return checked(PyNumber_Long(to_python(real_element(x, "int()")).ptr())); });
  array.def("__float__", "(self) -> float", "", [](const Array& x) { return real_element(x, "float()").real(); });
  array.def("__complex__", "(self) -> complex", "", [](const Array& x) {
    const Scalar value = only_element(x, "complex()");
    return Scalar::complex(value.real(), value.imag());
  });
  array.def("__index__", "(self) -> int", "", as_index);
  array.def("item", "(self, *index: int) -> Any", "One element as a Python number.",
            [](const Array& x, const nb::tuple& index) {
              if (index.size() == 0) return to_python(only_element(x, "item()"));
              return checked(PyObject_CallObject(nb::getattr(view(x, "item()"), "item").ptr(), index.ptr()));
            });
  array.def("tolist", "(self) -> Any", "The elements as nested lists of Python numbers.",
            [](const Array& x) { return view(x, "tolist()").attr("tolist")(); });
  array.def("tobytes", "(self, order: str = 'C') -> bytes", "The bytes of the elements.",
            [](const Array& x, nb::handle order) { return view(x, "tobytes()").attr("tobytes")(order); });
  array.def("__repr__", "(self) -> str", "", array_repr);
  array.def("__str__", "(self) -> str", "", array_str);
  array.def("__format__", "(self, specification: str, /) -> str", "", array_format);
  array.def("__array__", "(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray",
            "A read-only view, unless a copy is asked for or needed.", as_numpy);
  array.def("__copy__", "(self) -> Array", "", independent_copy);
  array.def("__deepcopy__", "(self, memo: Any, /) -> Array", "",
            [](const Array& x, Ignored) { return independent_copy(x); });
  array.def("__reduce__", "(self) -> tuple[Any, ...]", "", reduce_array);
  array.def("__dlpack__",
            "(self, *, stream: Any = None, max_version: tuple[int, int] | None = None, "
            "dl_device: tuple[int, int] | None = None, copy: bool | None = None) -> Any",
            "A read-only view for another library, unless a copy is asked for.", to_dlpack);
  array.def("__dlpack_device__", "(self) -> tuple[int, int]", "", [](const Array& x) {
    const std::optional<int> ordinal = cuda_ordinal_of(x);
    return nb::make_tuple(ordinal ? nb::device::cuda::value : nb::device::cpu::value, ordinal.value_or(0));
  });
});

}  // namespace
}  // namespace lisse::python
