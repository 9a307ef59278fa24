#include "runtime/purpose.h"

#include <xxhash.h>

#include "base/context.h"

namespace lisse {

std::string located(std::string text) {
  if (const Location where = current_location(); where.file != nullptr) text += ", at " + to_string(where);
  return text;
}

uint64_t digest_of(const void* data, size_t bytes, uint64_t seed) {
  constexpr size_t kWindows = 64, kWindowBytes = 1024;
  if (bytes <= kWindows * kWindowBytes) return XXH3_64bits_withSeed(data, bytes, seed);
  for (size_t i = 0; i < kWindows; ++i) {
    const size_t start = (bytes - kWindowBytes) * i / (kWindows - 1);
    seed = XXH3_64bits_withSeed(static_cast<const std::byte*>(data) + start, kWindowBytes, seed);
  }
  return seed;
}

}  // namespace lisse
