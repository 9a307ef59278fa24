#include "generate/forward.h"

#include <algorithm>
#include <bit>

#include "compiler/cpu/decoding.h"
#include "ir/stage.h"
#include "jit/run.h"
#include "lisse/detail/tree_parts.h"
#include "models/decoder.h"
#include "numpy/common.h"
#include "primitives/dot.h"
#include "primitives/projection.h"

namespace lisse::generate {
namespace {

// With one row the compiler drops an axis, and might then fuse, and so add up, in another way.
constexpr size_t kLeastRows = 2;
constexpr double kLargestFloat16 = 65504;

// Queries, keys and values to the attention's result. The cache is outside the graph, so this is an effect.
class CachedAttention final : public Primitive {
 public:
  CachedAttention(Cache& cache, const std::vector<Segment>& segments, int64_t layer)
      : cache_(cache), segments_(segments), layer_(layer) {}

  std::string_view name() const override { return "cached_attention"; }
  Attributes attributes() const override { return {{"layer", layer_}}; }
  bool has_effect() const override { return true; }
  DimRule dims(Types /*in*/) const override {
    const CacheShape& shape = cache_.shape();
    DimRule rule;
    const int64_t rows = rule.factor(), features = rule.factor(shape.features);
    const Ints queries{rows, rule.factor(shape.heads), features}, keys{rows, rule.factor(shape.kv_heads), features};
    return rule.operand(queries).operand(keys).operand(keys).result(queries);
  }
  Lowering lowering() const override { return Lowering::kHost; }
  HostRoutine host_routine(Types in, Location /*where*/) const override {
    return [&cache = cache_, &segments = segments_, layer = layer_,
            rows = in[0].shape[0].value()](std::byte* const* data) {
      cache.attend(layer, segments,
                   {rows, reinterpret_cast<float*>(data[0]), data[1], data[2], reinterpret_cast<float*>(data[3])});
    };
  }

 private:
  Cache& cache_;
  const std::vector<Segment>& segments_;
  int64_t layer_;
};

// Records each product of the rows with a weight as a counted projection, whose bits don't depend on the other rows.
class ProjectionTrace final : public StageTrace {
 public:
  ProjectionTrace() : StageTrace(nullptr) {}

  Arrays process(const Primitive& op, Inputs in) override {
    if (const auto* projection = op.as<Projection>()) {
      Arrays operands = in.to_vector();
      operands.push_back(*live_rows);
      return record(*make_op<Projection>(projection->bits(), true), operands);
    }
    const auto* dot = op.as<DotGeneral>();
    if (dot == nullptr || in[0].ndim() != 2 || in[1].ndim() != 2 || dot->dimensions().lhs_contracting != Axes{1} ||
        dot->dimensions().rhs_contracting != Axes{1} || !dot->dimensions().lhs_batch.empty()) {
      return record(op, in);
    }
    // A narrow weight is widened as it is read.
    const Node* maker = producer(in[1]);
    const bool is_converted = maker != nullptr && maker->op->name() == "convert";
    Array weight = in[1];
    if (is_converted && weight.dtype() == float32 && is_half(graph().type(maker->inputs[0]).dtype))
      weight = array_of(maker->inputs[0]);
    const Array product = record(*make_op<Projection>(0, true), {cast(in[0], {float32}), weight, *live_rows})[0];
    return {cast(product, {in[0].dtype()})};
  }

  const Array* live_rows = nullptr;
};

// Rounding to float16 loses far less than quantising the weights has, and halves what each step reads.
DType cache_dtype_of(const models::Model& model) {
  bool is_quantized = false;
  std::optional<DType> common;
  detail::walk(model, [&]<class Node>(Node& node) {
    if constexpr (std::is_same_v<Node, const nn::Linear>) {
      if (node.quantized) is_quantized = true;
      if (!node.weight.is_null()) common = !common || common == node.weight.dtype() ? node.weight.dtype() : float32;
    }
    return true;
  });
  return is_quantized ? float16 : common.value_or(float32);
}

CacheShape cache_shape(const models::Config& config, int64_t context, DType dtype) {
  return {config.num_layers(), config.num_heads(), config.num_kv_heads(), config.head_size(), context, dtype};
}

}  // namespace

Forward::Forward(models::Model model, int64_t context, int64_t most_outputs)
    : model_(std::move(model)),
      most_outputs_(most_outputs),
      cache_dtype_(cache_dtype_of(model_)),
      code_(cpu::decoding_code(cache_dtype_)),
      cache_(cache_shape(model_.config, context, cache_dtype_), code_) {}

GraphPtr Forward::trace(int64_t rows) {
  const auto trace = std::make_shared<ProjectionTrace>();
  const TraceRun running(*trace);
  const Array tokens = trace->new_input({int32, {rows}}), positions = trace->new_input({int32, {rows}});
  const Array live = trace->new_input({int32, {}}), outputs = trace->new_input({int32, {}});
  trace->live_rows = &live;
  const auto stored = [&](const Array& x) {
    return cast(cache_dtype_ == float16 ? lax::clamp(-kLargestFloat16, x, kLargestFloat16) : x, {cache_dtype_});
  };
  const auto attend = [&](int64_t layer, const Array& query, const Array& key, const Array& value) {
    // What follows the last attention never reaches the cache, so only the rows with logits need it.
    if (layer == cache_.shape().layers - 1) trace->live_rows = &outputs;
    const Op attention = make_op<CachedAttention>(cache_, segments_, layer);
    return cast_like(attention->bind_one({cast(query, {float32}), stored(key), stored(value)}), query);
  };
  const Array hidden = models::hidden_states(model_, tokens, positions, attend);
  trace->live_rows = &outputs;
  const Array logits = models::vocabulary_logits(model_, span_of(hidden, 0, 0, std::min(rows, most_outputs_)));
  return trace->finish({cast(logits, {float32})}).graph;
}

Array Forward::run(Batch batch) {
  const TraceScope eager(eager_trace());
  const size_t live = batch.tokens.size(), rows = std::bit_ceil(std::max(live, kLeastRows));
  GraphPtr& graph = graphs_[static_cast<int64_t>(rows)];
  if (graph == nullptr) graph = trace(static_cast<int64_t>(rows));
  batch.tokens.resize(rows);
  batch.positions.resize(rows);
  segments_ = std::move(batch.segments);
  const Arrays arguments{Array::from_vector(batch.tokens), Array::from_vector(batch.positions),
                         Array::scalar(live, {int32}), Array::scalar(batch.outputs, {int32})};
  return lisse::run(executable_of(graph, {}, "generate"), arguments)[0];
}

}  // namespace lisse::generate
