// Choosing by the clock among steps that give the same bits.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "runtime/executable.h"

namespace lisse::cpu {

// Whether a Tuning is alive on this thread.
bool is_tuning();

struct Trial {
  std::string key;  // all that the steps depend on, on one machine
  size_t variants = 0;
  std::function<std::unique_ptr<Step>(size_t variant)> make;  // variant 0 is the usual one
  std::vector<size_t> array_bytes;
  std::optional<size_t> stable_array{};  // one that may get a packed copy
};

// The variant that the disk cache remembers, or else the fastest on arrays of zeros.
size_t fastest_variant(const Trial& trial);

}  // namespace lisse::cpu
