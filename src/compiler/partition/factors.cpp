#include "compiler/partition/factors.h"

#include <algorithm>
#include <map>

#include "base/axes.h"
#include "primitives/reduce.h"
#include "primitives/views.h"
#include "primitives/windows.h"

namespace lisse::partitioner {
namespace {

// Each shortest run of axes that has as many elements on both sides is a factor: [6, 4, 5] to [2, 12, 5] has two.
std::vector<Factor> reshape_factors(const Shape& from, const Shape& to) {
  std::vector<Factor> factors;
  if (from.contains(0)) return factors;
  const Shape* shapes[] = {&from, &to};
  size_t next[] = {0, 0};
  int64_t counts[] = {1, 1};
  Axes runs[2];
  while (true) {
    const int side = counts[0] <= counts[1] ? 0 : 1;
    if (next[side] == shapes[side]->size()) return factors;
    const int64_t size = (*shapes[side])[next[side]++].value();
    if (size == 1) continue;
    counts[side] *= size;
    runs[side].push_back(static_cast<int64_t>(next[side]) - 1);
    if (counts[0] == counts[1]) factors.push_back({{{0, std::exchange(runs[0], {})}, {1, std::exchange(runs[1], {})}}});
  }
}

// Whether the operation, run on parts of a factor that its result lacks, gives results that combine into the whole one.
bool reduces_along(const Primitive& op, const Factor& factor) {
  const auto is_in = [&](size_t tensor) {
    return std::any_of(factor.uses.begin(), factor.uses.end(),
                       [&](const Factor::Use& use) { return use.tensor == tensor; });
  };
  if (op.lowering() == Lowering::kReduction) return true;
  if (op.lowering() == Lowering::kContraction || op.name() == "conv") return is_in(0) && is_in(1);
  const auto* scatter = op.as<Scatter>();
  return scatter != nullptr && scatter->combine() == ScalarOp::kAdd && is_in(2);
}

// The size of the windows, if this is an axis of a gather's or a scatter's table that indices point along.
std::optional<Dim> window_along(const Primitive& op, const Factor& factor) {
  if ((op.name() != "gather" && op.name() != "scatter") || factor.uses[0].tensor != 0) return std::nullopt;
  const Attributes attributes = op.attributes();
  const int64_t index = attributes.ints("axes").index_of(factor.uses[0].axes[0]);
  return index < 0 ? std::nullopt : std::optional(attributes.shape("sizes")[index]);
}

}  // namespace

Factoring factoring_of(const Graph& graph, const Node& node) {
  const Primitive& op = *node.op;
  if (op.name() == "barrier") return copy_factoring(graph.type(node.inputs[0]).shape, 0);
  Factoring factoring;
  factoring.operands = node.inputs.size();
  for (const ValueId value : joined(node.inputs, node.outputs)) factoring.shapes.push_back(graph.type(value).shape);
  if (op.as<Reshape>() != nullptr) {
    factoring.factors = reshape_factors(factoring.shapes[0], factoring.shapes[1]);
    return factoring;
  }
  if (const auto* reduce = op.as<Reduce>()) factoring.combine = reduce->op();

  const DimRule rule = op.dims(graph.types(node.inputs));
  std::map<int64_t, Factor> labelled;
  for (size_t tensor = 0; tensor < factoring.shapes.size(); ++tensor) {
    const Ints& labels =
        tensor < factoring.operands ? rule.operands()[tensor] : rule.results()[tensor - factoring.operands];
    for (int64_t axis = 0; axis < std::ssize(labels); ++axis) labelled[labels[axis]].uses.push_back({tensor, {axis}});
  }
  const bool makes_axes = op.as<Broadcast>() != nullptr || op.name() == "iota";
  for (auto& [label, factor] : labelled) {
    const auto is_result = [&](const Factor::Use& use) { return use.tensor >= factoring.operands; };
    const auto results = static_cast<size_t>(std::count_if(factor.uses.begin(), factor.uses.end(), is_result));
    const bool is_parallel = node.outputs.empty()
                                 ? op.name() == "check"
                                 : results == node.outputs.size() && (makes_axes || results < factor.uses.size());
    factor.is_reduced = results == 0 && reduces_along(op, factor);
    // Along a batch axis of attention, the slope of an operand that is broadcast is a sum.
    const bool is_summed_in_some = op.name() == "attention_backward" && results > 0 && results < factor.uses.size();
    // Each device serves the indices that point into its own rows. A wider window could lie across two devices.
    if (const std::optional<Dim> window = window_along(op, factor)) {
      const DType dtype = graph.type(node.inputs[0]).dtype;
      if (*window != 1 || (results == 0 && !is_floating(dtype) && !is_integer(dtype))) continue;
      factor.is_indexed = true;
      factor.is_reduced = results == 0;
    }
    if (is_parallel || is_summed_in_some || factor.is_reduced) factoring.factors.push_back(std::move(factor));
  }
  return factoring;
}

Factoring copy_factoring(const Shape& shape, size_t dropped) {
  Factoring factoring{.factors = {}, .shapes = {joined(Shape(dropped, 1), shape), shape}, .operands = 1};
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    factoring.factors.push_back({{{0, {axis + static_cast<int64_t>(dropped)}}, {1, {axis}}}});
  }
  return factoring;
}

