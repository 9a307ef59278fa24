// When all of this process's devices have started an exchange, it becomes one errand.
//
// MPI's own reductions group their terms as they see fit. Here each member is sent the terms of its piece, and adds
// them in order of rank, so a sum has the bits that it has between devices of one process. An all-reduce then hands the
// pieces round, which sends as few bytes as a ring does, in two steps.
#include "runtime/job/network.h"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "base/format.h"
#include "base/hash.h"
#include "base/layout.h"
#include "lisse/processes.h"
#include "runtime/devices.h"
#include "runtime/job/courier.h"
#include "runtime/job/job.h"
#include "runtime/ordered_sum.h"

namespace lisse::job {
namespace {

// Up to this much from all the others, it is quicker for every member to add up everything than to wait twice.
constexpr size_t kMostBytesInOneRound = size_t{1} << 16;

struct Memory {
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
};

// Fills in an errand, from the memory of this process's positions.
class Route {
 public:
  Route(Mesh mesh, const Exchange& exchange, const std::map<int64_t, Memory>& local, Errand& errand)
      : mesh_(mesh), exchange_(exchange), local_(local), errand_(errand), members_(span_of(mesh, exchange.axes)) {}

  void plan() {
    for (const auto& [position, memory] : local_) {
      const int64_t rank = rank_along(mesh_, exchange_.axes, position);
      const bool is_sum = exchange_.kind == ExchangeKind::kAllReduce || exchange_.kind == ExchangeKind::kReduceScatter;
      is_sum ? plan_sum(position, rank, memory) : plan_copies(position, rank, memory);
    }
    errand_.first = in_order(sends_[0], receives_[0]);
    errand_.second = in_order(sends_[1], receives_[1]);
    errand_.between = [dtype = exchange_.dtype, sums = std::move(sums_), copies = std::move(copies_)] {
      for (const auto& [terms, target, bytes] : sums) sum_in_order(dtype, terms, bytes, {&target, 1});
      for (const auto& [source, target, bytes] : copies) {
        source != nullptr ? std::memcpy(target, source, bytes) : std::memset(target, 0, bytes);
      }
    };
  }

 private:
  struct Sum {
    std::vector<const std::byte*> terms;
    std::byte* target;
    size_t bytes;
  };
  struct Copy {
    const std::byte* source;  // null for zeros
    std::byte* target;
    size_t bytes;
  };
  // Both ends order their messages by the positions that they go from and to.
  using Link = std::pair<int64_t, int64_t>;

  static Round in_order(const std::map<Link, Send>& sends, const std::map<Link, Receive>& receives) {
    Round round;
    for (const auto& [link, message] : sends) round.sends.push_back(message);
    for (const auto& [link, message] : receives) round.receives.push_back(message);
    return round;
  }

  int64_t member(int64_t rank, int64_t position) const {
    return position_with_rank(mesh_, exchange_.axes, rank, position);
  }
  const Memory* local(int64_t position) const {
    const auto found = local_.find(position);
    return found == local_.end() ? nullptr : &found->second;
  }
  void send(int round, int64_t from, int64_t to, const std::byte* data, size_t bytes) {
    if (local(to) == nullptr) sends_[round][{from, to}] = {process_index(mesh_.devices()[to]), data, bytes};
  }
  void receive(int round, int64_t from, int64_t to, std::byte* data, size_t bytes) {
    receives_[round][{from, to}] = {process_index(mesh_.devices()[from]), data, bytes};
  }

  void plan_copies(int64_t position, int64_t rank, const Memory& own) {
    const bool is_permute = exchange_.kind == ExchangeKind::kPermute,
               is_cut = exchange_.kind == ExchangeKind::kAllToAll;
    const size_t bytes = is_cut ? exchange_.bytes / members_ : exchange_.bytes;
    if (is_permute && exchange_.sources[rank] < 0) copies_.push_back({nullptr, own.output, bytes});
    for (int64_t i = 0; i < members_; ++i) {
      const int64_t other = member(i, position);
      if (!is_permute || exchange_.sources[i] == rank)
        send(0, position, other, own.input + (is_cut ? i * bytes : 0), bytes);
      if (is_permute && exchange_.sources[rank] != i) continue;
      std::byte* target = own.output + (is_permute ? 0 : i * bytes);
      if (const Memory* near = local(other)) {
        copies_.push_back({near->input + (is_cut ? rank * bytes : 0), target, bytes});
      } else {
        receive(0, other, position, target, bytes);
      }
    }
  }

