#include "runtime/control_steps.h"

#include <algorithm>
#include <cstring>

#include "base/context.h"
#include "lisse/error.h"
#include "runtime/packed_copies.h"
#include "runtime/remote_control_steps.h"
#include "runtime/thread_pool.h"

namespace lisse {
namespace {

// Work is counted roughly in instructions.
constexpr double kWorkOfOneStep = 50;
constexpr double kWorkBetweenPolls = 1'000'000;
constexpr size_t kLeastSharedCopy = 48 << 10;

double work_of(const Executable& body) {
  return static_cast<double>(body.work) + kWorkOfOneStep * static_cast<double>(body.instructions.size() + 1);
}

void copy_unless_same(const RemoteMemory* remote, std::byte* to, const std::byte* from, size_t bytes) {
  if (remote != nullptr) return remote->copy(to, from, bytes);
  if (to != from) std::memcpy(to, from, bytes);
}

template <class T>
T read(const RemoteMemory* remote, const std::byte* from) {
  T value{};
  if (remote != nullptr) remote->read(reinterpret_cast<std::byte*>(&value), from, sizeof value);
  if (remote == nullptr) std::memcpy(&value, from, sizeof value);
  return value;
}

// Hands out offsets in the scratch memory.
class Scratch {
 public:
  size_t take(size_t bytes) {
    const size_t offset = size_;
    if (bytes > INT64_MAX - kAlignment - size_) throw MemoryError("a loop's arrays need more than 2^63 bytes");
    size_ += (bytes + kAlignment - 1) / kAlignment * kAlignment;
    return offset;
  }
  size_t size() const { return size_; }

 private:
  size_t size_ = 0;
};

// The table of addresses that an executable runs on. It has a slot for each buffer, and then a spare one for each
// output. An output is written where its own slot points: in the first place if it can be, or else by a copy.
class Frame {
 public:
  Frame(const RemoteMemory* remote, ExecutablePtr executable, Scratch& scratch)
      : remote_(remote),
        executable_(std::move(executable)),
        first_result_(executable_->arguments + executable_->constants.size()),
        arena_slot_(first_result_ + executable_->results.size()),
        table_(scratch.take((arena_slot_ + 1 + executable_->outputs.size()) * sizeof(std::byte*))),
        arena_(scratch.take(executable_->arena_bytes)) {
    std::vector<bool> is_claimed(arena_slot_);
    for (size_t i = 0; i < executable_->outputs.size(); ++i) {
      const size_t buffer = source(i);
      const bool is_direct = buffer >= first_result_ && !is_claimed[buffer];
      is_claimed[buffer] = true;
      slots_.push_back(is_direct ? buffer : arena_slot_ + 1 + i);
      bytes_.push_back(executable_->outputs[i].type.nbytes());
      if (is_direct) continue;
      copied_.push_back(i);
      copied_bytes_ += bytes_[i];
    }
  }

  const RemoteMemory* remote() const { return remote_; }
  size_t arguments() const { return executable_->arguments; }
  size_t outputs() const { return slots_.size(); }
  size_t slot(size_t output) const { return slots_[output]; }
  size_t bytes(size_t output) const { return bytes_[output]; }
  // The buffer that the executable leaves an output in.
  size_t source(size_t output) const { return executable_->outputs[output].buffer; }
  bool is_direct(size_t output) const { return slot(output) == source(output); }
  // The argument that an output is, or that it may be written over; or -1.
  int64_t partner(size_t output) const {
    if (source(output) < arguments()) return static_cast<int64_t>(source(output));
    return is_direct(output) ? executable_->results[source(output) - first_result_].donor : -1;
  }

  // The caller fills in the slots of the arguments and the outputs.
  std::byte** open(std::byte* scratch) const {
    std::byte** table = remote_ != nullptr ? remote_->table(scratch + table_, arena_slot_ + 1 + outputs())
                                           : reinterpret_cast<std::byte**>(scratch + table_);
    std::byte** constant = table + arguments();
    for (const Buffer& buffer : executable_->constants) *constant++ = buffer.data();
    table[arena_slot_] = scratch + arena_;
    return table;
  }

  // Runs on a step's operands, results and scratch memory.
  void call(std::byte* const* data) const {
    std::byte* const* results = data + arguments();
    std::byte** table = open(results[outputs()]);
    std::copy_n(data, arguments(), table);
    for (size_t i = 0; i < outputs(); ++i) table[slot(i)] = results[i];
    run(table);
  }

