#include "lisse/scipy/sparse.h"

#include <cmath>

#include "ir/stage.h"
#include "lisse/control_flow.h"
#include "lisse/linalg/implicit.h"
#include "lisse/numpy.h"
#include "numpy/common.h"
#include "primitives/rules.h"
#include "primitives/sizes.h"
#include "transforms/masks.h"
#include "transforms/transpose.h"

namespace lisse::scipy::sparse::linalg {
namespace {

using flat::Function;
using Vector = Arrays;

// Conjugates x.
Array inner_product(const Vector& x, const Vector& y) {
  Array total;
  for (size_t i = 0; i < x.size(); ++i) total = add_tangents(total, vdot(widened(x[i]), widened(y[i])));
  return total;
}

Array squared_norm(const Vector& x) { return real(inner_product(x, x)); }

// x + factor y
Vector added(Vector x, const Array& factor, const Vector& y) {
  for (size_t i = 0; i < x.size(); ++i) x[i] = cast_like(x[i] + factor * y[i], x[i]);
  return x;
}

Vector multiplied(Vector x, const Array& factor) {
  for (Array& leaf : x) leaf = cast_like(leaf * factor, leaf);
  return x;
}

// That of the largest element, or 1 if all are 0.
Array magnitude(const Vector& x) {
  Array greatest;
  for (const Array& leaf : x) {
    const Array own = max(abs(widened(leaf)), {}, {.initial = 0});
    greatest = greatest.is_null() ? own : maximum(greatest, own);
  }
  return where(greatest == 0, 1, greatest);
}

Vector conjugated(Vector x) {
  for (Array& leaf : x) leaf = conj(leaf);
  return x;
}

// A step whose divisor is 0 has nothing left to do, or has broken down.
Array ratio_or_zero(const Array& a, const Array& b) { return where(b == 0, 0, a / b); }

struct Problem {
  Function a, preconditioner;
  Vector b, x0;
  Array goal;  // for the squared norm of the residual
  Array maxiter;

  Vector first_residual() const { return added(b, Array::scalar(-1, {float32, true}), a(x0)); }
};

// What an iteration carries. The first two vectors are the solution and the residual.
struct State {
  std::vector<Vector> vectors;
  Arrays scalars;
};

// The solution, once `step` has made the residual small, or has made the first scalar 0, or has run too often.
Vector iterate(const Problem& problem, const State& start, const std::function<State(const State&)>& step) {
  const size_t leaves = problem.b.size(), split = leaves * start.vectors.size();
  const auto pack = [](const State& state, const Array& count) {
    Arrays carry;
    for (const Vector& vector : state.vectors) carry = concatenated(std::move(carry), vector);
    return concatenated(concatenated(std::move(carry), state.scalars), {count});
  };
  const auto unpack = [&](Inputs carry) {
    State state{{}, carry.from(split).first(start.scalars.size()).to_vector()};
    for (size_t at = 0; at < split; at += leaves) state.vectors.push_back(carry.from(at).first(leaves).to_vector());
    return state;
  };
  const auto goes_on = [&](const Arrays& carry) {
    const State state = unpack(carry);
    return (squared_norm(state.vectors[1]) > problem.goal) & (state.scalars[0] != 0) & (carry.back() < problem.maxiter);
  };
  const auto body = [&](const Arrays& carry) { return pack(step(unpack(carry)), carry.back() + 1); };
  State last = unpack(flat::while_loop(goes_on, body, pack(start, Array::scalar(0, {int64}))));
  // A NaN ends the loop at once, and the guess must not then pass for a solution.
  const Array failed = isnan(squared_norm(last.vectors[1]));
  for (Array& leaf : last.vectors[0]) leaf = where(failed, NAN, leaf);
  return last.vectors[0];
}

Vector conjugate_gradients(const Problem& problem) {
  const Vector r0 = problem.first_residual(), z0 = problem.preconditioner(r0);
  return iterate(problem, {{problem.x0, r0, z0}, {real(inner_product(r0, z0))}}, [&](const State& state) -> State {
    const Vector &p = state.vectors[2], ap = problem.a(p);
    const Array &gamma = state.scalars[0], alpha = gamma / real(inner_product(p, ap));
    const Vector r = added(state.vectors[1], -alpha, ap), z = problem.preconditioner(r);
    const Array next_gamma = real(inner_product(r, z));
    return {{added(state.vectors[0], alpha, p), r, added(z, next_gamma / gamma, p)}, {next_gamma}};
  });
}

Vector stabilised_biconjugate_gradients(const Problem& problem) {
  const Vector shadow = problem.first_residual();
  const State start{{problem.x0, shadow, shadow}, {inner_product(shadow, shadow)}};
  return iterate(problem, start, [&](const State& state) -> State {
    const Vector &p = state.vectors[2], y = problem.preconditioner(p), v = problem.a(y);
    const Array &rho = state.scalars[0], alpha = ratio_or_zero(rho, inner_product(shadow, v));
    const Vector s = added(state.vectors[1], -alpha, v), z = problem.preconditioner(s), t = problem.a(z);
    const Array omega = ratio_or_zero(inner_product(t, s), inner_product(t, t));
    const Vector x = added(added(state.vectors[0], alpha, y), omega, z), r = added(s, -omega, t);
    const Array next_rho = inner_product(shadow, r), beta = next_rho / rho * ratio_or_zero(alpha, omega);
    return {{x, r, added(r, beta, added(p, -omega, v))}, {next_rho}};
  });
}

// A linear function, traced once however often it is applied.
class Operator {
 public:
  Operator(const Function& f, const Vector& model, std::string_view role)
      : staged_(
            stage([&](const Vector& x) { return f ? like(f(x), x, role) : x; }, types_of(model), "a linear solve")) {}

