// What lisse.torch needs beyond the public API: sharing memory and threads with PyTorch. None of it links to PyTorch.
#include <dlfcn.h>
#include <nanobind/ndarray.h>

#include <algorithm>

#include "base/axes.h"
#include "base/format.h"
#include "base/lent_arguments.h"
#include "bind.h"
#include "dlpack.h"
#include "host_data.h"
#include "ir/stored.h"
#include "nn/attention_gradients.h"
#include "numpy_arguments.h"
#include "runtime/openmp_threads.h"

namespace lisse::python {
namespace {

using Tensor = nb::ndarray<nb::ro, nb::device::cpu>;

// The axes, slowest first, unless the elements have gaps or overlap. Axes of size 1 keep their places.
std::optional<Ints> memory_order(const Tensor& tensor) {
  Ints order = axis_range(0, static_cast<int64_t>(tensor.ndim())), moving;
  if (tensor.size() == 0) return order;
  for (const int64_t axis : order) {
    if (tensor.shape(axis) != 1) moving.push_back(axis);
  }
  Ints by_stride = moving;
  std::sort(by_stride.begin(), by_stride.end(),
            [&](int64_t a, int64_t b) { return tensor.stride(a) > tensor.stride(b); });
  int64_t stride = 1;
  for (size_t i = by_stride.size(); i-- > 0;) {
    if (tensor.stride(by_stride[i]) != stride) return std::nullopt;
    stride *= static_cast<int64_t>(tensor.shape(by_stride[i]));
    order[moving[i]] = by_stride[i];
  }
  return order;
}

// Each loan has a Buffer of its own, so a packed copy that is attached to it ends with the loan.
nb::object borrow(nb::handle capsule) {
  const auto tensor = std::make_shared<Tensor>();
  if (!nb::try_cast(capsule, *tensor, false)) throw WrongType("a DLPack tensor on the CPU", capsule);
  const std::optional<DType> dtype = from_dlpack_dtype(tensor->dtype());
  if (!dtype) throw WrongType("a tensor of a dtype that Lisse has", capsule);
  const std::optional<Ints> order = memory_order(*tensor);
  if (!order || reinterpret_cast<uintptr_t>(tensor->data()) % itemsize(*dtype) != 0) return nb::none();
  ArrayType type{*dtype};
  for (const int64_t axis : *order) type.shape.push_back(static_cast<int64_t>(tensor->shape(axis)));
  Buffer buffer = tensor->size() == 0
                      ? allocate_for(type)
                      : Buffer({tensor, static_cast<const std::byte*>(tensor->data())}, tensor->nbytes());
  return nb::make_tuple(wrap(stored_array(std::move(type), std::move(buffer))), to_python(*order));
}

// The receiver may write, so memory that anything else holds is copied: an argument, a constant, another result.
nb::object hand_over(nb::list arrays, const Ints& order) {
  ArrayType type;
  Buffer buffer;
  {
    const Array array = to_array(arrays.attr("pop")());
    type = array.type();
    buffer = buffer_of(array);
  }
  if (sorted(order) != axis_range(0, type.ndim())) {
    throw ShapeError(fmt::format("{} is no order of the axes of {}", order, type));
  }
  if (!buffer.is_unique()) buffer = buffer_of(Array::from_bytes(type, buffer.data()));
  buffer.detach();

  std::vector<size_t> shape(order.size());
  Ints strides(order.size(), 0);
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    shape[order[i]] = static_cast<size_t>(type.shape[i].value());
    strides[order[i]] = stride;
    stride *= std::max<int64_t>(type.shape[i].value(), 1);
  }
  void* data = buffer.data();
  const nb::capsule owner = capsule_holding(std::move(buffer));
  return nb::ndarray<nb::device::cpu>(data, shape.size(), shape.data(), owner, strides.data(),
                                      to_dlpack_dtype(type.dtype))
      .cast(nb::rv_policy::reference);
}

// The runtime that a loaded library links to.
OpenMp openmp_of(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return {};
  return {reinterpret_cast<decltype(OpenMp::parallel)>(dlsym(handle, "GOMP_parallel")),
          reinterpret_cast<decltype(OpenMp::thread_number)>(dlsym(handle, "omp_get_thread_num"))};
}

nb::object call_as_guest(const std::string& library, int64_t threads, nb::handle function, const nb::tuple& args) {
  static const OpenMp kRuntime = openmp_of(library);
  const LentArguments lent;
  std::optional<OnOpenMpThreads> team;
  if (kRuntime.parallel != nullptr && kRuntime.thread_number != nullptr && threads > 0) {
    team.emplace(kRuntime, static_cast<int>(threads));
  }
  return checked(PyObject_CallObject(function.ptr(), args.ptr()));
}

const Registration torch_names("torch", [](Scope& m) {
  m.def("borrow", "(capsule: Any) -> tuple[Array, tuple[int, ...]] | None",
        "A DLPack tensor's own memory as an array, whose axes are the tensor's in the order given beside it. None "
        "unless the tensor is dense and aligned. Drop the array before the tensor can change.",
        borrow);
  m.def("hand_over", "(arrays: list[Array], order: Sequence[int]) -> Any",
        "Takes the last array out of the list, and gives its memory away as a writable DLPack tensor, of which the "
        "array has the axes in that order.",
        hand_over);
  m.def("call_as_guest", "(library: str, threads: int, function: Callable[..., Any], *args: Any) -> Any",
        "Calls a function of borrowed arrays. Its kernels run on the OpenMP threads of the library that lent them, if "
        "that has any. The first call settles the library.",
        call_as_guest);
  m.def("attention_gradients",
        "(query: Array, key: Array, value: Array, output: Array, residual: Array, cotangent: Array, *, "
        "bias: Array | None, mask: Array | None, scale: float | None, is_causal: bool) -> list[Array]",
        "The cotangents of the first three arguments of nn.dot_product_attention, from its results.",
        [](const Array& query, const Array& key, const Array& value, const Array& output, const Array& residual,
           const Array& cotangent, const ArrayOrNone& bias, const ArrayOrNone& mask, const ArrayOrNone& scale,
           bool is_causal) {
          return nn::attention_gradients(query, key, value, {bias, mask, scale, is_causal},
                                         {output, residual, cotangent});
        });
});

}  // namespace
}  // namespace lisse::python
