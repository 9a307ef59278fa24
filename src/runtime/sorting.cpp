#include "runtime/sorting.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "base/array_types.h"
#include "base/integers.h"
#include "runtime/buffer.h"
#include "runtime/rounds.h"

namespace lisse {
namespace {

constexpr int64_t kElementsPerTask = 1 << 15;
// Up to here, comparing every pair in vectors beats a pass for each digit.
constexpr int64_t kLongestRankedRow = 64;
constexpr int kDigitBits = 8, kMostPieceBits = 32;
constexpr size_t kDigits = size_t{1} << kDigitBits;

// Sorts a row by one piece of a key at a time, from the least significant on. An entry has the piece in its high
// bits and a position in its low ones. A stable order is unique, so it doesn't depend on how the work is shared out.
class RowSorter {
 public:
  RowSorter(int64_t length, bool is_parallel)
      : length_(length),
        block_(is_parallel ? std::max(kElementsPerTask, ceil_divide(length, 4 * int64_t{thread_count()})) : length),
        position_bits_(std::max<int>(std::bit_width(static_cast<uint64_t>(length)), 64 - kMostPieceBits)),
        spare_(length * sizeof(uint64_t)),
        counts_(ceil_divide(length, block_)) {}

  void sort(Span<const uint64_t*> keys, int64_t start, int64_t* order) {
    auto* const result = reinterpret_cast<uint64_t*>(order);
    entries_ = result;
    others_ = reinterpret_cast<uint64_t*>(spare_.data());
    const int piece_bits = 64 - position_bits_;
    const uint64_t positions = (uint64_t{1} << position_bits_) - 1;
    std::iota(entries_, entries_ + length_, 0);
    for (size_t number = keys.size(); number-- > 0;) {
      const uint64_t* key = keys[number] + start;
      uint64_t varying = 0;
      for (int64_t i = 0; i < length_; ++i) varying |= key[i] ^ key[0];
      for (int low = 0; low < 64; low += piece_bits) {
        const uint64_t varying_in_entry = varying >> low << position_bits_;
        if (varying_in_entry == 0) continue;
        in_blocks([=, entries = entries_, shift = position_bits_](int64_t /*block*/, int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            const uint64_t position = entries[i] & positions;
            entries[i] = key[position] >> low << shift | position;
          }
        });
        sort_entries(varying_in_entry);
      }
    }
    in_blocks([=, entries = entries_](int64_t /*block*/, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) result[i] = entries[i] & positions;
    });
  }

 private:
  template <class Visit>
  void in_blocks(const Visit& visit) const {
    if (counts_.size() == 1) return visit(0, 0, length_);
    poll_interrupt();
    parallel_for(std::ssize(counts_),
                 [&](int64_t block) { visit(block, block * block_, std::min(length_, (block + 1) * block_)); });
  }

  void sort_entries(uint64_t varying) {
    if (length_ <= kLongestRankedRow) return place_by_rank();
    for (int shift = position_bits_; shift < 64; shift += kDigitBits) {
      if ((varying >> shift) % kDigits != 0) place_by_digit(shift);
    }
  }

  // Each entry goes after those that are less, and after the earlier ones that are equal.
  void place_by_rank() {
    constexpr int kLanes = 4;
    using Vector = int32_t __attribute__((vector_size(kLanes * sizeof(int32_t))));
    std::array<int32_t, kLongestRankedRow> pieces{};
    const auto length = static_cast<int>(length_);
    for (int i = 0; i < length; ++i) pieces[i] = static_cast<int32_t>(entries_[i] >> position_bits_) ^ INT32_MIN;
    for (int first = 0; first < length; first += kLanes) {
      const int end = std::min(first + kLanes, length);
      const Vector places = Vector{0, 1, 2, 3} + first;
      Vector own, rank = Vector{} + first;  // a true comparison is -1
      std::memcpy(&own, &pieces[first], sizeof own);
      for (int j = 0; j < first; ++j) rank += pieces[j] > own;
      for (int j = first; j < end; ++j) rank -= (pieces[j] < own) | ((pieces[j] == own) & (j < places));
      for (int j = end; j < length; ++j) rank -= pieces[j] < own;
      for (int i = first; i < end; ++i) others_[rank[i - first]] = entries_[i];
    }
    std::swap(entries_, others_);
  }

  void place_by_digit(int shift) {
    const uint64_t* from = entries_;
    in_blocks([&, from, shift](int64_t block, int64_t begin, int64_t end) {
      Counts counts{};
      for (int64_t i = begin; i < end; ++i) ++counts[(from[i] >> shift) % kDigits];
      counts_[block] = counts;
    });
    int64_t placed = 0;
    for (size_t digit = 0; digit < kDigits; ++digit) {
      for (Counts& counts : counts_) placed += std::exchange(counts[digit], placed);
    }
    in_blocks([&, from, shift, to = others_](int64_t block, int64_t begin, int64_t end) {
      Counts next = counts_[block];
      for (int64_t i = begin; i < end; ++i) to[next[(from[i] >> shift) % kDigits]++] = from[i];
    });
    std::swap(entries_, others_);
  }

  using Counts = std::array<int64_t, kDigits>;

  int64_t length_, block_;
  int position_bits_;
  Buffer spare_;
  std::vector<Counts> counts_;  // for each block
  uint64_t *entries_ = nullptr, *others_ = nullptr;
};

}  // namespace

void SortRoutine::operator()(std::byte* const* data) const {
  constexpr int64_t kTasksPerRound = 64;
  if (rows == 0 || length == 0) return;
  SmallVector<const uint64_t*> columns;
  for (size_t i = 0; i < keys; ++i) columns.push_back(reinterpret_cast<const uint64_t*>(data[i]));
  auto* order = reinterpret_cast<int64_t*>(data[keys]);
  const auto sort_range = [&](int64_t begin, int64_t end, bool is_parallel) {
    RowSorter sorter(length, is_parallel);
    for (int64_t row = begin; row < end; ++row) sorter.sort(columns, row * length, order + row * length);
  };
  if (length > 2 * kElementsPerTask && rows < thread_count()) return sort_range(0, rows, true);
  const int64_t share = std::max<int64_t>(1, kElementsPerTask / 4 / length);
  parallel_for_in_rounds(ceil_divide(rows, share), kTasksPerRound,
                         [&](int64_t task) { sort_range(task * share, std::min(rows, (task + 1) * share), false); });
}

}  // namespace lisse
