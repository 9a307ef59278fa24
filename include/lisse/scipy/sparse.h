// Iterative solvers of a x = b, as in jax.scipy.sparse.linalg. They need only products with a.
//
// A vector is a list of arrays of any shapes. Derivatives come from solving again, not from the iterations, so they are
// right only as far as the solver converges.
#pragma once

#include "lisse/flat.h"
#include "lisse/numpy/arguments.h"

namespace lisse::scipy::sparse::linalg {

struct IterativeOptions {
  Arrays x0{};  // the first guess; by default zeros
  // Stops once |b - a x| <= max(tol |b|, atol).
  ArrayLike tol{1e-5, nullptr};
  ArrayLike atol{0.0, nullptr};
  ArrayLike maxiter = none;         // by default ten times the number of unknowns
  flat::Function preconditioner{};  // linear, and near to the inverse of a
};

// Conjugate gradients, for a Hermitian positive definite a.
Arrays cg(const flat::Function& a, const Arrays& b, const IterativeOptions& options = {}, Caller = {});
// Stabilised biconjugate gradients, for any a.
Arrays bicgstab(const flat::Function& a, const Arrays& b, const IterativeOptions& options = {}, Caller = {});

}  // namespace lisse::scipy::sparse::linalg
