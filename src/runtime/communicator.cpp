// Exchanges between threads of one process. When the last member of a group has started one, its work falls into one
// task for each member. A spare thread takes these tasks while the devices compute, and a device that has to wait takes
// them too.
#include "runtime/communicator.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>

#include "base/context.h"
#include "base/layout.h"
#include "base/worker.h"
#include "runtime/ordered_sum.h"
#include "runtime/spare_threads.h"

namespace lisse {
namespace {

// Moving less than this takes no longer than waking a thread to do it.
constexpr size_t kBytesWorthAThread = size_t{1} << 15;
constexpr std::chrono::milliseconds kPollInterval{50};

// One exchange of one group. The addresses are in order of rank.
struct Meeting {
  Exchange exchange;
  std::vector<const std::byte*> inputs;
  std::vector<std::byte*> outputs;
  size_t arrived = 0, claimed = 0, finished = 0;

  size_t members() const { return inputs.size(); }
};

void sum_piece(const Meeting& meeting, size_t rank) {
  const Exchange& exchange = meeting.exchange;
  const size_t start = piece_start(exchange.dtype, exchange.bytes, rank, meeting.members());
  const size_t end = piece_start(exchange.dtype, exchange.bytes, rank + 1, meeting.members());
  std::vector<const std::byte*> terms = meeting.inputs;
  for (const std::byte*& term : terms) term += start;
  std::vector<std::byte*> targets{meeting.outputs[rank]};
  if (exchange.kind == ExchangeKind::kAllReduce) {
    targets = meeting.outputs;
    for (std::byte*& target : targets) target += start;
  }
  sum_in_order(exchange.dtype, terms, end - start, targets);
}

void run_task(const Meeting& meeting, size_t rank) {
  const Exchange& exchange = meeting.exchange;
  std::byte* output = meeting.outputs[rank];
  if (exchange.kind == ExchangeKind::kAllReduce || exchange.kind == ExchangeKind::kReduceScatter) {
    sum_piece(meeting, rank);
  } else if (exchange.kind != ExchangeKind::kPermute) {
    const bool is_whole = exchange.kind == ExchangeKind::kAllGather;
    const size_t bytes = is_whole ? exchange.bytes : exchange.bytes / meeting.members();
    for (size_t i = 0; i < meeting.members(); ++i) {
      std::memcpy(output + i * bytes, meeting.inputs[i] + (is_whole ? 0 : rank * bytes), bytes);
    }
  } else if (exchange.sources[rank] >= 0) {
    std::memcpy(output, meeting.inputs[exchange.sources[rank]], exchange.bytes);
  } else {
    std::memset(output, 0, exchange.bytes);
  }
}

class SharedMemoryNetwork final : public Network {
 public:
  explicit SharedMemoryNetwork(Mesh mesh) : mesh_(mesh) {
    for (int64_t position = 0; position < mesh.size(); ++position) ends_.emplace_back(*this, position);
  }

  ~SharedMemoryNetwork() override {
    std::unique_lock lock(mutex_);
    is_stopped_ = true;
    changed_.wait(lock, [&] { return !has_courier_; });
  }

  Communicator& communicator(int64_t position) override { return ends_[position]; }

  void stop() override {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
    changed_.notify_all();
  }

 private:
  using MeetingPtr = std::shared_ptr<Meeting>;
  using Lock = std::unique_lock<std::mutex>;

  class End final : public Communicator {
   public:
    End(SharedMemoryNetwork& network, int64_t position) : network_(network), position_(position) {}
    int64_t position() const override { return position_; }
    void start(const Exchange& exchange, const std::byte* input, std::byte* output) override {
      unfinished_[output] = network_.join(position_, started_++, exchange, input, output);
    }
    void finish(const std::byte* output) override { network_.await(*unfinished_.extract(output).mapped()); }

   private:
    SharedMemoryNetwork& network_;
    int64_t position_, started_ = 0;
    std::map<const std::byte*, MeetingPtr> unfinished_;
  };

  MeetingPtr join(int64_t position, int64_t number, const Exchange& exchange, const std::byte* in, std::byte* out) {
    const auto members = static_cast<size_t>(span_of(mesh_, exchange.axes));
    const int64_t rank = rank_along(mesh_, exchange.axes, position);
    const std::pair key(number, position_with_rank(mesh_, exchange.axes, 0, position));
    Lock lock(mutex_);
    if (is_stopped_) throw Cancelled();
    MeetingPtr& slot = gathering_[key];
    if (slot == nullptr) {
      slot = std::make_shared<Meeting>(
          Meeting{exchange, std::vector<const std::byte*>(members), std::vector<std::byte*>(members)});
    }
    MeetingPtr meeting = slot;
    meeting->inputs[rank] = in;
    meeting->outputs[rank] = out;
    if (++meeting->arrived < members) return meeting;
    gathering_.erase(key);
    if (exchange.bytes < kBytesWorthAThread) {
      work_on(*meeting, lock);
      return meeting;
    }
    ready_.push_back(meeting);
    if (!has_courier_) run_on_spare_thread([this] { deliver(); });
    has_courier_ = true;
    changed_.notify_all();
    return meeting;
  }

  // Takes the tasks that nobody has, if everyone has arrived.
  void work_on(Meeting& meeting, Lock& lock) {
    while (meeting.arrived == meeting.members() && meeting.claimed < meeting.members() && !is_stopped_) {
      const size_t rank = meeting.claimed++;
      lock.unlock();
      run_task(meeting, rank);
      lock.lock();
      if (++meeting.finished == meeting.members()) changed_.notify_all();
    }
  }

  void deliver() {
    Lock lock(mutex_);
    for (; !ready_.empty(); ready_.pop_front()) work_on(*ready_.front(), lock);
    has_courier_ = false;
    changed_.notify_all();
  }

  void await(Meeting& meeting) {
    Lock lock(mutex_);
    while (true) {
      work_on(meeting, lock);
      if (meeting.finished == meeting.members()) return;
      if (is_stopped_) throw Cancelled();
      if (changed_.wait_for(lock, kPollInterval) == std::cv_status::no_timeout) continue;
      lock.unlock();
      poll_interrupt();
      lock.lock();
    }
  }

  Mesh mesh_;
  std::deque<End> ends_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::pair<int64_t, int64_t>, MeetingPtr> gathering_;  // by number, and by the group's first position
  std::deque<MeetingPtr> ready_;
  bool has_courier_ = false, is_stopped_ = false;
};

}  // namespace

const char* name_of(ExchangeKind kind) {
  constexpr const char* kNames[] = {"all_reduce", "all_gather", "reduce_scatter", "all_to_all", "permute"};
  return kNames[static_cast<size_t>(kind)];
}

std::unique_ptr<Network> shared_memory_network(Mesh mesh) { return std::make_unique<SharedMemoryNetwork>(mesh); }

}  // namespace lisse
