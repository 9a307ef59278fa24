#include "compiler/plan/overlap.h"

#include <algorithm>
#include <deque>

#include "compiler/partition/exchange.h"
#include "runtime/devices.h"

namespace lisse {
namespace {

// Work that starts early, and an exchange that ends late, both hold memory. These bound how much.
constexpr size_t kLookAhead = 12;
constexpr size_t kMostUnfinished = 4;
constexpr size_t kMostUnfinishedToStartEarly = 1;

bool is_exchange(const Launch& launch) {
  const auto* host = std::get_if<HostLaunch>(&launch.work);
  return host != nullptr && partitioner::names_exchange(host->name);
}

bool share_any(const std::vector<TensorId>& a, const std::vector<TensorId>& b) {
  return std::find_first_of(a.begin(), a.end(), b.begin(), b.end()) != a.end();
}

class Scheduler {
 public:
  explicit Scheduler(Program& program) : order_(program.launches) {
    Mask is_written(program.tensors.size());
    for (size_t id = 0; id < is_written.size(); ++id) {
      is_written[id] = id < program.arguments || !program.tensors[id].constant.is_null();
    }
    for (Launch& launch : std::exchange(program.launches, {})) {
      std::vector<TensorId> written;
      for (const TensorId id : launch.arrays) {
        if (!is_written[id]) written.push_back(id);
        is_written[id] = true;
      }
      if (const auto* loops = std::get_if<LoopLaunch>(&launch.work)) {
        for (const Store& store : loops->kernel.stores) written.push_back(launch.arrays[store.buffer]);
      }
      waiting_.push_back({std::move(launch), std::move(written)});
    }
  }

  void run() {
    while (!waiting_.empty()) {
      size_t next = 0;
      const size_t window = std::min(waiting_.size(), kLookAhead);
      while (next < window && !can_run(next)) ++next;
      if (next == window) {
        finish(std::find_if(unfinished_.begin(), unfinished_.end(),
                            [&](const Task& exchange) { return conflict(exchange, waiting_[0]); }));
        continue;
      }
      Task task = std::move(waiting_[next]);
      waiting_.erase(waiting_.begin() + static_cast<int64_t>(next));
      if (is_exchange(task.launch)) {
        if (unfinished_.size() == kMostUnfinished) finish(unfinished_.begin());
        unfinished_.push_back(task);
      }
      order_.push_back(std::move(task.launch));
    }
    while (!unfinished_.empty()) finish(unfinished_.begin());
  }

 private:
  struct Task {
    Launch launch;
    std::vector<TensorId> written;
  };

  static bool conflict(const Task& a, const Task& b) {
    return share_any(a.written, b.launch.arrays) || share_any(b.written, a.launch.arrays);
  }

  bool can_run(size_t place) const {
    const Task& task = waiting_[place];
    const auto conflicts = [&](const Task& other) { return conflict(other, task); };
    if (std::any_of(unfinished_.begin(), unfinished_.end(), conflicts)) return false;
    if (place == 0) return true;
    // Any other host launch may have an effect, which must keep its place.
    const bool may_move = is_exchange(task.launch) ? unfinished_.size() <= kMostUnfinishedToStartEarly
                                                   : !std::holds_alternative<HostLaunch>(task.launch.work);
    return may_move && std::none_of(waiting_.begin(), waiting_.begin() + static_cast<int64_t>(place), conflicts);
  }

  void finish(const std::deque<Task>::iterator& exchange) {
    auto& host = std::get<HostLaunch>(exchange->launch.work);
    host.name += "_done";
    StepDescription& description = exchange->launch.description;
    description.kind = host.name;
    description.operations.clear();
    description.bytes = 0;
    host.routine = [](std::byte* const* data) { this_device().finish(data[1]); };
    order_.push_back(std::move(exchange->launch));
    unfinished_.erase(exchange);
  }

  std::vector<Launch>& order_;
  std::deque<Task> waiting_, unfinished_;
};

}  // namespace

Program overlap_exchanges(Program program) {
  if (std::any_of(program.launches.begin(), program.launches.end(), is_exchange)) Scheduler(program).run();
  return program;
}

}  // namespace lisse
