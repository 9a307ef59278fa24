#include "compiler/fuse/groups.h"

#include <algorithm>

#include "base/axes.h"
#include "primitives/assemble.h"
#include "primitives/reduce.h"

namespace lisse {
namespace {

// Bounds the time to compile one kernel.
constexpr int kMostGroupWeight = 192;
constexpr int kNone = -1;

// A root's read of a value that isn't inlined. If element i of the root's domain reads element i / stretch of the
// value, the two are aligned and can share a loop. Otherwise the stretch is 0.
struct Edge {
  ValueId value;
  int64_t stretch;
};

Ints walked_factors(const Ints& factors, const Shape& shape) {
  Ints walked;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) walked.push_back(factors[axis]);
  }
  return walked;
}

// An operand is aligned if its axes are the result's leading axes, in order.
Ints operand_stretches(const Graph& graph, const Node& node) {
  const Lowering lowering = node.op->lowering();
  if (lowering != Lowering::kView && lowering != Lowering::kPointwise) {
    return Ints(node.inputs.size(), lowering == Lowering::kReduction ? 1 : 0);
  }
  const std::vector<ArrayType> in = graph.types(node.inputs);
  if (in.size() == 1 && node.op->keeps_layout(in)) return {1};
  const DimRule rule = node.op->dims(in);
  const Shape& shape = graph.type(node.outputs[0]).shape;
  const Ints result = walked_factors(rule.results()[0], shape);
  Ints stretches;
  for (size_t i = 0; i < in.size(); ++i) {
    const Ints operand = walked_factors(rule.operands()[i], in[i].shape);
    const bool aligned = operand.size() <= result.size() && std::equal(operand.begin(), operand.end(), result.begin());
    stretches.push_back(
        aligned && !in[i].shape.contains(0) ? (element_count(shape) / element_count(in[i].shape)).value() : 0);
  }
  return stretches;
}

std::optional<Domain> combined(const Domain& a, const Domain& b) {
  const auto agree = [](int64_t x, int64_t y) { return x == 0 || y == 0 || x == y; };
  if (a.size != b.size || !agree(a.row_length, b.row_length) || !agree(a.period, b.period)) return std::nullopt;
  const Domain both{a.size, std::max(a.row_length, b.row_length), std::max(a.period, b.period),
                    a.reduces_rows || b.reduces_rows};
  if (both.splits_rows() && both.period != 0) return std::nullopt;  // each would cut the work its own way
  return both;
}

// Takes the roots in order, and puts each in a group that it reads, if it can. Groups have positions in time, and a
// group always comes after those that it reads, so there is never a cycle to look for.
class Fuser {
 public:
  Fuser(const Graph& graph, const Roots& roots)
      : graph_(graph), roots_(roots), group_of_(graph.value_count(), kNone), last_reader_(graph.value_count(), kNone) {}

  Fusion run() {
    for (const Node* node : roots_.overwrites().order()) {
      for (const Node* read : roots_.overwrites().reads_before(*node)) {
        if (const int id = group_of_[read->outputs[0]]; id != kNone) groups_[id].is_read = true;  // so it stays ahead
      }
      if (roots_.is_root(*node)) place(*node);
    }
    Fusion fusion{{}, Mask(graph_.value_count())};
    for (const ValueId output : graph_.outputs()) fusion.is_stored[memory_source(graph_, output)] = true;
    for (size_t id = 0; id < groups_.size(); ++id) {
      for (const ValueId value : groups_[id].reads) {
        if (group_of_[value] != static_cast<int>(id)) fusion.is_stored[value] = true;
      }
    }
    std::sort(groups_.begin(), groups_.end(),
              [](const Growing& a, const Growing& b) { return a.position < b.position; });
    for (Growing& group : groups_) {
      std::sort(group.roots.begin(), group.roots.end());
      if (!group.roots.empty()) fusion.groups.push_back({std::move(group.roots), group.domain});
    }
    return fusion;
  }

