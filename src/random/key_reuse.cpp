#include "random/key_reuse.h"

#include <cstring>
#include <unordered_map>

#include "base/context.h"
#include "base/fork.h"
#include "base/format.h"
#include "base/watch.h"
#include "lisse/debug.h"
#include "lisse/operation.h"

namespace lisse {
namespace {

// About 60 MB. Past this, all are forgotten.
constexpr size_t kMostKeys = size_t{1} << 20;

struct History {
  int64_t uses_left = 0;
  const char* function = nullptr;  // of the last use
  Location where{};
};

struct Ledger {
  std::mutex& mutex = fork_safe_mutex();
  std::unordered_map<uint64_t, History> keys;

  History& history(uint64_t key, int64_t uses_if_new) {
    if (keys.size() == kMostKeys) keys.clear();
    return keys.try_emplace(key, History{uses_if_new}).first->second;
  }
};

Ledger& ledger() {
  static Ledger& instance = *new Ledger;
  return instance;
}

void use(uint64_t key, const char* function) {
  const Location here = current_location();
  std::unique_lock lock(ledger().mutex);
  History& history = ledger().history(key, 1);
  const History before = history;
  if (before.uses_left > 0) {
    history = {before.uses_left - 1, function, here};
    return;
  }
  lock.unlock();
  const bool is_same_line = to_string(before.where) == to_string(here);
  throw KeyReuseError(
      fmt::format("random.{} was given a key that has already been used", function),
      {.detail = fmt::format("random.{} used it at {}{}", before.function, to_string(before.where),
                             is_same_line ? ", on this same line or in an earlier pass through it" : ""),
       .hint = "give each use its own key, from random.split(key) or random.fold_in(key, step); to repeat the same "
               "numbers on purpose, use random.clone(key)"});
}

// Binds an effect that shows each key's bits to `visit`.
void for_each_key(const Array& keys, std::function<void(uint64_t)> visit) {
  const auto kernel = [visit = std::move(visit)](const std::vector<KernelInput>& in, const std::vector<KernelOutput>&) {
    for (int64_t offset = 0; offset < in[0].type.nbytes(); offset += sizeof(uint64_t)) {
      uint64_t key = 0;
      std::memcpy(&key, in[0].bytes + offset, sizeof(key));
      visit(key);
    }
  };
  Operation({.name = "debug_key_reuse",
             .result_types = [](const std::vector<ArrayType>&) { return std::vector<ArrayType>(); },
             .kernel = kernel,
             .has_effect = true})({keys});
}

Array add_use(Array keys, int64_t uses_if_new) {
  if ((watched() & kWatchKeys) == 0) return keys;
  for_each_key(keys, [uses_if_new](uint64_t key) {
    const std::lock_guard lock(ledger().mutex);
    ++ledger().history(key, uses_if_new).uses_left;
  });
  return keys;
}

}  // namespace

void note_key_used(std::string_view function, const Array& key) {
  if ((watched() & kWatchKeys) != 0)
    for_each_key(key, [name = intern_file_name(function)](uint64_t bits) { use(bits, name); });
}

Array note_keys_made(Array keys) { return add_use(std::move(keys), 0); }
Array note_keys_cloned(Array keys) { return add_use(std::move(keys), 1); }

void forget_keys() {
  const std::lock_guard lock(ledger().mutex);
  ledger().keys.clear();
}

}  // namespace lisse
