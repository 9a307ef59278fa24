#include <atomic>

#include "base/config.h"
#include "base/hash.h"
#include "base/stats.h"
#include "ir/stage.h"
#include "jit/bounded_cache.h"
#include "jit/run.h"
#include "lisse/flat.h"
#include "transforms/batch.h"
#include "transforms/call.h"
#include "transforms/masks.h"

namespace lisse::flat {
namespace {

constexpr size_t kCachedTraces = 1024;

struct TracedCall {
  bool matches(const TreeDef& other, const Arrays& arguments, uint32_t other_settings) const {
    if (settings != other_settings || graph->inputs().size() != arguments.size()) return false;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (graph->type(graph->inputs()[i]) != arguments[i].type()) return false;
    }
    return axes == named_axes() && signature == other;
  }

  TreeDef signature;
  uint32_t settings = 0;
  std::vector<NamedAxis> axes;  // a trace may have used their sizes
  GraphPtr graph;
  std::shared_ptr<const void> structure;
  mutable std::atomic<const Executable*> executable{nullptr};  // a shortcut to what the graph keeps
};

}  // namespace

struct JitCache::State {
  std::string name;
  BoundedCache calls{kCachedTraces};
};

JitCache::JitCache(std::string name) : state_(new State{std::move(name)}) {}
JitCache::~JitCache() = default;

JitCache::Result JitCache::call(const TracedFunction& f, const TreeDef& signature, const Arrays& arguments,
                                const std::vector<bool>& donated) {
  const uint32_t settings = config::fingerprint();
  size_t hash = signature.hash();
  for (const Array& argument : arguments) {
    require_usable(argument);
    hash = hash_combine(hash, argument.type().hash());
  }
  std::optional<LocationScope> at_caller;
  auto traced = state_->calls.find<TracedCall>(
      hash, [&](const TracedCall& c) { return c.matches(signature, arguments, settings); });
  count(traced != nullptr ? &Stats::jit_cache_hits : &Stats::traces);
  if (traced == nullptr) {
    const Location caller = current_location();
    const auto made = std::make_shared<TracedCall>();
    const auto record = [&](const Arrays& tracers) {
      Result result = f(tracers);
      made->structure = std::move(result.structure);
      return std::move(result.leaves);
    };
    const Staged staged = stage(record, types_of(arguments), "jit");
    at_caller.emplace(caller);  // f has since noted lines of its own
    // A trace that closed over another transform's tracers is good for this call alone.
    if (!staged.captured.empty())
      return {lisse::call(staged.graph, concatenated(arguments, staged.captured)), made->structure};
    made->signature = signature;
    made->settings = settings;
    made->axes = named_axes();
    made->graph = staged.graph;
    state_->calls.insert(hash, traced = made);
  }
  if (&current_trace() != &eager_trace()) return {lisse::call(traced->graph, arguments), traced->structure};

  const Executable* executable = traced->executable.load(std::memory_order_acquire);
  if (executable == nullptr) {
    executable = &executable_of(traced->graph, donated, state_->name);
    traced->executable.store(executable, std::memory_order_release);
  }
  return {run(*executable, arguments, donated), traced->structure};
}

size_t JitCache::size() const {
  size_t size = 0;
  state_->calls.visit([&](const void* /*entry*/) { ++size; });
  return size;
}

void JitCache::clear() { state_->calls.clear(); }

void JitCache::visit(const std::function<void(const TreeDef& signature, const void* structure)>& visitor) const {
  state_->calls.visit([&](const void* entry) {
    const auto* traced = static_cast<const TracedCall*>(entry);
    visitor(traced->signature, traced->structure.get());
  });
}

}  // namespace lisse::flat
