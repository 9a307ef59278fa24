// Quantisation to integers of 8 and 16 bits, and the products of such integers.
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/products.h"
#include "lisse/numpy/reductions.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "onnx/operators/windows.h"

namespace lisse::onnx {
namespace {

// A scale or a zero point for the whole of x, or for each place along `axis`, ready to broadcast.
Array along(const Array& numbers, const Array& x, int64_t axis) {
  if (numbers.size() == 1) return reshape(numbers, {});
  if (numbers.ndim() != 1) return numbers;
  const int64_t counted = normalize_axis(axis, x.type(), "quantisation");
  return reshape(numbers, with_size(Shape(x.ndim(), 1), counted, x.dim(counted)));
}

// The same, by the node's `axis` and `block_size`.
Array spread(const Use& use, size_t input) {
  const Array x = use[0];
  const int64_t block = use.integer("block_size", 0);
  if (block == 0) return along(use[input], x, use.integer("axis", 1));
  const Array numbers = use.with_rank(input, x.ndim());
  const int64_t axis = use.axis(x.type(), 1);
  Shape blocks = numbers.shape();
  blocks.insert(blocks.begin() + axis + 1, block);
  const Array repeated = reshape(broadcast_to(expand_dims(numbers, axis + 1), blocks),
                                 with_size(numbers.shape(), axis, numbers.dim(axis) * block));
  return span_of(repeated, axis, 0, x.dim(axis));
}

// Converting a float saturates.
Array quantized(const Array& steps, const Array& zero_point, DType dtype) {
  const Array rounded = rint(widened(steps));
  return astype(zero_point.is_null() ? rounded : rounded + cast_like(zero_point, rounded), dtype);
}

Results quantize(const Use& use) {
  const DType precision = use.dtype("precision", inexact_dtype(use[1].dtype()));
  const Array steps = astype(use[0], precision) / astype(spread(use, 1), precision);
  return quantized(steps, use.has(2) ? spread(use, 2) : Array(),
                   use.has(2) ? use[2].dtype() : use.dtype("output_dtype", uint8));
}

Results dequantize(const Use& use) {
  const Array steps = use.has(2) ? astype(use[0], int32) - astype(spread(use, 2), int32) : use[0];
  return astype(astype(steps, float32) * spread(use, 1), use.dtype("output_dtype", use[1].dtype()));
}

Results quantize_by_range(const Use& use) {
  const Array x = use[0], least = min(x, {}, {.initial = 0}), range = max(x, {}, {.initial = 0}) - least;
  const Array scale = where(range == 0, 1, range / 255), zero_point = quantized(-least / scale, {}, uint8);
  return {quantized(x / scale, zero_point, uint8), scale, zero_point};
}

// An operand as int32, less its zero point, which may run along `axis`.
Array centred(const Use& use, size_t input, size_t zero_point, int64_t axis) {
  const Array x = astype(use[input], int32);
  return use.has(zero_point) ? x - astype(along(use[zero_point], x, axis), int32) : x;
}

// The operands of a QLinear operator are two triples of integers, scale and zero point, and then the last two of those.
Array requantized(const Use& use, const Array& sums, int64_t left_axis, int64_t right_axis) {
  const auto scale = [&](size_t input, int64_t axis) { return widened(along(use[input], sums, axis)); };
  const Array factor = scale(1, left_axis) * scale(4, right_axis) / scale(6, left_axis);
  return quantized(cast_like(sums, factor) * factor, along(use[7], sums, left_axis), use[7].dtype());
}

Results linear_conv(const Use& use) {
  return requantized(use, with_bias(convolved(use, centred(use, 0, 2, 1), centred(use, 3, 5, 0)), use.optional(8)), 1,
                     1);
}

constexpr Operator kQuantizedOperators[] = {
    {"ConvInteger",
     [](const Use& use) -> Results { return convolved(use, centred(use, 0, 2, 1), centred(use, 1, 3, 0)); },
     {.grows = true}},
    {"DequantizeLinear", dequantize},
    {"DynamicQuantizeLinear", quantize_by_range},
    {"MatMulInteger", [](const Use& use) -> Results { return matmul(centred(use, 0, 2, -2), centred(use, 1, 3, -1)); }},
    {"QLinearConv", linear_conv, {.grows = true}},
    {"QLinearMatMul",
     [](const Use& use) -> Results {
       return requantized(use, matmul(centred(use, 0, 2, -2), centred(use, 3, 5, -1)), -2, -1);
     }},
    {"QuantizeLinear", quantize},
};

}  // namespace

Span<Operator> quantized_operators() { return {kQuantizedOperators, std::size(kQuantizedOperators)}; }

}  // namespace lisse::onnx
