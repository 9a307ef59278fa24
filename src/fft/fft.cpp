// One primitive transforms the last axis. Every other transform is a few of those, with the axes moved.

#include "lisse/fft.h"

#include <cmath>

#include "fft/rows.h"
#include "ir/primitive.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"

namespace lisse {
namespace {

using fft::Lengths;
using fft::Norm;
using lax::FftType;

constexpr std::string_view kTypeNames[] = {"fft", "ifft", "rfft", "irfft"};

std::string_view name_of(FftType type) { return kTypeNames[static_cast<int>(type)]; }

// How many elements a transform of this type takes, and gives, for a signal of `length`.
int64_t size_taken(FftType type, int64_t length) { return type == FftType::kIrfft ? length / 2 + 1 : length; }
int64_t size_given(FftType type, int64_t length) { return type == FftType::kRfft ? length / 2 + 1 : length; }

// The plain sums are divided by the root of the length, `roots` times.
class Fft final : public Primitive {
 public:
  Fft(FftType type, int64_t length, int64_t roots) : type_(type), length_(length), roots_(roots) {}
  std::string_view name() const override { return "fft"; }
  Attributes attributes() const override {
    return {{"type", std::string(name_of(type_))}, {"length", length_}, {"roots", roots_}};
  }

  DimRule dims(Types in) const override {
    normalize_axis(-1, in[0], name());
    if (length_ < 1) throw ValueError(fmt::format("fft needs a length of at least 1, but got {}", length_));
    DimRule rule;
    const Ints rows = rule.factors(in[0].ndim() - 1);
    rule.operand(joined(rows, {rule.factor(size_taken(type_, length_))}));
    return rule.result(joined(rows, {rule.factor(size_given(type_, length_))}));
  }

  ElementType element(Types in) const override {
    const DType dtype = in[0].dtype;
    if (type_ == FftType::kRfft ? dtype != float32 && dtype != float64 : !is_complex(dtype)) {
      throw DTypeError(fmt::format("{} cannot take {}", name_of(type_), in[0]));
    }
    return {type_ == FftType::kIrfft ? real_dtype(dtype) : complex_dtype(dtype)};
  }

  bool is_linear() const override { return true; }

  // The Fourier matrix is symmetric. In a half spectrum, each frequency but 0 and length / 2 stands for two.
  Arrays transpose(Inputs cotangents, Inputs /*known*/, Types /*in*/) const override {
    const Array& cotangent = cotangents[0];
    if (type_ == FftType::kFft || type_ == FftType::kIfft) return bind({cotangent});
    const Array frequency = positions(length_ / 2 + 1);
    const Array is_single = (frequency == 0) | (frequency == (length_ % 2 == 0 ? length_ / 2 : 0));
    if (type_ == FftType::kRfft) {
      return make_op<Fft>(FftType::kIrfft, length_, roots_)->bind({conj(where(is_single, cotangent, cotangent * 0.5))});
    }
    const Array spectrum = make_op<Fft>(FftType::kRfft, length_, roots_)->bind_one({cotangent});
    return {conj(where(is_single, spectrum, spectrum + spectrum))};
  }

  Op batched(Dim /*size*/) const override { return shared_from_this(); }
  Lowering lowering() const override { return Lowering::kHost; }

  HostRoutine host_routine(Types in, Location /*where*/) const override {
    const double scale = std::pow(static_cast<double>(length_), -0.5 * static_cast<double>(roots_));
    const RowTransform transform{type_, length_, scale, real_dtype(in[0].dtype) == float64};
    const int64_t rows = element_count(in[0].shape).value() / size_taken(type_, length_);
    return [=](std::byte* const* data) { transform_rows(transform, rows, data[0], data[1]); };
  }

