#include "runtime/job/cores.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <tuple>

#include "base/format.h"
#include "runtime/job/job.h"
#include "runtime/machine.h"

namespace lisse::job {
namespace {

// What mpirun passes on from --bind-to, --map-by, --cpu-set, --cpus-per-proc and --rankfile.
constexpr const char* kBindingChoices[] = {"OMPI_MCA_hwloc_base_binding_policy",
                                           "OMPI_MCA_rmaps_base_mapping_policy",
                                           "OMPI_MCA_hwloc_base_cpu_set",
                                           "OMPI_MCA_hwloc_base_cpu_list",
                                           "OMPI_MCA_rmaps_base_cpus_per_proc",
                                           "OMPI_MCA_rmaps_base_cpus_per_rank",
                                           "OMPI_MCA_orte_rankfile",
                                           "OMPI_MCA_rmaps_rank_file_path"};

// mpirun makes each process the leader of a group, which a wrapper script's children stay in. 0 if it isn't known.
pid_t launcher_pid() {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", getpgrp())), line);  // pid (name) state parent ...
  const size_t name_end = line.rfind(')');
  return name_end == std::string::npos ? 0 : static_cast<pid_t>(std::strtol(&line.at(name_end + 4), nullptr, 10));
}

int topology(int cpu, const char* level) {
  int number = 0;
  std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/{}", cpu, level)) >> number;
  return number;
}

// With the threads of a core, and the cores of a socket, side by side.
std::vector<int> in_order_of_place(const cpu_set_t& set) {
  std::vector<std::tuple<int, int, int>> places;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) places.emplace_back(topology(cpu, "physical_package_id"), topology(cpu, "core_id"), cpu);
  }
  std::ranges::sort(places);
  std::vector<int> cpus;
  cpus.reserve(places.size());
  for (const auto& place : places) cpus.push_back(std::get<2>(place));
  return cpus;
}

}  // namespace

void widen_default_binding() {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  if (!is_set("OMPI_MCA_orte_bound_at_launch") || std::ranges::any_of(kBindingChoices, is_set)) return;
  const int64_t rank = number_in("OMPI_COMM_WORLD_LOCAL_RANK"), count = number_in("OMPI_COMM_WORLD_LOCAL_SIZE");
  const pid_t launcher = launcher_pid();
  cpu_set_t set;
  if (rank >= count || launcher == 0 || sched_getaffinity(launcher, sizeof set, &set) != 0) return;
  const std::vector<int> cpus = in_order_of_place(set);
  if (const int64_t each = std::ssize(cpus) / count; each > 0) {
    CPU_ZERO(&set);
    for (int64_t i = rank * each; i < (rank + 1) * each; ++i) CPU_SET(cpus[i], &set);
  }
  std::error_code ignored;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
    sched_setaffinity(std::stoi(thread.path().filename()), sizeof set, &set);
  }
}

Seat own_seat() {
  Seat seat{};
  gethostname(seat.host, sizeof seat.host - 1);
  sched_getaffinity(0, sizeof seat.cpus, &seat.cpus);
  return seat;
}

int fair_thread_count(const Seat& own, const std::vector<Seat>& all) {
  constexpr double kRounding = 1e-6;
  std::vector<Seat> here = all;
  std::erase_if(here, [&](const Seat& seat) { return std::strcmp(seat.host, own.host) != 0; });
  double share = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    const auto runs_there = [&](const Seat& seat) { return CPU_ISSET(cpu, &seat.cpus); };
    if (runs_there(own)) share += 1 / static_cast<double>(std::ranges::count_if(here, runs_there));
  }
  const auto processes = static_cast<double>(here.size());
  if (share == 0) share = usable_cpus() / processes;  // the host has more CPUs than a set holds
  if (const auto quota = read_cgroup_limits().cpus) share = std::min(share, *quota / processes);
  return std::max(1, static_cast<int>(share + kRounding));
}

}  // namespace lisse::job