 private:
  struct Growing {
    std::vector<const Node*> roots;
    Domain domain;
    Lowering kind;  // kPointwise for plain loops, with or without reductions
    int weight = 0;
    int position = 0;
    int latest_source = kNone;  // the position of the last group that it reads
    bool is_read = false;       // until another group reads it, a group can move later
    std::vector<ValueId> reads{};
  };

  void place(const Node& root) {
    edges_.clear();
    collect_edges(root, 1, is_stored_by_pieces(graph_, root));
    const Lowering lowering = root.op->lowering();
    const bool is_loop =
        lowering == Lowering::kView || lowering == Lowering::kPointwise || lowering == Lowering::kReduction;
    int home = kNone;
    if (is_loop) {
      const std::vector<int> candidates = candidates_for(root);
      const auto joined =
          std::find_if(candidates.begin(), candidates.end(), [&](int id) { return try_to_join(root, id, candidates); });
      if (joined != candidates.end()) home = *joined;
    }
    if (home == kNone) {
      home = static_cast<int>(groups_.size());
      groups_.push_back({.roots = {},
                         .domain = domain_of(graph_, root),
                         .kind = is_loop ? Lowering::kPointwise : lowering,
                         .position = clock_++});
    }
    add(root, home);
  }

  void collect_edges(const Node& node, int64_t stretch, bool by_pieces = false) {
    const Ints stretches = by_pieces ? Ints(node.inputs.size(), 1) : operand_stretches(graph_, node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = needs_in_memory(node, i) ? operand_memory(graph_, node, i) : node.inputs[i];
      if (roots_.is_inlined(input)) {
        collect_edges(*graph_.producer(input), stretch * stretches[i]);
      } else {
        edges_.push_back({input, stretch * stretches[i]});
      }
    }
  }

  // The groups that the root reads, latest first. A reduction may also ride along with a loop over the same operand.
  std::vector<int> candidates_for(const Node& root) const {
    std::vector<int> candidates;
    for (const auto& [value, stretch] : edges_) {
      candidates.push_back(group_of_[value]);
      if (root.op->lowering() == Lowering::kReduction && stretch == 1) candidates.push_back(last_reader_[value]);
    }
    std::erase_if(candidates, [&](int id) { return id == kNone || groups_[id].roots.empty() || !can_read_inside(id); });
    // A product can take in a loop, but a loop can't take in a product.
    const auto priority = [&](int id) {
      return std::pair(groups_[id].kind == Lowering::kContraction && !groups_[id].is_read, groups_[id].position);
    };
    std::sort(candidates.begin(), candidates.end(), [&](int a, int b) { return priority(a) > priority(b); });
    candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
    return candidates;
  }

  // Whether all that the root needs from a group is at hand in that group's loops.
  bool can_read_inside(int id) const {
    const Growing& group = groups_[id];
    if (group.kind != Lowering::kPointwise && group.kind != Lowering::kContraction) return false;
    return std::all_of(edges_.begin(), edges_.end(), [&](const Edge& edge) {
      if (group_of_[edge.value] != id) return true;
      const Node& source = *graph_.producer(edge.value);
      const Domain own = domain_of(graph_, source);
      return edge.stretch > 0 && own.period == 0 && !own.splits_rows() && !is_stored_by_pieces(graph_, source);
    });
  }

  std::optional<Domain> domain_with(const Node& root, const Growing& group) const {
    const Domain own = domain_of(graph_, root), &theirs = group.domain;
    if (group.kind != Lowering::kPointwise && is_stored_by_pieces(graph_, root)) return std::nullopt;
    if (own.row_length != 0) return group.kind == Lowering::kPointwise ? combined(own, theirs) : std::nullopt;
    const bool is_per_row = theirs.reduces_rows && !theirs.splits_rows() && own.size == theirs.rows();
    return own.size == theirs.size || is_per_row ? std::optional(theirs) : std::nullopt;
  }

