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

  // Holds at least the last `capacity` hashes used, and at most twice as many.
  explicit BoundedCache(size_t capacity) : capacity_(capacity) {}

  // The T with this hash that `matches`, or null.
  template <class T, class Matches>
  std::shared_ptr<const T> find(size_t hash, const Matches& matches) {
    for (Chain link = chain(hash); link != nullptr; link = link->next) {
      if (matches(*static_cast<const T*>(link->entry.get()))) return std::static_pointer_cast<const T>(link->entry);
    }
    return nullptr;
  }
  void insert(size_t hash, Entry entry);

  void visit(const std::function<void(const void* entry)>& visitor) const;
  void clear();

 private:
  struct Link;
  using Chain = std::shared_ptr<const Link>;
  struct Link {
    Entry entry;
    Chain next;
    size_t length;
  };
  using Table = std::unordered_map<size_t, Chain>;

  Chain chain(size_t hash);
  // Moves an old chain among the recent ones. Needs the lock.
  Chain* promote(size_t hash);

  size_t capacity_;
  Table recent_, old_;
};

}  // namespace lisse
