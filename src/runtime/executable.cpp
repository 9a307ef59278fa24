#include "runtime/executable.h"

#include <algorithm>
#include <cstring>

#include "base/array_types.h"
#include "base/context.h"
#include "base/stats.h"
#include "runtime/float_mode.h"
#include "runtime/packed_copies.h"
#include "runtime/thread_pool.h"

namespace lisse {
namespace {

// Less than this ends sooner than handing the host language's lock over and taking it back.
constexpr int64_t kWorkWorthUnlocking = 20'000;
// Less than this can't hold a product whose rhs is worth a packed copy.
constexpr int64_t kWorkWorthPacking = 1000;
// A few tens of milliseconds.
constexpr int64_t kWorkWorthInterrupting = 100'000'000;

class HostStep final : public Step {
 public:
  explicit HostStep(std::function<void(std::byte* const*)> routine) : routine_(std::move(routine)) {}
  void run(std::byte* const* data) const override { routine_(data); }

 private:
  std::function<void(std::byte* const*)> routine_;
};

}  // namespace

std::unique_ptr<Step> host_step(std::function<void(std::byte* const*)> routine) {
  return std::make_unique<HostStep>(std::move(routine));
}

std::unique_ptr<Step> copy_step(size_t bytes) {
  return host_step([bytes](std::byte* const* data) {
    constexpr size_t kBytesPerTask = size_t{1} << 18;
    if (data[0] == data[1]) return;
    parallel_for(static_cast<int64_t>((bytes + kBytesPerTask - 1) / kBytesPerTask), [&](int64_t task) {
      const size_t start = task * kBytesPerTask;
      std::memcpy(data[0] + start, data[1] + start, std::min(kBytesPerTask, bytes - start));
    });
  });
}

void Executable::run(Buffers& buffers) const {
  buffers.insert(buffers.end(), constants.begin(), constants.end());
  for (const Result& result : results) {
    const bool reuses = result.donor >= 0 && buffers[result.donor].is_unique();
    if (reuses) buffers[result.donor].detach();
    buffers.push_back(reuses ? Buffer(buffers[result.donor]) : allocate_array(result.type, result.bytes));
  }
  if (instructions.empty()) return;
  if (arena_bytes > 0) buffers.emplace_back(arena_bytes);
  SmallVector<std::byte*, 16> addresses;
  for (const Buffer& buffer : buffers) addresses.push_back(buffer.data());
  addresses.push_back(nullptr);  // the arena, if it is empty

  const BlockingScope unlocked(work >= kWorkWorthUnlocking);
  const FlushSubnormals flushing;
  if (work < kWorkWorthPacking) return run_steps(addresses.data());
  const StableMemory stable(buffers, arguments + constants.size());
  run_steps(addresses.data());
}

void Executable::run_steps(std::byte* const* buffers) const {
  count(&Stats::kernels_launched, kernels);
  SmallVector<std::byte*, 16> data;
  for (const auto& [step, arrays, description] : instructions) {
    data.clear();
    for (const Address& array : arrays) data.push_back(buffers[array.buffer] + array.offset);
    const TimedStep timed(description);
    step->run(data.data());
    if (work >= kWorkWorthInterrupting) poll_interrupt();
  }
}

}  // namespace lisse
