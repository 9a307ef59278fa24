// Convolutions through cuDNN, with channels last. The others become products, as on the CPU.

#include <algorithm>

#include "compiler/gpu/library_calls.h"
#include "primitives/rules.h"
#include "runtime/gpu/gpu.h"
#include "runtime/gpu/settings.h"

namespace lisse::gpu {
namespace {

constexpr int64_t kFirstSpatial = 3;
// A smaller one is over sooner in one generated kernel, with its epilogue.
constexpr double kLeastConvolutionWork = 1 << 22;

Attributes attributes_of(const Convolution& c) {
  const auto both = [](std::array<int, 2> pair) { return Ints{pair[0], pair[1]}; };
  return {{"strides", both(c.strides)}, {"padding", both(c.padding)}, {"dilation", both(c.dilation)}};
}

}  // namespace

// The input is (n, g, c, space...) and the kernel (g, o, c, window...).
Array convolve_by_library(const Node& node, Inputs in, const ArrayType& result, Gpu& gpu) {
  const Attributes geometry = node.op->attributes();
  const Array& kernel = in[1];
  Array x = in[0];
  const int64_t rank = x.ndim() - kFirstSpatial;
  const Ints low = geometry.ints("low"), high = geometry.ints("high");
  const Axes space = axis_range(kFirstSpatial, x.ndim());
  const Dim taps = element_count(pick(kernel.shape(), space));
  // A window larger than the result is a kernel's gradient, which is better off as one deep product. And the product
  // multiplies none of the zeros of an input that is spread out.
  if (rank < 1 || rank > 2 || !is_floating(x.dtype()) || geometry.ints("input_dilation") != Ints(rank, 1) ||
      taps.value() > element_count(pick(result.shape, space)).value() || !suits_library(kernel.type()) ||
      !suits_library(result)) {
    return {};
  }
  const double work =
      static_cast<double>(element_count(result.shape).value()) * static_cast<double>((taps * x.dim(2)).value());
  if (!uses_library(work >= kLeastConvolutionWork)) return {};

  const auto narrow = [](Dim size) { return static_cast<int>(std::min<int64_t>(size.value(), INT32_MAX)); };
  Convolution c{x.dtype(), narrow(x.dim(0)), narrow(x.dim(1)), narrow(x.dim(2)), narrow(kernel.dim(1))};
  std::vector<lax::Padding> uneven(x.ndim());  // the library pads both ends alike
  for (int64_t d = 0; d < rank; ++d) {
    const int64_t slot = 2 - rank + d, axis = kFirstSpatial + d;
    c.padding[slot] = narrow(std::max<int64_t>(std::min(low[d], high[d]), 0));
    uneven[axis] = {low[d] - c.padding[slot], high[d] - c.padding[slot]};
    c.image[slot] = narrow(x.dim(axis) + uneven[axis].low + uneven[axis].high);
    c.window[slot] = narrow(kernel.dim(axis));
    c.result[slot] = narrow(result.shape[axis]);
    c.strides[slot] = narrow(geometry.ints("strides")[d]);
    c.dilation[slot] = narrow(geometry.ints("kernel_dilation")[d]);
  }
  const Shape image{c.batch, c.image[0], c.image[1], x.dim(1) * x.dim(2)};
  if (c.image[0] < 1 || c.image[1] < 1 || !suits_library({c.dtype, image})) return {};
  PlannedRoutine planned = gpu.driver().plan_convolution(c);
  if (!planned.routine) return {};

  const Axes channels_last = joined(joined(Axes{0}, space), {1, 2});
  if (low != high || std::ranges::any_of(low, [](int64_t pad) { return pad < 0; }))
    x = lax::pad(x, Array::scalar(0, {c.dtype}), uneven);
  const ArrayType made{c.dtype, {c.batch, c.result[0], c.result[1], c.groups * c.outputs}};
  const Array sums = make_op<LibraryCall>("library_conv", attributes_of(c), std::vector{made}, std::move(planned))
                         ->bind_one({lax::reshape(lax::transpose(x, channels_last), image),
                                     lax::transpose(kernel, joined(joined(Axes{0, 1}, space), {2}))});
  return lax::transpose(lax::reshape(sums, pick(result.shape, channels_last)), inverse_permutation(channels_last));
}

}  // namespace lisse::gpu
