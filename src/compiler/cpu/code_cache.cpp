#include "compiler/cpu/code_cache.h"

#include <xxhash.h>

#include <algorithm>
#include <unordered_map>

#include "base/context.h"
#include "base/fork.h"
#include "base/format.h"
#include "base/stats.h"
#include "compiler/cpu/ahead_of_time.h"
#include "compiler/cpu/build_id.h"
#include "compiler/cpu/disk_cache.h"
#include "compiler/cpu/llvm.h"
#include "runtime/thread_pool.h"

namespace lisse::cpu {
namespace {

// Each takes a few pages. Code that an executable still holds stays loaded beyond this.
constexpr size_t kMostLoaded = 4096;

// The code that is loaded, by key. Loading and unloading happen only here, under one lock.
class LoadedCode {
 public:
  Code find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : use(found->second);
  }

  Code load(const std::string& key, const std::string& object, const std::string& name) {
    const std::lock_guard lock(mutex_);
    auto found = entries_.find(key);  // another thread may have compiled it meanwhile
    if (found == entries_.end()) {
      if (entries_.size() >= limit_) unload_oldest();
      found = entries_.emplace(key, Entry{std::make_shared<LoadedObject>(object, name)}).first;
    }
    return use(found->second);
  }

 private:
  struct Entry {
    std::shared_ptr<LoadedObject> object;
    int64_t last_use = 0;
  };

  Code use(Entry& entry) {
    entry.last_use = ++clock_;
    return {entry.object, entry.object->function()};
  }

  void unload_oldest() {
    std::vector<int64_t> uses;
    uses.reserve(entries_.size());
    for (const auto& [key, entry] : entries_) uses.push_back(entry.last_use);
    const auto middle = uses.begin() + std::ssize(uses) / 2;
    std::nth_element(uses.begin(), middle, uses.end());
    std::erase_if(entries_, [&](const auto& item) {
      return item.second.last_use < *middle && item.second.object.use_count() == 1;
    });
    limit_ = std::max(kMostLoaded, entries_.size() + kMostLoaded / 4);
  }

  std::mutex& mutex_ = fork_safe_mutex();
  std::unordered_map<std::string, Entry> entries_;
  int64_t clock_ = 0;
  size_t limit_ = kMostLoaded;
};

LoadedCode& loaded_code() {
  static LoadedCode& instance = *new LoadedCode;
  return instance;
}

template <class Use>
std::string generate_object(const CodeRequest& request, const std::string& name, const Use& use) {
  Emitter emitter(host_target(), name, request.pointer_parameters);
  request.emit(emitter);
  emitter.finish();
  return use(emitter);
}

Code load_or_compile(const CodeRequest& request) {
  const std::string key = disk_key(request.key);
  const XXH128_hash_t digest = XXH3_128bits(key.data(), key.size());
  const std::string name = fmt::format("lisse_{:016x}{:016x}", digest.high64, digest.low64);
  std::optional<std::string> object = load_cached_object(key);
  count(object ? &Stats::disk_cache_hits : &Stats::kernels_compiled);
  if (!object) {
    object = generate_object(request, name, object_code);
    store_cached_object(key, *object);
  }
  return loaded_code().load(request.key, *object, name);
}

}  // namespace

std::string disk_key(const std::string& key) {
  const Target& target = host_target();
  return fmt::format("{} {} {} {} {} {}\n{}", generator_digest(), llvm_version(), target.triple, target.cpu,
                     target.features, target.vector_bytes, key);
}

std::vector<Code> find_code(const std::vector<CodeRequest>& requests) {
  if (AheadOfTime* library = AheadOfTime::current()) return library->compile(requests);
  std::vector<Code> codes(requests.size());
  std::unordered_map<std::string_view, size_t> first_with_key;
  std::vector<size_t> missing;
  for (size_t i = 0; i < requests.size(); ++i) {
    codes[i] = loaded_code().find(requests[i].key);
    if (codes[i] == nullptr && first_with_key.emplace(requests[i].key, i).second) missing.push_back(i);
  }
  count(&Stats::kernel_cache_hits, std::ssize(requests) - std::ssize(missing));
  if (missing.empty()) return codes;

  const BlockingScope unlocked;
  parallel_for(std::ssize(missing), [&](int64_t i) { codes[missing[i]] = load_or_compile(requests[missing[i]]); });
  for (size_t i = 0; i < requests.size(); ++i) {
    if (codes[i] == nullptr) codes[i] = codes[first_with_key.at(requests[i].key)];
  }
  return codes;
}

std::string assembly_of(const CodeRequest& request) {
  return generate_object(request, request.key.substr(0, request.key.find(' ')), assembly_text);
}

void dump_code(const CodeRequest& request, const std::string& name, Dump& dump) {
  dump.write(name + ".ll", [&] { return generate_object(request, name, ir_text); });
  dump.write(name + ".s", [&] { return generate_object(request, name, assembly_text); });
}

}  // namespace lisse::cpu
