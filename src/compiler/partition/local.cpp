#include "compiler/partition/local.h"

#include "base/error.h"
#include "ir/stage.h"
#include "ir/stored.h"
#include "primitives/placement.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"
#include "primitives/views.h"
#include "primitives/windows.h"
#include "transforms/control/primitives.h"
#include "transforms/host_operation.h"
#include "transforms/masks.h"

namespace lisse::partitioner {
namespace {

// Each device counts from where its part begins, which is also what makes random numbers the same under any sharding.
Array local_iota(const Primitive& op, const Shape& shape, const Layout& layout, Mesh mesh) {
  const Attributes attributes = op.attributes();
  const int64_t axis = attributes.integer("axis"), length = shape[axis].value();
  const DType dtype = attributes.dtype("dtype");
  if (layout[axis].empty()) return lax::broadcasted_iota(dtype, shape, axis);
  const DType counter = Scalar(length * span_of(mesh, layout[axis])).fits(int32) ? int32 : int64;
  const Array start = lax::convert_element_type(device_rank(mesh, layout[axis]), counter) * length;
  return lax::convert_element_type(lax::broadcasted_iota(counter, shape, axis) + start, dtype);
}

Array local_slice(const Primitive& op, const Array& x, const Shape& shape) {
  const Attributes attributes = op.attributes();
  const Shape& starts = attributes.shape("starts");
  const Ints strides = attributes.ints("strides");
  Shape limits = starts;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 0) limits[i] = starts[i] + (shape[i] - 1) * strides[i] + 1;
  }
  return lax::slice(x, starts, limits, strides);
}

// The user's code runs once, on the first device, which hands the results to the others.
Arrays on_first_device(const Node& node, const Arrays& in, Types results, Resharder& resharder) {
  const Mesh mesh = resharder.mesh();
  const Axes all = axis_range(0, std::ssize(mesh.sizes()));
  const auto idle = [&](const Arrays& /*operands*/) {
    Arrays zeros;
    for (const ArrayType& type : results) zeros.push_back(zeros_of(type));
    return zeros;
  };
  const auto busy = [&](const Arrays& operands) { return evaluate(node, operands); };
  const Op choice = make_op<Cond>(std::vector{stage_closed(idle, types_of(in)), stage_closed(busy, types_of(in))});
  Arrays out = choice->bind(concatenated(Arrays{device_rank(mesh, all) == 0}, in));
  for (Array& result : out) result = resharder.exchange(result, {ExchangeKind::kPermute, all, Ints(mesh.size(), 0)});
  return out;
}

// `layout` and `shape` are those of the first result.
Arrays bind_locally(const Graph& graph, const Node& node, const Arrays& in, const Layout& layout, const Shape& shape,
                    Resharder& resharder) {
  const Primitive& op = *node.op;
  if (op.lowering() == Lowering::kConstant) {
    const Array constant = evaluate(node, {})[0];
    return {stored_array(constant.type(), buffer_of(constant))};
  }
  if (const auto* broadcast = op.as<Broadcast>()) return {lax::broadcast_in_dim(in[0], shape, broadcast->axes())};
  if (op.as<Reshape>() != nullptr) return {lax::reshape(in[0], shape)};
  if (op.name() == "slice") return {local_slice(op, in[0], shape)};
  if (op.name() == "iota") return {local_iota(op, shape, layout, resharder.mesh())};
  if (const auto* shuffle = op.as<Shuffle>(); shuffle != nullptr && !layout[shuffle->axis()].empty()) {
    return {resharder.exchange(in[0], {ExchangeKind::kPermute, layout[shuffle->axis()], shuffle->sources()})};
  }
  if (op.as<HostOperation>() != nullptr && resharder.mesh().size() > 1)
    return on_first_device(node, in, graph.types(node.outputs), resharder);
  return op.bind(in);
}

