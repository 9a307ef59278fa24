// Index checks that the host doesn't wait for. A failure is noted on the device, and thrown when a result is read.
#pragma once

#include <atomic>

#include "runtime/gpu/driver.h"
#include "runtime/gpu/memory.h"

namespace lisse::gpu {

// The host routines of a program's checks. Each takes a bool and the number to report, and throws.
using Checks = std::vector<Routine>;

// The outcome of the checks of one run.
class Verdict {
 public:
  Verdict(Gpu& gpu, std::shared_ptr<const Checks> checks);

  // Two int64, at first zeros: one more than the number of the first check that failed, and what it reports.
  std::byte* address() const { return note_.data(); }
  // Waits for all that is queued, and throws the error of a check that has failed so far.
  void require_none_failed() const;
  // The same, for a run that has been queued in full, so that the answer can be kept.
  void require_passed() const;
  bool has_passed() const { return has_passed_; }

 private:
  Gpu* gpu_;
  std::shared_ptr<const Checks> checks_;
  Buffer note_;
  mutable std::atomic<bool> has_passed_{false};
};

void require_passed(const Verdicts& verdicts);
// Those of the buffers that aren't known to have passed, oldest first. If there are very many, it waits for them.
Verdicts open_verdicts(Span<Buffer> buffers);

}  // namespace lisse::gpu
