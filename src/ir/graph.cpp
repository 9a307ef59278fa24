#include "ir/graph.h"

#include "base/context.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/hash.h"
#include "ir/constant.h"

namespace lisse {
namespace {

std::mutex& derived_mutex() {
  static std::mutex& mutex = fork_safe_mutex();
  return mutex;
}

}  // namespace

ValueId Graph::add_input(ArrayType type) {
  inputs_.push_back(static_cast<ValueId>(types_.size()));
  types_.push_back(std::move(type));
  producers_.push_back(-1);
  return inputs_.back();
}

const Node& Graph::add_node(Op op, ValueIds inputs, Types types, Location where) {
  ValueIds outputs;
  for (const ArrayType& type : types) {
    outputs.push_back(static_cast<ValueId>(types_.size()));
    types_.push_back(type);
    producers_.push_back(static_cast<int32_t>(nodes_.size()));
  }
  has_effect_ = has_effect_ || op->has_effect();
  nodes_.push_back({std::move(op), std::move(inputs), std::move(outputs), where});
  return nodes_.back();
}

std::vector<ArrayType> Graph::types(Span<ValueId> values) const {
  std::vector<ArrayType> types;
  types.reserve(values.size());
  for (const ValueId value : values) types.push_back(types_[value]);
  return types;
}

std::shared_ptr<const void> Graph::find_derived(const std::string& key) const {
  const std::lock_guard lock(derived_mutex());
  for (const auto& [known, value] : derived_) {
    if (known == key) return value;
  }
  return nullptr;
}

// Two threads may derive the same thing at once. Both results are right, and the first is the one found later.
std::shared_ptr<const void> Graph::keep_derived(const std::string& key, std::shared_ptr<const void> value) const {
  const std::lock_guard lock(derived_mutex());
  derived_.emplace_back(key, value);
  return value;
}

Arrays evaluate(const Node& node, Inputs in) {
  if (node.op->lowering() == Lowering::kConstant) return {static_cast<const Constant&>(*node.op).share()};
  const LocationScope scope(node.where);
  return node.op->bind(in);
}

Arrays evaluate(const Graph& graph, Inputs arguments) {
  ensure(arguments.size() == graph.inputs().size(), "a graph is given one argument for each input");
  // Values are dropped after their last use, so that running eagerly holds no more than it must.
  std::vector<const Node*> last_use(graph.value_count());
  for (const Node& node : graph.nodes()) {
    for (const ValueId input : node.inputs) last_use[input] = &node;
  }
  for (const ValueId output : graph.outputs()) last_use[output] = nullptr;

  Arrays values(graph.value_count()), in;
  for (size_t i = 0; i < arguments.size(); ++i) values[graph.inputs()[i]] = arguments[i];
  for (const Node& node : graph.nodes()) {
    in.clear();
    for (const ValueId input : node.inputs) in.push_back(values[input]);
    Arrays out = evaluate(node, in);
    for (size_t i = 0; i < out.size(); ++i) values[node.outputs[i]] = std::move(out[i]);
    for (const ValueId input : node.inputs) {
      if (last_use[input] == &node) values[input] = {};
    }
  }
  Arrays outputs;
  for (const ValueId output : graph.outputs()) outputs.push_back(values[output]);
  return outputs;
}

bool same_structure(const Graph& a, const Graph& b) {
  if (a.inputs() != b.inputs() || a.outputs() != b.outputs() || a.nodes().size() != b.nodes().size()) return false;
  if (a.types(a.inputs()) != b.types(b.inputs())) return false;
  for (size_t i = 0; i < a.nodes().size(); ++i) {
    const Node &x = a.nodes()[i], &y = b.nodes()[i];
    if (x.inputs != y.inputs || x.outputs != y.outputs || !x.op->equals(*y.op)) return false;
    if (x.op->has_effect() && (x.where.file != y.where.file || x.where.line != y.where.line)) return false;
  }
  return true;
}

size_t structure_hash(const Graph& graph) {
  size_t hash = 0;
  for (const ValueId input : graph.inputs()) hash = hash_combine(hash, graph.type(input).hash());
  for (const Node& node : graph.nodes()) {
    hash = hash_combine(hash, node.op->hash());
    for (const ValueId input : node.inputs) hash = hash_combine(hash, input);
    if (node.op->has_effect()) hash = hash_combine(hash, node.where.line);
  }
  for (const ValueId output : graph.outputs()) hash = hash_combine(hash, output);
  return hash;
}

}  // namespace lisse
