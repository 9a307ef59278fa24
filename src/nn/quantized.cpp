// Computing with a QuantizedWeight. quantizer.cpp makes one.
#include "lisse/nn/quantized.h"

#include "lisse/indexing.h"
#include "lisse/numpy/elementwise.h"
#include "numpy/formula.h"
#include "primitives/indexing.h"
#include "primitives/projection.h"

namespace lisse::nn {
namespace {

// In the order of a projection's operands.
Arrays parts_of(const QuantizedWeight& weight) {
  Arrays parts{weight.codes, weight.output_scales, weight.input_scales, weight.input_offsets};
  for (const Array& part : parts) {
    if (!part.is_null()) continue;
    throw ValueError("this QuantizedWeight lacks some of its arrays",
                     {.hint = "if it is a part that partition or filter gave, combine it with the rest first"});
  }
  // A change of a whole model's precision reaches the scales too.
  for (size_t i = 1; i < parts.size(); ++i) parts[i] = cast(parts[i], {float32});
  if (!weight.group_scales.is_null()) parts.push_back(weight.group_scales);
  return parts;
}

Arrays with_parts(const Array& x, const QuantizedWeight& weight) {
  Arrays all = parts_of(weight);
  all.insert(all.begin(), x);
  return all;
}

}  // namespace

Array QuantizedWeight::dequantize(Caller /*caller*/) const {
  return fuse_list(parts_of(*this), [](const Arrays& parts) { return unpacked_weight(parts); });
}

Array QuantizedWeight::project(const ArrayLike& x) const {
  const Arrays operands = with_parts(x, *this);
  if (x.ndim() == 0 || x.dim(-1) != input_scales.dim(-1)) {
    throw ShapeError(fmt::format("a quantised weight of shape [{}, {}] cannot be applied to {}", output_scales.dim(-1),
                                 input_scales.dim(-1), x.type()),
                     {.detail = "the input's last axis must be as long as the weight's, which has the axes [out, in]"});
  }
  require_real(x, "a quantised weight");
  return fuse_list(operands, [&](Arrays in) {
    const ElementType element{is_floating(in[0].dtype()) && !in[0].weak() ? in[0].dtype() : float32};
    in[0] = cast(in[0], {float32});
    return cast(make_op<Projection>(group_scales.is_null() ? 8 : 4, false)->bind_one(in), element);
  });
}

Array QuantizedWeight::rows(const ArrayLike& numbers) const {
  require_integer(numbers, "Embedding", "its input");
  return fuse_list(with_parts(numbers, *this), [](const Arrays& in) {
    Arrays parts(in.begin() + 1, in.end());
    // Indexing checks the numbers, and counts negative ones from the end.
    const Array row = positions(parts[1].dim(0))[in[0]];
    const auto pick_row = [&](const Array& panels) {
      const Array picked = gather(panels, {lax::div(row, kPanelWidth), lax::rem(row, kPanelWidth)}, {{0, 2}, {1, 1}});
      return lax::squeeze(picked, {row.ndim(), row.ndim() + 2});
    };
    parts[0] = pick_row(parts[0]);
    parts[1] = lax::squeeze(gather(parts[1], {row}, {{0}, {1}}), {row.ndim()});
    if (parts.size() > 4) parts[4] = pick_row(parts[4]);
    return unpacked_rows(parts);
  });
}

}  // namespace lisse::nn

void lisse::detail::require_quantized(size_t layers) {
  if (layers > 0) return;
  throw ValueError("quantize found no Linear or Embedding whose weight is chosen",
                   {.hint = "a layer that is quantised already has no weight"});
}
