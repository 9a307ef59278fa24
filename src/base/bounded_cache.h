// A hash table that forgets what hasn't been used for a while.
#pragma once

#include <functional>
#include <memory>
#include <unordered_map>

namespace lisse {

// Safe to use from many threads. Entries are compared and destroyed outside its lock, since both may run user code.
class BoundedCache {
 public:
  using Entry = std::shared_ptr<const void>;

  // Holds at least the entries used last whose weights add up to `capacity`, and at most about twice as much.
  explicit BoundedCache(size_t capacity) : capacity_(capacity) {}

  // The T with this hash that `matches`, or null.
  template <class T, class Matches>
  std::shared_ptr<const T> find(size_t hash, const Matches& matches) {
    for (Chain link = chain(hash); link != nullptr; link = link->next) {
      if (matches(*static_cast<const T*>(link->entry.get()))) return std::static_pointer_cast<const T>(link->entry);
    }
    return nullptr;
  }
  // No entry counts for more than a small part of the capacity, so that several of any weight fit.
  void insert(size_t hash, Entry entry, size_t weight = 1);

  void visit(const std::function<void(const void* entry)>& visitor) const;
  void clear();

 private:
  struct Link;
  using Chain = std::shared_ptr<const Link>;
  struct Link {
    Entry entry;
    Chain next;
    size_t length, weight;  // of the chain from here on
  };
  using Table = std::unordered_map<size_t, Chain>;

  Chain chain(size_t hash);
  // Puts a chain among the recent ones. If those were full, they become the old ones, and the old ones are returned.
  // Needs the lock.
  Table make_recent(size_t hash, Chain chain);

  size_t capacity_, recent_weight_ = 0;
  Table recent_, old_;
};

}  // namespace lisse