  Vector operator()(const Vector& x) const { return evaluate(*staged_.graph, concatenated(x, staged_.captured)); }

  Vector transposed(const Vector& x) const {
    Vector y = run_transposed(*staged_.graph, concatenated(Arrays(x.size()), staged_.captured), x);
    y.resize(x.size());
    for (size_t i = 0; i < x.size(); ++i) y[i] = or_zeros(y[i], x[i].type());
    return y;
  }

  // x in the dtypes of `model`. Throws if its shapes differ, or if it would lose an imaginary part.
  static Vector like(Vector x, const Vector& model, std::string_view role) {
    bool fits = x.size() == model.size();
    for (size_t i = 0; fits && i < x.size(); ++i) {
      fits = x[i].shape() == model[i].shape() && (is_complex(model[i].dtype()) || !is_complex(x[i].dtype()));
    }
    if (!fits) {
      throw ShapeError(
          fmt::format("{} must be like b, {}, but is {}", role, describe(types_of(model)), describe(types_of(x))));
    }
    for (size_t i = 0; i < x.size(); ++i) x[i] = cast_like(x[i], model[i]);
    return x;
  }

 private:
  Staged staged_;
};

Vector solve(Vector (*method)(const Problem&), bool is_hermitian, const Function& matvec, Vector b,
             const IterativeOptions& options) {
  require_some(b, "a linear solve");
  Dim unknowns = 0;
  for (Array& leaf : b) {
    leaf = cast(leaf, {inexact_dtype(leaf.dtype())});
    unknowns = unknowns + leaf.size();
  }
  const Operator a(matvec, b, "the result of A"), m(options.preconditioner, b, "the result of M");
  const Array maxiter = cast(options.maxiter.is_null() ? size_operand(10 * unknowns) : options.maxiter, {int64});
  const auto run = [&](const Function& product, const Function& preconditioner, const Vector& rhs, Vector x0) {
    for (size_t i = x0.size(); i < rhs.size(); ++i) x0.push_back(zeros_like(rhs[i]));
    // The system is solved at a scale where no square overflows or vanishes, since a cotangent may have any size.
    const Array scale = magnitude(rhs);
    const Vector unit = multiplied(rhs, 1 / scale);
    const Array goal = maximum(square(cast_like(options.tol, scale)) * squared_norm(unit),
                               square(cast_like(options.atol, scale) / scale));
    return multiplied(method({product, preconditioner, unit, multiplied(x0, 1 / scale), goal, maxiter}), scale);
  };
  flat::LinearSolvers solvers{[&](const Vector& rhs) { return run(a, m, rhs, {}); }};
  solvers.solve_transposed = [&](const Vector& rhs) {
    if (is_hermitian) return conjugated(run(a, m, conjugated(rhs), {}));
    return run([&](const Vector& x) { return a.transposed(x); }, [&](const Vector& x) { return m.transposed(x); }, rhs,
               {});
  };
  if (!options.x0.empty()) {
    solvers.solve_first = [&](const Vector& rhs) { return run(a, m, rhs, Operator::like(options.x0, b, "x0")); };
  }
  return flat::custom_linear_solve(a, b, solvers);
}

}  // namespace

Arrays cg(const Function& a, const Arrays& b, const IterativeOptions& options, Caller /*caller*/) {
  return solve(conjugate_gradients, true, a, b, options);
}

Arrays bicgstab(const Function& a, const Arrays& b, const IterativeOptions& options, Caller /*caller*/) {
  return solve(stabilised_biconjugate_gradients, false, a, b, options);
}

}  // namespace lisse::scipy::sparse::linalg
