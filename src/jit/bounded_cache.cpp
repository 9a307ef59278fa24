#include "jit/bounded_cache.h"

#include <utility>
#include <vector>

#include "base/fork.h"

namespace lisse {
namespace {

// Keys that hash alike but never compare equal, such as NaN, must not pile up.
constexpr size_t kLongestChain = 64;

std::mutex& cache_mutex() {
  static std::mutex& mutex = fork_safe_mutex();
  return mutex;
}

}  // namespace

BoundedCache::Chain* BoundedCache::promote(size_t hash) {
  if (const auto found = recent_.find(hash); found != recent_.end()) return &found->second;
  Table::node_type node = old_.extract(hash);
  return node.empty() ? nullptr : &recent_.insert(std::move(node)).position->second;
}

BoundedCache::Chain BoundedCache::chain(size_t hash) {
  const std::lock_guard lock(cache_mutex());
  const Chain* found = promote(hash);
  return found == nullptr ? nullptr : *found;
}

void BoundedCache::insert(size_t hash, Entry entry) {
  Table forgotten;
  Chain earlier;
  const std::lock_guard lock(cache_mutex());
  if (recent_.size() >= capacity_) forgotten = std::exchange(old_, std::exchange(recent_, {}));
  if (const Chain* found = promote(hash)) earlier = *found;
  const bool extends = earlier != nullptr && earlier->length < kLongestChain;
  recent_[hash] =
      std::make_shared<Link>(Link{std::move(entry), extends ? earlier : nullptr, extends ? earlier->length + 1 : 1});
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
}

}  // namespace lisse
