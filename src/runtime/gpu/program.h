// Running a compiled program on a GPU. Its Executable is like any other, but each step only queues its work.
#pragma once

#include <mutex>

#include "runtime/gpu/verdict.h"
#include "runtime/remote_control_steps.h"

namespace lisse::gpu {

class LoadedProgram {
 public:
  // The constants of `executable` are on the device. `never_waits` says that no step needs the host.
  LoadedProgram(Gpu& gpu, Executable executable, Checks checks, bool never_waits);

  const Executable& executable() const { return executable_; }
  // As Executable::run, on buffers of the device. It returns once the work is queued.
  void run(Executable::Buffers& buffers) const;

 private:
  // A run on these addresses, which the driver records if they come again.
  struct Recording {
    std::vector<std::byte*> addresses;
    std::function<void()> replay{};
    int64_t kernels = 0, library_calls = 0;
  };
  std::shared_ptr<const Recording> recording_for(const std::vector<std::byte*>& addresses) const;

  Gpu* gpu_;
  Executable executable_;
  std::shared_ptr<const Checks> checks_;
  mutable std::atomic<bool> is_recordable_;
  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<const Recording>> recordings_;  // the latest last
};

// In place of an array of a step: where the run notes a check that fails. See Verdict::address.
inline constexpr int kVerdictArray = -1;

struct KernelCall {
  void* const* kernel = nullptr;
  int64_t blocks = 0;
  std::vector<int> arrays;  // among the step's
  std::string numbers;
  Buffer numbers_in_memory{};  // a further array, if they are too many to be an argument
};

// The routines below run only inside LoadedProgram::run.

Routine kernel_routine(std::vector<KernelCall> calls);
Routine library_routine(Routine call);
// From array 1 to array 0.
Routine copy_routine(size_t bytes);
// Brings the operands to the host, and takes the results back. `bytes` has the size of each array.
Routine staged_routine(Routine on_host, std::vector<size_t> bytes, size_t operands);
// How branches and loops reach the device's memory.
const RemoteMemory& memory_of_run();

// Under a profile it waits for the device, so that the time is the work's.
std::unique_ptr<Step> device_step(Routine routine);

}  // namespace lisse::gpu
