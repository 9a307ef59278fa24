// A set of numbered items that are stored elsewhere, for finding an equal one by its hash.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace lisse {

// One flat array, since a table of linked nodes spends more on allocation than the compiler does on their contents.
class IdTable {
 public:
  static constexpr int32_t kNone = -1;

  // The first item with this hash that `matches`, or kNone.
  template <class Matches>
  int32_t find(size_t hash, const Matches& matches) const {
    if (slots_.empty()) return kNone;
    const uint32_t tag = tag_of(hash);
    for (size_t at = home_of(tag); slots_[at].id != kNone; at = after(at)) {
      if (slots_[at].tag == tag && matches(slots_[at].id)) return slots_[at].id;
    }
    return kNone;
  }

  void insert(size_t hash, int32_t id) {
    if (2 * ++size_ > slots_.size()) grow();
    place({tag_of(hash), id});
  }

 private:
  struct Slot {
    uint32_t tag = 0;
    int32_t id = kNone;
  };
  static constexpr size_t kLeastSlots = 128;

  static uint32_t tag_of(size_t hash) { return static_cast<uint32_t>(hash * 0x9E3779B97F4A7C15U >> 32); }
  size_t home_of(uint32_t tag) const { return tag * slots_.size() >> 32; }
  size_t after(size_t at) const { return (at + 1) & (slots_.size() - 1); }

  void place(Slot slot) {
    size_t at = home_of(slot.tag);
    while (slots_[at].id != kNone) at = after(at);
    slots_[at] = slot;
  }

  void grow() {
    for (const Slot slot : std::exchange(slots_, std::vector<Slot>(slots_.empty() ? kLeastSlots : 2 * slots_.size()))) {
      if (slot.id != kNone) place(slot);
    }
  }

  std::vector<Slot> slots_;
  size_t size_ = 0;
};

}  // namespace lisse
