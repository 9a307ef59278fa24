// What defines a family of distributions. Location, scale, and the edges of the support are handled once, for all.
#pragma once

#include "lisse/scipy/stats.h"
#include "scipy/formulas.h"

namespace lisse::scipy::stats::detail {

using Parameters = Span<Array>;

// The rules see only a z inside the support, or on its edge. "Upper" asks for the tail above z, not the one up to it.
struct Family {
  const char* name;
  Array (*log_density)(const Array& z, Parameters);
  // At least one of these two is given.
  Array (*tail)(const Array& z, Parameters, bool upper) = nullptr;
  Array (*log_tail)(const Array& z, Parameters, bool upper) = nullptr;
  Array (*quantile)(const Array& probability, Parameters, bool upper) = nullptr;

  double low = -kInfinity, high = kInfinity;
  // For a support that depends on the parameters.
  std::pair<Array, Array> (*support)(Parameters) = nullptr;
  // Whether the parameters are in range. By default, they must be positive.
  Array (*is_valid)(Parameters) = nullptr;
  bool is_discrete = false;
  bool cancels = false;  // if so, it is computed in float64
};

}  // namespace lisse::scipy::stats::detail
