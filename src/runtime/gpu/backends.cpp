#include "runtime/gpu/backends.h"

#include <glob.h>

#include <charconv>

#include "base/format.h"
#include "lisse/processes.h"
#include "runtime/gpu/driver.h"
#include "runtime/gpu/library.h"
#include "runtime/gpu/lifetime.h"
#include "runtime/gpu/settings.h"

namespace lisse {
namespace gpu {
namespace {

constexpr const char* kSeeDevices = "`lisse devices` lists what was found";

// What one back end's driver found.
struct Search {
  Search(const char* name, int64_t first_id, std::vector<FoundDevice> (*find)()) : backend{name, {}, {}} {
    try {
      found = find();
      note_loaded_driver();
    } catch (const Missing& missing) {
      backend.problem = missing.reason;
    }
    for (int64_t number = 0; number < std::ssize(found); ++number) backend.devices.push_back({first_id + number});
  }

  std::vector<Device> without_cpus() const {
    std::vector<Device> devices = backend.devices;
    std::erase_if(devices, [&](Device device) { return found[device.id % kFirstId].properties.is_cpu; });
    return devices;
  }

  Backend backend;
  std::vector<FoundDevice> found;
};

// Never destroyed, since other threads may compute while the process exits.
const Search& cuda() {
  static const Search& search = *new Search("cuda", kFirstId, find_cuda_devices);
  return search;
}
const Search& opencl() {
  static const Search& search = *new Search("opencl", 2 * kFirstId, find_opencl_devices);
  return search;
}
const Search& search_for(Device device) { return device.id < 2 * kFirstId ? cuda() : opencl(); }

// Asking OpenCL loads all its drivers, and one for the CPU starts threads. A machine with no GPU is spared that.
bool may_have_gpu() {
  glob_t files{};
  const bool is_found = glob("/dev/{dri/renderD*,nvidiactl,kfd,dxg,mali*}", GLOB_BRACE, nullptr, &files) == 0;
  globfree(&files);
  return is_found;
}

std::vector<Device> real_gpus() { return cuda().found.empty() ? opencl().without_cpus() : cuda().backend.devices; }

std::vector<Device> choose_default() {
  const std::string wish = environment("LISSE_DEVICE");
  if (wish.empty()) {
    if (environment("JAX_PLATFORMS") == "cpu" || (cuda().found.empty() && !may_have_gpu())) return {};
    // The processes of a job exchange data only between their CPUs.
    const std::vector<Device> found = real_gpus();
    return found.empty() || process_count() > 1 ? std::vector<Device>() : found;
  }
  if (wish == "cpu") return {};
  const size_t colon = wish.find(':');
  const std::string name = wish.substr(0, colon);
  const char* end = wish.data() + wish.size();
  size_t number = 0;
  const auto is_number = [&](const char* begin) {
    const auto [stop, failure] = std::from_chars(begin, end, number);
    return stop == end && failure == std::errc();
  };
  if ((name != "cuda" && name != "opencl" && name != "gpu") ||
      (colon != std::string::npos && !is_number(&wish[colon + 1]))) {
    throw ValueError(
        fmt::format("LISSE_DEVICE is \"{}\", but must be cpu, gpu, cuda or opencl, or such as cuda:1", wish));
  }
  std::vector<Device> all = local_devices_of(name);
  if (colon == std::string::npos)
    return name == "opencl" && !opencl().without_cpus().empty() ? opencl().without_cpus() : all;
  if (number >= all.size()) {
    throw ValueError(fmt::format("LISSE_DEVICE is \"{}\", but {} has {} device(s)", wish, name, all.size()),
                     {.hint = kSeeDevices});
  }
  return {all[number]};
}

}  // namespace

const std::vector<Device>& default_devices() {
  static const std::vector<Device>& devices = *new std::vector<Device>(choose_default());
  return devices;
}

const FoundDevice& found_device(Device device) {
  const Search& search = search_for(device);
  if (device.id >= 3 * kFirstId || device.id % kFirstId >= std::ssize(search.found))
    throw ValueError(fmt::format("there is no device {}", device.id), {.hint = kSeeDevices});
  return search.found[device.id % kFirstId];
}

void require_one_backend(Mesh mesh) {
  const Device first = mesh.devices()[0];
  for (const Device device : mesh.devices()) {
    if (is_gpu(device)) found_device(device);
    if (device.id / kFirstId != first.id / kFirstId)
      throw ValueError(fmt::format("a mesh can't hold both {} and {}", to_string(first), to_string(device)));
  }
}

}  // namespace gpu

std::vector<Backend> backends() {
  return {{"cpu", local_cpu_devices(), ""}, gpu::cuda().backend, gpu::opencl().backend};
}

std::string default_backend() { return gpu::is_default() ? device_info(gpu::default_devices()[0]).backend : "cpu"; }

std::vector<Device> local_devices_of(std::string_view backend) {
  if (backend == "cpu") return local_cpu_devices();
  if (backend != "gpu" && backend != "cuda" && backend != "opencl")
    throw ValueError(fmt::format("there is no back end \"{}\": they are cpu, gpu, cuda and opencl", backend));
  const auto& search = backend == "opencl" ? gpu::opencl() : gpu::cuda();
  std::vector<Device> devices = backend == "gpu" ? gpu::real_gpus() : search.backend.devices;
  if (!devices.empty()) return devices;
  std::string problem = search.backend.problem;
  if (backend == "gpu") {
    problem += "; and " + (gpu::opencl().found.empty() ? gpu::opencl().backend.problem : "OpenCL has only the CPU");
  }
  throw ValueError(fmt::format("the back end {} has no device: {}", backend, problem));
}

DeviceInfo device_info(Device device) {
  if (!gpu::is_gpu(device)) return {"cpu", device.id, "cpu"};
  const gpu::Properties& properties = gpu::found_device(device).properties;
  return {gpu::search_for(device).backend.name, device.id % gpu::kFirstId, properties.name, properties.is_cpu,
          properties.memory_bytes};
}

std::string to_string(Device device) {
  const DeviceInfo info = device_info(device);
  return fmt::format("{}:{}", info.backend, info.number);
}

}  // namespace lisse
