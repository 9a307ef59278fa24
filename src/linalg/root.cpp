#include "lisse/linalg/root.h"

#include "ir/stage.h"
#include "lisse/custom_derivatives.h"
#include "primitives/rules.h"
#include "transforms/call.h"
#include "transforms/jvp.h"
#include "transforms/masks.h"

namespace lisse {
namespace {

// Each graph takes its vectors, and then what it captured.
struct Equation {
  GraphPtr residual, solve_linearised;
  size_t leaves, parameters;  // how many arrays make a vector, and how many `residual` captured
};

// Gives a known root its derivatives. The operands are the root, and then what each graph captured.
Arrays tie(const Equation& equation, const Arrays& operands) {
  const auto root_in = [leaves = equation.leaves](Inputs in) { return in.first(leaves).to_vector(); };
  const auto rule = [equation](const Arrays& primals, const Arrays& tangents) -> flat::Duals {
    const Arrays root = tie(equation, primals);
    const auto parameters_in = [&](Inputs in) {
      return in.from(equation.leaves).first(equation.parameters).to_vector();
    };
    const auto residual = [&](const Arrays& p) { return evaluate(*equation.residual, concatenated(root, p)); };
    Arrays rhs = run_jvp(residual, parameters_in(primals), parameters_in(tangents)).tangents;
    if (count_set(non_null(rhs)) == 0) return {root, rhs};
    for (size_t i = 0; i < rhs.size(); ++i) rhs[i] = cast(-or_zeros(rhs[i], root[i].type()), {root[i].dtype()});
    const Inputs captured = Inputs(primals).from(equation.leaves + equation.parameters);
    return {root, evaluate(*equation.solve_linearised, concatenated(concatenated(root, rhs), captured))};
  };
  return flat::custom_jvp(root_in, rule, operands,
                          {.name = "custom_root", .rules_may_capture = false, .symbolic_zeros = true});
}

// Records a function whose results begin with a vector of these types.
Staged stage_root_part(const flat::Function& f, Types inputs, Types vector, const char* role) {
  const auto checked = [&](const Arrays& x) {
    Arrays y = f(x);
    for (size_t i = 0; i < vector.size(); ++i) {
      if (i >= y.size() || y[i].dtype() != vector[i].dtype || y[i].shape() != vector[i].shape) {
        throw ShapeError(fmt::format("the {} of custom_root must return {} like the guess, but returned {}", role,
                                     describe(vector), describe(types_of(y))));
      }
      y[i] = cast(y[i], {y[i].dtype()});
    }
    return y;
  };
  return stage(checked, inputs, "custom_root");
}

}  // namespace

Arrays flat::custom_root(const Function& f, const Arrays& guess, const Function& solve,
                         const Function& solve_linearised) {
  Arrays start;
  for (const Array& leaf : guess) {
    if (!is_inexact(leaf.dtype())) {
      throw DTypeError(fmt::format("custom_root needs floats or complex numbers, but got {}", leaf.type()));
    }
    start.push_back(cast(leaf, {leaf.dtype()}));
  }
  const std::vector<ArrayType> vector = types_of(start);
  const Staged residual = stage_root_part(f, vector, vector, "function"),
               search = stage_root_part(solve, vector, vector, "solver");
  const Staged linearised = stage_root_part(solve_linearised, concatenated(vector, vector), vector, "tangent solver");

  Arrays constants = concatenated(start, search.captured);
  for (Array& x : constants) x = lax::stop_gradient(x);
  const Arrays found = evaluate(*search.graph, constants);
  const Arrays operands =
      concatenated(concatenated(Inputs(found).first(start.size()).to_vector(), residual.captured), linearised.captured);
  return concatenated(tie({residual.graph, linearised.graph, start.size(), residual.captured.size()}, operands),
                      Inputs(found).from(start.size()));
}

}  // namespace lisse
