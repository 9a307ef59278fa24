// Collectives across several axes, in groups and in tiles, in terms of those along one axis.
#include "lisse/collectives.h"

#include <algorithm>
#include <map>

#include "lisse/error.h"
#include "primitives/indexing.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"
#include "primitives/sizes.h"
#include "transforms/one_axis.h"

namespace lisse {
namespace {

using lax::AxisIndexGroups;
using lax::AxisNames;

// "`i`", or "`i`, `j`"
std::string quoted_names(const AxisNames& axes) {
  return join(axes.names, ", ", [](const std::string& name) { return fmt::format("`{}`", name); });
}

// The positions, group after group. Throws unless each of those below `size` comes once.
Ints order_of_groups(const AxisIndexGroups& groups, int64_t size) {
  Ints order;
  for (const Ints& group : groups) order.append(group);
  const auto is_as_long = [&](const Ints& group) { return group.size() == groups[0].size(); };
  if (sorted(order) != axis_range(0, size) || !std::ranges::all_of(groups, is_as_long)) {
    const std::string text = join(groups, ", ", [](const Ints& group) { return to_string(group); });
    throw ValueError(
        fmt::format("axis_index_groups must be equal parts of 0 to {}, but got [{:.200}]", size - 1, text));
  }
  return order;
}

Array int32_table(const Ints& values) { return Array::from_vector(std::vector<int32_t>(values.begin(), values.end())); }

// The slice of x at one position along `axis`; or along the first axis, those at a vector of positions.
Array slices_at(const Array& x, const Array& positions, int64_t axis = 0) {
  return lax::squeeze(gather(x, {positions}, {{axis}, {1}}), {positions.ndim() + axis});
}

// x with `sizes` in place of `count` axes from `position` on.
Array reshape_axes(const Array& x, int64_t position, int64_t count, const Shape& sizes) {
  Shape shape(x.shape().begin(), x.shape().begin() + position);
  shape.append(sizes);
  shape.append(Shape(x.shape().begin() + position + count, x.shape().end()));
  return lax::reshape(x, shape);
}

Array merged_with_next(const Array& x, int64_t position) {
  return reshape_axes(x, position, 2, {x.dim(position) * x.dim(position + 1)});
}

Shape sizes_of_axes(const AxisNames& axes) {
  Shape sizes;
  for (const std::string& name : axes.names) sizes.push_back(one_axis::size(name));
  return sizes;
}

// The x of every example, along a new axis at `position`.
Array stack_of_examples(const Array& x, const AxisNames& axes, int64_t position, bool varies) {
  if (axes.names.empty()) return lax::expand_dims(x, {position});
  Array stacked = one_axis::stack(x, axes.names.back(), position, varies);
  for (size_t i = axes.names.size() - 1; i-- > 0;) {
    stacked = merged_with_next(one_axis::stack(stacked, axes.names[i], position, varies), position);
  }
  return stacked;
}

// This example's group. It gathers along the whole axis, and keeps what its members sent.
class OwnGroup {
 public:
  OwnGroup(const AxisNames& axes, const AxisIndexGroups& groups) : axes_(axes) {
    const Ints order = order_of_groups(groups, lax::axis_size(axes).value());
    const auto size = static_cast<int64_t>(groups[0].size());
    const Array position = slices_at(int32_table(inverse_permutation(order)), lax::axis_index(axes));
    place_ = lax::rem(position, size);
    members_ = gather(int32_table(order), {position - place_}, {{0}, {size}});
  }

  // Each member's x, along a new first axis.
  Array stack(const Array& x) const { return slices_at(stack_of_examples(x, axes_, 0, /*varies=*/true), members_); }
  // The slice along `position` that each member's x has for this example, along a new first axis.
  Array received(const Array& x, int64_t position) const { return slices_at(stack(x), place_, position + 1); }

