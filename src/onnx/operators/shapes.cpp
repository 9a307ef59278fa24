// Operators that rearrange elements, or make tensors from sizes.
#include "lisse/numpy/shapes.h"

#include <algorithm>
#include <cmath>

#include "base/symbolic.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "numpy/common.h"
#include "onnx/operator.h"
#include "primitives/sizes.h"

namespace lisse::onnx {
namespace {

bool is_negative(Dim size) { return is_at_least(size, 0) == false; }

// A shape that an operand gives.
Shape shape_from(const Use& use, size_t input) {
  const Shape shape = use.sizes(input);
  use.require(shape.size() <= proto::kMaxRank, "is given a shape of {} axes, and the most is {}", shape.size(),
              proto::kMaxRank);
  return shape;
}

// The axes that a list of `count` items refers to.
Axes axes_of_list(const Use& use, size_t input, const Array& x, size_t count, int64_t by_default) {
  const Axes axes = use.axes("axes", input, x.ndim()).value_or(axis_range(0, std::min(by_default, x.ndim())));
  use.require(axes.size() == count, "is given sizes for {} axes, but applies to the axes {} of {}", count, axes,
              x.type());
  return axes;
}

Results shape_of(const Use& use) {
  const ArrayType& type = use.value(0).type();
  const int64_t rank = type.ndim();
  const auto bound = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = bound(use.integer("start", 0)), end = std::max(start, bound(use.integer("end", rank)));
  return Value::of_sizes({int64, {end - start}}, {type.shape.begin() + start, type.shape.begin() + end});
}

Results reshaped(const Use& use) {
  const Array x = use[0];
  Shape shape = shape_from(use, 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && !use.flag("allowzero")) shape[axis] = x.dim(static_cast<int64_t>(axis));
  }
  return reshape(x, shape);
}

Results flattened(const Use& use) {
  const Array x = use[0];
  const int64_t given = use.integer("axis", 1), axis = given < 0 ? given + x.ndim() : given;
  use.require(axis >= 0 && axis <= x.ndim(), "cannot divide {} at axis {}", x.type(), given);
  const auto count = [&](int64_t begin, int64_t end) { return element_count(pick(x.shape(), axis_range(begin, end))); };
  return lax::reshape(x, {count(0, axis), count(axis, x.ndim())});
}

Results squeezed(const Use& use) {
  const std::optional<Axes> axes = use.axes("axes", 1, use[0].ndim());
  return axes && !axes->empty() ? squeeze(use[0], *axes) : squeeze(use[0]);
}

Results unsqueezed(const Use& use) {
  const std::optional<Shape> axes = use.list("axes", 1);
  if (!axes) use.fail("lacks its axes");
  use.require(axes->size() + use[0].ndim() <= proto::kMaxRank, "would give over {} axes", proto::kMaxRank);
  return expand_dims(use[0], static_sizes(*axes));
}

Results split_up(const Use& use) {
  const Array x = use[0];
  const int64_t axis = use.axis(x.type(), 0), count = use.integer("num_outputs", use.output_count());
  use.require(count > 0 && count == static_cast<int64_t>(use.output_count()), "has {} outputs for {} parts",
              use.output_count(), count);
  Shape sizes = use.list("split", 1).value_or(Shape{});
  if (sizes.empty()) {
    const Dim each = floor_div(x.dim(axis) + count - 1, count);
    for (int64_t i = 0; i < count; ++i) sizes.push_back(max_size(0, min_size(each, x.dim(axis) - each * i)));
  }
  Dim start = 0;
  for (const Dim size : sizes) start = start + size;
  use.require(start == x.dim(axis) && std::ssize(sizes) == count, "cannot cut axis {} of {} into {} parts of sizes {}",
              axis, x.type(), count, sizes);
  Arrays parts;
  start = 0;
  for (const Dim size : sizes) {
    parts.push_back(span_of(x, axis, start, start + size));
    start = start + size;
  }
  return parts;
}

// One end of a slice, between `least` and size + `most`. Where names leave that open, it is taken to lie between them.
Dim slice_bound(Dim bound, Dim size, int64_t least, int64_t most) {
  if (!size.is_static() && bound.is_static() && std::abs(bound.value()) >= INT32_MAX)
    return is_negative(bound) ? least : size + most;
  if (is_negative(bound)) bound = bound + size;
  if (is_at_least(least, bound) == true) bound = least;
  return is_at_least(bound, size + most) == true ? size + most : bound;
}

Results sliced(const Use& use) {
  Array x = use[0];
  const std::optional<Shape> starts = use.list("starts", 1), ends = use.list("ends", 2);
  if (!starts || !ends) use.fail("lacks its starts or its ends");
  const Axes axes = axes_of_list(use, 3, x, starts->size(), std::ssize(*starts));
  const Ints steps = use.has(4) ? use.integers(4) : Ints(axes.size(), 1);
  use.require(ends->size() == axes.size() && steps.size() == axes.size() && !steps.contains(0),
              "cannot go from {} to {} in steps of {}", *starts, *ends, steps);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim size = x.dim(axes[i]);
    const bool is_forward = steps[i] > 0;
    Dim start = slice_bound((*starts)[i], size, 0, is_forward ? 0 : -1);
    Dim end = slice_bound((*ends)[i], size, is_forward ? 0 : -1, is_forward ? 0 : -1);
    if (!is_forward) {
      x = lax::rev(x, {axes[i]});
      start = size - 1 - start;
      end = size - 1 - end;
    }
    if (is_at_least(start, end) == true) start = end = 0;
    const int64_t stride =
        size.is_static() ? std::clamp<int64_t>(size.value(), 1, std::abs(steps[i])) : std::abs(steps[i]);
    x = lax::slice_in_dim(x, start, end, stride, axes[i]);
  }
  return x;
}

