#include "runtime/job/ledger.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/format.h"
#include "runtime/timeline_spans.h"

namespace lisse::job {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kNoteTag = 0, kFirstTag = 1, kSecondTag = 2;
// MPI counts in ints. Pieces far smaller than that also show that a long transfer is getting on.
constexpr size_t kMostMessageBytes = size_t{1} << 22;
constexpr std::chrono::seconds kAskAfter{1};
constexpr const char* kSameCalls =
    "every process must make the same calls that communicate, in the same order, with the same shapes and constants";

}  // namespace

Ledger::Ledger(const Mpi& mpi) : mpi_(mpi) {
  track(mpi_.receive(&inbox_, sizeof inbox_, Mpi::kAnyProcess, kNoteTag), {});
}

void Ledger::begin(const ErrandPtr& errand) {
  errands_.push_back(errand);
  if (failure_) return;
  std::set<int64_t> others;
  for (const Send& message : errand->first.sends) others.insert(message.process);
  for (const Receive& message : errand->first.receives) others.insert(message.process);
  errand->number = begun_++;
  errand->absent.assign(others.begin(), others.end());
  errand->last_asked = errand->all_met = Clock::now();
  const auto& [text, call, whole, data] = errand->purpose;
  for (const int64_t process : others) {
    send({.kind = Note::Kind::kPurpose, .call = call, .whole = whole, .data = data}, text, process);
    ++peers_[process].told;
    peers_[process].waiting.push_back(errand);
  }
  send(errand, errand->first, kFirstTag);
  for (const int64_t process : others) match(process);
}

bool Ledger::advance() {
  const bool has_news = collect();
  if (failure_) return has_news;
  ask_if_stuck();
  return move_on() || has_news;
}

bool Ledger::is_moving_data() const { return !failure_ && is_busy() && errands_.front()->absent.empty(); }

void Ledger::fail(Failure failure) {
  if (failure_) return;
  failure_ = std::move(failure);
  const std::string text = fmt::format("{}\n{}\n{}", failure_->summary, failure_->hint, failure_->detail);
  for (int process = 0; process < mpi_.size(); ++process) {
    if (process != mpi_.rank()) send({Note::Kind::kFailure}, text, process);
  }
}

void Ledger::leave() {
  has_left_ = true;
  for (const auto& [process, peer] : peers_) match(process);
  farewell_ = {mpi_.barrier()};
}

bool Ledger::close_if_all_left() {
  if (!mpi_.test(farewell_)) return false;
  mpi_.cancel(requests_[0]);
  return true;
}

void Ledger::track(Mpi::Request request, Transit transit) {
  if (transit.errand != nullptr) ++transit.errand->unfinished;
  if (transit.is_awaited) ++transit.errand->awaited;
  requests_.push_back(request);
  transits_.push_back(std::move(transit));
}

void Ledger::send(Note note, std::string_view text, int64_t process) {
  size_t length = std::min(text.size(), sizeof note.text - 1);
  while (length < text.size() && (text[length] & 0xc0) == 0x80) --length;  // not inside a character
  note.text[text.copy(note.text, length)] = '\0';
  note.sender = mpi_.rank();
  const auto kept = std::make_shared<const Note>(note);
  track(mpi_.send(kept.get(), offsetof(Note, text) + length + 1, static_cast<int>(process), kNoteTag), {.note = kept});
}

void Ledger::send(const ErrandPtr& errand, const Round& round, int tag) {
  for (const auto& [process, data, bytes] : round.sends) {
    for (size_t at = 0; at < bytes; at += kMostMessageBytes) {
      track(mpi_.send(data + at, std::min(kMostMessageBytes, bytes - at), static_cast<int>(process), tag), {errand});
    }
  }
}

void Ledger::receive(const ErrandPtr& errand, const Round& round, int tag, int64_t process) {
  for (const auto& [sender, data, bytes] : round.receives) {
    for (size_t at = 0; sender == process && at < bytes; at += kMostMessageBytes) {
      track(mpi_.receive(data + at, std::min(kMostMessageBytes, bytes - at), static_cast<int>(process), tag),
            {errand, tag == kFirstTag});
    }
  }
}

bool Ledger::collect() {
  if (!mpi_.test(requests_)) return false;
  size_t kept = 1;
  for (size_t i = 1; i < requests_.size(); ++i) {
    if (requests_[i] != nullptr) {
      requests_[kept] = requests_[i];
      std::swap(transits_[kept++], transits_[i]);
    } else if (const ErrandPtr& errand = transits_[i].errand) {
      --errand->unfinished;
      if (transits_[i].is_awaited) --errand->awaited;
    }
  }
  requests_.resize(kept);
  transits_.resize(kept);
  if (requests_[0] == nullptr) {
    const Note note = inbox_;
    requests_[0] = mpi_.receive(&inbox_, sizeof inbox_, Mpi::kAnyProcess, kNoteTag);
    if (!failure_) read(note);
  }
  return true;
}

