#include <algorithm>
#include <cmath>

#include "base/context.h"
#include "lisse/random.h"
#include "lisse/test_util.h"
#include "primitives/rules.h"

namespace lisse::test_util {
namespace {

// Null for the arrays that have no derivative.
Arrays random_like(const Arrays& arrays, int seed) {
  Arrays noise(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (is_inexact(arrays[i].dtype()))
      noise[i] = random::normal(random::fold_in(random::key(seed), i), arrays[i].shape(), arrays[i].dtype());
  }
  return noise;
}

// The real part of the sum of products, which is what transposition keeps.
double pairing(const Arrays& noise, const Arrays& values) {
  double total = 0;
  for (size_t i = 0; i < noise.size(); ++i) {
    if (noise[i].is_null()) continue;
    const Array products = cast(noise[i], {complex128}) * values[i];
    total += lax::reduce_sum(products, axis_range(0, products.ndim())).item().real();
  }
  return total;
}

void check(const flat::Function& f, const Arrays& at, int order, const CheckGradsOptions& options,
           const std::string& name, Location caller) {
  if (order == 0) return;
  const Arrays values = f(at), direction = random_like(at, 2 * order), weights = random_like(values, 2 * order + 1);
  size_t bytes = 8;
  for (const Arrays* arrays : {&at, &values}) {
    for (const Array& x : *arrays)
      bytes = std::min(bytes, is_inexact(x.dtype()) ? itemsize(real_dtype(x.dtype())) : bytes);
  }
  // The step is near the cube root of the rounding error.
  const double step = options.step.value_or(bytes == 8 ? 0x1p-18 : bytes == 4 ? 0x1p-9 : 0x1p-3);
  const double tolerance = options.tolerance.value_or(bytes == 8 ? 1e-5 : bytes == 4 ? 2e-3 : 1e-1);
  const auto weighted_at = [&](double distance) {
    Arrays moved = at;
    for (size_t i = 0; i < at.size(); ++i) {
      if (!direction[i].is_null()) moved[i] = at[i] + distance * direction[i];
    }
    return pairing(weights, f(moved));
  };
  const double expected = (weighted_at(step) - weighted_at(-step)) / (2 * step);
  const auto require_slope = [&](double slope, const char* mode) {
    if (std::abs(slope - expected) <= tolerance * (1 + std::abs(expected))) return;
    throw ValueError(fmt::format("the {} of {} doesn't match finite differences", mode, name),
                     {.detail = fmt::format("along a random direction it is {}, but they give {}", slope, expected),
                      .where = caller});
  };
  if (options.forward) {
    const auto derivative = [&](const Arrays& x) { return flat::jvp(f, x, direction).tangents; };
    require_slope(pairing(weights, derivative(at)), "jvp");
    check(derivative, at, order - 1, options, "the jvp of " + name, caller);
  }
  if (options.reverse) {
    const auto derivative = [&](const Arrays& x) { return flat::vjp(f, x).linear(weights); };
    require_slope(pairing(direction, derivative(at)), "vjp");
    check(derivative, at, order - 1, options, "the vjp of " + name, caller);
  }
}

}  // namespace

void check_grads(const flat::Function& f, const Arrays& arguments, int order, const CheckGradsOptions& options,
                 Caller /*caller*/) {
  if (order < 1) throw ValueError(fmt::format("check_grads needs an order of 1 or more, but got {}", order));
  check(f, arguments, order, options, "f", current_location());
}

}  // namespace lisse::test_util
