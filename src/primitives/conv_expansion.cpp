// Here the input is (n, space..., g, c), the kernel (space..., g, c, o), and the result (n, space..., g, o). A window
// is then a few runs of memory, which a product reads in place, and a vector of results is contiguous.
#include "primitives/conv_expansion.h"

#include "base/integers.h"
#include "base/lent_arguments.h"
#include "primitives/mix.h"
#include "primitives/rules.h"

namespace lisse {
namespace {

// Each of these is a piece of code of its own.
constexpr int64_t kMostPhases = 4, kMostTaps = 64;
constexpr int64_t kChannelsInVector = 8;

int64_t rank_of(const ConvGeometry& geometry) { return std::ssize(geometry.strides); }

Sliding windows_along(int64_t d, const Array& kernel, const ConvGeometry& geometry) {
  return {kernel.dim(d).value(), geometry.strides[d], geometry.kernel_dilation[d]};
}

int64_t outputs_along(int64_t d, const Array& input, const Array& kernel, const ConvGeometry& geometry) {
  const int64_t spread = Sliding{input.dim(1 + d).value(), 1, geometry.input_dilation[d]}.span();
  return windows_along(d, kernel, geometry).count(spread + geometry.low[d] + geometry.high[d]);
}

// `spare_channels` lie unused between the pixels.
Array padded(const Array& input, const ConvGeometry& geometry, int64_t spare_channels = 0) {
  std::vector<lax::Padding> padding(input.ndim());
  for (int64_t d = 0; d < rank_of(geometry); ++d)
    padding[1 + d] = {geometry.low[d], geometry.high[d], geometry.input_dilation[d] - 1};
  const Array zero = Array::scalar(0, {input.dtype()});
  const int64_t last = rank_of(geometry), channels = (input.dim(-2) * input.dim(-1)).value();
  if (spare_channels > 0) {
    padding.back().high = spare_channels;
    return every(lax::pad(input, zero, padding), input.ndim() - 1, 0, input.dim(-1).value());
  }
  if (last == 0 || channels >= kChannelsInVector || padding[last].interior != 0) return lax::pad(input, zero, padding);
  // A few channels can't fill a vector, so they are padded as one axis with the pixels of a row.
  Shape shape(input.shape().begin(), input.shape().begin() + last + 1);
  shape[last] = shape[last] * channels;
  padding.resize(last + 1);
  padding[last] = {geometry.low[last - 1] * channels, geometry.high[last - 1] * channels};
  const Array rows = lax::pad(lax::reshape(input, shape), zero, padding);
  shape = rows.shape();
  shape[last] = shape[last].value() / channels;
  return lax::reshape(rows, joined(shape, {input.dim(-2), input.dim(-1)}));
}

// The pieces' elements in turn along an axis, up to `length` of them.
Array interleaved(Arrays pieces, int64_t axis, int64_t length) {
  Shape shape = pieces[0].shape();
  shape[axis] = shape[axis] * std::ssize(pieces);
  for (Array& piece : pieces) piece = lax::expand_dims(piece, {axis + 1});
  return every(lax::reshape(lax::concatenate(pieces, axis + 1), shape), axis, 0, length);
}

// An operation that many others read is stored, where a view would be followed afresh by each of them.
Array stored(const Array& x) { return lax::stop_gradient(x); }

// Each spatial axis becomes two: the place in a window, and which window.
Array windows_of(const Array& input, const Array& kernel, const ConvGeometry& geometry, int64_t spare_channels = 0) {
  Array windows = padded(input, geometry, spare_channels);
  for (int64_t d = 0; d < rank_of(geometry); ++d)
    windows = slide(windows, 1 + 2 * d, windows_along(d, kernel, geometry));
  return windows;
}

Axes every_other_axis(int64_t first, int64_t count) {
  Axes axes;
  for (int64_t d = 0; d < count; ++d) axes.push_back(first + 2 * d);
  return axes;
}

// With one channel in and out of each group there is no matrix to multiply, so vectors run along the groups.
bool is_depthwise(const Array& channels_last, const Array& kernel, Dim taps) {
  return channels_last.dim(-2) != 1 && channels_last.dim(-1) == 1 && kernel.dim(-1) == 1 && taps.value() <= kMostTaps &&
         (kernel.dtype() == float32 || kernel.dtype() == float64);
}

// The transforms cost a few passes over memory, which only many channels pay for, or fewer whose products stay in
// cache.
bool suits_winograd(const Array& input, const Array& kernel, const ConvGeometry& geometry) {
  constexpr int64_t kCachedProducts = 2 << 20, kMostProducts = 32 << 20;
  const int64_t least_tiles = LentArguments::are_expected() ? 384 : 16;  // to pay for the kernel's transform too
  const Ints ones{1, 1};
  if (geometry.strides != ones || geometry.input_dilation != ones || geometry.kernel_dilation != ones ||
      kernel.dim(0) != 3 || kernel.dim(1) != 3 || (kernel.dtype() != float32 && kernel.dtype() != float64)) {
    return false;
  }
  const int64_t height = outputs_along(0, input, kernel, geometry), width = outputs_along(1, input, kernel, geometry);
  const int64_t tiles = input.dim(0).value() * ceil_divide(height, 2) * ceil_divide(width, 2);
  const int64_t products = 16 * tiles * input.dim(-2).value() * kernel.dim(-1).value();
  const int64_t channels = std::min(kernel.dim(-2).value(), kernel.dim(-1).value());
  return std::min(height, width) > 1 && tiles >= least_tiles && channels >= (products <= kCachedProducts ? 64 : 128) &&
         products <= kMostProducts;
}

// Winograd's F(2x2, 3x3): each 2 x 2 of the
// result takes 16 multiplications rather than 36.
Array convolve_by_winograd(const Array& input, const Array& kernel, ConvGeometry geometry) {
  const Mixing of_input{4, {1, 0, -1, 0, 0, 1, 1, 0, 0, -1, 1, 0, 0, 1, 0, -1}};
  const Mixing of_kernel{4, {2, 0, 0, 1, 1, 1, 1, -1, 1, 0, 0, 2}, 2};
  const Mixing of_products{2, {1, 1, 1, 0, 0, 1, -1, -1}};
  const auto mixed = [](const Mixing& matrix, const Array& x) { return make_op<Mix>(matrix, 0)->bind_one({x}); };
  const int64_t height = outputs_along(0, input, kernel, geometry), width = outputs_along(1, input, kernel, geometry);
  geometry.high = {geometry.high[0] + height % 2, geometry.high[1] + width % 2};
  // (4, 4, n, down, across, g, c)
  const Array tiles =
      lax::transpose(slide(slide(padded(input, geometry), 1, {4, 2}), 3, {4, 2}), {1, 3, 0, 2, 4, 5, 6});
  // The transform reads each tap several times, along the outputs, so it is worth having them in that order.
  const Array taps = LentArguments::are_expected() ? stored(kernel) : kernel;
  const Array products =
      lax::dot_general(mixed(of_input, tiles), mixed(of_kernel, taps), {{6}, {3}, {0, 1, 5}, {0, 1, 2}});
  const Array whole =
      lax::reshape(lax::transpose(mixed(of_products, products), {3, 4, 0, 5, 1, 2, 6}),
                   {input.dim(0), height + height % 2, width + width % 2, input.dim(-2), kernel.dim(-1)});
  return every(every(whole, 1, 0, height), 2, 0, width);
}

// A product that follows a lent kernel visits all the pixels of a window for each channel. If those are a round number
// of bytes apart, they compete for the same few places in the cache.
int64_t channels_to_spare(const Array& input, Dim taps) {
  constexpr int64_t kRoundBytes = 1024, kCacheLine = 64;
  const auto bytes = static_cast<int64_t>(itemsize(input.dtype()));
  const bool competes = taps != 1 && input.dim(-2) == 1 && input.dim(-1).value() * bytes % kRoundBytes == 0;
  return LentArguments::are_expected() && competes ? kCacheLine / bytes : 0;
}

Array convolve(const Array& input, const Array& kernel, const ConvGeometry& geometry);

// An input that is spread out by s, as in the gradient of a strided convolution, is mostly zeros. Every s-th output
// meets the same s-th part of the kernel, so s smaller convolutions of the input as it is do without them.
Array convolve_by_phases(const Array& input, const Array& kernel, const ConvGeometry& geometry, int64_t d) {
  const int64_t phases = geometry.input_dilation[d], length = outputs_along(d, input, kernel, geometry);
  const int64_t count = ceil_divide(length, phases);
  Arrays pieces;
  for (int64_t phase = 0; phase < phases; ++phase) {
    const int64_t first = ((geometry.low[d] - phase) % phases + phases) % phases;
    if (first >= kernel.dim(d).value()) {
      Shape shape{input.dim(0)};
      for (int64_t e = 0; e < rank_of(geometry); ++e)
        shape.push_back(e == d ? count : outputs_along(e, input, kernel, geometry));
      pieces.push_back(zeros_of({input.dtype(), joined(shape, {input.dim(-2), kernel.dim(-1)})}));
      continue;
    }
    const int64_t taps = ceil_divide(kernel.dim(d).value() - first, phases);
    ConvGeometry dense = geometry;
    dense.input_dilation[d] = 1;
    dense.low[d] = (geometry.low[d] - phase - first) / phases;
    dense.high[d] = count + taps - 1 - dense.low[d] - input.dim(1 + d).value();
    pieces.push_back(convolve(input, every(kernel, d, first, taps, phases), dense));
  }
  return interleaved(pieces, 1 + d, length);
}

Array convolve(const Array& input, const Array& kernel, const ConvGeometry& geometry) {
  const int64_t rank = rank_of(geometry);
  for (int64_t d = 0; d < rank; ++d) {
    if (geometry.input_dilation[d] > 1 && geometry.input_dilation[d] <= kMostPhases && geometry.strides[d] == 1 &&
        geometry.kernel_dilation[d] == 1) {
      return convolve_by_phases(input, kernel, geometry, d);
    }
  }
  if (suits_winograd(input, kernel, geometry)) return convolve_by_winograd(input, kernel, geometry);
  const Axes places = every_other_axis(1, rank), taps = axis_range(0, rank);
  const Dim tap_count = element_count(pick(kernel.shape(), taps));
  if (is_depthwise(input, kernel, tap_count)) {
    const Arrays shifted = slices_along(windows_of(stored(input), kernel, geometry), places);
    const Arrays weights = slices_along(stored(lax::squeeze(kernel, {rank + 2})), taps);
    Array total = shifted[0] * weights[0];
    for (size_t tap = 1; tap < weights.size(); ++tap) total = total + shifted[tap] * weights[tap];
    return total;
  }
  const Array product =
      lax::dot_general(windows_of(input, kernel, geometry, channels_to_spare(input, tap_count)), kernel,
                       {joined(places, {2 * rank + 2}), joined(taps, {rank + 1}), {2 * rank + 1}, {rank}});
  return move_axis(product, 0, rank + 1);
}

// A kernel's gradient: few windows, each as large as an image, summed over the examples. These are the layouts of
// a convolution's input and of its result, and the sums come in the layout of its kernel.
Array correlate(const Array& input, const Array& image, const ConvGeometry& geometry) {
  const int64_t rank = rank_of(geometry);
  const Array kernel = move_axis(image, 0, rank + 1);
  const Axes taps = every_other_axis(2, rank), summed = axis_range(0, rank + 1);
  const Array windows = windows_of(input, kernel, geometry);
  if (const Shape shape = pick(windows.shape(), taps); is_depthwise(input, kernel, element_count(shape))) {
    Arrays sums = slices_along(windows_of(stored(input), kernel, geometry), taps);
    const Array factor = stored(image);
    for (Array& sum : sums) sum = lax::reduce_sum(sum * factor, summed);
    return lax::reshape(lax::concatenate(sums, 0), joined(shape, {input.dim(-2), 1, 1}));
  }
  const Array product = lax::dot_general(
      windows, image, {joined(Axes{0}, every_other_axis(1, rank)), summed, {2 * rank + 1}, {rank + 1}});
  return move_axis(product, 0, rank);
}

}  // namespace

Array expand_conv(const Array& input, const Array& kernel, const ConvGeometry& geometry) {
  const int64_t rank = rank_of(geometry);
  const Axes space = axis_range(3, 3 + rank);
  const auto around = [&](int64_t first, int64_t group, int64_t last) {
    return joined(joined(Axes{first}, space), {group, last});
  };
  const Array x = lax::transpose(input, around(0, 1, 2)), w = lax::transpose(kernel, joined(space, {0, 2, 1}));
  Shape outputs;
  for (int64_t d = 0; d < rank; ++d) outputs.push_back(outputs_along(d, x, w, geometry));
  const Shape shape = joined({input.dim(0), input.dim(1), kernel.dim(1)}, outputs);
  if (shape.contains(0) || input.size() == 0 || kernel.size() == 0) return zeros_of({input.dtype(), shape});
  if (element_count(pick(kernel.shape(), space)).value() <= element_count(outputs).value())
    return lax::transpose(convolve(x, w, geometry), inverse_permutation(around(0, 1, 2)));
  const Array sums =
      correlate(lax::transpose(input, around(2, 1, 0)), lax::transpose(kernel, around(2, 0, 1)), geometry);
  return lax::transpose(sums, inverse_permutation(joined(space, {1, 0, 2})));
}

}  // namespace lisse
