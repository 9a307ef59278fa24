// Hashing for in-memory tables. What is stored on disk uses xxHash.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lisse {

constexpr size_t hash_combine(size_t seed, size_t value) {
  const uint64_t mixed = (seed ^ value) * 0x9e3779b97f4a7c15U + 1;
  return mixed ^ (mixed >> 29);
}

}  // namespace lisse
