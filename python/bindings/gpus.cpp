// Back ends and their devices. A device is its id here; lisse._sharding.mesh gives it a class.
#include "lisse/gpus.h"

#include "bind.h"

namespace lisse::python {
namespace {

nb::list ids_of(const std::vector<Device>& devices) {
  nb::list ids;
  for (const Device device : devices) ids.append(device.id);
  return ids;
}

nb::list list_backends() {
  nb::list all;
  for (const auto& [name, devices, problem] : backends())
    all.append(nb::make_tuple(name.c_str(), ids_of(devices), problem.c_str()));
  return all;
}

nb::tuple describe_gpu(int64_t id) {
  const DeviceInfo info = device_info({id});
  return nb::make_tuple(info.backend.c_str(), info.number, info.kind.c_str(), info.is_cpu, info.memory_bytes);
}

nb::tuple stats_of(int64_t id) {
  const DeviceStats counts = device_stats({id});
  return nb::make_tuple(counts.kernels_launched, counts.library_calls, counts.graphs_launched, counts.host_steps,
                        counts.bytes_uploaded, counts.bytes_downloaded, counts.bytes_in_use, counts.peak_bytes_in_use);
}

const Registration gpus_names("gpus", [](Scope& m) {
  m.def("backends", "() -> list[tuple[str, list[int], str]]", "The name and devices of each, or why it has none.",
        list_backends);
  m.def("default_backend", "() -> str", "Where arrays that have no sharding are.",
        [] { return nb::str(default_backend().c_str()); });
  m.def("local_devices_of", "(backend: str) -> list[int]", "Raises ValueError if there are none.",
        [](const std::string& backend) { return ids_of(local_devices_of(backend)); });
  m.def("describe", "(device: int) -> tuple[str, int, str, bool, int]",
        "Its back end, its number there, its kind, whether it is a CPU, and its bytes of memory.", describe_gpu);
  m.def("stats", "(device: int) -> tuple[int, ...]", "The fields of lisse.DeviceStats.", stats_of);
});

}  // namespace
}  // namespace lisse::python
