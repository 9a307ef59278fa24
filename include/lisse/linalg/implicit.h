// Solving a linear system by any means, and differentiating the system rather than the means.
#pragma once

#include "lisse/flat.h"

namespace lisse::flat {

// Each takes a right-hand side and returns the solution.
struct LinearSolvers {
  Function solve;
  Function solve_transposed{};  // for the transposed system; reverse mode needs it
  // If given, it solves for b itself and leaves `solve` to the derivatives. It may return more arrays, after the
  // solution.
  Function solve_first{};
};

// The x with matvec(x) = b, for a linear `matvec`. It has derivatives of any order by b and by what `matvec` closes
// over, each of which costs one more solve. The solvers themselves are never differentiated.
Arrays custom_linear_solve(const Function& matvec, const Arrays& b, const LinearSolvers& solvers);

}  // namespace lisse::flat
