#include "base/bounded_cache.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/fork.h"

namespace lisse {
namespace {

// Keys that hash alike but never compare equal, such as NaN, must not pile up.
constexpr size_t kLongestChain = 64;
constexpr size_t kLeastEntries = 16;

std::mutex& cache_mutex() {
  static std::mutex& mutex = fork_safe_mutex();
  return mutex;
}

}  // namespace

BoundedCache::Table BoundedCache::make_recent(size_t hash, Chain chain) {
  Table forgotten;
  if (recent_weight_ >= capacity_) {
    forgotten = std::exchange(old_, std::exchange(recent_, {}));
    recent_weight_ = 0;
  }
  recent_weight_ += chain->weight;
  recent_.emplace(hash, std::move(chain));
  return forgotten;
}

BoundedCache::Chain BoundedCache::chain(size_t hash) {
  Table forgotten;
  const std::lock_guard lock(cache_mutex());
  if (const auto found = recent_.find(hash); found != recent_.end()) return found->second;
  const Table::node_type old = old_.extract(hash);
  if (old.empty()) return nullptr;
  forgotten = make_recent(hash, old.mapped());
  return old.mapped();
}

void BoundedCache::insert(size_t hash, Entry entry, size_t weight) {
  Table forgotten;
  Table::node_type earlier;
  Link link{std::move(entry), nullptr, 1, std::min(weight, capacity_ / kLeastEntries + 1)};
  const std::lock_guard lock(cache_mutex());
  earlier = recent_.extract(hash);
  if (earlier.empty()) {
    earlier = old_.extract(hash);
  } else {
    recent_weight_ -= earlier.mapped()->weight;
  }
  if (!earlier.empty() && earlier.mapped()->length < kLongestChain) {
    link.next = earlier.mapped();
    link.length += link.next->length;
    link.weight += link.next->weight;
  }
  forgotten = make_recent(hash, std::make_shared<Link>(std::move(link)));
}

void BoundedCache::visit(const std::function<void(const void* entry)>& visitor) const {
  std::vector<Chain> chains;
  {
    const std::lock_guard lock(cache_mutex());
    for (const Table* table : {&recent_, &old_}) {
      for (const auto& [hash, chain] : *table) chains.push_back(chain);
    }
  }
  for (Chain link : chains) {
    for (; link != nullptr; link = link->next) visitor(link->entry.get());
  }
}

void BoundedCache::clear() {
  Table recent, old;
  const std::lock_guard lock(cache_mutex());
  recent.swap(recent_);
  old.swap(old_);
  recent_weight_ = 0;
}

}  // namespace lisse