Results tiled(const Use& use) {
  const Shape repeats = use.sizes(1);
  use.require(repeats.size() == use[0].shape().size(), "needs a count for each axis of {}, but got {}", use[0].type(),
              repeats);
  return tile(use[0], repeats);
}

Results padded(const Use& use) {
  const Array x = use[0];
  const std::optional<Shape> pads = use.list("pads", 1);
  if (!pads || pads->size() % 2 != 0) use.fail("needs two amounts for each axis");
  const Axes axes = axes_of_list(use, 3, x, pads->size() / 2, x.ndim());
  Shape low(x.ndim(), 0), high = low;
  for (size_t i = 0; i < axes.size(); ++i) {
    low[axes[i]] = (*pads)[i];
    high[axes[i]] = (*pads)[axes.size() + i];
  }
  const Ints no_gaps(x.ndim(), 0);
  const std::string_view mode = use.choice("mode", {"constant", "edge", "reflect", "wrap"});
  const Array value = cast_like(use.has(2) ? ArrayLike(use.scalar(2)) : ArrayLike(use.real("value", 0)), x);
  if (mode == "constant") return pad_by(x, value, low, high, no_gaps);
  // Negative amounts crop first.
  std::vector<PadWidth> widths;
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    widths.push_back({max_size(low[axis], 0).value(), max_size(high[axis], 0).value()});
    low[axis] = min_size(low[axis], 0);
    high[axis] = min_size(high[axis], 0);
  }
  return pad(pad_by(x, value, low, high, no_gaps), widths,
             {.mode = mode == "edge"   ? PadMode::kEdge
                      : mode == "wrap" ? PadMode::kWrap
                                       : PadMode::kReflect});
}

Results center_crop_pad(const Use& use) {
  Array x = use[0];
  const Shape sizes = use.sizes(1);
  const Axes axes = axes_of_list(use, SIZE_MAX, x, sizes.size(), x.ndim());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim more = sizes[i] - x.dim(axes[i]);
    const Dim low = floor_div(max_size(more, 0), 2) - floor_div(max_size(0 - more, 0), 2);
    x = pad_along(x, cast_like(0, x), axes[i], low, more - low);
  }
  return x;
}

Dim block_size(const Use& use) {
  use.require(use.integer("blocksize") > 0, "needs a positive blocksize");
  return use.integer("blocksize");
}

Results depth_to_space(const Use& use) {
  const Array x = use.with_rank(0, 4);
  const Dim block = block_size(use), batch = x.dim(0), channels = x.dim(1) / (block * block), height = x.dim(2),
            width = x.dim(3);
  const Array blocks =
      use.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? lax::transpose(lax::reshape(x, {batch, block, block, channels, height, width}), {0, 3, 4, 1, 5, 2})
          : lax::transpose(lax::reshape(x, {batch, channels, block, block, height, width}), {0, 1, 4, 2, 5, 3});
  return lax::reshape(blocks, {batch, channels, height * block, width * block});
}

Results space_to_depth(const Use& use) {
  const Array x = use.with_rank(0, 4);
  const Dim block = block_size(use), batch = x.dim(0), channels = x.dim(1), height = x.dim(2) / block,
            width = x.dim(3) / block;
  const Array blocks =
      lax::transpose(lax::reshape(x, {batch, channels, height, block, width, block}), {0, 3, 5, 1, 2, 4});
  return lax::reshape(blocks, {batch, channels * block * block, height, width});
}

