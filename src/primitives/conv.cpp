// Convolution. Both its gradients are convolutions, and its groups are what vmap maps over.

#include <utility>

#include "primitives/conv_expansion.h"
#include "primitives/rules.h"
#include "primitives/sizes.h"

namespace lisse {
namespace {

constexpr int64_t kFirstSpatial = 3;

// Exchanges two of the three leading axes.
Array exchanged(const Array& x, int64_t a, int64_t b) {
  Axes order = axis_range(0, x.ndim());
  std::swap(order[a], order[b]);
  return lax::transpose(x, order);
}

// Folds a leading axis into `axis` of the rest, as its slower part.
Array fold_into(const Array& x, int64_t axis) {
  Shape shape(x.shape().begin() + 1, x.shape().end());
  shape[axis] = x.dim(0) * shape[axis];
  return lax::reshape(move_axis(x, 0, axis), shape);
}

Array unfold_from(const Array& x, int64_t axis, Dim size, Dim rest) {
  Shape shape = x.shape();
  shape[axis] = rest;
  shape.insert(shape.begin() + axis, size);
  return move_axis(lax::reshape(x, shape), axis, 0);
}

class Conv final : public WindowPrimitive {
 public:
  explicit Conv(ConvGeometry geometry) : geometry_(std::move(geometry)) {}

  std::string_view name() const override { return "conv"; }
  Attributes attributes() const override {
    return {{"strides", geometry_.strides},
            {"low", geometry_.low},
            {"high", geometry_.high},
            {"input_dilation", geometry_.input_dilation},
            {"kernel_dilation", geometry_.kernel_dilation}};
  }

  DimRule dims(Types in) const override {
    bool fits = in[0].ndim() == kFirstSpatial + rank() && in[1].ndim() == in[0].ndim() &&
                std::ssize(geometry_.low) == rank() && std::ssize(geometry_.high) == rank();
    for (const Ints* steps : {&geometry_.strides, &geometry_.input_dilation, &geometry_.kernel_dilation}) {
      fits = fits && std::ssize(*steps) == rank();
      for (const int64_t step : *steps) fits = fits && step > 0;
    }
    if (!fits) {
      throw ShapeError(fmt::format("cannot convolve {} with strides {} and dilations {} and {}", describe(in),
                                   geometry_.strides, geometry_.input_dilation, geometry_.kernel_dilation));
    }
    DimRule rule;
    const int64_t n = rule.factor(), g = rule.factor(), c = rule.factor(), o = rule.factor();
    Ints result{n, g, o};
    for (int64_t d = 0; d < rank(); ++d) {
      const Dim padded = spread(in[0], d) + geometry_.low[d] + geometry_.high[d];
      result.push_back(rule.factor(window_count(padded, kernel_span(in[1], d), geometry_.strides[d])));
    }
    return rule.operand(joined(Ints{n, g, c}, rule.factors(rank())))
        .operand(joined(Ints{g, o, c}, rule.factors(rank())))
        .result(result);
  }

  ElementType element(Types in) const override {
    if (in[0].dtype == DType::key) throw DTypeError(fmt::format("cannot convolve {}", describe(in)));
    return common_element(in, name());
  }

  Array tangent(Inputs primals, Inputs tangents, const Array& /*result*/) const override {
    return bilinear_tangent(*this, primals, tangents);
  }

  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override {
    if (known[0].is_null() == known[1].is_null()) return Primitive::transpose(cotangents, known, in);
    const Array& cotangent = cotangents[0];
    if (cotangent.size() == 0 || in[0].shape.contains(0) || in[1].shape.contains(0)) return Arrays(2);
    const bool wrt_input = known[0].is_null();
    ConvGeometry back = geometry_;
    std::swap(back.strides, wrt_input ? back.input_dilation : back.kernel_dilation);
    // In the kernel's gradient, the examples become the channels that are summed over.
    Array swept = wrt_input ? cotangent : exchanged(known[0], 0, 2);
    for (int64_t d = 0; d < rank(); ++d) {
      const Dim input = spread(in[0], d), span = kernel_span(in[1], d);
      const Dim output = window_span(cotangent.dim(kFirstSpatial + d), geometry_.strides[d]);
      const Dim low = wrt_input ? span - 1 - geometry_.low[d] : Dim(geometry_.low[d]);
      const Dim high = span - 1 + (wrt_input ? input - output : output - input) - low;
      if (low.is_static() && high.is_static()) {
        back.low[d] = low.value();
        back.high[d] = high.value();
      } else {  // a geometry holds only integers
        swept = pad_along(swept, 0, kFirstSpatial + d, low, high, std::exchange(back.input_dilation[d], 1) - 1);
        back.low[d] = back.high[d] = 0;
      }
    }
    if (wrt_input) {
      return {grouped_conv(swept, lax::rev(exchanged(known[1], 1, 2), axis_range(kFirstSpatial, in[1].ndim())), back),
              Array()};
    }
    return {Array(), move_axis(grouped_conv(swept, move_axis(cotangent, 0, 2), back), 0, 2)};
  }

  // More inputs are more examples, more kernels are more outputs, and more of both are more groups.
  std::optional<Batched> batch(Inputs in, const Mask& mapped, Dim size) const override {
    const int64_t axis = !mapped[1] ? 0 : mapped[0] ? 1 : 2;
    const Array result =
        bind_one({mapped[0] ? fold_into(in[0], axis) : in[0], mapped[1] ? fold_into(in[1], axis - 1) : in[1]});
    return Batched{{unfold_from(result, axis, size, mapped[0] ? in[0].dim(axis + 1) : in[1].dim(axis))}, {true}};
  }

  Array expand(Inputs in) const override { return expand_conv(in[0], in[1], geometry_); }
  bool chooses_layout() const override { return true; }

 private:
  int64_t rank() const { return std::ssize(geometry_.strides); }
  Dim kernel_span(const ArrayType& kernel, int64_t d) const {
    return window_span(kernel.shape[kFirstSpatial + d], geometry_.kernel_dilation[d]);
  }
  Dim spread(const ArrayType& input, int64_t d) const {
    return window_span(input.shape[kFirstSpatial + d], geometry_.input_dilation[d]);
  }

  ConvGeometry geometry_;
};

Op parse_conv(const Attributes& a) {
  return make_op<Conv>(ConvGeometry{a.ints("strides"), a.ints("low"), a.ints("high"), a.ints("input_dilation"),
                                    a.ints("kernel_dilation")});
}

const RegisterPrimitives kConvPrimitives({
    {"conv", parse_conv, 2,
     "conv{strides=[2,1], low=[1,-1], high=[0,2], input_dilation=[1,2], kernel_dilation=[2,1]} f32[2,2,3,8,4] "
     "f32[2,4,3,3,2]"},
});

}  // namespace

Array grouped_conv(const Array& input, const Array& kernel, const ConvGeometry& geometry) {
  return make_op<Conv>(geometry)->bind_one({input, kernel});
}

}  // namespace lisse
