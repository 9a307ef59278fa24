#include "export/native/self_contained.h"

#include <bit>
#include <complex>
#include <numbers>

#include "export/portable.h"
#include "lisse/numpy/products.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "transforms/call.h"
#include "transforms/control/primitives.h"

namespace lisse::exporting {
namespace {

// A transform up to this length is one product with its matrix.
constexpr int64_t kLongestDirect = 32;

// Element i is exp(2 pi j * turns(i) / period), worked out in double precision.
Array roots_of_unity(const ArrayType& type, int64_t period, const std::function<int64_t(int64_t)>& turns) {
  std::vector<std::complex<double>> roots(element_count(type.shape).value());
  for (int64_t i = 0; i < std::ssize(roots); ++i) {
    roots[i] =
        std::polar(1.0, 2 * std::numbers::pi * static_cast<double>(turns(i) % period) / static_cast<double>(period));
  }
  if (type.dtype == complex128) return Array::from_bytes(type, roots.data());
  return Array::from_bytes(type, std::vector<std::complex<float>>(roots.begin(), roots.end()).data());
}

Array last_as(const Array& x, int64_t replaced, const Shape& sizes) {
  return lax::reshape(x, joined(Shape(x.shape().begin(), x.shape().end() - replaced), sizes));
}

// The plain sums along the last axis. `sign` is that of the exponent.
Array transformed(const Array& x, int64_t sign);

// Bluestein's method: a transform of any length is a convolution, which is padded to a power of two.
Array by_convolution(const Array& x, int64_t sign) {
  const int64_t length = x.dim(-1).value(), last = x.ndim() - 1;
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
  const Array chirp = roots_of_unity({x.dtype(), {length}}, 2 * length, [&](int64_t i) { return sign * i * i; });
  const Array kernel = roots_of_unity({x.dtype(), {padded}}, 2 * length, [&](int64_t i) {
    const int64_t distance = std::min(i, padded - i);
    return -sign * distance * distance;
  });
  const Array zeros = filled(with_size(x.shape(), last, padded - length), 0, x.type().element());
  const Array spectrum = transformed(lax::concatenate({x * chirp, zeros}, last), -1) * transformed(kernel, -1);
  return span_of(transformed(spectrum, 1), last, 0, length) * chirp * (1 / static_cast<double>(padded));
}

// The greatest factor that is transformed directly, or else the least. It is `length` only for a prime.
int64_t first_factor(int64_t length) {
  for (int64_t factor = kLongestDirect; factor > 1; --factor) {
    if (length % factor == 0) return factor;
  }
  for (int64_t factor = kLongestDirect + 1; factor * factor <= length; ++factor) {
    if (length % factor == 0) return factor;
  }
  return length;
}

// Cooley and Tukey's method: as a matrix, the signal is transformed down its columns and then along its rows.
Array transformed(const Array& x, int64_t sign) {
  const int64_t length = x.dim(-1).value();
  const auto twiddles = [&](int64_t rows, int64_t columns) {
    return roots_of_unity({x.dtype(), {rows, columns}}, length,
                          [&](int64_t i) { return sign * (i / columns) * (i % columns); });
  };
  if (length <= kLongestDirect) return matmul(x, twiddles(length, length));
  const int64_t rows = first_factor(length), columns = length / rows;
  if (columns == 1) return by_convolution(x, sign);
  const auto turned = [](const Array& matrix) { return swapaxes(matrix, -1, -2); };
  const Array half_done = transformed(turned(last_as(x, 1, {rows, columns})), sign) * twiddles(columns, rows);
  return last_as(turned(transformed(turned(half_done), sign)), 2, {length});
}

Array plain_fourier(const Attributes& attributes, const Array& x) {
  const std::string& type = attributes.text("type");
  const int64_t length = attributes.integer("length"), last = x.ndim() - 1;
  const double scale = std::pow(static_cast<double>(length), -0.5 * static_cast<double>(attributes.integer("roots")));
  if (type == "rfft")
    return span_of(transformed(cast(x, {complex_dtype(x.dtype())}), -1), last, 0, length / 2 + 1) * scale;
  if (type != "irfft") return transformed(x, type == "fft" ? -1 : 1) * scale;
  const Array mirrored = lax::rev(lax::conj(span_of(x, last, 1, (length + 1) / 2)), {last});
  return lax::real(transformed(lax::concatenate({x, mirrored}, last), 1)) * scale;
}

}  // namespace

GraphPtr self_contained(const Graph& graph) {
  return translate(graph, input_types(graph),
                   [](Translator& out, const Primitive& op, Inputs in) -> std::optional<Arrays> {
                     if (op.as<ControlFlow>() != nullptr) return out.record(*with_graphs(op, self_contained), in);
                     if (const auto* inlined = op.as<InlinedPrimitive>()) return inlined->expand(in);
                     if (op.name() == "fft") return Arrays{plain_fourier(op.attributes(), in[0])};
                     return plain_linear_algebra(op, in);
                   });
}

}  // namespace lisse::exporting
