// One process's part in one exchange between processes.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "runtime/buffer.h"
#include "runtime/purpose.h"

namespace lisse::job {

// Between two processes, the messages of a round pair off in order. An empty one only makes them meet.
struct Send {
  int64_t process;
  const std::byte* data;
  size_t bytes;
};
struct Receive {
  int64_t process;
  std::byte* data;
  size_t bytes;
};
struct Round {
  std::vector<Send> sends;
  std::vector<Receive> receives;
};

struct Errand {
  Purpose purpose;
  const char* kind = "";  // for profiles
  size_t bytes = 0;

  Round first;
  // Runs once the first round's messages have arrived.
  std::function<void()> between;
  // With no other processes than the first has.
  Round second;
  // Memory that messages use. It stays, with the errand, if that never ends.
  std::vector<Buffer> held;

  // The rest is the Courier's.
  using Time = std::chrono::steady_clock::time_point;
  int64_t number = 0;
  std::vector<int64_t> absent;  // processes that have yet to say what they are doing
  int64_t awaited = 0;          // messages that `between` needs
  int64_t unfinished = 0;       // all messages under way
  bool is_in_second_round = false;
  Time last_asked{}, all_met{};
  std::atomic<bool> is_done{false};
};

}  // namespace lisse::job
