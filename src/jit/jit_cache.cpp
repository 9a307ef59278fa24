#include "lisse/detail/jit_cache.h"

#include <atomic>

#include "base/format.h"
#include "base/hash.h"
#include "base/jit_settings.h"
#include "base/stats.h"
#include "base/watch.h"
#include "ir/sharded.h"
#include "jit/call_key.h"
#include "jit/graph_cache.h"
#include "jit/jit_trace.h"
#include "jit/run.h"
#include "jit/sharded_run.h"
#include "jit/watched.h"
#include "transforms/call.h"
#include "transforms/graph_weight.h"
#include "transforms/masks.h"

namespace lisse::detail {
namespace {

constexpr size_t kCachedTraces = 1024;
constexpr size_t kCachedSegments = 1024;
constexpr size_t kMostLoggedChanges = 8;

struct TracedCall {
  CallKey key;
  uint64_t number = 0;  // later traces have greater ones
  GraphPtr graph{};     // null if the function breaks, and so must run on every call
  std::shared_ptr<const void> structure{};
  mutable std::atomic<const Executable*> executable{nullptr};  // a shortcut to what the graph keeps
};

}  // namespace

struct JitCache::State {
  struct Call {
    const TracedFunction& f;
    const TreeDef& signature;
    const Arrays& arguments;
    const Mask& donated;
    size_t hash;
  };

  Result run_whole(const TracedCall& traced, const Call& call) const {
    if (&current_trace() != &eager_trace()) return {lisse::call(traced.graph, call.arguments), traced.structure};
    if (watches_numbers()) {
      const auto unwatched = [&] { return run_whole(traced, call).leaves; };
      return {run_watched(*traced.graph, call.arguments, unwatched), traced.structure};
    }
    const Executable* executable = traced.executable.load(std::memory_order_acquire);
    if (executable == nullptr ? is_sharded(*traced.graph, call.arguments) : any_sharded(call.arguments)) {
      return {run_sharded(traced.graph, call.arguments, call.donated, name), traced.structure};
    }
    if (executable == nullptr) {
      executable = &executable_of(traced.graph, call.donated, name);
      traced.executable.store(executable, std::memory_order_release);
    }
    return {run(*executable, call.arguments, call.donated), traced.structure};
  }

  Result trace_and_run(const Call& call, bool is_known_to_break) {
    using Breaks = JitTrace::Breaks;
    const Location caller = current_location();
    std::optional<Break> first_break;
    const auto trace = std::make_shared<JitTrace>(
        is_known_to_break   ? Breaks::kExpected
        : options.fullgraph ? Breaks::kForbidden
                            : Breaks::kAllowed,
        [this](const Segment& segment) { return segments.run(segment.graph, segment.operands, segment.donated, name); },
        [&](const Break& made) { first_break = first_break.value_or(made); });
    // Made first, since f may change the settings.
    const std::shared_ptr<TracedCall> traced(is_known_to_break ? nullptr
                                                               : new TracedCall{{call.signature, call.arguments}});
    std::optional<TraceRun> tracing(std::in_place, *trace);
    Result result;
    try {
      result = call.f(trace->new_arguments(call.arguments, call.donated));
    } catch (...) {
      if (trace->has_broken()) trace->give_up_donated();  // as when a whole graph fails while it runs
      throw;
    }
    const LocationScope at_caller(caller);  // f has since noted lines of its own

    if (trace->has_broken()) {
      Segment last = trace->last_segment(std::exchange(result.leaves, {}));
      tracing.reset();
      if (!is_known_to_break) {
        keep(call.hash, traced);
        if (config::explain_cache_misses()) log_break(*first_break);
      }
      return {trace->evaluate_segment(std::move(last)), std::move(result.structure)};
    }
    const Staged staged = trace->whole_graph(result.leaves);
    tracing.reset();
    // A trace that closed over another transform's tracers is good for this call alone.
    if (!staged.captured.empty())
      return {lisse::call(staged.graph, concatenated(call.arguments, staged.captured)), std::move(result.structure)};
    traced->graph = staged.graph;
    traced->structure = std::move(result.structure);
    keep(call.hash, traced);
    return run_whole(*traced, call);
  }

