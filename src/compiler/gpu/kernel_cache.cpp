#include "compiler/gpu/kernel_cache.h"

#include <xxhash.h>

#include <mutex>

#include "base/context.h"
#include "base/integers.h"
#include "base/stats.h"
#include "compiler/cpu/disk_cache.h"
#include "compiler/gpu/dialect.h"
#include "runtime/gpu/gpu.h"
#include "runtime/thread_pool.h"

namespace lisse::gpu {
namespace {

// A module is loaded whole for the sake of any one of its kernels.
constexpr int64_t kMostInModule = 32;

std::string digest_of(const std::string& text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string entry_name(const Call& call) { return call.family + "_" + digest_of(call.text); }

// On disk, an entry for each module has its binary, and one for each kernel has the key of a module that holds it.
class Cache {
 public:
  static Cache& of(Gpu& gpu) {
    static std::mutex mutex;
    static auto& caches = *new std::map<const Gpu*, Cache>;
    const std::lock_guard lock(mutex);
    return caches.try_emplace(&gpu, gpu).first->second;
  }

  explicit Cache(Gpu& gpu)
      : gpu_(gpu),
        prelude_(prelude_for(gpu.properties())),
        stem_("gpu " + digest_of(gpu.properties().compiler + prelude_) + " ") {}

  void*& slot(const std::string& name) {
    const std::lock_guard lock(slots_mutex_);
    return slots_[name];
  }

  void load(const std::map<std::string, std::string>& texts) {
    const std::lock_guard lock(loading_mutex_);
    std::vector<std::string> missing;
    for (const auto& [name, text] : texts) {
      if (slot(name) != nullptr) {
        count(&Stats::kernel_cache_hits);
      } else if (load_from_disk(name)) {
        count(&Stats::disk_cache_hits);
      } else {
        missing.push_back(name);
      }
    }
    compile(missing, texts);
  }

 private:
  bool load_from_disk(const std::string& name) {
    const std::optional<std::string> key = load_cached_object(stem_ + name);
    if (!key) return false;
    void*& module = modules_[*key];
    if (module == nullptr) {
      if (const std::optional<std::string> binary = load_cached_object(*key)) module = gpu_.driver().load(*binary);
    }
    if (module != nullptr) slot(name) = gpu_.driver().find_kernel(module, name);
    return module != nullptr;
  }

  void compile(const std::vector<std::string>& names, const std::map<std::string, std::string>& texts) {
    // NVRTC compiles on many threads at once. OpenCL's compilers mostly take turns.
    const int64_t threads = gpu_.properties().dialect == Dialect::kCuda ? thread_count() : 1, total = std::ssize(names);
    const int64_t modules = std::max(ceil_divide(total, kMostInModule), std::min(threads, total));
    std::vector<std::string> sources(modules, prelude_), binaries(modules);
    for (int64_t i = 0; i < total; ++i) sources[i % modules] += texts.at(names[i]);
    for (int64_t first = 0; first < modules; first += threads) {
      parallel_for(std::min(threads, modules - first),
                   [&](int64_t i) { binaries[first + i] = gpu_.driver().compile(sources[first + i]); });
      poll_interrupt();
    }
    for (int64_t number = 0; number < modules; ++number) {
      const std::string key = stem_ + digest_of(sources[number]);
      void* module = modules_[key] = gpu_.driver().load(binaries[number]);
      if (module == nullptr) {
        throw InternalError(
            fmt::format("{} refused code that was compiled for it", to_string(gpu_.device())),
            {.detail = gpu_.properties().compiler, .hint = "the driver may be older than the compiler"});
      }
      store_cached_object(key, binaries[number]);
      for (int64_t i = number; i < total; i += modules) {
        slot(names[i]) = gpu_.driver().find_kernel(module, names[i]);
        store_cached_object(stem_ + names[i], key);
      }
    }
    count(&Stats::kernels_compiled, total);
  }

  Gpu& gpu_;
  const std::string prelude_, stem_;
  std::mutex slots_mutex_, loading_mutex_;
  std::map<std::string, void*> slots_, modules_;
};

}  // namespace

std::string named_text(const Call& call) {
  const std::string name = entry_name(call);
  std::string text;
  for (const char c : call.text) text += c == '@' ? name : std::string(1, c);
  return text;
}

void* const* KernelBatch::add(const Call& call) {
  if (!gpu_.properties().has_float64) {
    for (const DType dtype : {complex128, float64}) {
      if (call.text.find(type_of(dtype)) == std::string::npos) continue;
      throw DTypeError(fmt::format("{} ({}) has no {}", to_string(gpu_.device()), gpu_.properties().name, dtype),
                       {.hint = "use 32 bits, or put these arrays on the CPU with device_put"});
    }
  }
  const std::string name = entry_name(call);
  if (!texts_.contains(name)) texts_[name] = "\n" + named_text(call);
  return &Cache::of(gpu_).slot(name);
}

void KernelBatch::load() const {
  const BlockingScope unlocked;
  Cache::of(gpu_).load(texts_);
}

std::string KernelBatch::text() const {
  return join(texts_, "", [](const auto& named) { return named.second; });
}

}  // namespace lisse::gpu
