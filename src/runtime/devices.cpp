#include "runtime/devices.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "base/context.h"
#include "base/error.h"
#include "base/format.h"
#include "base/worker.h"
#include "lisse/processes.h"
#include "runtime/gpu/backends.h"
#include "runtime/gpu/network.h"
#include "runtime/job/courier.h"
#include "runtime/job/job.h"
#include "runtime/job/network.h"
#include "runtime/spare_threads.h"

namespace lisse {
namespace {

constexpr int64_t kMostCpuDevices = 1024;
constexpr std::chrono::milliseconds kPollInterval{50};
constexpr const char* kMoreDevices = "ask for more with config.update(\"jax_num_cpu_devices\", n)";

std::atomic<int64_t> cpu_devices{0};  // 0 until it is first needed
std::atomic<bool> are_numbered{false};
thread_local Communicator* own_communicator = nullptr;

// Programs written for JAX often ask for devices in one of these two ways.
int64_t count_from_environment() {
  constexpr std::string_view kFlag = "--xla_force_host_platform_device_count=";
  const auto variable = [](const char* name) -> std::string_view {
    const char* text = std::getenv(name);
    return text != nullptr ? text : "";
  };
  std::string_view text = variable("JAX_NUM_CPU_DEVICES");
  if (text.empty()) {
    text = variable("XLA_FLAGS");
    if (text.rfind(kFlag) == std::string_view::npos) return 1;
    text.remove_prefix(text.rfind(kFlag) + kFlag.size());
    text = text.substr(0, text.find_first_of(" \t\n"));
  }
  int64_t count = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
  if (end != text.data() + text.size() || count < 1 || count > kMostCpuDevices) {
    throw ValueError(
        fmt::format("JAX_NUM_CPU_DEVICES or XLA_FLAGS asks for \"{}\" devices, but there can be from 1 to {}", text,
                    kMostCpuDevices));
  }
  return count;
}

// Each process has as many, and they are numbered process by process.
int64_t devices_of_each() {
  if (!are_numbered && process_count() > 1) are_numbered = true;
  return config::num_cpu_devices();
}

std::vector<Device> run_of_devices(int64_t first, int64_t count) {
  std::vector<Device> all(count);
  for (int64_t i = 0; i < count; ++i) all[i].id = first + i;
  return all;
}

// One call of run_on_devices.
class Run {
 public:
  Run(Mesh mesh, const std::function<void(int64_t)>& task, std::unique_ptr<Network> network)
      : task_(task), network_(std::move(network)), failures_(mesh.size()) {}

  void run(const Ints& positions) {
    attempt(positions[0], [&] {
      for (const int64_t position : Span(positions).from(1)) start_worker(position);
      work(positions[0]);
    });
    for (bool is_over = false; !is_over;) {
      attempt(positions[0], [&] { is_over = await_workers(); });
    }
    network_.reset();
    for (const std::exception_ptr& failure : failures_) {
      if (failure != nullptr) std::rethrow_exception(failure);
    }
  }

 private:
  void attempt(int64_t position, const std::function<void()>& step) {
    try {
      step();
    } catch (const Cancelled&) {
      return;  // the device that failed has the exception to report
    } catch (...) {
      if (failures_[position] == nullptr) failures_[position] = std::current_exception();
      is_stopped_ = true;
      network_->stop();
    }
  }

  void work(int64_t position) {
    // A callback may run another sharded program on this thread.
    struct Restore {
      Communicator* outer;
      ~Restore() { own_communicator = outer; }
    } const restore{std::exchange(own_communicator, &network_->communicator(position))};
    task_(position);
  }

  void start_worker(int64_t position) {
    const std::lock_guard counting(mutex_);
    run_on_spare_thread([this, position] {
      const WorkerScope scope(is_stopped_);
      attempt(position, [&] { work(position); });
      const std::lock_guard lock(mutex_);
      if (--working_ == 0) all_ended_.notify_one();
    });
    ++working_;
  }

  // False if they are still at work after a while.
  bool await_workers() {
    std::unique_lock lock(mutex_);
    if (all_ended_.wait_for(lock, kPollInterval, [&] { return working_ == 0; })) return true;
    lock.unlock();
    poll_interrupt();
    return false;
  }