void Ledger::read(const Note& note) {
  Peer& peer = peers_[note.sender];
  if (note.kind == Note::Kind::kPurpose) {
    ++peer.heard;
    peer.purposes.push_back(note);
    match(note.sender);
  } else if (note.kind == Note::Kind::kFailure) {
    std::string_view rest = note.text;
    const auto line = [&] {
      const std::string_view first = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(rest.size(), first.size() + 1));
      return std::string(first);
    };
    const std::string summary = line(), hint = line();
    failure_ = Failure{summary, std::string(rest), hint, true};
  } else if (const Errand* stuck = oldest_unmet(); stuck != nullptr && peer.told == note.heard) {
    // So what the sender waits for isn't just on its way.
    if (note.asker == mpi_.rank() && note.errand == stuck->number) {
      fail({"the processes wait for each other in a circle", note.text, kSameCalls});
    } else if (note.hops < mpi_.size()) {
      pass_on(note, *stuck);
    }
  }
}

void Ledger::match(int64_t process) {
  Peer& peer = peers_[process];
  for (; !failure_ && !peer.purposes.empty() && !peer.waiting.empty(); peer.purposes.pop_front()) {
    const Note& theirs = peer.purposes.front();
    const ErrandPtr errand = peer.waiting.front();
    const Purpose& ours = errand->purpose;
    const bool is_same_call = theirs.call == ours.call;
    if (!is_same_call || (theirs.whole == ours.whole && theirs.data != ours.data)) {
      const auto [low, high] = std::minmax<int64_t>({mpi_.rank(), process});
      const auto doing = [&](int64_t index) { return index == process ? theirs.text : ours.text.c_str(); };
      const std::string detail = fmt::format("process {}: {}\n  process {}: {}", low, doing(low), high, doing(high));
      if (!is_same_call) {
        return fail({fmt::format("processes {} and {} are running different programs", low, high), detail, kSameCalls});
      }
      return fail({fmt::format("processes {} and {} gave different values for an array that must be the same in both",
                               low, high),
                   detail,
                   "an argument with no sharding, or of device_put, is the whole array; for a process's own part, use "
                   "make_array_from_process_local_data"});
    }
    peer.waiting.pop_front();
    receive(errand, errand->first, kFirstTag, process);
    receive(errand, errand->second, kSecondTag, process);
    std::erase(errand->absent, process);
    errand->all_met = Clock::now();
  }
  if (has_left_ && !peer.purposes.empty()) {
    fail({fmt::format("process {} has exited, but process {} still needs it", mpi_.rank(), process),
          fmt::format("process {}: {}", process, peer.purposes.front().text), kSameCalls});
  }
}

bool Ledger::move_on() {
  bool has_moved = false, must_queue = false;  // second rounds are received in order, and so must be sent in order
  for (const ErrandPtr& errand : errands_) {
    const bool has_second = !errand->second.sends.empty();
    if (!errand->is_in_second_round) {
      if (!errand->absent.empty() || errand->awaited > 0 || (has_second && must_queue)) {
        must_queue = must_queue || has_second;
        continue;
      }
      if (errand->between) errand->between();
      send(errand, errand->second, kSecondTag);
      errand->is_in_second_round = has_moved = true;
    }
    if (errand->unfinished > 0) continue;
    if (is_profiling()) record(*errand);
    errand->is_done = has_moved = true;
  }
  std::erase_if(errands_, [](const ErrandPtr& errand) { return errand->is_done.load(); });
  return has_moved;
}

void Ledger::record(const Errand& errand) {
  StepDescriptionPtr& description = descriptions_[{errand.kind, errand.bytes}];
  if (description == nullptr) {
    description = std::make_shared<StepDescription>(StepDescription{.kind = fmt::format("{}_transfer", errand.kind),
                                                                    .shapes = fmt::format("{} bytes", errand.bytes),
                                                                    .bytes = static_cast<double>(errand.bytes)});
  }
  record_span("network", description, std::max(errand.all_met, last_recorded_));
  last_recorded_ = Clock::now();
}

Errand* Ledger::oldest_unmet() const {
  const auto found = std::ranges::find_if(errands_, [](const ErrandPtr& errand) { return !errand->absent.empty(); });
  return found == errands_.end() ? nullptr : found->get();
}

void Ledger::ask_if_stuck() {
  Errand* stuck = oldest_unmet();
  if (stuck == nullptr || Clock::now() - stuck->last_asked < kAskAfter) return;
  stuck->last_asked = Clock::now();
  pass_on({.kind = Note::Kind::kQuestion, .asker = mpi_.rank(), .errand = stuck->number}, *stuck);
}

void Ledger::pass_on(Note question, const Errand& stuck) {
  const int64_t next = stuck.absent.front();
  const std::string story = fmt::format("{}{}process {} waits for {}: {}", question.text,
                                        question.hops > 0 ? "\n  " : "", mpi_.rank(), next, stuck.purpose.text);
  question.heard = peers_[next].heard;
  ++question.hops;
  send(question, story, next);
}

}  // namespace lisse::job