Results constant_of_shape(const Use& use) {
  const Array value = use.has("value") ? use.tensor("value") : Array::scalar(0, {float32});
  // As a stored scalar, the compiler can see what it is.
  return full(shape_from(use, 0), Array::scalar(value.item(), {value.dtype()}));
}

Results range(const Use& use) {
  const DType dtype = use.value(0).type().dtype;
  Dim count;
  if (is_integer(dtype) ||
      std::ranges::all_of(use.inputs(), [](const Value& end) { return end.sizes().has_value(); })) {
    use.require(use.size(2) != 0, "cannot have a step of 0");
    count = 0 - floor_div(use.size(0) - use.size(1), use.size(2));
  } else {
    const double steps = std::ceil((use.number(1) - use.number(0)) / use.number(2));
    use.require(std::abs(steps) < 0x1p61, "cannot go from {} to {} in steps of {}", use.number(0), use.number(1),
                use.number(2));
    count = static_cast<int64_t>(steps);
  }
  Array values = lax::iota(dtype, is_negative(count) ? 0 : count);
  // A bare iota lets the compiler recognise a causal mask.
  if (use.value(2).sizes() != Dims{1}) values = values * use.scalar(2);
  return use.value(0).sizes() != Dims{0} ? values + use.scalar(0) : values;
}

Results eye_like(const Use& use) {
  const Array x = use.with_rank(0, 2);
  return eye(x.dim(0), x.dim(1), use.integer("k", 0), use.dtype("dtype", x.dtype()));
}

Results triangle(const Use& use) {
  const Array x = use.with_least_rank(0, 2);
  const Dims known = use.has(1) ? use.value(1).sizes().value_or(Dims{}) : Dims{0};
  const bool is_upper = use.flag("upper", true);
  if (known.size() == 1 && known[0].is_static()) {
    const int64_t k = std::clamp<int64_t>(known[0].value(), INT32_MIN / 2, INT32_MAX / 2);
    return is_upper ? triu(x, k) : tril(x, k);
  }
  const Shape matrix{x.dim(-2), x.dim(-1)};
  const Array diagonal = lax::broadcasted_iota(int64, matrix, 1) - lax::broadcasted_iota(int64, matrix, 0);
  return where(is_upper ? diagonal >= use.scalar(1) : diagonal <= use.scalar(1), x, cast_like(0, x));
}

constexpr Operator kShapesOperators[] = {
    {"CenterCropPad", center_crop_pad, {.read = {1}, .grows = true}},
    {"Concat",
     [](const Use& use) -> Results { return concatenate(arrays_of(use.inputs()), use.integer("axis")); },
     {.moved = Positions::all()}},
    {"ConstantOfShape", constant_of_shape, {.read = {0}, .grows = true}},
    {"DepthToSpace", depth_to_space},
    {"Expand",
     [](const Use& use) -> Results {
       return broadcast_to(use[0], broadcast_shapes(use[0].shape(), shape_from(use, 1)));
     },
     {.read = {1}, .moved = {0}, .grows = true}},
    {"EyeLike", eye_like, {.typed = {0}, .grows = true}},
    {"Flatten", flattened, {.moved = {0}}},
    {"Pad", padded, {.read = {1, 3}, .grows = true}},
    {"Range", range, {.read = {0, 1, 2}, .grows = true}},
    {"Reshape", reshaped, {.read = {1}, .moved = {0}}},
    {"Shape", shape_of, {.typed = {0}}},
    {"Size",
     [](const Use& use) -> Results { return Value::of_sizes({int64}, {element_count(use.value(0).type().shape)}); },
     {.typed = {0}}},
    {"Slice", sliced, {.read = {1, 2, 3, 4}, .moved = {0}}},
    {"SpaceToDepth", space_to_depth},
    {"Split", split_up, {.read = {1}, .moved = {0}}},
    {"Squeeze", squeezed, {.read = {1}, .moved = {0}}},
    {"Tile", tiled, {.read = {1}, .moved = {0}, .grows = true}},
    {"Transpose",
     [](const Use& use) -> Results {
       return use.has("perm") ? transpose(use[0], use.integers("perm")) : transpose(use[0]);
     },
     {.moved = {0}}},
    {"Trilu", triangle},
    {"Unsqueeze", unsqueezed, {.read = {1}, .moved = {0}}},
};

}  // namespace

Span<Operator> shape_operators() { return {kShapesOperators, std::size(kShapesOperators)}; }

}  // namespace lisse::onnx
