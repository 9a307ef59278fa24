// Functions that are used for the sake of their derivatives.
#pragma once

#include "lisse/linalg.h"
#include "lisse/optim/tree.h"

namespace lisse::optim {

// The inputs as they are, with their derivatives multiplied by `scale`. At -1 it reverses a gradient.
Tree scale_gradient(const Tree& inputs, const ArrayLike& scale);
template <class T>
detail::Held<T> scale_gradient(const T& inputs, const ArrayLike& scale) {
  return scale_gradient(Tree::of(inputs), scale).as(inputs);
}

// `linalg::norm`, but at least `least`, with a finite derivative at 0.
Array safe_norm(const ArrayLike& x, const ArrayLike& least, const AxisSet& axis,
                const linalg::NormOptions& options = {});

}  // namespace lisse::optim
