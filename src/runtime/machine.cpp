#include "runtime/machine.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <string_view>
#include <vector>

namespace lisse {
namespace {

using Words = std::vector<std::string_view>;

// Empty if the file can't be read.
std::string read_text(const std::string& path) {
  std::string text;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return text;
  std::array<char, 4096> block{};
  for (ssize_t count = 0; (count = read(file, block.data(), block.size())) > 0;) text.append(block.data(), count);
  close(file);
  return text;
}

Words split(std::string_view text, char separator) {
  Words words;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos; text.remove_prefix(end + 1)) {
    words.push_back(text.substr(0, end));
  }
  words.push_back(text);
  return words;
}

bool lists(std::string_view comma_separated, std::string_view word) {
  const Words words = split(comma_separated, ',');
  return std::find(words.begin(), words.end(), word) != words.end();
}

// "No limit" is written as "max" or as -1.
std::optional<int64_t> positive_number(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number > 0 ? std::optional(number) : std::nullopt;
}

template <class T>
void tighten(std::optional<T>& limit, std::optional<T> other) {
  if (other && (!limit || *other < *limit)) limit = other;
}

std::optional<double> cpu_share(std::string_view quota_text, std::string_view period_text) {
  const auto quota = positive_number(quota_text), period = positive_number(period_text);
  if (!quota || !period) return std::nullopt;
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

// The path of this process's cgroup in the version 1 hierarchy of `controller`, or in version 2 if that is empty.
std::optional<std::string_view> cgroup_path(std::string_view memberships, std::string_view controller) {
  for (const std::string_view line : split(memberships, '\n')) {
    const Words fields = split(line, ':');  // number:controllers:path, and the path may hold colons
    if (fields.size() >= 3 && lists(fields[1], controller)) return line.substr(fields[0].size() + fields[1].size() + 2);
  }
  return std::nullopt;
}

// The folders of that cgroup and of those of its ancestors that are mounted.
std::vector<std::string> cgroup_folders(const std::string& root, std::string_view memberships, std::string_view mounts,
                                        std::string_view controller) {
  std::vector<std::string> folders;
  const auto path = cgroup_path(memberships, controller);
  if (!path) return folders;
  for (const std::string_view line : split(mounts, '\n')) {
    const Words fields = split(line, ' ');  // id parent device subtree mount-point ... - type source options
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    if (controller.empty() ? type != "cgroup2" : (type != "cgroup" || !lists(fields.back(), controller))) continue;
    // A container sees only its own subtree of the hierarchy.
    const std::string_view subtree = fields[3] == "/" ? "" : fields[3];
    if (!path->starts_with(subtree)) continue;
    folders.push_back(root + std::string(fields[4]));
    for (const std::string_view step : split(path->substr(subtree.size()), '/')) {
      if (!step.empty()) folders.push_back(folders.back() + "/" + std::string(step));
    }
  }
  return folders;
}

}  // namespace

CgroupLimits read_cgroup_limits(const std::string& root) {
  const std::string memberships = read_text(root + "/proc/self/cgroup");
  const std::string mounts = read_text(root + "/proc/self/mountinfo");
  CgroupLimits limits;
  for (const std::string& folder : cgroup_folders(root, memberships, mounts, "")) {
    const std::string quota_and_period = read_text(folder + "/cpu.max");
    const Words words = split(quota_and_period, ' ');
    if (words.size() == 2) tighten(limits.cpus, cpu_share(words[0], words[1]));
    tighten(limits.memory_bytes, positive_number(read_text(folder + "/memory.max")));
  }
  for (const std::string& folder : cgroup_folders(root, memberships, mounts, "cpu")) {
    tighten(limits.cpus, cpu_share(read_text(folder + "/cpu.cfs_quota_us"), read_text(folder + "/cpu.cfs_period_us")));
  }
  for (const std::string& folder : cgroup_folders(root, memberships, mounts, "memory")) {
    tighten(limits.memory_bytes, positive_number(read_text(folder + "/memory.limit_in_bytes")));
  }
  return limits;
}

int usable_cpus() {
  std::array<cpu_set_t, 8> allowed{};  // one set holds only 1024 CPUs
  const bool has_affinity = sched_getaffinity(0, sizeof allowed, allowed.data()) == 0;
  double cpus = has_affinity ? CPU_COUNT_S(sizeof allowed, allowed.data()) : get_nprocs();
  if (const auto quota = read_cgroup_limits().cpus) cpus = std::min(cpus, std::ceil(*quota));
  return std::max(1, static_cast<int>(cpus));
}

int64_t usable_memory_bytes() {
  int64_t bytes = std::numeric_limits<int64_t>::max();
  struct sysinfo machine{};
  if (sysinfo(&machine) == 0) bytes = static_cast<int64_t>((machine.totalram + machine.totalswap) * machine.mem_unit);
  return std::min(bytes, read_cgroup_limits().memory_bytes.value_or(bytes));
}

}  // namespace lisse