// Makes the indices of a gather or a scatter count from this device's first row of the table. For a gather, gives where
// they point into its rows; null if the table's rows aren't split. A scatter drops the others by itself.
Array localize_indices(const Primitive& op, Arrays& in, const Layout& table, Mesh mesh) {
  const bool is_gather = op.name() == "gather";
  if (!is_gather && op.as<Scatter>() == nullptr) return {};
  const Axes axes = op.attributes().ints("axes");
  Array is_own;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Axes& split = table[axes[i]];
    if (split.empty()) continue;
    const int64_t rows = in[0].shape()[axes[i]].value();
    Array& index = in[in.size() - axes.size() + i];
    index = lax::clamp(is_gather ? 0 : -1, lax::convert_element_type(index, int64),
                       rows * span_of(mesh, split) - (is_gather ? 1 : 0));
    index = index - lax::convert_element_type(device_rank(mesh, split), int64) * rows;
    if (!is_gather) continue;
    const Array is_inside = (index >= 0) & (index < rows);
    is_own = is_own.is_null() ? is_inside : is_own & is_inside;
  }
  return is_own;
}

// Readies the operands of a sum of which each device takes some terms.
void prepare_partial_sum(const Primitive& op, Arrays& in, DType dtype, const Axes& axes, Mesh mesh) {
  for (size_t i = 0; i < std::min<size_t>(in.size(), 2); ++i) {
    if (in[i].dtype() == dtype) in[i] = cast(in[i], {summing_dtype(dtype), in[i].weak()});
  }
  // What a scatter adds to must be counted once.
  if (op.as<Scatter>() != nullptr) in[0] = term_if(device_rank(mesh, axes) == 0, in[0]);
}

}  // namespace

Array term_if(const Array& counts, const Array& x) {
  return lax::select(counts, x, Array::scalar(is_floating(x.dtype()) ? Scalar(-0.0) : Scalar(0), x.type().element()));
}

std::vector<Held> apply_locally(const Graph& graph, const Node& node, const Factoring& factoring,
                                const Assignment& assignment, Arrays in, Resharder& resharder) {
  const Mesh mesh = resharder.mesh();
  std::vector<Held> results;
  std::vector<Shape> shapes;
  for (size_t tensor = factoring.operands; tensor < factoring.shapes.size(); ++tensor) {
    results.push_back({{}, assignment.layout(tensor)});
    shapes.push_back(local_shape(mesh, results.back().layout, factoring.shapes[tensor]));
  }
  if (results.empty()) {
    bind_locally(graph, node, in, {}, {}, resharder);
    return results;
  }

  const Axes reduced = assignment.reduced_axes(factoring.operands);
  const DType dtype = graph.type(node.outputs[0]).dtype;
  const ScalarOp combine = dtype == bool_ && factoring.combine == ScalarOp::kAdd ? ScalarOp::kOr : factoring.combine;
  if (!reduced.empty() && combine == ScalarOp::kAdd) prepare_partial_sum(*node.op, in, dtype, reduced, mesh);
  const Array is_own = in.empty() ? Array() : localize_indices(*node.op, in, assignment.layout(0), mesh);
  Arrays out = bind_locally(graph, node, in, results[0].layout, shapes[0], resharder);
  if (!is_own.is_null()) out[0] = term_if(lax::expand_dims(is_own, axis_range(is_own.ndim(), out[0].ndim())), out[0]);
  for (size_t i = 0; i < out.size(); ++i) {
    ensure(out[i].shape() == shapes[i], "an operation on parts of its operands gives parts of its results");
    results[i].array = out[i];
    if (combine == ScalarOp::kAdd) {
      results[i].unsummed = assignment.reduced_axes(factoring.operands + i);
    } else if (!reduced.empty()) {
      results[i].array = reduce_by(combine, resharder.exchange(out[i], {ExchangeKind::kAllGather, reduced}), {0});
    }
  }
  return results;
}

}  // namespace lisse::partitioner