  // Also merges into the group whichever of `others` fit, as when an update reads two moments that nothing else does.
  bool try_to_join(const Node& root, int id, const std::vector<int>& others) {
    Growing& group = groups_[id];
    std::optional<Domain> domain = domain_with(root, group);
    int weight = group.weight + roots_.weight(root);
    if (!domain || weight > kMostGroupWeight) return false;
    const int position = group.is_read ? group.position : clock_;

    std::vector<int> members{id};
    for (const int other_id : others) {
      const Growing& other = groups_[other_id];
      const std::optional<Domain> both = combined(*domain, other.domain);
      const bool fits =
          other.kind == Lowering::kPointwise && (group.kind == Lowering::kPointwise || other.domain.row_length == 0);
      if (other_id == id || !both || !fits || other.is_read || other.latest_source >= position) continue;
      if (weight + other.weight > kMostGroupWeight) continue;
      members.push_back(other_id);
      domain = both;
      weight += other.weight;
    }
    for (const Edge& edge : edges_) {
      const int source = group_of_[edge.value];
      if (source != kNone && groups_[source].position > position &&
          std::count(members.begin(), members.end(), source) == 0)
        return false;
    }

    group.domain = *domain;
    group.position = position;
    ++clock_;
    for (const int other_id : Span(members).from(1)) absorb(id, groups_[other_id]);
    return true;
  }

  void absorb(int id, Growing& other) {
    Growing& group = groups_[id];
    for (const Node* root : std::exchange(other.roots, {})) {
      group.roots.push_back(root);
      for (const ValueId output : root->outputs) group_of_[output] = id;
    }
    for (const ValueId value : std::exchange(other.reads, {})) group.reads.push_back(value);
    group.weight += other.weight;
    group.latest_source = std::max(group.latest_source, other.latest_source);
  }

  void add(const Node& root, int id) {
    Growing& group = groups_[id];
    group.roots.push_back(&root);
    group.weight += roots_.weight(root);
    for (const ValueId output : root.outputs) group_of_[output] = id;
    for (const auto& [value, stretch] : edges_) {
      group.reads.push_back(value);
      if (stretch == 1 && group.kind == Lowering::kPointwise) last_reader_[value] = id;
      if (group_of_[value] == kNone || group_of_[value] == id) continue;
      Growing& source = groups_[group_of_[value]];
      source.is_read = true;
      group.latest_source = std::max(group.latest_source, source.position);
    }
  }

  const Graph& graph_;
  const Roots& roots_;
  std::vector<Growing> groups_;
  std::vector<int> group_of_;     // for each value of a root
  std::vector<int> last_reader_;  // for each value, the last loop that read it element for element
  std::vector<Edge> edges_;       // of the root being placed
  int clock_ = 0;
};

}  // namespace

bool Domain::splits_rows() const {
  constexpr int64_t kLongRow = 1 << 15, kLongestRow = 1 << 17, kRowsToShare = 8;
  return reduces_rows && row_length > (rows() < kRowsToShare ? kLongRow : kLongestRow);
}

bool is_stored_by_pieces(const Graph& graph, const Node& root) {
  const auto is_like_first = [&](ValueId piece) { return graph.type(piece).shape == graph.type(root.inputs[0]).shape; };
  return root.op->as<Concatenate>() != nullptr && std::all_of(root.inputs.begin(), root.inputs.end(), is_like_first);
}

Domain domain_of(const Graph& graph, const Node& root) {
  if (is_stored_by_pieces(graph, root)) return {element_count(graph.type(root.inputs[0]).shape).value()};
  if (root.op->lowering() == Lowering::kHost) return {};
  const auto* reduce = root.op->as<Reduce>();
  if (reduce == nullptr) return {element_count(graph.type(root.outputs[0]).shape).value()};
  const Shape& shape = graph.type(root.inputs[0]).shape;
  const int64_t size = element_count(shape).value(), reduced = element_count(pick(shape, reduce->axes())).value();
  const int64_t inner = element_count({shape.begin() + reduce->axes().back() + 1, shape.end()}).value();
  return inner == 1 ? Domain{size, reduced, 0, true} : Domain{size, inner, reduced, false};
}

Fusion fuse(const Graph& graph, const Roots& roots) { return Fuser(graph, roots).run(); }

}  // namespace lisse