  void keep(size_t hash, const std::shared_ptr<TracedCall>& traced) {
    traced->number = ++traces;
    calls.insert(hash, traced, traced->graph != nullptr ? cache_weight(*traced->graph) : 1);
  }

  // Compares the call with the most similar of those that are kept, and of several such with the latest.
  void log_miss(const CallKey& key) const {
    const auto in_arguments = [](const std::string& path) { return "arguments" + path; };
    std::vector<std::string> fewest;
    uint64_t number = 0;
    calls.visit([&](const void* entry) {
      const auto& earlier = *static_cast<const TracedCall*>(entry);
      std::vector<std::string> changes =
          differences(earlier.key, key, options.name_of_path ? options.name_of_path : in_arguments);
      if (number != 0 && std::pair(changes.size(), number) > std::pair(fewest.size(), earlier.number)) return;
      fewest = std::move(changes);
      number = earlier.number;
    });
    if (fewest.empty()) return;
    std::string message = fmt::format("jit({}) is traced again at {}, because", name, to_string(current_location()));
    for (size_t i = 0; i < std::min(fewest.size(), kMostLoggedChanges); ++i) message += "\n  " + fewest[i];
    if (fewest.size() > kMostLoggedChanges)
      message += fmt::format("\n  and {} more", fewest.size() - kMostLoggedChanges);
    log_cache_miss(message);
  }

  void log_break(const Break& first) const {
    log_cache_miss(fmt::format("jit({}) will be traced on every such call, because\n  {} at {} breaks its graph", name,
                               first.cause, to_string(first.where)));
  }

  std::string name;
  Options options;
  BoundedCache calls{kCachedTraces};
  GraphCache segments{kCachedSegments, GraphCache::Owner::kFunction};
  std::atomic<uint64_t> traces{0};
};

JitCache::JitCache(std::string name) : JitCache(std::move(name), {}) {}
JitCache::JitCache(std::string name, Options options) : state_(new State{std::move(name), std::move(options)}) {}
JitCache::~JitCache() = default;

JitCache::Result JitCache::call(const TracedFunction& f, const TreeDef& signature, const Arrays& arguments,
                                const std::vector<bool>& donated) {
  State::Call call{f, signature, arguments, donated, signature.hash()};
  for (const Array& argument : arguments) {
    require_usable(argument);
    call.hash = hash_combine(call.hash, argument.type().hash());
  }
  if (config::disable_jit()) return f(arguments);
  const auto traced = state_->calls.find<TracedCall>(
      call.hash, [&](const TracedCall& known) { return known.key.matches(signature, arguments); });
  if (traced != nullptr && traced->graph != nullptr) {
    count(&Stats::jit_cache_hits);
    return state_->run_whole(*traced, call);
  }
  if (traced != nullptr && &current_trace() != &eager_trace()) {
    const TransformScope named("jit");
    return f(arguments);
  }
  count(&Stats::traces);
  if (traced == nullptr && config::explain_cache_misses()) state_->log_miss({signature, arguments});
  return state_->trace_and_run(call, traced != nullptr);
}

size_t JitCache::size() const {
  size_t size = 0;
  state_->calls.visit([&](const void* /*entry*/) { ++size; });
  return size;
}

void JitCache::clear() {
  state_->calls.clear();
  state_->segments.clear();
}

void JitCache::visit(const std::function<void(const TreeDef& signature, const void* structure)>& visitor) const {
  state_->calls.visit([&](const void* entry) {
    const auto* traced = static_cast<const TracedCall*>(entry);
    visitor(traced->key.signature, traced->structure.get());
  });
}

}  // namespace lisse::detail
