// How much of the machine this process may use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace lisse {

// The CPUs that affinity and the cgroup's quota allow: at least 1.
int usable_cpus();
// RAM and swap, or the cgroup's limit if that is less.
int64_t usable_memory_bytes();

struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<int64_t> memory_bytes;
};

// The tightest limits of this process's cgroups and their ancestors, in version 1 or 2. `root` is put before every
// path that is read.
CgroupLimits read_cgroup_limits(const std::string& root = "");

}  // namespace lisse
