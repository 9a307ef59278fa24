#include "planner/dimensions.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/axes.h"
#include "compiler/partition/propagate.h"

namespace lisse::planner {
namespace {

using partitioner::Factor;
using partitioner::Link;

// Integers that are fewer than this are counters or keys, and not quantised weights.
constexpr double kFewestIntegerWeights = 1024;

double count_of(const Shape& shape) {
  double count = 1;
  for (const Dim size : shape) count *= static_cast<double>(size.value());
  return count;
}

// The multiplications of a product, or else the elements of the largest array.
double work_of(const Link& link) {
  double points = 1, largest = 0;
  for (const Factor& factor : link.factoring.factors) {
    points *= count_of(pick(link.factoring.shapes[factor.uses[0].tensor], factor.uses[0].axes));
  }
  for (const Shape& shape : link.factoring.shapes) largest = std::max(largest, count_of(shape));
  const bool is_lookup = std::ranges::any_of(link.factoring.factors, &Factor::is_indexed);
  return link.runs * (is_lookup ? largest : std::max(points, largest));
}

// Those of `axes` that together divide `size`.
Axes those_dividing(Mesh mesh, const Axes& axes, int64_t size) {
  Axes kept;
  for (const int64_t axis : axes) {
    if (size != 0 && size % (span_of(mesh, kept) * mesh.sizes()[axis]) == 0) kept.push_back(axis);
  }
  return kept;
}

}  // namespace

// Groups the axes of all the graph's values into dimensions, and takes their measure.
class Dimensions::Survey {
 public:
  Survey(const GraphPtr& graph, Mesh mesh) : links_(partitioner::links_of(graph, mesh)) {
    for (const ValueId input : graph->inputs()) note(axes_.size(), graph->type(input).shape);
    for (const Link& link : links_) {
      for (size_t i = 0; i < link.tensors.size(); ++i) note(link.tensors[i], link.factoring.shapes[i]);
      for (const Factor& factor : link.factoring.factors) {
        for (const Factor::Use& use : factor.uses) merge(axis_of(link, factor.uses[0]), axis_of(link, use));
      }
    }
    Ints numbers(parents_.size(), -1);
    for (Ints& axes : axes_) {
      for (int64_t& axis : axes) {
        int64_t& number = numbers[root_of(axis)];
        if (number < 0) number = count_++;
        axis = number;
      }
    }
  }

  int64_t count() const { return count_; }
  const Ints& dimensions_of(size_t value) const { return axes_[value]; }

  void measure_work(std::vector<Dimension>& dimensions) const {
    for (const Link& link : links_) {
      const double work = work_of(link);
      std::map<int64_t, bool> is_summed;  // a square matrix may have one dimension twice
      for (const Factor& factor : link.factoring.factors) is_summed[axis_of(link, factor.uses[0])] |= factor.is_reduced;
      for (const auto& [id, summed] : is_summed) {
        dimensions[id].work += summed ? work / 2 : work;
        if (summed) dimensions[id].sent += link.runs * count_of(link.factoring.shapes.back());
      }
    }
  }

  // The batch must be known by now: a value that lacks it is made of weights.
  void measure_arrays(std::vector<Dimension>& dimensions) const {
    for (const Link& link : links_) {
      std::vector<Axes> splittable(link.tensors.size());
      for (const Factor& factor : link.factoring.factors) {
        for (const Factor::Use& use : factor.uses) splittable[use.tensor].push_back(use.axes[0]);
      }
      for (size_t i = 0; i < link.tensors.size(); ++i) {
        const Ints& own = axes_[link.tensors[i]];
        const Shape& shape = link.factoring.shapes[i];
        const bool has_batch = std::ranges::any_of(own, [&](int64_t id) { return dimensions[id].is_batch; });
        for (int64_t axis = 0; axis < std::ssize(own); ++axis) {
          Dimension& dimension = dimensions[own[axis]];
          dimension.divisor = std::gcd(dimension.divisor, shape[axis].value());
          dimension.neighbours.insert(own.begin(), own.end());
          if (splittable[i].contains(axis)) continue;
          dimension.sent += link.runs * count_of(shape);
          if (!has_batch) dimension.is_needed_whole_in_weights = true;
        }
      }
    }
  }

 private:
  void note(size_t value, const Shape& shape) {
    if (value >= axes_.size()) axes_.resize(value + 1);
    while (axes_[value].size() < shape.size()) {
      axes_[value].push_back(std::ssize(parents_));
      parents_.push_back(std::ssize(parents_));
    }
  }

  // Of the axes that a reshape merges or parts, a split goes to the slowest.
  int64_t axis_of(const Link& link, const Factor::Use& use) const {
    return axes_[link.tensors[use.tensor]][use.axes[0]];
  }

  int64_t root_of(int64_t axis) {
    while (parents_[axis] != axis) axis = parents_[axis] = parents_[parents_[axis]];
    return axis;
  }

  void merge(int64_t a, int64_t b) {
    const int64_t root = root_of(a);
    parents_[root_of(b)] = root;
  }