 private:
  FftType type_;
  int64_t length_, roots_;
};

Op parse_fft(const Attributes& a) {
  for (const FftType type : {FftType::kFft, FftType::kIfft, FftType::kRfft, FftType::kIrfft}) {
    if (a.text("type") == name_of(type)) return make_op<Fft>(type, a.integer("length"), a.integer("roots"));
  }
  throw ValueError(fmt::format("there is no transform `{}`", a.text("type")));
}

const RegisterPrimitives kFftPrimitives({{"fft", parse_fft, 1, R"(fft{type="rfft", length=6, roots=1} f32[2,6])"}});

// The axis cut, or padded with zeros, to `size`.
Array resized(const Array& x, int64_t axis, int64_t size) {
  if (x.dim(axis).value() >= size) return span_of(x, axis, 0, size);
  std::vector<lax::Padding> padding(x.ndim());
  padding[axis].high = size - x.dim(axis).value();
  return lax::pad(x, Array::scalar(0, x.type().element()), padding);
}

Array transform_axis(const Array& x, FftType type, int64_t axis, int64_t length, Norm norm) {
  if (length == 0) {
    return zeros(with_size(x.shape(), axis, 0),
                 type == FftType::kIrfft ? real_dtype(x.dtype()) : complex_dtype(x.dtype()));
  }
  const bool is_inverse = type == FftType::kIfft || type == FftType::kIrfft;
  const int64_t roots = norm == Norm::kOrtho ? 1 : is_inverse == (norm == Norm::kBackward) ? 2 : 0;
  const Array rows = moveaxis(resized(x, axis, size_taken(type, length)), axis, -1);
  return moveaxis(make_op<Fft>(type, length, roots)->bind_one({rows}), -1, axis);
}

// The length of the signal along each of `axes`.
Ints signal_lengths(std::string_view name, const Array& x, FftType type, const Lengths& given, const Axes& axes) {
  if (given && given->size() != axes.size()) {
    throw ShapeError(fmt::format("{} needs a length for each of the axes {}, but got {}", name, axes, *given));
  }
  Ints lengths = given.value_or(static_sizes(pick(x.shape(), axes)));
  if (!given && type == FftType::kIrfft) lengths.back() = std::max<int64_t>(2 * (lengths.back() - 1), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (lengths[i] == -1) lengths[i] = x.dim(axes[i]).value();
    if (lengths[i] < 0) throw ValueError(fmt::format("{} cannot take a signal of length {}", name, lengths[i]));
  }
  return lengths;
}

Array transform(std::string_view name, const Array& x, FftType type, const Lengths& given, const AxisSet& along,
                Norm norm) {
  const bool is_real = type == FftType::kRfft || type == FftType::kIrfft;
  if (type == FftType::kRfft) require_real(x, name);
  const Axes axes = resolve_axes(given && !along.listed() ? axis_range(-std::ssize(*given), 0) : along, x.type(), name);
  if (is_real && axes.empty()) throw ShapeError(fmt::format("{} needs at least one axis, of {}", name, x.type()));
  const Ints lengths = signal_lengths(name, x, type, given, axes);
  const DType parts = working_dtype(real_dtype(inexact_dtype(x.dtype())));
  return fuse(x, [&](Array y) {
    y = cast(y, {type == FftType::kRfft ? parts : complex_dtype(parts)});
    if (type == FftType::kRfft) y = transform_axis(y, type, axes.back(), lengths.back(), norm);
    const FftType others = type == FftType::kFft || type == FftType::kRfft ? FftType::kFft : FftType::kIfft;
    for (int64_t i = std::ssize(axes) - (is_real ? 2 : 1); i >= 0; --i) {
      y = transform_axis(y, others, axes[i], lengths[i], norm);
    }
    return type == FftType::kIrfft ? transform_axis(y, type, axes.back(), lengths.back(), norm) : y;
  });
}

Array transform_1d(std::string_view name, const Array& x, FftType type, std::optional<int64_t> n, int64_t axis,
                   Norm norm) {
  if (n && *n < 0) throw ValueError(fmt::format("{} cannot take a signal of length {}", name, *n));
  return transform(name, x, type, n ? Lengths(Ints{*n}) : std::nullopt, axis, norm);
}

Array transform_2d(std::string_view name, const Array& x, FftType type, const Lengths& lengths, const Axes& axes,
                   Norm norm) {
  if (axes.size() != 2) throw ShapeError(fmt::format("{} needs two axes, but got {}", name, axes));
  return transform(name, x, type, lengths, axes, norm);
}

Norm reversed(Norm norm) {
  return norm == Norm::kOrtho ? norm : norm == Norm::kForward ? Norm::kBackward : Norm::kForward;
}

// The first `count` frequencies. Those from `first_negative` on are taken to be negative.
Array frequencies(std::string_view name, int64_t n, int64_t count, int64_t first_negative, const ArrayLike& spacing,
                  OptionalDType dtype) {
  if (n < 0) throw ValueError(fmt::format("{} cannot take a signal of length {}", name, n));
  require_ndim(spacing, 0, name);
  const DType result = dtype.value_or(promote({default_float(), true}, spacing.type().element()).dtype);
  if (!is_inexact(result)) throw DTypeError(fmt::format("{} gives floats, but was asked for {}", name, result));
  const ElementType working{working_dtype(result)};
  const ArrayLike period = spacing.number() ? ArrayLike(spacing.number()->real() * static_cast<double>(n))
                                            : ArrayLike(cast(spacing, working) * static_cast<double>(n));
  return fuse(cast(period, working), [&](const Array& duration) {
    const Array k = positions(count);
    return cast(cast(where(k < first_negative, k, k - n), working) / duration, {result});
  });
}

Array shifted_by_half(std::string_view name, const Array& x, const AxisSet& along, bool is_inverse) {
  const Axes axes = resolve_axes(along, x.type(), name);
  return fuse(x, [&](Array y) {
    for (const int64_t axis : axes) {
      const int64_t size = y.dim(axis).value(), cut = is_inverse ? size / 2 : size - size / 2;
      y = lax::concatenate({span_of(y, axis, cut, size), span_of(y, axis, 0, cut)}, axis);
    }
    return y;
  });
}

}  // namespace

Array lax::fft(const ArrayLike& x, FftType type, const Ints& lengths) {
  Shape wanted(lengths.begin(), lengths.end());
  if (!lengths.empty()) wanted.back() = size_taken(type, lengths.back());
  if (wanted.size() > x.shape().size() || wanted != Shape(x.shape().end() - wanted.size(), x.shape().end())) {
    throw ShapeError(fmt::format("{} of lengths {} needs last axes of {}, but got {}",
                                 kTypeNames[static_cast<int>(type)], lengths, wanted, x.type()));
  }
  return transform("fft", x, type, lengths, {}, Norm::kBackward);
}

inline namespace numpy {
namespace fft {

Array fft(const ArrayLike& x, std::optional<int64_t> n, int64_t axis, Norm norm) {
  return transform_1d("fft", x, FftType::kFft, n, axis, norm);
}

Array ifft(const ArrayLike& x, std::optional<int64_t> n, int64_t axis, Norm norm) {
  return transform_1d("ifft", x, FftType::kIfft, n, axis, norm);
}

Array rfft(const ArrayLike& x, std::optional<int64_t> n, int64_t axis, Norm norm) {
  return transform_1d("rfft", x, FftType::kRfft, n, axis, norm);
}

Array irfft(const ArrayLike& x, std::optional<int64_t> n, int64_t axis, Norm norm) {
  return transform_1d("irfft", x, FftType::kIrfft, n, axis, norm);
}

Array hfft(const ArrayLike& x, std::optional<int64_t> n, int64_t axis, Norm norm) {
  return transform_1d("hfft", conj(x), FftType::kIrfft, n, axis, reversed(norm));
}

Array ihfft(const ArrayLike& x, std::optional<int64_t> n, int64_t axis, Norm norm) {
  return conj(transform_1d("ihfft", x, FftType::kRfft, n, axis, reversed(norm)));
}

Array fftn(const ArrayLike& x, const Lengths& lengths, const AxisSet& axes, Norm norm) {
  return transform("fftn", x, FftType::kFft, lengths, axes, norm);
}

Array ifftn(const ArrayLike& x, const Lengths& lengths, const AxisSet& axes, Norm norm) {
  return transform("ifftn", x, FftType::kIfft, lengths, axes, norm);
}

Array rfftn(const ArrayLike& x, const Lengths& lengths, const AxisSet& axes, Norm norm) {
  return transform("rfftn", x, FftType::kRfft, lengths, axes, norm);
}

Array irfftn(const ArrayLike& x, const Lengths& lengths, const AxisSet& axes, Norm norm) {
  return transform("irfftn", x, FftType::kIrfft, lengths, axes, norm);
}

Array fft2(const ArrayLike& x, const Lengths& lengths, const Axes& axes, Norm norm) {
  return transform_2d("fft2", x, FftType::kFft, lengths, axes, norm);
}

Array ifft2(const ArrayLike& x, const Lengths& lengths, const Axes& axes, Norm norm) {
  return transform_2d("ifft2", x, FftType::kIfft, lengths, axes, norm);
}

Array rfft2(const ArrayLike& x, const Lengths& lengths, const Axes& axes, Norm norm) {
  return transform_2d("rfft2", x, FftType::kRfft, lengths, axes, norm);
}

Array irfft2(const ArrayLike& x, const Lengths& lengths, const Axes& axes, Norm norm) {
  return transform_2d("irfft2", x, FftType::kIrfft, lengths, axes, norm);
}

Array fftfreq(int64_t n, const ArrayLike& spacing, OptionalDType dtype, Caller /*caller*/) {
  return frequencies("fftfreq", n, n, n - n / 2, spacing, dtype);
}

Array rfftfreq(int64_t n, const ArrayLike& spacing, OptionalDType dtype, Caller /*caller*/) {
  return frequencies("rfftfreq", n, n / 2 + 1, n / 2 + 1, spacing, dtype);
}

Array fftshift(const ArrayLike& x, const AxisSet& axes) { return shifted_by_half("fftshift", x, axes, false); }
Array ifftshift(const ArrayLike& x, const AxisSet& axes) { return shifted_by_half("ifftshift", x, axes, true); }

}  // namespace fft
}  // namespace numpy
}  // namespace lisse
