#include "transforms/batch.h"

#include "ir/stage.h"
#include "primitives/rules.h"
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

class BatchTrace final : public Trace {
 public:
  BatchTrace(const char* name, Dim size) : Trace(name), size_(size) {}

  Arrays process(const Primitive& op, Inputs in) override {
    const TraceScope scope(*parent());
    const Batched operands = unwrap(in);
    if (count_set(operands.mapped) == 0) return op.bind(in);
    op.infer(types_of(in));  // so that an error gives the shapes of one example, as the user sees them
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
};

}  // namespace

Batched run_batched(const flat::Function& f, const Batched& arguments, Dim size, const char* name) {
  const auto trace = std::make_shared<BatchTrace>(name, size);
  const TraceRun run(*trace);
  return trace->unwrap(f(trace->wrap(arguments)));
}

std::shared_ptr<const BatchedGraph> batch_graph(const Graph& graph, const Mask& mapped_inputs, Dim size,
                                                const Mask& forced) {
  return graph.derived<BatchedGraph>("vmap " + to_string(size) + to_string(mapped_inputs) + to_string(forced), [&] {
    std::vector<ArrayType> types = graph.types(graph.inputs());
    for (size_t i = 0; i < types.size(); ++i) {
      if (mapped_inputs[i]) types[i].shape = with_leading(size, types[i].shape);
    }
    BatchedGraph result;
    const auto batched = [&](const Arrays& arguments) {
      const auto f = [&](const Arrays& x) { return evaluate(graph, x); };
      Batched out = map_also(run_batched(f, {arguments, mapped_inputs}, size), forced, size);
      result.mapped_outputs = out.mapped;
      return out.values;
    };
    result.graph = stage_closed(batched, types);
    return result;
  });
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
