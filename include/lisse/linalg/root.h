// Roots of nonlinear equations, differentiated through the equation and not through the search.
#pragma once

#include "lisse/flat.h"

namespace lisse::flat {

// solve(guess), which must be an x with f(x) = 0, and may be followed by more arrays that have no derivative. The root
// has derivatives of any order by what `f` closes over. `solve_linearised` takes the arrays of a root and then those of
// a vector y, and gives the v that the Jacobian of `f` at that root sends to y.
Arrays custom_root(const Function& f, const Arrays& guess, const Function& solve, const Function& solve_linearised);

}  // namespace lisse::flat
