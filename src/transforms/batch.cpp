#include "transforms/batch.h"

#include <algorithm>

#include "base/bounded_cache.h"
#include "ir/stage.h"
#include "primitives/rules.h"
#include "transforms/graph_weight.h"
#include "transforms/masks.h"

namespace lisse {
namespace {

ArrayType example_type(ArrayType type) {
  type.shape.erase(type.shape.begin());
  return type;
}

class BatchTracer final : public Tracer {
 public:
  BatchTracer(Trace& trace, const Array& batch) : Tracer(example_type(batch.type()), trace), batch(batch) {}

  const Array batch;
};

// A graph's batched forms that differ only in the size of the batch, of which a program may meet any number.
struct BatchSizes {
  static constexpr size_t kCached = 256;
  mutable BoundedCache graphs{kCached};
};

thread_local const std::string* rule_axis = nullptr;

class RuleScope {
 public:
  explicit RuleScope(const std::string& axis) : outer_(std::exchange(rule_axis, &axis)) {}
  RuleScope(const RuleScope&) = delete;
  RuleScope& operator=(const RuleScope&) = delete;
  ~RuleScope() { rule_axis = outer_; }

 private:
  const std::string* outer_;
};

class BatchTrace final : public Trace {
 public:
  BatchTrace(const char* name, Dim size, std::string axis) : Trace(name), size_(size), axis_(std::move(axis)) {}
  Dim size() const { return size_; }
  const std::string& axis() const { return axis_; }

  Arrays process(const Primitive& op, Inputs in) override {
    const TraceScope scope(*parent());
    const Batched operands = unwrap(in);
    const bool is_named = !axis_.empty() && uses_axis(op, axis_);
    if (count_set(operands.mapped) == 0 && !is_named) return op.bind(in);
    op.infer(types_of(in));  // so that an error gives the shapes of one example, as the user sees them
    if (const auto* collective = is_named ? op.as<Collective>() : nullptr)
      return wrap(collective->across(operands, size_));
    const RuleScope rule(axis_);
    if (const std::optional<Batched> results = op.batch(operands.values, operands.mapped, size_)) return wrap(*results);
    const Arrays results = op.batched(size_)->bind(map_also(operands, Mask(in.size(), true), size_).values);
    return wrap({results, Mask(results.size(), true)});
  }

  Arrays wrap(const Batched& batched) {
    Arrays arrays = batched.values;
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (batched.mapped[i]) arrays[i] = Array(new BatchTracer(*this, arrays[i]));
    }
    return arrays;
  }

  Batched unwrap(Inputs arrays) const {
    Batched batched;
    for (const Array& array : arrays) {
      require_usable(array);
      batched.mapped.push_back(owns(array));
      batched.values.push_back(owns(array) ? static_cast<const BatchTracer*>(array.state())->batch : array);
    }
    return batched;
  }

 private:
  Dim size_;
  std::string axis_;
};

}  // namespace

bool uses_axis(const Primitive& op, const std::string& axis) {
  if (op.as<GraphPrimitive>() == nullptr) return false;
  if (const auto* collective = op.as<Collective>()) return collective->axis() == axis;
  const std::vector<GraphPtr> graphs = graphs_of(op);
  return std::any_of(graphs.begin(), graphs.end(), [&](const GraphPtr& graph) {
    return *graph->derived<bool>("uses axis " + axis, [&] {
      const std::vector<Node>& nodes = graph->nodes();
      return std::any_of(nodes.begin(), nodes.end(), [&](const Node& node) { return uses_axis(*node.op, axis); });
    });
  });
}

std::string axis_of_rule() { return rule_axis != nullptr ? *rule_axis : ""; }

std::vector<NamedAxis> named_axes() {
  std::vector<NamedAxis> axes;
  for (const Trace* trace = &current_trace(); trace->parent() != nullptr; trace = trace->parent()) {
    const auto* batch = dynamic_cast<const BatchTrace*>(trace);
    if (batch != nullptr && !batch->axis().empty()) axes.push_back({batch->axis(), batch->size()});
  }
  return axes;
}

Batched run_batched(const flat::Function& f, const Batched& arguments, Dim size, const char* name,
                    const std::string& axis) {
  const auto trace = std::make_shared<BatchTrace>(name, size, axis);
  const TraceRun run(*trace);
  return trace->unwrap(f(trace->wrap(arguments)));
}

std::shared_ptr<const BatchedGraph> batch_graph(const Graph& graph, const Mask& mapped_inputs, Dim size,
                                                const Mask& forced) {
  const std::string key = "vmap" + to_string(mapped_inputs) + to_string(forced) + " " + axis_of_rule();
  BoundedCache& sizes = graph.derived<BatchSizes>(key, [] { return BatchSizes(); })->graphs;
  // Equal hashes are equal sizes.
  if (auto found = sizes.find<BatchedGraph>(size.hash(), [](const BatchedGraph&) { return true; })) return found;

  std::vector<ArrayType> types = graph.types(graph.inputs());
  for (size_t i = 0; i < types.size(); ++i) {
    if (mapped_inputs[i]) types[i].shape = with_leading(size, types[i].shape);
  }
  auto result = std::make_shared<BatchedGraph>();
  const auto batched = [&](const Arrays& arguments) {
    const auto f = [&](const Arrays& x) { return evaluate(graph, x); };
    Batched out = map_also(run_batched(f, {arguments, mapped_inputs}, size), forced, size);
    result->mapped_outputs = out.mapped;
    return out.values;
  };
  result->graph = stage_closed(batched, types);
  sizes.insert(size.hash(), result, cache_weight(*result->graph));
  return result;
}

Batched map_also(Batched batched, const Mask& wanted, Dim size) {
  for (size_t i = 0; i < batched.values.size(); ++i) {
    if (batched.mapped[i] || !is_set(wanted, i)) continue;
    batched.values[i] = lax::broadcast(batched.values[i], {size});
    batched.mapped[i] = true;
  }
  return batched;
}

}  // namespace lisse