  void run(std::byte* const* table) const {
    executable_->run_steps(table);
    if (copied_.empty()) return;
    // Each thread copies the part that it has most likely just computed or read.
    const int64_t parts = copied_bytes_ >= kLeastSharedCopy && remote_ == nullptr ? thread_count() : 1;
    const auto copy = [&](int64_t part) {
      for (const size_t i : copied_) {
        const size_t begin = bytes_[i] / parts * part, end = part + 1 == parts ? bytes_[i] : begin + bytes_[i] / parts;
        copy_unless_same(remote_, table[slots_[i]] + begin, table[source(i)] + begin, end - begin);
      }
    };
    parts == 1 ? copy(0) : parallel_for(parts, copy);
  }

 private:
  const RemoteMemory* remote_;
  ExecutablePtr executable_;
  size_t first_result_, arena_slot_, table_, arena_, copied_bytes_ = 0;
  std::vector<size_t> slots_, bytes_, copied_;
};

// Whether a branch is still right if this argument and this output are the same memory.
bool can_share(const Frame& branch, size_t argument, size_t output) {
  if (branch.source(output) == argument) return true;
  for (size_t other = 0; other < branch.outputs(); ++other) {
    if (branch.source(other) == argument) return false;
  }
  // A copy is made last, when nothing else needs the argument.
  return !branch.is_direct(output) || branch.partner(output) == static_cast<int64_t>(argument);
}

// The carry lives in the loop's results. Where the body can't update it in place, it alternates with a spare block.
class LoopBody {
 public:
  LoopBody(const RemoteMemory* remote, const ExecutablePtr& body, size_t consts, size_t carries, Scratch& scratch)
      : frame_(remote, body, scratch), consts_(consts), carries_(carries) {
    for (size_t i = 0; i < carries; ++i) {
      if (frame_.partner(i) != static_cast<int64_t>(consts + i)) spares_.push_back({i, scratch.take(frame_.bytes(i))});
    }
  }

  const Frame& frame() const { return frame_; }
  Span<std::byte*> constants(std::byte* const* data) const { return {data, consts_}; }
  std::byte* scratch(std::byte* const* data) const { return data[frame_.arguments() + frame_.outputs()]; }

  std::vector<std::pair<size_t, size_t>> in_place() const {
    std::vector<std::pair<size_t, size_t>> pairs;
    for (size_t i = 0; i < carries_; ++i) pairs.emplace_back(consts_ + i, frame_.arguments() + i);
    return pairs;
  }

  std::byte** open(std::byte* const* data) const {
    std::byte** table = frame_.open(scratch(data));
    std::copy_n(data, consts_, table);
    for (size_t i = 0; i < carries_; ++i) {
      std::byte* result = data[frame_.arguments() + i];
      copy_unless_same(frame_.remote(), result, data[consts_ + i], frame_.bytes(i));
      table[consts_ + i] = table[frame_.slot(i)] = result;
    }
    for (const Spare& spare : spares_) table[frame_.slot(spare.carry)] = scratch(data) + spare.offset;
    return table;
  }

  void step(std::byte** table) const {
    frame_.run(table);
    for (const Spare& spare : spares_) std::swap(table[consts_ + spare.carry], table[frame_.slot(spare.carry)]);
  }

  void close(std::byte* const* table, std::byte* const* data) const {
    for (const Spare& spare : spares_) {
      copy_unless_same(frame_.remote(), data[frame_.arguments() + spare.carry], table[consts_ + spare.carry],
                       frame_.bytes(spare.carry));
    }
  }

 private:
  struct Spare {
    size_t carry, offset;
  };

  Frame frame_;
  size_t consts_, carries_;
  std::vector<Spare> spares_;
};

// Looks for an interrupt now and then, since looking costs as much as a small step.
class Poller {
 public:
  explicit Poller(double work_of_trip)
      : period_(std::max<int64_t>(1, static_cast<int64_t>(kWorkBetweenPolls / work_of_trip))), left_(period_) {}

  void tick() {
    if (--left_ > 0) return;
    left_ = period_;
    poll_interrupt();
  }

