// Training in 16 bits: the weights stay wide, and a narrow copy of them computes.
//
//   const nn::Precision precision{.compute_dtype = float16};
//   nn::LossScale scale = precision.loss_scale();
//   auto step = precision.value_and_grad(loss_of, scale, model, batch);  // then update only where step.is_finite
#pragma once

#include <type_traits>
#include <utility>

#include "lisse/flat.h"
#include "lisse/nn/state.h"

namespace lisse::detail {
Arrays floats_as(Arrays arrays, DType dtype);
Array all_finite(const Arrays& arrays);
}  // namespace lisse::detail

namespace lisse::nn {

// Whether no array of the tree holds an infinity or a NaN.
template <class T>
Array all_finite(const T& tree, Caller = {}) {
  return detail::all_finite(tree::leaves(tree));
}

// A factor on the loss that keeps small gradients from vanishing in float16. It falls by `factor` when a gradient
// overflows, though not below 1, and rises by it after `period` steps in a row without. A period of 0 keeps it fixed.
struct LossScale {
  Array value, good_steps;
  int64_t period = 0;
  double factor = 2;
  LISSE_FIELDS(value, good_steps, period, factor);

  explicit LossScale(double value = 32768, int64_t period = 2000, double factor = 2, Caller = {});

  // The product is at least float32. The quotients keep their dtypes.
  Array scale(const ArrayLike& loss) const;
  Arrays unscale(Arrays gradients, Caller = {}) const;
  template <class T>
  T unscale(const T& gradients, Caller = {}) const {
    return detail::with_leaves(gradients, unscale(tree::leaves(gradients), {nullptr}));
  }
  // The scale for the next step.
  [[nodiscard]] LossScale adjust(const ArrayLike& is_finite) const;
};

template <class Model>
struct ScaledStep {
  Array loss;
  Model gradients;  // of the loss itself, in the dtypes of the model
  Array is_finite;  // if not, the gradients must not be applied
  LossScale loss_scale;
  LISSE_FIELDS(loss, gradients, is_finite, loss_scale);
};

// The dtypes in which a model's floats are kept, computed with, and given out. Other arrays are left alone.
struct Precision {
  DType compute_dtype = float32, param_dtype = float32, output_dtype = float32;
  LISSE_FIELDS(compute_dtype, param_dtype, output_dtype);

  // A State stays wide, since its running means change by small steps.
  template <class T>
  detail::Held<T> cast_to_compute(const T& tree, Caller = {}) const {
    if constexpr (std::is_same_v<T, State>) return tree;
    return cast(tree, compute_dtype);
  }
  template <class T>
  detail::Held<T> cast_to_param(const T& tree, Caller = {}) const {
    return cast(tree, param_dtype);
  }
  template <class T>
  detail::Held<T> cast_to_output(const T& tree, Caller = {}) const {
    return cast(tree, output_dtype);
  }

  // A dynamic scale for float16. Other floats have the range of float32, and get a fixed one of 1.
  LossScale loss_scale() const { return compute_dtype == float16 ? LossScale() : LossScale(1, 0); }

  // f(model, arguments...) and its gradient by the model, with all their floats in compute_dtype.
  template <class F, class Model, class... Args>
  ScaledStep<Model> value_and_grad(const F& f, const LossScale& scale, const Model& model,
                                   const Args&... arguments) const {
    const auto scaled = [&](const Arrays& leaves) {
      const ArrayLike loss(
          f(cast(detail::with_leaves(model, leaves), compute_dtype), cast_to_compute(arguments, {nullptr})...),
          nullptr);
      return Arrays{scale.scale(loss), loss};
    };
    const flat::ValueAndGrad result = flat::value_and_grad(scaled, tree::leaves(model), {.allow_int = true});
    const Arrays gradients = scale.unscale(result.gradients, {nullptr});
    const ArrayLike is_finite(detail::all_finite(gradients), nullptr);
    return {cast(result.outputs[1], output_dtype), detail::with_leaves(model, gradients), is_finite,
            scale.adjust(is_finite)};
  }

 private:
  template <class T>
  static detail::Held<T> cast(const T& tree, DType dtype) {
    return detail::with_leaves<detail::Held<T>>(tree, detail::floats_as(tree::leaves(tree), dtype));
  }
};

}  // namespace lisse::nn
