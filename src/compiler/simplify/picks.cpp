// Reading or writing one element in each row, as a cross-entropy and its gradient do with their labels.

#include <algorithm>

#include "compiler/simplify/passes.h"
#include "compiler/simplify/splice.h"
#include "ir/constant.h"
#include "primitives/elementwise.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"
#include "primitives/views.h"
#include "primitives/windows.h"

namespace lisse {
namespace {

// Where each row has its chosen element.
Array chosen_places(const Array& starts, const Shape& shape) {
  Shape column = shape;
  column.back() = 1;
  return lax::reshape(starts, column) == lax::iota(starts.dtype(), shape.back());
}

class Picks {
 public:
  explicit Picks(const Graph& graph) : graph_(graph), is_swept_(graph.value_count()) {
    for (const Node& node : graph.nodes()) {
      const auto* reduce = node.op->as<Reduce>();
      if (reduce != nullptr && reduce->axes() == Axes{graph.type(node.inputs[0]).ndim() - 1})
        is_swept_[node.inputs[0]] = true;
    }
    for (const Node& node : graph.nodes()) {
      const auto is_swept = [&](ValueId input) {
        return is_swept_[input] && graph.type(input).shape == graph.type(node.outputs[0]).shape;
      };
      if (scalar_op_of(*node.op) && std::any_of(node.inputs.begin(), node.inputs.end(), is_swept))
        is_swept_[node.outputs[0]] = true;
    }
  }

  std::optional<Replacement> replacement_for(const Node& node) const {
    if (const auto* scatter = node.op->as<Scatter>()) return for_scatter(node, *scatter);
    const auto* gather = node.op->as<Gather>();
    return gather != nullptr ? for_gather(node, *gather) : std::nullopt;
  }

 private:
  // The maximum of the chosen element and of infinities has the element's own bits.
  std::optional<Replacement> for_gather(const Node& node, const Gather& gather) const {
    const ValueId x = node.inputs[0];
    const DType dtype = graph_.type(x).dtype;
    if (!is_swept_[x] || (dtype != float32 && dtype != float64) || !picks_one_in_each_row(node, gather.windows()))
      return std::nullopt;
    return Replacement{{x, node.inputs.back()}, [shape = graph_.type(node.outputs[0]).shape](const Arrays& in) {
                         const Array starts = lax::min(lax::max(in[1], 0), in[0].shape().back().value() - 1);
                         const Array lowest =
                             Array::scalar(identity_of(ScalarOp::kMax, in[0].dtype()), in[0].type().element());
                         const Array row = lax::select(chosen_places(starts, in[0].shape()), in[0], lowest);
                         return Arrays{lax::reshape(lax::reduce_max(row, {row.ndim() - 1}), shape)};
                       }};
  }

  // Only into an array that is filled for the purpose, all of which must be written anyway.
  std::optional<Replacement> for_scatter(const Node& node, const Scatter& scatter) const {
    const ArrayType& type = graph_.type(node.inputs[0]);
    ValueId fill = node.inputs[0];
    while (graph_.producer(fill) != nullptr && graph_.producer(fill)->op->lowering() == Lowering::kView)
      fill = graph_.producer(fill)->inputs[0];
    if (graph_.type(fill).ndim() != 0 || is_complex(type.dtype) || !picks_one_in_each_row(node, scatter.windows()))
      return std::nullopt;
    return Replacement{{fill, node.inputs[1], node.inputs.back()},
                       [shape = type.shape, combine = scatter.combine()](const Arrays& in) {
                         Shape column = shape;
                         column.back() = 1;
                         Array updates = lax::reshape(in[1], column);
                         if (combine) updates = Elementwise::of(*combine).bind_one({in[0], updates});
                         return Arrays{lax::select(chosen_places(in[2], shape), updates, in[0])};
                       }};
  }

  // As take_along_axis does, or x[arange(n), labels].
  bool picks_one_in_each_row(const Node& node, const Windows& windows) const {
    const Shape& shape = graph_.type(node.inputs[0]).shape;
    const ArrayType& starts = graph_.type(node.inputs.back());
    const int64_t last = std::ssize(shape) - 1;
    if (shape.back() == 1 || shape.back().value() > INT32_MAX || itemsize(starts.dtype) < 4 ||
        element_count(windows.sizes) != 1 || element_count(starts.shape) * shape.back() != element_count(shape)) {
      return false;
    }
    if (windows.axes == Axes{last}) return windows.batch_axes == last;
    return last == 1 && windows.axes == Axes{0, 1} && counts_up(node.inputs[node.inputs.size() - 2], shape[0].value());
  }

  // Whether the value is 0, 1, ..., count - 1, perhaps after the wrapping and clamping that indices go through.
  bool counts_up(ValueId value, int64_t count) const {
    const auto literal = [&](ValueId id) {
      const Array* constant = constant_of(graph_, id);
      return constant != nullptr && constant->ndim() == 0 ? std::optional(constant->item().real()) : std::nullopt;
    };
    for (const Node* node = graph_.producer(value); node != nullptr; node = graph_.producer(value)) {
      const ArrayType& type = graph_.type(value);
      if (!is_integer(type.dtype) || itemsize(type.dtype) < 4 || element_count(type.shape) != count) return false;
      if (node->op->name() == "iota") return type.ndim() == 1 && count <= INT32_MAX;
      const std::optional<ScalarOp> op = scalar_op_of(*node->op);
      if (op == ScalarOp::kSelect) {
        const Node* test = graph_.producer(node->inputs[0]);
        value = node->inputs[2];
        if (test == nullptr || scalar_op_of(*test->op) != ScalarOp::kLt || test->inputs[0] != value ||
            literal(test->inputs[1]) != 0) {
          return false;
        }
        continue;
      }
      const bool keeps = node->op->as<Reshape>() != nullptr || node->op->as<Convert>() != nullptr ||
                         (op == ScalarOp::kMax && literal(node->inputs[1]) == 0) ||
                         (op == ScalarOp::kMin && literal(node->inputs[1]) >= static_cast<double>(count - 1));
      if (!keeps) return false;
      value = node->inputs[0];
    }
    return false;
  }

  const Graph& graph_;
  Mask is_swept_;  // for each value: whether a kernel that reduces its rows has it at hand
};

}  // namespace

GraphPtr fuse_picks_with_rows(const GraphPtr& graph) {
  const auto is_pick = [](const Node& node) {
    return node.op->as<Gather>() != nullptr || node.op->as<Scatter>() != nullptr;
  };
  if (std::none_of(graph->nodes().begin(), graph->nodes().end(), is_pick)) return graph;
  const Picks picks(*graph);
  return with_replacements(graph, [&](const Node& node) { return picks.replacement_for(node); });
}

}  // namespace lisse
