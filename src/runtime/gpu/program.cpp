#include "runtime/gpu/program.h"

#include <algorithm>
#include <unordered_map>

#include "base/array_types.h"
#include "base/context.h"
#include "base/stats.h"
#include "runtime/float_mode.h"
#include "runtime/gpu/gpu.h"

namespace lisse::gpu {
namespace {

// With fewer steps than this, a program is queued sooner than the host language's lock is handed over, and gains little
// from being recorded.
constexpr size_t kManySteps = 8;
// The addresses of a repeated step come round after a few calls, since freed blocks are reused.
constexpr size_t kMostRecordings = 8;

bool is_long(const Executable& executable) {
  return executable.instructions.size() >= kManySteps || executable.work > 0;
}

// One call of a program, as its steps see it.
class Run {
 public:
  Run(Gpu& gpu, Verdicts earlier, const Verdict* own)
      : gpu(gpu), earlier(std::move(earlier)), own(own), outer_(std::exchange(current, this)) {}
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() {
    current = outer_;
    gpu.count(&DeviceStats::kernels_launched, kernels);
    gpu.count(&DeviceStats::library_calls, library_calls);
    count(&Stats::kernels_launched, kernels + library_calls);
  }

  // The host must not act on what follows from a bad index.
  void require_sound() const {
    require_passed(earlier);
    if (own != nullptr) own->require_none_failed();
  }

  static inline thread_local Run* current = nullptr;

  Gpu& gpu;
  const Verdicts earlier;
  const Verdict* const own;
  int64_t kernels = 0, library_calls = 0;
  std::unordered_map<const std::byte*, std::vector<std::byte*>> tables;

