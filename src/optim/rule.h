// What transformations are written with.
#pragma once

#include <functional>
#include <limits>
#include <vector>

#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/reductions.h"
#include "lisse/optim/optimizer.h"
#include "numpy/common.h"
#include "optim/nodes.h"

namespace lisse::optim {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// For errors from nodes.h.
inline constexpr const char* kUpdatesAndState = "the updates and the state";
inline constexpr const char* kUpdatesAndParams = "the updates and the parameters";

// A bare number stays one, so that 1 - 0.999 is rounded to float32 only once.
ArrayLike one_minus(const ArrayLike& x);
ArrayLike negated(const ArrayLike& x);
bool is_number(const ArrayLike& x, double value);

// The dtype of a parameter's moments: inexact, and at least float32.
DType moment_dtype(const Array& param);
// The dtype of a loss or a step size: float32, unless a parameter is wider.
DType widest_real_dtype(const Tree& params);
Array new_count();
// x as an inexact number of at least 32 bits.
Array working(const Array& x);
Array abs_sq(const Array& x);
// decay * average + (1 - decay) * x.
Array decayed(const Array& average, const Array& x, const ArrayLike& decay);
// Corrects an average of `count` terms for having started from 0.
Array debiased(const Array& average, const ArrayLike& decay, const Array& count);
// The debiased first moment; with `nesterov`, as it will be a step later if the gradient stays the same.
Array momentum_estimate(const Array& mu, const Array& gradient, const ArrayLike& decay, const Array& count,
                        bool nesterov);

// factor * x, and x + factor * y, in the dtypes of x. The leaves of y are in the same order.
Tree scaled(const Tree& x, const Array& factor);
Tree add_scaled(const Tree& x, const Array& factor, const Tree& y);

void require_params(const Tree& params, const char* operation);
void require_value(const ExtraArgs& extra, const char* operation);
void require_positive(int64_t value, const char* operation, const char* argument);

// A field of a state: a tree like the parameters, or, with no `init`, the number of steps taken.
struct Field {
  const char* name;
  std::function<Array(const Array& param)> init{};
};
Field moment(const char* name, OptionalDType dtype = {});
// Real, even if the parameter is complex.
Field magnitude(const char* name, const ArrayLike& initial = 0.0);

// One parameter's share of a step.
struct Leaf {
  Array gradient, param;
  Array count;     // of the steps, with this one
  Array shared;    // the same for all leaves
  Arrays moments;  // the rule replaces them
};

struct Leafwise {
  const char* name;
  const char* state = "EmptyState";
  std::vector<Field> fields{};
  bool needs_params = false;
  // Computed once in a step, from the number of steps before it.
  std::function<Array(const Tree& updates, const Array& count)> shared{};
  bool traceable = true;
};
// A transformation that treats each parameter alone. `rule` gives its update.
Optimizer leafwise(Leafwise spec, std::function<Array(Leaf&)> rule);

}  // namespace lisse::optim
