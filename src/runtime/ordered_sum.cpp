#include "runtime/ordered_sum.h"

#include <cstring>

#include "runtime/float_mode.h"

namespace lisse {
namespace {

// A count that is known here lets the compiler use vectors.
template <class T, size_t Count>
void add_block(Span<const std::byte*> terms, size_t offset, Span<std::byte*> targets) {
  T sums[Count];
  std::memcpy(sums, terms[0] + offset, sizeof sums);
  for (const std::byte* term : terms.from(1)) {
    const T* next = reinterpret_cast<const T*>(term + offset);
    for (size_t i = 0; i < Count; ++i) sums[i] += next[i];
  }
  for (std::byte* target : targets) std::memcpy(target + offset, sums, sizeof sums);
}

template <class T>
void add_up(Span<const std::byte*> terms, size_t bytes, Span<std::byte*> targets) {
  constexpr size_t kBlockBytes = 128;
  size_t at = 0;
  for (; at + kBlockBytes <= bytes; at += kBlockBytes) add_block<T, kBlockBytes / sizeof(T)>(terms, at, targets);
  for (; at < bytes; at += sizeof(T)) add_block<T, 1>(terms, at, targets);
}

}  // namespace

void sum_in_order(DType dtype, Span<const std::byte*> terms, size_t bytes, Span<std::byte*> targets) {
  const FlushSubnormals mode;
  if (dtype == float32) return add_up<float>(terms, bytes, targets);
  if (dtype == float64) return add_up<double>(terms, bytes, targets);
  (itemsize(dtype) == 4 ? add_up<uint32_t> : add_up<uint64_t>)(terms, bytes, targets);
}

}  // namespace lisse