 private:
  Run* outer_;  // a callback may run another program
};

class MemoryOfRun final : public RemoteMemory {
 public:
  void copy(std::byte* to, const std::byte* from, size_t bytes) const override {
    Run::current->gpu.copy(to, from, bytes);
  }
  void read(std::byte* to, const std::byte* from, size_t bytes) const override {
    Run::current->require_sound();
    Run::current->gpu.download(to, from, bytes);
    poll_interrupt();
  }
  std::byte** table(const std::byte* key, size_t slots) const override {
    std::vector<std::byte*>& table = Run::current->tables[key];
    table.resize(std::max(table.size(), slots));
    return table.data();
  }
};

Verdicts with_own(const Verdicts& earlier, const std::shared_ptr<const Verdict>& own) {
  if (own == nullptr) return earlier;
  std::vector<std::shared_ptr<const Verdict>> all;
  if (earlier != nullptr) all = *earlier;
  all.push_back(own);
  return std::make_shared<const decltype(all)>(std::move(all));
}

}  // namespace

LoadedProgram::LoadedProgram(Gpu& gpu, Executable executable, Checks checks, bool never_waits)
    : gpu_(&gpu),
      executable_(std::move(executable)),
      checks_(std::make_shared<const Checks>(std::move(checks))),
      is_recordable_(never_waits && is_long(executable_)) {}

void LoadedProgram::run(Executable::Buffers& buffers) const {
  const Verdicts earlier = open_verdicts(buffers);
  const auto own = checks_->empty() ? nullptr : std::make_shared<const Verdict>(*gpu_, checks_);
  const Verdicts verdicts = with_own(earlier, own);

  buffers.insert(buffers.end(), executable_.constants.begin(), executable_.constants.end());
  for (const Executable::Result& result : executable_.results) {
    std::optional<Buffer> donated = result.donor >= 0 ? take_over(buffers[result.donor], verdicts) : std::nullopt;
    buffers.push_back(donated ? std::move(*donated) : allocate(*gpu_, result.bytes, verdicts));
  }
  if (executable_.instructions.empty()) return;
  const Buffer arena = executable_.arena_bytes > 0 ? allocate(*gpu_, executable_.arena_bytes) : Buffer();
  std::vector<std::byte*> addresses;
  addresses.reserve(buffers.size() + 2);
  for (const Buffer& buffer : buffers) addresses.push_back(buffer.data());
  addresses.push_back(arena.is_null() ? nullptr : arena.data());
  addresses.push_back(own == nullptr ? nullptr : own->address());  // no step looks here, but a recording depends on it

  const BlockingScope unlocked(is_long(executable_));
  Run run(*gpu_, earlier, own.get());
  if (const std::shared_ptr<const Recording> recording = recording_for(addresses)) {
    recording->replay();
    run.kernels = recording->kernels;
    run.library_calls = recording->library_calls;
    gpu_->count(&DeviceStats::graphs_launched);
  } else {
    executable_.run_steps(addresses.data());
  }
  gpu_->driver().flush();
  // With no new result to carry the verdict, nobody would ever hear of it.
  if (own != nullptr && executable_.results.empty()) require_passed(verdicts);
}

std::shared_ptr<const LoadedProgram::Recording> LoadedProgram::recording_for(
    const std::vector<std::byte*>& addresses) const {
  if (!is_recordable_ || is_profiling()) return nullptr;
  const std::lock_guard lock(mutex_);
  const auto seen = std::find_if(recordings_.begin(), recordings_.end(),
                                 [&](const auto& known) { return known->addresses == addresses; });
  if (seen == recordings_.end()) {
    if (recordings_.size() == kMostRecordings) recordings_.erase(recordings_.begin());
    recordings_.push_back(std::make_shared<const Recording>(Recording{addresses}));
    return nullptr;
  }
  std::rotate(seen, seen + 1, recordings_.end());
  if (recordings_.back()->replay) return recordings_.back();

  Recording made{addresses};
  made.replay = gpu_->driver().record([&] { executable_.run_steps(addresses.data()); });
  made.kernels = std::exchange(Run::current->kernels, 0);
  made.library_calls = std::exchange(Run::current->library_calls, 0);
  is_recordable_ = static_cast<bool>(made.replay);
  if (!made.replay) return nullptr;
  return recordings_.back() = std::make_shared<const Recording>(std::move(made));
}

Routine kernel_routine(std::vector<KernelCall> calls) {
  return [calls = std::move(calls)](std::byte* const* data) {
    Run& run = *Run::current;
    for (const KernelCall& call : calls) {
      SmallVector<std::byte*, 16> arrays;
      for (const int array : call.arrays) arrays.push_back(array == kVerdictArray ? run.own->address() : data[array]);
      if (!call.numbers_in_memory.is_null()) arrays.push_back(call.numbers_in_memory.data());
      run.gpu.driver().launch(*call.kernel, call.blocks, arrays, call.numbers);
      ++run.kernels;
    }
  };
}

Routine library_routine(Routine call) {
  return [call = std::move(call)](std::byte* const* data) {
    call(data);
    ++Run::current->library_calls;
  };
}

Routine copy_routine(size_t bytes) {
  return [bytes](std::byte* const* data) { Run::current->gpu.copy(data[0], data[1], bytes); };
}

Routine staged_routine(Routine on_host, std::vector<size_t> bytes, size_t operands) {
  return [on_host = std::move(on_host), bytes = std::move(bytes), operands](std::byte* const* data) {
    Gpu& gpu = Run::current->gpu;
    const BlockingScope unlocked;
    Run::current->require_sound();
    std::vector<Buffer> copies;
    std::vector<std::byte*> addresses;
    addresses.reserve(bytes.size());
    for (const size_t size : bytes) addresses.push_back(copies.emplace_back(size).data());
    for (size_t i = 0; i < operands; ++i) gpu.download(addresses[i], data[i], bytes[i]);
    {
      const FlushSubnormals flushing;
      on_host(addresses.data());
    }
    for (size_t i = operands; i < bytes.size(); ++i) gpu.upload(data[i], addresses[i], bytes[i]);
    gpu.count(&DeviceStats::host_steps);
  };
}

const RemoteMemory& memory_of_run() {
  static const MemoryOfRun memory;
  return memory;
}

std::unique_ptr<Step> device_step(Routine routine) {
  return host_step([routine = std::move(routine)](std::byte* const* data) {
    routine(data);
    if (is_profiling()) Run::current->gpu.wait();
  });
}

}  // namespace lisse::gpu
