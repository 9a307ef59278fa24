#include "runtime/packed_copies.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <map>

#include "base/fork.h"
#include "base/format.h"
#include "lisse/error.h"
#include "lisse/performance.h"
#include "runtime/machine.h"

namespace lisse {
namespace {

// Of one buffer, which may hold the stacked weights of many layers.
constexpr size_t kMostCopies = 1024;
// A buffer that is read in many ways, or through a broadcast, keeps copies of only so many times its size.
constexpr int64_t kMostGrowth = 8;

thread_local StableMemory* innermost = nullptr;
std::atomic<int64_t> chosen_limit{-1}, total_bytes{0};

std::mutex& copies_mutex() {
  static std::mutex& mutex = fork_safe_mutex();
  return mutex;
}

uintptr_t address_of(const std::byte* memory) { return reinterpret_cast<uintptr_t>(memory); }

}  // namespace

int64_t packed_bytes() { return total_bytes; }

int64_t config::packed_bytes_limit() {
  static const int64_t kDefault = [] {
    const char* text = std::getenv("LISSE_PACKED_BYTES");
    if (text == nullptr || *text == '\0') return usable_memory_bytes() / 8;
    const char* end = text + std::strlen(text);
    int64_t bytes = -1;
    if (std::from_chars(text, end, bytes).ptr != end || bytes < 0)
      throw ValueError(fmt::format("LISSE_PACKED_BYTES must be a whole number of bytes, not '{}'", text));
    return bytes;
  }();
  const int64_t chosen = chosen_limit;
  return chosen >= 0 ? chosen : kDefault;
}

void config::set_packed_bytes_limit(int64_t bytes) {
  if (bytes < 0) throw ValueError(fmt::format("packed_bytes_limit cannot be negative, but got {}", bytes));
  chosen_limit = bytes;
}

class StableMemory::Copies final : public Buffer::Attachment {
 public:
  ~Copies() override { total_bytes -= bytes_; }

  std::atomic<int64_t> most_bytes{INT64_MAX};

  using Key = std::pair<const std::byte*, uint64_t>;  // a source and a layout
  Buffer find(const Key& key, size_t bytes, const std::function<void(std::byte*)>& fill) {
    const auto size = static_cast<int64_t>(bytes), limit = config::packed_bytes_limit();
    {
      const std::lock_guard lock(copies_mutex());
      const auto found = entries_.find(key);
      if (found == entries_.end()) {
        if (entries_.size() < kMostCopies) entries_[key];
        return {};
      }
      if (found->second.is_claimed) return found->second.copy;  // null while another thread fills it
      // Nothing is evicted: a model that doesn't fit comes round in the same order, and would evict all of itself.
      if (size > std::min(limit - total_bytes, most_bytes - bytes_)) return {};
      found->second.is_claimed = true;
      total_bytes += size;
      bytes_ += size;
    }
    Buffer copy;
    try {
      copy = Buffer(bytes);
    } catch (const MemoryError&) {
      return {};  // the product can do without
    }
    fill(copy.data());
    const std::lock_guard lock(copies_mutex());
    return entries_[key].copy = copy;
  }

 private:
  struct Entry {
    bool is_claimed = false;
    Buffer copy;
  };

  std::map<Key, Entry> entries_;
  int64_t bytes_ = 0;
};

StableMemory::StableMemory(Span<Buffer> buffers, size_t inputs)
    : outer_(std::exchange(innermost, this)), buffers_(buffers), inputs_(inputs) {}

StableMemory::StableMemory(Span<std::byte*> arrays) : outer_(std::exchange(innermost, this)), arrays_(arrays) {}

StableMemory::~StableMemory() { innermost = outer_; }

// The outermost answer is the one that lasts longest.
StableMemory::Copies* StableMemory::copies_of(const std::byte* source) {
  if (Copies* copies = outer_ == nullptr ? nullptr : outer_->copies_of(source)) return copies;
  if (by_address_.size() < buffers_.size()) {
    for (size_t i = 0; i < buffers_.size(); ++i) by_address_.emplace_back(address_of(buffers_[i].data()), i);
    std::sort(by_address_.begin(), by_address_.end());
  }
  // Of a buffer that comes twice, this finds the later.
  const auto after = std::upper_bound(by_address_.begin(), by_address_.end(), std::pair(address_of(source), SIZE_MAX));
  if (after != by_address_.begin() && address_of(source) - after[-1].first < buffers_[after[-1].second].size()) {
    const size_t i = after[-1].second;
    if (i >= inputs_) return nullptr;
    auto* copies = static_cast<Copies*>(buffers_[i].attachment([]() -> Buffer::Attachment* { return new Copies; }));
    copies->most_bytes = kMostGrowth * static_cast<int64_t>(buffers_[i].size());
    return copies;
  }
  const size_t number = std::find(arrays_.begin(), arrays_.end(), source) - arrays_.begin();
  if (number == arrays_.size()) return nullptr;
  own_.resize(arrays_.size());
  if (own_[number] == nullptr) own_[number] = std::make_unique<Copies>();
  return own_[number].get();
}

Buffer StableMemory::packed_copy(const std::byte* source, uint64_t layout, size_t bytes,
                                 const std::function<void(std::byte*)>& fill) {
  Copies* copies = innermost == nullptr ? nullptr : innermost->copies_of(source);
  return copies == nullptr ? Buffer() : copies->find({source, layout}, bytes, fill);
}

}  // namespace lisse
