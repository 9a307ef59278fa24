// Timing each kernel against the lines that it came from.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lisse/location.h"

namespace lisse {

struct Timeline;

// All the runs of one kernel. Kernels that do the same work for the same lines, as in a stack of layers, are one.
struct KernelTime {
  std::string kind;        // "loops", "dot_general", "scan", "compile", ...
  std::string operations;  // what is fused into it
  std::string shapes;
  std::vector<Location> lines;
  int64_t calls = 0;
  // Totals. A loop or a branch has only what the kernels inside it don't.
  double seconds = 0, flops = 0, bytes = 0;
  std::string scope{};  // its named scope, and "backward" in the backward pass
};

class Profile {
 public:
  // The longest first.
  const std::vector<KernelTime>& kernels() const { return kernels_; }
  // From the start to the stop.
  double seconds() const;
  // The longest `rows` kernels, with their GFLOP/s and GB/s.
  std::string table(int64_t rows = 30) const;
  // Writes Chrome's JSON trace format, which Perfetto opens, with a track for each thread. It holds the first
  // 200,000 runs of kernels. Throws FileError.
  void trace(const std::string& path) const;

 private:
  friend class Profiler;
  explicit Profile(std::shared_ptr<const Timeline> timeline);

  std::shared_ptr<const Timeline> timeline_;
  std::vector<KernelTime> kernels_;
};

inline std::string to_string(const Profile& profile) { return profile.table(); }

// Times what every thread runs from its construction on. Only one may be running at a time.
class Profiler {
 public:
  explicit Profiler(Caller caller = {});
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  // What has run since the start.
  Profile stop();

 private:
  bool is_running_ = true;
};

// Calls `work` once, and times it. Call it beforehand too, to leave compilation out.
Profile profile(const std::function<void()>& work, Caller caller = {});

}  // namespace lisse