  std::vector<Link> links_;
  std::vector<Ints> axes_;  // for each value: at first a number for each of its axes, and in the end their dimensions
  std::vector<int64_t> parents_;
  int64_t count_ = 0;
};

Dimensions::Dimensions(const GraphPtr& graph, Mesh mesh, const Mask& is_state, const Mask& is_batch) : mesh_(mesh) {
  const Survey survey(graph, mesh);
  dimensions_.resize(survey.count());
  for (const ValueId input : graph->inputs())
    inputs_.push_back({graph->type(input), survey.dimensions_of(inputs_.size())});
  survey.measure_work(dimensions_);
  find_batch(is_state, is_batch);
  survey.measure_arrays(dimensions_);
  for (Input& input : inputs_) {
    const double count = count_of(input.type.shape);
    input.is_weight = input.batch_axis < 0 && (is_inexact(input.type.dtype) || count >= kFewestIntegerWeights);
    for (const int64_t id : input.dimensions) dimensions_[id].weights += input.is_weight ? count : 0;
  }
}

void Dimensions::find_batch(const Mask& is_state, const Mask& is_batch) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (is_batch[i] && inputs_[i].type.ndim() > 0) dimensions_[inputs_[i].dimensions[0]].is_batch = true;
  }
  if (const int64_t id = std::ranges::count(is_batch, true) > 0 ? -1 : likeliest_batch(is_state); id >= 0) {
    dimensions_[id].is_batch = true;
  }
  for (Input& input : inputs_) {
    for (int64_t axis = input.type.ndim(); axis-- > 0;) {
      if (dimensions_[input.dimensions[axis]].is_batch) input.batch_axis = axis;
    }
  }
}

// A model's width is in as many products as its batch, but it is in the state too, and is summed; a cache's batch is
// in the state, but isn't summed. Of equals, such as a batch and its positions, the earlier axis wins.
int64_t Dimensions::likeliest_batch(const Mask& is_state) const {
  constexpr double kLeastShareOfWork = 0.125, kClearLead = 1.05;
  Mask in_state(dimensions_.size());
  double most = 0;
  int64_t most_axes = 0;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    most_axes = std::max(most_axes, inputs_[i].type.ndim());
    for (const int64_t id : inputs_[i].dimensions) {
      in_state[id] = in_state[id] || (is_state[i] && dimensions_[id].sent > 0);
      most = std::max(most, dimensions_[id].work);
    }
  }
  for (const bool may_be_in_state : {false, true}) {
    int64_t best = -1;
    for (int64_t axis = 0; axis < most_axes; ++axis) {
      for (auto input = inputs_.rbegin(); input != inputs_.rend(); ++input) {
        if (axis >= input->type.ndim() || input->type.shape[axis] == 1) continue;
        const int64_t id = input->dimensions[axis];
        const double to_beat = best < 0 ? kLeastShareOfWork * most : kClearLead * dimensions_[best].work;
        if ((may_be_in_state || !in_state[id]) && dimensions_[id].work > to_beat) best = id;
      }
    }
    if (best >= 0) return best;
  }
  return -1;
}

// Greedily, by the weights that a dimension splits for each element that it makes a device send. In a transformer that
// takes each block's hidden features and heads, which rule out the width that runs through them all.
std::set<int64_t> Dimensions::tensor_dimensions(const Axes& mesh_axes) const {
  std::vector<int64_t> order;
  for (int64_t id = 0; id < std::ssize(dimensions_); ++id) {
    const Dimension& dimension = dimensions_[id];
    if (dimension.weights > 0 && !those_dividing(mesh_, mesh_axes, dimension.divisor).empty()) order.push_back(id);
  }
  std::ranges::stable_sort(order, std::greater(), [&](int64_t id) {
    const Dimension& dimension = dimensions_[id];
    return std::pair(!dimension.is_needed_whole_in_weights, dimension.weights / (dimension.sent + 1));
  });
  std::set<int64_t> chosen;
  for (const int64_t id : order) {
    const auto is_chosen = [&](int64_t other) { return chosen.contains(other); };
    if (std::ranges::none_of(dimensions_[id].neighbours, is_chosen)) chosen.insert(id);
  }
  return chosen;
}

// The first axis is gathered with no reordering. But one that is sliced or scanned, as a stack of layers is, would be
// gathered for all its slices at once.
Axes Dimensions::storage_order(const Input& weight) const {
  Axes order = axis_range(0, weight.type.ndim());
  std::ranges::stable_sort(order, {}, [&](int64_t axis) {
    const bool is_sliced = dimensions_[weight.dimensions[axis]].is_needed_whole_in_weights;
    return std::pair(is_sliced, is_sliced ? -weight.type.shape[axis].value() : 0);
  });
  return order;
}

std::vector<Layout> Dimensions::layouts(const Roles& roles) const {
  Axes over_batch, over_storage, over_tensors;
  for (int64_t axis = 0; axis < std::ssize(roles); ++axis) {
    if (mesh_.sizes()[axis] == 1) continue;
    (roles[axis] == Role::kTensor ? over_tensors : over_batch).push_back(axis);
    if (roles[axis] == Role::kFsdp) over_storage.push_back(axis);
  }
  const std::set<int64_t> followed = tensor_dimensions(over_tensors);
  std::vector<Layout> layouts;
  for (const Input& input : inputs_) {
    const Shape& shape = input.type.shape;
    Layout& layout = layouts.emplace_back(shape.size());
    if (input.batch_axis >= 0) {
      layout[input.batch_axis] = those_dividing(mesh_, over_batch, shape[input.batch_axis].value());
    }
    if (!input.is_weight) continue;
    Axes order = storage_order(input);
    for (int64_t axis = input.type.ndim(); axis-- > 0;) {
      if (!followed.contains(input.dimensions[axis])) continue;
      layout[axis] = those_dividing(mesh_, over_tensors,
                                    std::gcd(dimensions_[input.dimensions[axis]].divisor, shape[axis].value()));
      order.erase(order.begin() + order.index_of(axis));
      order.push_back(axis);
      break;
    }
    for (const int64_t mesh_axis : over_storage) {
      const auto* axis = std::ranges::find_if(order, [&](int64_t own) {
        return !those_dividing(mesh_, {mesh_axis}, shape[own].value() / span_of(mesh_, layout[own])).empty();
      });
      if (axis != order.end()) layout[*axis].push_back(mesh_axis);
    }
  }
  return layouts;
}

}  // namespace lisse::planner