 private:
  const AxisNames& axes_;
  Array place_, members_;
};

Array all_reduce(Array x, const AxisNames& axes, const AxisIndexGroups& groups, ScalarOp op) {
  lax::axis_size(axes);  // an unknown name is reported on this line, not at compile time
  if (!groups.empty()) return reduce_by(op, OwnGroup(axes, groups).stack(x), {0});
  for (const std::string& name : axes.names) x = one_axis::reduce(x, name, op);
  return x;
}

Array gather_examples(const Array& x, const AxisNames& axes, const lax::GatherOptions& options, bool varies) {
  const AxisIndexGroups& groups = options.axis_index_groups;
  const Dim size = lax::axis_size(axes, groups);
  if (axes.names.empty()) return x;
  ArrayType result = x.type();
  if (!options.tiled) result.shape.push_back(size);
  const int64_t position = normalize_axis(options.axis, result, "all_gather");
  const Array stacked = groups.empty() ? stack_of_examples(x, axes, position, varies)
                                       : move_axis(OwnGroup(axes, groups).stack(x), 0, position);
  return options.tiled ? merged_with_next(stacked, position) : stacked;
}

// x with `position` holding one slice for each example. With `tiled` that is a new axis, cut from the old one.
Array sliced_by_example(const Array& x, int64_t position, bool tiled, const AxisNames& axes,
                        const AxisIndexGroups& groups, const char* operation) {
  const Dim size = lax::axis_size(axes, groups), length = x.shape()[position];
  if ((tiled && size != 0 ? length / size * size : size) != length || size == 0) {
    throw ShapeError(fmt::format("{} over {} needs axis {} of {} to have {} {}", operation, quoted_names(axes),
                                 position, x.type(), tiled ? "a size that is a multiple of" : "size", size));
  }
  return tiled ? reshape_axes(x, position, 1, {size, length / size}) : x;
}

Array summable(const ArrayLike& x) { return x.dtype() == bool_ ? lax::convert_element_type(x, int32) : Array(x); }

AxisNames in_mesh_order(AxisNames axes) {
  const std::optional<Mesh> mesh = axes.names.empty() ? std::nullopt : one_axis::mesh(axes.names[0]);
  const auto is_of_mesh = [&](const std::string& name) { return one_axis::mesh(name) == mesh; };
  if (mesh && std::ranges::all_of(axes.names, is_of_mesh)) {
    std::ranges::sort(axes.names, {}, [&](const std::string& name) { return mesh->axis(name); });
  }
  return axes;
}

// Examples whose sources lie equally far away along each axis are served together, by a rotation of the whole grid.
Array permute_grid(const Array& x, const AxisNames& axes, const Ints& sources) {
  const Shape sizes = sizes_of_axes(axes);
  std::map<std::vector<int64_t>, std::vector<bool>> receivers_by_steps;
  for (size_t target = 0; target < sources.size(); ++target) {
    if (sources[target] < 0) continue;
    std::vector<int64_t> steps(sizes.size());
    auto to = static_cast<int64_t>(target);
    int64_t from = sources[target];
    for (size_t i = sizes.size(); i-- > 0;) {
      const int64_t size = sizes[i].value();
      steps[i] = (from % size - to % size + size) % size;
      from /= size;
      to /= size;
    }
    receivers_by_steps.try_emplace(steps, sources.size()).first->second[target] = true;
  }

  const Array own = lax::axis_index(axes);
  Array result = lax::pvary(zeros_of(x.type()), axes);
  for (const auto& [steps, receivers] : receivers_by_steps) {
    Array moved = x;
    for (size_t i = 0; i < steps.size(); ++i) {
      if (steps[i] == 0) continue;
      const Ints rotation = joined(axis_range(steps[i], sizes[i].value()), axis_range(0, steps[i]));
      moved = one_axis::permute(moved, axes.names[i], rotation);
    }
    result = lax::select(slices_at(Array::from_vector(receivers), own), moved, result);
  }
  return result;
}

}  // namespace

namespace lax {

Array psum(const ArrayLike& x, const AxisNames& axis_name, const AxisIndexGroups& axis_index_groups) {
  return all_reduce(summable(x), axis_name, axis_index_groups, ScalarOp::kAdd);
}

Array pmean(const ArrayLike& x, const AxisNames& axis_name, const AxisIndexGroups& axis_index_groups) {
  const ArrayLike count = size_operand(axis_size(axis_name, axis_index_groups));
  // A sum of 16-bit floats may overflow where their mean doesn't.
  if (!is_half(x.dtype())) return psum(x, axis_name, axis_index_groups) / count;
  return cast(psum(cast(x, {float32}), axis_name, axis_index_groups) / count, x.type().element());
}

Array pmax(const ArrayLike& x, const AxisNames& axis_name, const AxisIndexGroups& axis_index_groups) {
  return all_reduce(x, axis_name, axis_index_groups, ScalarOp::kMax);
}

Array pmin(const ArrayLike& x, const AxisNames& axis_name, const AxisIndexGroups& axis_index_groups) {
  return all_reduce(x, axis_name, axis_index_groups, ScalarOp::kMin);
}

Array all_gather(const ArrayLike& x, const AxisNames& axis_name, const GatherOptions& options) {
  return gather_examples(x, axis_name, options, /*varies=*/true);
}

Array all_gather_invariant(const ArrayLike& x, const AxisNames& axis_name, const GatherOptions& options) {
  if (!options.axis_index_groups.empty()) {
    throw ValueError("an all_gather with axis_index_groups cannot be invarying, since each group gets its own result");
  }
  return gather_examples(x, axis_name, options, /*varies=*/false);
}

Array psum_scatter(const ArrayLike& x, const AxisNames& axis_name, const GatherOptions& options) {
  if (axis_name.names.empty()) return x;
  const AxisIndexGroups& groups = options.axis_index_groups;
  const int64_t position = normalize_axis(options.axis, x.type(), "psum_scatter");
  Array slices = sliced_by_example(summable(x), position, options.tiled, axis_name, groups, "psum_scatter");
  if (!groups.empty()) return reduce_sum(OwnGroup(axis_name, groups).received(slices, position), {0});
  slices = reshape_axes(slices, position, 1, sizes_of_axes(axis_name));
  for (const std::string& name : axis_name.names) slices = one_axis::sum_scatter(slices, name, position);
  return slices;
}

Array all_to_all(const ArrayLike& x, const AxisNames& axis_name, int64_t split_axis, int64_t concat_axis, bool tiled,
                 const AxisIndexGroups& axis_index_groups) {
  if (axis_name.names.empty()) return x;
  split_axis = normalize_axis(split_axis, x.type(), "all_to_all");
  concat_axis = normalize_axis(concat_axis, x.type(), "all_to_all");
  const Array slices = sliced_by_example(x, split_axis, tiled, axis_name, axis_index_groups, "all_to_all");
  Array stacked;
  if (axis_index_groups.empty()) {
    Array grid = reshape_axes(slices, split_axis, 1, sizes_of_axes(axis_name));
    int64_t position = split_axis;
    for (const std::string& name : axis_name.names) grid = one_axis::exchange(grid, name, position++);
    stacked = move_axis(reshape(grid, slices.shape()), split_axis, concat_axis);
  } else {
    stacked = move_axis(OwnGroup(axis_name, axis_index_groups).received(slices, split_axis), 0, concat_axis);
  }
  return tiled ? merged_with_next(stacked, concat_axis) : stacked;
}

Array ppermute(const ArrayLike& x, const AxisNames& axis_name, const std::vector<std::pair<int64_t, int64_t>>& pairs) {
  const int64_t size = axis_size(axis_name).value();
  Ints sources(size, -1);
  Mask sends(size);
  for (const auto& [from, to] : pairs) {
    if (std::min(from, to) < 0 || std::max(from, to) >= size || sends[from] || sources[to] >= 0) {
      throw ValueError(
          fmt::format("ppermute over {} cannot send from {} to {}", quoted_names(axis_name), from, to),
          {.detail = fmt::format("each of the positions 0 to {} may send once and receive once", size - 1)});
    }
    sends[from] = true;
    sources[to] = from;
  }
  if (axis_name.names.size() == 1) return one_axis::permute(x, axis_name.names[0], sources);
  return permute_grid(x, in_mesh_order(axis_name), sources);
}

Array pvary(const ArrayLike& x, const AxisNames& axis_name) {
  axis_size(axis_name);
  Array varying = x;
  for (const std::string& name : axis_name.names) varying = one_axis::vary(varying, name);
  return varying;
}

Array axis_index(const AxisNames& axis_name, Caller /*caller*/) {
  axis_size(axis_name);
  Array index;
  for (const std::string& name : axis_name.names) {
    const Array along = one_axis::index(name);
    index = index.is_null() ? along : index * size_operand(one_axis::size(name)) + along;
  }
  return index.is_null() ? Array::scalar(0, {int32}) : index;
}

Dim axis_size(const AxisNames& axis_name, const AxisIndexGroups& axis_index_groups, Caller /*caller*/) {
  for (const std::string& name : axis_name.names) {
    if (std::ranges::count(axis_name.names, name) > 1) {
      throw ValueError(fmt::format("the axes {} of a collective name `{}` twice", quoted_names(axis_name), name));
    }
  }
  const Dim size = element_count(sizes_of_axes(axis_name));
  if (axis_index_groups.empty()) return size;
  order_of_groups(axis_index_groups, size.value());
  return static_cast<int64_t>(axis_index_groups[0].size());
}

}  // namespace lax
}  // namespace lisse