  const std::function<void(int64_t)>& task_;
  std::unique_ptr<Network> network_;
  std::vector<std::exception_ptr> failures_;  // by position
  std::atomic<bool> is_stopped_{false};
  std::mutex mutex_;
  std::condition_variable all_ended_;
  int64_t working_ = 0;
};

}  // namespace

int64_t config::num_cpu_devices() {
  if (int64_t unknown = 0; cpu_devices == unknown)
    cpu_devices.compare_exchange_strong(unknown, count_from_environment());
  return cpu_devices;
}

void config::set_num_cpu_devices(int64_t count) {
  const int64_t least = std::max<int64_t>(cpu_devices, 1);
  if (count < least || count > kMostCpuDevices) {
    throw ValueError(
        fmt::format("the number of CPU devices must be from {} to {}, but got {}", least, kMostCpuDevices, count),
        {.detail = "it can't shrink, since arrays may live on the devices that there are"});
  }
  if (are_numbered && count != cpu_devices) {
    throw ValueError(fmt::format("each process has {} CPU devices, and that can't change once they are in use", least),
                     {.hint = "in a job of several processes, set jax_num_cpu_devices first"});
  }
  cpu_devices = count;
}

std::vector<Device> devices() {
  if (!gpu::is_default()) return run_of_devices(0, device_count());
  if (process_count() == 1) return local_devices();
  throw ValueError("a mesh can't span the GPUs of several processes",
                   {.hint = "use local_devices(), or unset LISSE_DEVICE"});
}

std::vector<Device> local_devices() { return gpu::is_default() ? gpu::default_devices() : local_cpu_devices(); }
std::vector<Device> local_cpu_devices() {
  return run_of_devices(process_index() * devices_of_each(), devices_of_each());
}

int64_t device_count() { return gpu::is_default() ? std::ssize(devices()) : process_count() * devices_of_each(); }
int64_t local_device_count() { return std::ssize(local_devices()); }

int64_t process_index(Device device) {
  return process_count() == 1 || gpu::is_gpu(device) ? process_index() : device.id / devices_of_each();
}

Mesh make_mesh(const Ints& sizes, const std::vector<std::string>& axis_names) {
  const int64_t needed = Mesh::abstract(sizes, axis_names).size();
  std::vector<Device> first = devices();
  if (needed > std::ssize(first)) {
    throw ValueError(fmt::format("a mesh of shape {} needs {} devices, but there are {}", sizes, needed, first.size()),
                     {.hint = kMoreDevices});
  }
  first.resize(needed);
  return {sizes, axis_names, first};
}

bool is_addressable(Device device) {
  return gpu::is_gpu(device) || (device.id >= 0 && device.id / devices_of_each() == process_index());
}

bool spans_processes(Mesh mesh) {
  const auto is_elsewhere = [&](Device device) { return process_index(device) != process_index(mesh.devices()[0]); };
  return process_count() > 1 && std::ranges::any_of(mesh.devices(), is_elsewhere);
}

Ints addressable_positions(Mesh mesh) {
  if (mesh.is_abstract()) {
    throw ValueError(fmt::format("{} is abstract, so nothing can be stored or run on it", to_string(mesh)),
                     {.hint = "make a mesh of real devices with make_mesh"});
  }
  gpu::require_one_backend(mesh);
  const int64_t known = process_count() * devices_of_each();
  Ints positions;
  for (int64_t position = 0; position < mesh.size(); ++position) {
    const Device device = mesh.devices()[position];
    if (!gpu::is_gpu(device) && (device.id < 0 || device.id >= known)) {
      throw ValueError(fmt::format("there is no device {}, among {}", device.id, known), {.hint = kMoreDevices});
    }
    if (is_addressable(device)) positions.push_back(position);
  }
  return positions;
}

bool is_default_device(Mesh mesh) {
  return !gpu::is_default() && mesh.sizes().empty() && !mesh.is_abstract() && mesh.devices()[0] == local_devices()[0];
}

void run_on_devices(Mesh mesh, const std::function<void(int64_t)>& task, const Purpose* purpose) {
  const Ints positions = addressable_positions(mesh);
  if (positions.empty()) return;
  const auto run = [&](std::unique_ptr<Network> network) {
    const BlockingScope unlocked;
    Run(mesh, task, std::move(network)).run(positions);
  };
  if (purpose == nullptr) return run(gpu::is_gpu(mesh) ? gpu::network(mesh) : shared_memory_network(mesh));
  const job::Courier::Turn turn(job::courier());
  try {
    run(job::network(mesh, *purpose));
  } catch (...) {
    job::courier().give_up();
    throw;
  }
}

Communicator& this_device() {
  ensure(own_communicator != nullptr, "a partitioned program runs on the devices of a mesh");
  return *own_communicator;
}

}  // namespace lisse