Assignment::Assignment(Mesh mesh, const Factoring& factoring, Axes unavailable)
    : mesh_(mesh), factoring_(factoring), axes_(factoring.factors.size()), taken_(std::move(unavailable)) {}

// A split of a later axis of a run is one of the run only if the earlier axes are split all the way.
Axes Assignment::in_layout(const Factor::Use& use, const Layout& layout) const {
  Axes axes;
  for (const int64_t axis : use.axes) {
    axes.append(layout[axis]);
    if (factoring_.shapes[use.tensor][axis] != span_of(mesh_, layout[axis])) break;
  }
  return axes;
}

size_t Assignment::write(const Factor::Use& use, const Axes& axes, Layout& layout) const {
  size_t written = 0;
  for (const int64_t axis : use.axes) {
    const int64_t size = factoring_.shapes[use.tensor][axis].value();
    layout[axis] = dividing(mesh_, {axes.begin() + written, axes.end()}, size);
    written += layout[axis].size();
    if (span_of(mesh_, layout[axis]) != size) break;
  }
  return written;
}

void Assignment::extend(size_t factor, const Axes& axes) {
  Axes& own = axes_[factor];
  if (axes.size() <= own.size() || !starts_with(axes, own)) return;
  size_t count = axes.size();
  for (const Factor::Use& use : factoring_.factors[factor].uses) {
    Layout trial(factoring_.shapes[use.tensor].size());
    count = std::min(count, write(use, axes, trial));
  }
  while (own.size() < count && !taken_.contains(axes[own.size()])) {
    taken_.push_back(axes[own.size()]);
    own.push_back(taken_.back());
  }
}

void Assignment::follow(size_t tensor, const Layout& layout) {
  for (size_t factor = 0; factor < axes_.size(); ++factor) {
    for (const Factor::Use& use : factoring_.factors[factor].uses) {
      if (use.tensor == tensor) extend(factor, in_layout(use, layout));
    }
  }
}

Layout Assignment::layout(size_t tensor) const {
  Layout layout(factoring_.shapes[tensor].size());
  for (size_t factor = 0; factor < axes_.size(); ++factor) {
    for (const Factor::Use& use : factoring_.factors[factor].uses) {
      if (use.tensor == tensor) write(use, axes_[factor], layout);
    }
  }
  return layout;
}

Axes Assignment::reduced_axes(size_t result) const {
  const Layout kept = layout(result);
  Axes reduced;
  for (const Axes& axes : axes_) {
    if (!axes.empty() && !uses_axis(kept, axes[0])) reduced.append(axes);
  }
  return sorted(reduced);
}

bool starts_with(const Axes& axes, const Axes& prefix) {
  return prefix.size() <= axes.size() && std::equal(prefix.begin(), prefix.end(), axes.begin());
}

}  // namespace lisse::partitioner