 private:
  int64_t period_, left_;
};

}  // namespace

ControlStep call_step(const ExecutablePtr& callee) {
  Scratch scratch;
  const Frame frame(nullptr, callee, scratch);
  return {[frame](std::byte* const* data) { frame.call(data); }, scratch.size(), work_of(*callee)};
}

ControlStep cond_step(const std::vector<ExecutablePtr>& branches, DType index) {
  return cond_step_in(nullptr, branches, index);
}
ControlStep while_step(const ExecutablePtr& test, const ExecutablePtr& body) {
  return while_step_in(nullptr, test, body);
}
ControlStep scan_step(const ExecutablePtr& body, const ScanLayout& layout) {
  return scan_step_in(nullptr, body, layout);
}

ControlStep cond_step_in(const RemoteMemory* remote, const std::vector<ExecutablePtr>& branches, DType index) {
  ControlStep step;
  std::vector<Frame> frames;
  for (const ExecutablePtr& branch : branches) {
    Scratch scratch;
    frames.emplace_back(remote, branch, scratch);
    step.scratch_bytes = std::max(step.scratch_bytes, scratch.size());
    step.work = std::max(step.work, work_of(*branch));
  }
  const size_t arguments = frames[0].arguments(), outputs = frames[0].outputs();
  for (size_t output = 0; output < outputs; ++output) {
    for (const Frame& frame : frames) {
      const int64_t argument = frame.partner(output);
      const auto allows = [&](const Frame& branch) { return can_share(branch, argument, output); };
      if (argument < 0 || !std::all_of(frames.begin(), frames.end(), allows)) continue;
      step.in_place.emplace_back(1 + argument, 1 + arguments + output);
      break;
    }
  }
  step.routine = [frames = std::move(frames), index, remote](std::byte* const* data) {
    const int32_t chosen = index == int32 ? read<int32_t>(remote, data[0]) : read<uint8_t>(remote, data[0]);
    frames[std::clamp(chosen, 0, static_cast<int32_t>(frames.size()) - 1)].call(data + 1);
  };
  return step;
}

ControlStep while_step_in(const RemoteMemory* remote, const ExecutablePtr& test, const ExecutablePtr& body) {
  Scratch scratch;
  const LoopBody loop(remote, body, body->arguments - body->outputs.size(), body->outputs.size(), scratch);
  const Frame judge(remote, test, scratch);
  const size_t remote_verdict = remote != nullptr ? scratch.take(1) : 0;
  const double trip = work_of(*test) + work_of(*body);
  const auto routine = [loop, judge, trip, remote, remote_verdict](std::byte* const* data) {
    std::byte **table = loop.open(data), **test_table = judge.open(loop.scratch(data));
    const StableMemory stable(loop.constants(data));
    std::byte own_verdict{};
    std::byte* verdict = test_table[judge.slot(0)] =
        remote != nullptr ? loop.scratch(data) + remote_verdict : &own_verdict;
    for (Poller poller(trip);; poller.tick()) {
      std::copy_n(table, judge.arguments(), test_table);
      judge.run(test_table);
      if (read<uint8_t>(remote, verdict) == 0) break;
      loop.step(table);
    }
    loop.close(table, data);
  };
  return {routine, scratch.size(), std::max(trip, kLeastLoopWork), loop.in_place()};
}

ControlStep scan_step_in(const RemoteMemory* remote, const ExecutablePtr& body, const ScanLayout& layout) {
  Scratch scratch;
  const LoopBody loop(remote, body, layout.consts, layout.carries, scratch);
  // A slot of the table that moves along one of the step's arrays, so that slices are read and written where they lie.
  struct Cursor {
    size_t slot, array, bytes;
  };
  std::vector<Cursor> cursors;
  for (size_t i = 0; i < layout.slice_bytes.size(); ++i) {
    const size_t operand = layout.consts + layout.carries + i;
    cursors.push_back({operand, operand, layout.slice_bytes[i]});
  }
  for (size_t i = layout.carries; i < body->outputs.size(); ++i) {
    cursors.push_back({loop.frame().slot(i), body->arguments + i, loop.frame().bytes(i)});
  }
  const double trip = work_of(*body);
  const auto routine = [loop, cursors, trip, length = layout.length, reverse = layout.reverse](std::byte* const* data) {
    std::byte** table = loop.open(data);
    const StableMemory stable(loop.constants(data));
    Poller poller(trip);
    for (int64_t i = 0; i < length; ++i, poller.tick()) {
      const size_t row = reverse ? length - 1 - i : i;
      for (const Cursor& cursor : cursors) table[cursor.slot] = data[cursor.array] + row * cursor.bytes;
      loop.step(table);
    }
    loop.close(table, data);
  };
  return {routine, scratch.size(), std::max(trip * static_cast<double>(layout.length), kLeastLoopWork),
          loop.in_place()};
}

}  // namespace lisse
