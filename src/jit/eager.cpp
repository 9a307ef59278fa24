// The trace at the root. An eager operation is a graph of one node, which goes through the same compiler as any other.

#include <array>

#include "base/bounded_cache.h"
#include "base/hash.h"
#include "base/watch.h"
#include "compiler/compile.h"
#include "ir/on_gpu.h"
#include "ir/sharded.h"
#include "ir/stage.h"
#include "jit/fused.h"
#include "jit/gpu_run.h"
#include "jit/graph_cache.h"
#include "jit/run.h"
#include "jit/sharded_run.h"
#include "jit/watched.h"
#include "primitives/placement.h"
#include "runtime/shards.h"
#include "transforms/call.h"
#include "transforms/control/primitives.h"
#include "transforms/host_operation.h"

namespace lisse {
namespace {

constexpr size_t kCachedOperations = 4096;
constexpr size_t kCachedGraphs = 512;

struct CompiledOperation {
  bool matches(const Primitive& other, Inputs in) const {
    if (types.size() != in.size()) return false;
    for (size_t i = 0; i < in.size(); ++i) {
      if (types[i] != in[i].type()) return false;
    }
    return op->equals(other);
  }

  Op op;
  std::vector<ArrayType> types;
  Executable executable;
};

GraphPtr graph_of(const Primitive& op, Inputs in) {
  return stage_closed([&](const Arrays& operands) { return op.bind(operands); }, types_of(in));
}

Arrays run_by_structure(const GraphPtr& graph, Inputs arguments, std::string_view name) {
  static GraphCache& graphs = *new GraphCache(kCachedGraphs, GraphCache::Owner::kProcess);
  return graphs.run(graph, arguments, {}, name);
}

// Whether the devices can do the move themselves.
bool is_on_mesh(const Array& x, const Constraint& constraint) {
  const Shards* shards = shards_of(x);
  const Mesh mesh = constraint.sharding().mesh();
  return shards != nullptr && (mesh.is_abstract() || (shards->sharding().mesh() == mesh && !mesh.sizes().empty()));
}

class EagerTrace final : public Trace {
 public:
  EagerTrace() : Trace("eager", Root()) { set_eager_trace(*this); }

  Arrays process(const Primitive& op, Inputs in) override {
    if (watches_numbers()) return run_watched(*graph_of(op, in), in, [&] { return process(op, in); });
    // A call keeps its code in its own graph, so that both go when the jitted function does.
    if (op.lowering() == Lowering::kInlined) {
      if (const auto* call = op.as<Call>()) return run(call->body(), in, {}, op.name());
      if (const auto* inlined = op.as<InlinedPrimitive>()) return inlined->expand(in);
    }
    if (op.lowering() == Lowering::kHost) {
      if (const auto* host = op.as<HostOperation>()) return host->run(in);
      if (const auto* constraint = op.as<Constraint>(); constraint != nullptr && !is_on_mesh(in[0], *constraint)) {
        const Array moved = relocated(in[0], constraint->sharding());
        mark_placed(moved);
        return {moved};
      }
      // Its bodies may hold the user's objects, which a thread's own cache would keep until the thread ends.
      if (op.as<ControlFlow>() != nullptr) return run_by_structure(graph_of(op, in), in, op.name());
    }
    // An effect reports its line, which the structure includes. Sharded programs are kept by their graphs.
    if (op.has_effect() || any_sharded(in) || goes_to_gpu(op, in))
      return run_by_structure(graph_of(op, in), in, op.name());
    const std::shared_ptr<const CompiledOperation> compiled = find(op, in);
    return run(compiled->executable, in);
  }

 private:
  std::shared_ptr<const CompiledOperation> find(const Primitive& op, Inputs in) {
    size_t hash = op.hash();
    for (const Array& operand : in) hash = hash_combine(hash, operand.type().hash());
    // Most operations are found among the last few of this thread, with no lock.
    thread_local std::array<std::shared_ptr<const CompiledOperation>, 256> latest;
    std::shared_ptr<const CompiledOperation>& slot = latest[hash % latest.size()];
    if (slot != nullptr && slot->matches(op, in)) return slot;

    auto found =
        operations_.find<CompiledOperation>(hash, [&](const CompiledOperation& c) { return c.matches(op, in); });
    if (found == nullptr) {
      found = std::make_shared<CompiledOperation>(
          CompiledOperation{op.shared_from_this(), types_of(in), compile(graph_of(op, in), {}, op.name())});
      operations_.insert(hash, found);
    }
    return slot = found;
  }

  BoundedCache operations_{kCachedOperations};
};

// Never destroyed, since other threads may compute while the process exits.
[[maybe_unused]] const EagerTrace* const kEager = new EagerTrace;

}  // namespace

Arrays fused_all(const Arrays& arguments, const std::function<Arrays(const Arrays&)>& f) {
  if (&current_trace() != &eager_trace()) return f(arguments);
  for (const Array& argument : arguments) require_usable(argument);
  return run_by_structure(stage_closed(f, types_of(arguments)), arguments, "fused");
}

Array fused(const Arrays& arguments, const std::function<Array(const Arrays&)>& f) {
  return std::move(fused_all(arguments, [&](const Arrays& in) { return Arrays{f(in)}; })[0]);
}

}  // namespace lisse
