#include "cuda_dlpack.h"

#include "base/format.h"
#include "host_data.h"
#include "ir/sharded.h"
#include "lisse/operators.h"
#include "runtime/gpu/backends.h"
#include "runtime/gpu/cuda.h"
#include "runtime/gpu/gpu.h"
#include "runtime/gpu/memory.h"
#include "runtime/shards.h"

namespace lisse::python {
namespace {

gpu::Gpu& cuda_device(int64_t ordinal) {
  local_devices_of("cuda");  // says why, if there is none
  return gpu::Gpu::of({gpu::kFirstId + ordinal});
}

// It has been made when this returns, so the owner may write to `data` again.
Buffer copy_on(gpu::Gpu& device, const void* data, size_t bytes) {
  Buffer copy = gpu::allocate(device, bytes);
  device.copy(copy.data(), static_cast<const std::byte*>(data), bytes);
  device.wait();
  return copy;
}

}  // namespace

std::optional<int> cuda_ordinal_of(const Array& x) {
  const Shards* shards = shards_of(x);
  if (shards == nullptr || shards->buffers().size() != 1) return std::nullopt;
  const DeviceInfo info = device_info(shards->sharding().mesh().devices()[0]);
  return info.backend == "cuda" ? std::optional(static_cast<int>(info.number)) : std::nullopt;
}

nb::object cuda_tensor(const Array& x, int ordinal, nb::dlpack::dtype dtype, bool copies) {
  const Buffer own = shards_of(x)->buffers()[0];
  gpu::await(own);
  const Buffer buffer = copies ? copy_on(cuda_device(ordinal), own.data(), own.size()) : own;
  const nb::capsule owner = capsule_holding(buffer);
  const Ints sizes = static_sizes(x.shape());
  const std::vector<size_t> shape(sizes.begin(), sizes.end());
  const auto export_as = [&]<class... Traits>() -> nb::object {
    return nb::ndarray<nb::array_api, Traits...>(buffer.data(), shape.size(), shape.data(), owner, nullptr, dtype,
                                                 nb::device::cuda::value, ordinal)
        .cast(nb::rv_policy::reference);
  };
  return copies ? export_as.operator()<>() : export_as.operator()<nb::ro>();
}

nb::object ready_for_our_stream(nb::handle object) {
  if (!nb::hasattr(object, "__dlpack_device__")) return nb::borrow(object);
  const Ints place = to_ints(object.attr("__dlpack_device__")());
  if (place.size() != 2 || place[0] != nb::device::cuda::value) return nb::borrow(object);
  const void* stream = gpu::cuda::context_of(cuda_device(place[1]).driver()).stream();
  return object.attr("__dlpack__")(nb::arg("stream") = reinterpret_cast<uintptr_t>(stream),
                                   nb::arg("max_version") = nb::make_tuple(1, 0));
}

Array copy_from_cuda(const ArrayType& type, const void* data, const Ints& strides, int ordinal) {
  auto dense = static_cast<int64_t>(itemsize(type.dtype));
  for (size_t axis = strides.size(); axis-- > 0; dense *= type.shape[axis].value()) {
    if (strides[axis] == dense || type.shape[axis] == 1 || type.shape.contains(0)) continue;
    throw ValueError(
        fmt::format("a tensor on CUDA must be row-major, but this {} has the strides {}, in bytes", type, strides),
        {.hint = "make it contiguous first"});
  }
  gpu::Gpu& device = cuda_device(ordinal);
  const Array x = sharded_array(type, Shards(type, device.device(), {copy_on(device, data, type.nbytes())}));
  return cast(x, {canonical_dtype(type.dtype)});
}

}  // namespace lisse::python