  void plan_sum(int64_t position, int64_t rank, const Memory& own) {
    const bool is_all = exchange_.kind == ExchangeKind::kAllReduce;
    const bool is_cut = !is_all || exchange_.bytes * (members_ - 1) > kMostBytesInOneRound;
    const auto piece = [&](int64_t i) -> std::pair<size_t, size_t> {
      if (!is_cut) return {0, exchange_.bytes};
      const size_t start = piece_start(exchange_.dtype, exchange_.bytes, i, members_);
      return {start, piece_start(exchange_.dtype, exchange_.bytes, i + 1, members_) - start};
    };
    const auto [start, bytes] = piece(rank);
    Sum sum{{}, own.output + (is_all ? start : 0), bytes};
    bool target_is_free = true;  // so one term can arrive there
    for (int64_t i = 0; i < members_; ++i) {
      const int64_t other = member(i, position);
      const auto [their_start, their_bytes] = piece(i);
      if (const Memory* near = local(other)) {
        sum.terms.push_back(near->input + start);
        if (is_all && is_cut && i != rank) copies_.push_back({sum.target, near->output + start, bytes});
        continue;
      }
      std::byte* term = std::exchange(target_is_free, false) ? sum.target : errand_.held.emplace_back(bytes).data();
      sum.terms.push_back(term);
      send(0, position, other, own.input + their_start, their_bytes);
      receive(0, other, position, term, bytes);
      if (!is_all || !is_cut) continue;
      send(1, position, other, sum.target, bytes);
      receive(1, other, position, own.output + their_start, their_bytes);
    }
    sums_.push_back(std::move(sum));
  }

  Mesh mesh_;
  const Exchange& exchange_;
  const std::map<int64_t, Memory>& local_;
  Errand& errand_;
  int64_t members_;
  std::map<Link, Send> sends_[2];
  std::map<Link, Receive> receives_[2];
  std::vector<Sum> sums_;
  std::vector<Copy> copies_;
};

class JobNetwork final : public Network {
 public:
  JobNetwork(Mesh mesh, Purpose purpose) : mesh_(mesh), purpose_(std::move(purpose)) {
    for (const int64_t position : addressable_positions(mesh)) ends_.try_emplace(position, *this, position);
  }

  Communicator& communicator(int64_t position) override { return ends_.at(position); }
  void stop() override { is_stopped_ = true; }

 private:
  class End final : public Communicator {
   public:
    End(JobNetwork& network, int64_t position) : network_(network), position_(position) {}
    int64_t position() const override { return position_; }
    void start(const Exchange& exchange, const std::byte* input, std::byte* output) override {
      unfinished_[output] = network_.join(position_, started_++, exchange, {input, output});
    }
    void finish(const std::byte* output) override {
      network_.courier_.await(*unfinished_.extract(output).mapped(), network_.is_stopped_);
    }

   private:
    JobNetwork& network_;
    int64_t position_, started_ = 0;
    std::map<const std::byte*, ErrandPtr> unfinished_;
  };

  struct Gathering {
    ErrandPtr errand = std::make_shared<Errand>();
    std::map<int64_t, Memory> arrived;
  };

  ErrandPtr join(int64_t position, int64_t number, const Exchange& exchange, Memory memory) {
    const std::lock_guard lock(mutex_);
    Gathering& gathering = gathering_[number];
    gathering.arrived[position] = memory;
    ErrandPtr errand = gathering.errand;
    if (gathering.arrived.size() < ends_.size()) return errand;
    errand->kind = name_of(exchange.kind);
    errand->bytes = exchange.bytes;
    errand->purpose = purpose_;
    errand->purpose.text =
        fmt::format("exchange {}, {} of {} bytes, in {}", number + 1, errand->kind, exchange.bytes, purpose_.text);
    // A loop may take more trips in one process, or a branch go another way.
    for (const size_t fact : {static_cast<size_t>(number), static_cast<size_t>(exchange.kind), exchange.bytes}) {
      errand->purpose.call = hash_combine(errand->purpose.call, fact);
    }
    for (const int64_t axis : exchange.axes) errand->purpose.call = hash_combine(errand->purpose.call, axis);
    for (const int64_t source : exchange.sources) errand->purpose.call = hash_combine(errand->purpose.call, source);
    Route(mesh_, exchange, gathering.arrived, *errand).plan();
    gathering_.erase(number);
    courier_.post(errand);
    return errand;
  }

  Mesh mesh_;
  Purpose purpose_;
  Courier& courier_ = courier();
  std::map<int64_t, End> ends_;
  std::mutex mutex_;
  std::map<int64_t, Gathering> gathering_;  // by number
  std::atomic<bool> is_stopped_{false};
};

}  // namespace

std::unique_ptr<Network> network(Mesh mesh, const Purpose& purpose) {
  return std::make_unique<JobNetwork>(mesh, purpose);
}

}  // namespace lisse::job
