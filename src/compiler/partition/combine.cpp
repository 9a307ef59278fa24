#include "compiler/partition/combine.h"

#include <algorithm>

#include "base/context.h"
#include "ir/stage.h"
#include "primitives/rules.h"

namespace lisse::partitioner {
namespace {

constexpr int64_t kMostCombinedBytes = 256 << 10;
// These two bound the time that the pass takes.
constexpr size_t kMostCandidates = 512;
constexpr int kMostViews = 8;

class Combiner {
 public:
  Combiner(const Graph& graph, Resharder& resharder)
      : graph_(graph), resharder_(resharder), values_(graph.value_count()) {
    for (const Node& node : graph.nodes()) {
      if (node.op->as<ExchangeOp>() != nullptr && exchanged_bytes(graph, node) <= kSmallExchangeBytes) {
        small_.push_back(&node);
      }
    }
  }

  bool has_work() const { return small_.size() > 1; }

  Arrays run(const Arrays& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) values_[graph_.inputs()[i]] = arguments[i];
    size_t next = 0;
    for (const Node& node : graph_.nodes()) {
      const bool is_small = next < small_.size() && small_[next] == &node;
      next += is_small ? 1 : 0;
      if (!node.outputs.empty() && !values_[node.outputs[0]].is_null()) continue;
      const std::vector<const Node*> batch = is_small ? batch_from(next - 1) : std::vector{&node};
      batch.size() == 1 ? copy(node) : send_together(batch);
    }
    Arrays outputs;
    for (const ValueId output : graph_.outputs()) outputs.push_back(values_[output]);
    return outputs;
  }

 private:
  static const ExchangeOp& op_of(const Node& node) { return static_cast<const ExchangeOp&>(*node.op); }

  void copy(const Node& node) {
    Arrays in;
    for (const ValueId input : node.inputs) in.push_back(value(input));
    const Arrays out = evaluate(node, in);
    for (size_t i = 0; i < out.size(); ++i) values_[node.outputs[i]] = out[i];
  }

  // Whether the value has been computed, or is a view of one that has.
  bool is_ready(ValueId id) const {
    for (int views = 0; values_[id].is_null(); ++views) {
      const Node& producer = *graph_.producer(id);
      if (producer.op->lowering() != Lowering::kView || views == kMostViews) return false;
      id = producer.inputs[0];
    }
    return true;
  }

  const Array& value(ValueId id) {
    if (values_[id].is_null()) copy(*graph_.producer(id));
    return values_[id];
  }

  std::vector<const Node*> batch_from(size_t first) const {
    const Node& leader = *small_[first];
    std::vector<const Node*> batch;
    int64_t bytes = 0;
    for (size_t i = first; i < std::min(small_.size(), first + kMostCandidates); ++i) {
      const Node& node = *small_[i];
      const bool is_alike = op_of(node).options() == op_of(leader).options() &&
                            graph_.type(node.inputs[0]).dtype == graph_.type(leader.inputs[0]).dtype;
      if (!is_alike || !values_[node.outputs[0]].is_null() || !is_ready(node.inputs[0])) continue;
      bytes += exchanged_bytes(graph_, node);
      if (bytes > kMostCombinedBytes) break;
      batch.push_back(&node);
    }
    return batch;
  }

  void send_together(const std::vector<const Node*>& batch) {
    const LocationScope line(batch[0]->where);
    const ExchangeOp& op = op_of(*batch[0]);
    const ExchangeKind kind = op.options().kind;
    const bool has_pieces = kind == ExchangeKind::kReduceScatter || kind == ExchangeKind::kAllToAll;
    Arrays rows;
    for (const Node* node : batch) {
      const Array x = value(node->inputs[0]);
      rows.push_back(lax::reshape(x, has_pieces ? Shape{op.members(), x.size() / op.members()} : Shape{x.size()}));
    }
    const Array all = resharder_.exchange(lax::concatenate(rows, -1), op.options());
    Dim start = 0;
    for (size_t i = 0; i < batch.size(); ++i) {
      const ArrayType& type = graph_.type(batch[i]->outputs[0]);
      const Dim end = start + rows[i].shape().back();
      values_[batch[i]->outputs[0]] =
          cast(lax::reshape(lax::slice_in_dim(all, start, end, 1, -1), type.shape), type.element());
      start = end;
    }
  }

  const Graph& graph_;
  Resharder& resharder_;
  Arrays values_;
  std::vector<const Node*> small_;
};

}  // namespace

int64_t exchanged_bytes(const Graph& graph, const Node& exchange) {
  return std::max(graph.type(exchange.inputs[0]).nbytes(), graph.type(exchange.outputs[0]).nbytes());
}

GraphPtr combine_exchanges(const GraphPtr& graph, Resharder& resharder) {
  Combiner combiner(*graph, resharder);
  if (!combiner.has_work()) return graph;
  return stage_closed([&](const Arrays& arguments) { return combiner.run(arguments); }, graph->types(graph->inputs()));
}

}  // namespace lisse::partitioner
