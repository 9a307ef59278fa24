// The steps of control_steps.h, for arrays that the host can't touch, as on a GPU.
#pragma once

#include "runtime/control_steps.h"

namespace lisse {

class RemoteMemory {
 public:
  virtual ~RemoteMemory() = default;
  virtual void copy(std::byte* to, const std::byte* from, size_t bytes) const = 0;
  // Into host memory.
  virtual void read(std::byte* to, const std::byte* from, size_t bytes) const = 0;
  // Host memory that stands in for a table of addresses at `key`, until the run ends.
  virtual std::byte** table(const std::byte* key, size_t slots) const = 0;
};

// A null `remote` is the host's own memory.
ControlStep cond_step_in(const RemoteMemory* remote, const std::vector<ExecutablePtr>& branches, DType index);
ControlStep while_step_in(const RemoteMemory* remote, const ExecutablePtr& test, const ExecutablePtr& body);
ControlStep scan_step_in(const RemoteMemory* remote, const ExecutablePtr& body, const ScanLayout& layout);

}  // namespace lisse
