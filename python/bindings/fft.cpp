// lisse.numpy.fft and lisse.lax.fft
#include "lisse/fft.h"

#include "base/format.h"
#include "numpy_arguments.h"

namespace lisse::python {

template <>
struct Caster<fft::Norm> {
  static fft::Norm load(nb::handle object) {
    if (object.is_none()) return fft::Norm::kBackward;
    return static_cast<fft::Norm>(choice_among(object, "norm", {"backward", "ortho", "forward"}));
  }
};

template <>
struct Caster<lax::FftType> {
  static lax::FftType load(nb::handle object) {
    const int64_t choice =
        nb::isinstance<nb::str>(object)
            ? choice_among(object, "fft_type", {"fft", "ifft", "rfft", "irfft", "FFT", "IFFT", "RFFT", "IRFFT"}) % 4
            : to_int(object);
    if (choice < 0 || choice > 3) throw ValueError(fmt::format("there is no FftType {}", choice));
    return static_cast<lax::FftType>(choice);
  }
};

namespace {

const Registration numpy_fft("fft", [](Scope& m) {
  constexpr const char* kOneAxis =
      "(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array";
  m.def("fft", kOneAxis, "The discrete Fourier transform along an axis, which is first cut or padded to n.", fft::fft);
  m.def("ifft", kOneAxis, "The inverse of fft.", fft::ifft);
  m.def("rfft", kOneAxis, "The n // 2 + 1 frequencies of a real signal that aren't negative.", fft::rfft);
  m.def("irfft", kOneAxis, "The inverse of rfft. By default the signal's length n is taken to be even.", fft::irfft);
  m.def("hfft", kOneAxis, "The real spectrum of a Hermitian signal of length n, from its first half.", fft::hfft);
  m.def("ihfft", kOneAxis, "The inverse of hfft.", fft::ihfft);

  constexpr const char* kTwoAxes =
      "(a: ArrayLike, s: Shape | None = None, axes: Sequence[int] = (-2, -1), norm: str | None = None) -> Array";
  m.def("fft2", kTwoAxes, "fft along two axes, which are first cut or padded to s.", fft::fft2);
  m.def("ifft2", kTwoAxes, "The inverse of fft2.", fft::ifft2);
  m.def("rfft2", kTwoAxes, "rfft along the second of two axes, and fft along the first.", fft::rfft2);
  m.def("irfft2", kTwoAxes, "The inverse of rfft2.", fft::irfft2);

  constexpr const char* kAnyAxes =
      "(a: ArrayLike, s: Shape | None = None, axes: Sequence[int] | None = None, norm: str | None = None) -> Array";
  m.def("fftn", kAnyAxes, "fft along several axes: by default the last len(s), or else all.", fft::fftn);
  m.def("ifftn", kAnyAxes, "The inverse of fftn.", fft::ifftn);
  m.def("rfftn", kAnyAxes, "rfft along the last of several axes, and fft along the others.", fft::rfftn);
  m.def("irfftn", kAnyAxes, "The inverse of rfftn.", fft::irfftn);

  constexpr const char* kSampled =
      "(n: int, d: ArrayLike = 1.0, *, dtype: DTypeLike | None = None, device: Any = None) -> Array";
  m.def("fftfreq", kSampled, "The frequency of each element of fft, for n samples that are d apart.",
        [](int64_t n, const ArrayLike& d, OptionalDType dtype, Ignored) { return fft::fftfreq(n, d, dtype); });
  m.def("rfftfreq", kSampled, "The frequency of each element of rfft, for n samples that are d apart.",
        [](int64_t n, const ArrayLike& d, OptionalDType dtype, Ignored) { return fft::rfftfreq(n, d, dtype); });
  constexpr const char* kShift = "(x: ArrayLike, axes: Axis = None) -> Array";
  m.def("fftshift", kShift, "Moves frequency 0 to the middle of each axis.", fft::fftshift);
  m.def("ifftshift", kShift, "The inverse of fftshift.", fft::ifftshift);
});

const Registration lax_fft("lax", [](Scope& m) {
  m.def("fft", "(x: ArrayLike, fft_type: int | str, fft_lengths: Sequence[int]) -> Array",
        "A Fourier transform of the last axes, which have these lengths as a signal.", lax::fft);
});

}  // namespace
}  // namespace lisse::python
