// Checking derivatives against finite differences.
#pragma once

#include <optional>

#include "lisse/flat.h"

namespace lisse::test_util {

// By default the step and the tolerance follow the narrowest dtype. The check is sharpest in float64.
struct CheckGradsOptions {
  bool forward = true, reverse = true;
  std::optional<double> tolerance{}, step{};
};

// Throws a ValueError that names the derivative, unless every sequence of up to `order` of the modes agrees with
// central differences along a random direction.
void check_grads(const flat::Function& f, const Arrays& arguments, int order, const CheckGradsOptions& options = {},
                 Caller = {});

}  // namespace lisse::test_util
