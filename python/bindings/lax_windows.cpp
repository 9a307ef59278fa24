// Convolution, pooling, general reductions, gather and scatter. Names with an underscore are finished in Python.
#include "bind.h"
#include "lisse/convolution.h"
#include "lisse/gather_scatter.h"
#include "lisse/operators.h"
#include "lisse/signal.h"

namespace lisse::python {

template <>
struct Caster<lax::WindowPadding> {
  static lax::WindowPadding load(nb::handle object) {
    if (nb::isinstance<nb::str>(object)) return detail::parse_padding_type(to_text(object));
    return Caster<lax::Pads>::load(object);
  }
};

// None, three layouts, or three lists of axes.
template <>
struct Caster<lax::ConvDimensions> {
  static lax::ConvDimensions load(nb::handle object) {
    if (object.is_none()) return {};
    const nb::tuple parts = to_tuple(object);
    if (parts.size() != 3) throw WrongType("three layouts, such as ('NHWC', 'HWIO', 'NHWC')", object);
    if (nb::isinstance<nb::str>(parts[0]))
      return lax::conv_dimension_numbers(to_text(parts[0]), to_text(parts[1]), to_text(parts[2]));
    return {to_ints(parts[0]), to_ints(parts[1]), to_ints(parts[2])};
  }
  static nb::object dump(const lax::ConvDimensions& axes) {
    return nb::make_tuple(to_python(axes.lhs), to_python(axes.rhs), to_python(axes.out));
  }
};

// Both GatherDimensionNumbers and ScatterDimensionNumbers have these five fields, in this order.
template <>
struct Caster<lax::WindowDimensions> {
  static lax::WindowDimensions load(nb::handle object) {
    const std::vector<Ints> axes = Caster<std::vector<Ints>>::load(object);
    if (axes.size() != 5) throw WrongType("GatherDimensionNumbers or ScatterDimensionNumbers", object);
    return {axes[0], axes[1], axes[2], axes[3], axes[4]};
  }
};

template <>
struct Caster<ConvolveMode> {
  static ConvolveMode load(nb::handle object) {
    const std::string name = to_text(object);
    if (name == "full") return ConvolveMode::kFull;
    if (name == "same") return ConvolveMode::kSame;
    if (name == "valid") return ConvolveMode::kValid;
    throw ValueError("mode must be 'full', 'same' or 'valid', but got '" + name + "'");
  }
};

namespace {

using Steps = const std::optional<Ints>&;
using Preferred = std::optional<DType>;

Ints or_empty(Steps steps) { return steps.value_or(Ints()); }
Array in_dtype(const ArrayLike& x, Preferred dtype) { return dtype ? cast(x, {*dtype}) : Array(x); }

// A GatherScatterMode, its name, or None.
lax::OutOfBounds to_mode(nb::handle object, lax::OutOfBounds by_default) {
  if (object.is_none()) return by_default;
  const std::string name = to_text(nb::getattr(object, "value", object));
  if (name == "clip" || name == "promise_in_bounds") return lax::OutOfBounds::kClip;
  if (name == "fill" || name == "drop") return lax::OutOfBounds::kFillOrDrop;
  throw ValueError("mode must be 'clip', 'fill', 'drop' or 'promise_in_bounds', but got " + repr_of(object));
}

template <lax::ScatterMethod Method>
Array scatter(const ArrayLike& operand, const ArrayLike& indices, const ArrayLike& updates,
              const lax::WindowDimensions& dimensions, Ignored /*sorted*/, Ignored /*unique*/, nb::handle mode) {
  return lax::scatter(operand, indices, updates, dimensions, Method, to_mode(mode, lax::OutOfBounds::kFillOrDrop));
}

// `computation` is the number of a Monoid, or a function of two lists of scalars.
Arrays fold(const nb::list& operands, const nb::list& inits, nb::handle computation,
            const std::optional<lax::WindowOptions>& windows, const Axes& axes) {
  if (nb::isinstance<nb::int_>(computation)) {
    const auto monoid = static_cast<lax::Monoid>(to_int(computation));
    const ArrayLike x = to_array_like(operands[0]), init = to_array_like(inits[0]);
    return {windows ? lax::reduce_window(x, init, monoid, *windows) : lax::reduce(x, init, monoid, axes)};
  }
  const lax::Combiner combine = [&](const Arrays& a, const Arrays& b) {
    return to_arrays(computation(to_list(a), to_list(b)));
  };
  return windows ? lax::reduce_window(to_arrays(operands), to_arrays(inits), combine, *windows)
                 : lax::reduce(to_arrays(operands), to_arrays(inits), combine, axes);
}

void bind_convolution(Scope& m) {
  m.def("conv_general_dilated",
        "(lhs: ArrayLike, rhs: ArrayLike, window_strides: Sequence[int], padding: str | Sequence[Sequence[int]], "
        "lhs_dilation: Sequence[int] | None = None, rhs_dilation: Sequence[int] | None = None, "
        "dimension_numbers: Any = None, feature_group_count: int = 1, batch_group_count: int = 1, "
        "precision: Any = None, preferred_element_type: DTypeLike | None = None) -> Array",
        "Correlates lhs with the kernel rhs, over any number of axes. The default layouts are NCHW and OIHW.",
        [](const ArrayLike& lhs, const ArrayLike& rhs, const Ints& strides, const lax::WindowPadding& padding,
           Steps lhs_dilation, Steps rhs_dilation, const lax::ConvDimensions& axes, int64_t by_feature,
           int64_t by_batch, Ignored, Preferred dtype) {
          return lax::conv_general_dilated(
              in_dtype(lhs, dtype), in_dtype(rhs, dtype),
              {strides, padding, or_empty(lhs_dilation), or_empty(rhs_dilation), axes, by_feature, by_batch});
        });
  m.def("conv_transpose",
        "(lhs: ArrayLike, rhs: ArrayLike, strides: Sequence[int], padding: str | Sequence[Sequence[int]], "
        "rhs_dilation: Sequence[int] | None = None, dimension_numbers: Any = None, transpose_kernel: bool = False, "
        "precision: Any = None, preferred_element_type: DTypeLike | None = None) -> Array",
        "A convolution of lhs spread out by the strides. The default layouts are NHWC and HWIO.",
        [](const ArrayLike& lhs, const ArrayLike& rhs, const Ints& strides, const lax::WindowPadding& padding,
           Steps dilation, const lax::ConvDimensions& axes, bool transpose_kernel, Ignored, Preferred dtype) {
          return lax::conv_transpose(in_dtype(lhs, dtype), in_dtype(rhs, dtype),
                                     {strides, padding, or_empty(dilation), axes, transpose_kernel});
        });
  m.def("conv_general_dilated_patches",
        "(lhs: ArrayLike, filter_shape: Sequence[int], window_strides: Sequence[int], "
        "padding: str | Sequence[Sequence[int]], lhs_dilation: Sequence[int] | None = None, "
        "rhs_dilation: Sequence[int] | None = None, dimension_numbers: Any = None, precision: Any = None, "
        "preferred_element_type: DTypeLike | None = None) -> Array",
        "The windows that a convolution would see, as features.",
        [](const ArrayLike& lhs, const Ints& filter, const Ints& strides, const lax::WindowPadding& padding,
           Steps lhs_dilation, Steps rhs_dilation, const lax::ConvDimensions& axes, Ignored, Preferred dtype) {
          return lax::conv_general_dilated_patches(
              in_dtype(lhs, dtype), filter, {strides, padding, or_empty(lhs_dilation), or_empty(rhs_dilation), axes});
        });
  m.def("_conv_dimensions", "(dimension_numbers: Any) -> tuple[tuple[int, ...], ...]", "Layouts as lists of axes.",
        [](const lax::ConvDimensions& axes) { return axes; });
  m.def("padtype_to_pads",
        "(in_shape: Sequence[int], window_shape: Sequence[int], window_strides: Sequence[int], padding: str) -> "
        "list[tuple[int, int]]",
        "'VALID', 'SAME' or 'SAME_LOWER' as a (low, high) pair for each axis.",
        [](const Ints& sizes, const Ints& window, const Ints& strides, std::string_view type) {
          return lax::padtype_to_pads(sizes, window, strides, detail::parse_padding_type(type));
        });
}

void bind_folds(Scope& m) {
  m.def("_reduce", "(operands: list[Any], inits: list[Any], computation: Any, axes: Sequence[int]) -> list[Array]",
        "reduce, on leaves.",
        [](const nb::list& operands, const nb::list& inits, nb::handle computation, const Axes& axes) {
          return fold(operands, inits, computation, {}, axes);
        });
  m.def(
      "_reduce_window",
      "(operands: list[Any], inits: list[Any], computation: Any, window: Sequence[int], strides: Sequence[int] | None, "
      "padding: str | Sequence[Sequence[int]], base_dilation: Sequence[int] | None, window_dilation: Sequence[int] | "
      "None) -> list[Array]",
      "reduce_window, on leaves.",
      [](const nb::list& operands, const nb::list& inits, nb::handle computation, const Ints& window, Steps strides,
         const lax::WindowPadding& padding, Steps base, Steps dilation) {
        return fold(operands, inits, computation,
                    lax::WindowOptions{window, or_empty(strides), padding, or_empty(base), or_empty(dilation)}, {});
      });
  m.def("cumlogsumexp", "(operand: ArrayLike, axis: int = 0, reverse: bool = False) -> Array",
        "The running log of the sum of exp.", lax::cumlogsumexp);
  m.def("top_k", "(operand: ArrayLike, k: int, *, axis: int = -1) -> tuple[Array, Array]",
        "The k greatest, in falling order, and their positions.", lax::top_k);
  m.def("select_n", "(which: ArrayLike, *cases: ArrayLike) -> Array", "For each element, that of cases[which].",
        [](const ArrayLike& which, const Arrays& cases) { return lax::select_n(which, cases); });
}

void bind_gather_scatter(Scope& m) {
  m.def("gather",
        "(operand: ArrayLike, start_indices: ArrayLike, dimension_numbers: Any, slice_sizes: Shape, *, "
        "unique_indices: bool = False, indices_are_sorted: bool = False, mode: Any = None, fill_value: Any = None) -> "
        "Array",
        "Reads a window at each start. By default a window is moved to lie inside the operand.",
        [](const ArrayLike& operand, const ArrayLike& indices, const lax::WindowDimensions& dimensions,
           const Shape& sizes, Ignored, Ignored, nb::handle mode, const std::optional<Scalar>& fill) {
          return lax::gather(operand, indices, dimensions, sizes, to_mode(mode, lax::OutOfBounds::kClip), fill);
        });
  using enum lax::ScatterMethod;
  constexpr const char* kSignature =
      "(operand: ArrayLike, scatter_indices: ArrayLike, updates: ArrayLike, dimension_numbers: Any, *, "
      "indices_are_sorted: bool = False, unique_indices: bool = False, mode: Any = None) -> Array";
  m.def("scatter", kSignature, "Writes a window at each start. By default one that doesn't fit is dropped.",
        scatter<kSet>);
  m.def("scatter_add", kSignature, "As scatter, but adds each window.", scatter<kAdd>);
  m.def("scatter_sub", kSignature, "As scatter, but subtracts each window.", scatter<kSub>);
  m.def("scatter_mul", kSignature, "As scatter, but multiplies by each window.", scatter<kMul>);
  m.def("scatter_min", kSignature, "As scatter, but keeps the lesser element.", scatter<kMin>);
  m.def("scatter_max", kSignature, "As scatter, but keeps the greater element.", scatter<kMax>);
}

const Registration lax_registration("lax", [](Scope& m) {
  bind_convolution(m);
  bind_folds(m);
  bind_gather_scatter(m);
});

using Convolve = Array (*)(const ArrayLike&, const ArrayLike&, ConvolveMode);

template <Convolve Function>
Array on_vectors(const ArrayLike& a, const ArrayLike& v, ConvolveMode mode, Ignored /*precision*/, Preferred dtype) {
  return Function(in_dtype(a, dtype), in_dtype(v, dtype), mode);
}

template <Convolve Function>
Array on_signals(const ArrayLike& a, const ArrayLike& b, ConvolveMode mode, Ignored /*method*/, Ignored /*precision*/) {
  return Function(a, b, mode);
}

template <Convolve Function>
Array on_matrices(const ArrayLike& a, const ArrayLike& b, ConvolveMode mode, nb::handle boundary, nb::handle fill,
                  Ignored /*precision*/) {
  if (to_text(boundary) != "fill" || !fill.equal(nb::int_(0))) {
    throw ValueError("convolve2d and correlate2d take only boundary='fill' with fillvalue=0",
                     {.hint = "extend the array with numpy.pad, and use mode='valid'"});
  }
  return Function(a, b, mode);
}

const Registration numpy_registration("numpy", [](Scope& m) {
  m.def("convolve",
        "(a: ArrayLike, v: ArrayLike, mode: str = 'full', *, precision: Any = None, preferred_element_type: DTypeLike "
        "| None = None) -> Array",
        "The convolution of two vectors.", on_vectors<numpy::convolve>);
  m.def("correlate",
        "(a: ArrayLike, v: ArrayLike, mode: str = 'valid', *, precision: Any = None, preferred_element_type: DTypeLike "
        "| None = None) -> Array",
        "The cross-correlation of two vectors.", on_vectors<numpy::correlate>);
});

const Registration signal_registration("signal", [](Scope& m) {
  constexpr const char* kSignature =
      "(in1: ArrayLike, in2: ArrayLike, mode: str = 'full', method: str = 'auto', precision: Any = None) -> Array";
  m.def("convolve", kSignature, "The convolution of two arrays. It is computed directly, whatever the method.",
        on_signals<scipy::signal::convolve>);
  m.def("correlate", kSignature, "The cross-correlation of two arrays.", on_signals<scipy::signal::correlate>);
  constexpr const char* kMatrices =
      "(in1: ArrayLike, in2: ArrayLike, mode: str = 'full', boundary: str = 'fill', fillvalue: float = 0, "
      "precision: Any = None) -> Array";
  m.def("convolve2d", kMatrices, "The convolution of two matrices.", on_matrices<scipy::signal::convolve2d>);
  m.def("correlate2d", kMatrices, "The cross-correlation of two matrices.", on_matrices<scipy::signal::correlate2d>);
});

}  // namespace
}  // namespace lisse::python
