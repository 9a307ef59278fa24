// What is being watched for. lisse/debug.h is the public face of this.
#pragma once

#include <cstdint>
#include <optional>

namespace lisse {

// A bit for each value of Watch.
inline constexpr uint32_t kWatchNans = 1, kWatchInfs = 2, kWatchKeys = 4;

// What this thread watches for.
uint32_t watched();
inline bool watches_numbers() { return (watched() & (kWatchNans | kWatchInfs)) != 0; }

void set_watched(uint32_t bit, bool enabled);
// Sets or removes this thread's own choice, and returns the one before.
std::optional<bool> override_watched(uint32_t bit, std::optional<bool> enabled);

// Stops this thread from watching numbers for its lifetime, as while constants are folded.
class NumbersUnwatched {
 public:
  NumbersUnwatched() : nans_(override_watched(kWatchNans, false)), infs_(override_watched(kWatchInfs, false)) {}
  NumbersUnwatched(const NumbersUnwatched&) = delete;
  NumbersUnwatched& operator=(const NumbersUnwatched&) = delete;
  ~NumbersUnwatched() {
    override_watched(kWatchNans, nans_);
    override_watched(kWatchInfs, infs_);
  }

 private:
  std::optional<bool> nans_, infs_;
};

}  // namespace lisse
