#include "lisse/linalg/implicit.h"

#include <array>

#include "ir/stage.h"
#include "primitives/rules.h"
#include "transforms/batch.h"
#include "transforms/call.h"
#include "transforms/jvp.h"
#include "transforms/masks.h"
#include "transforms/transpose.h"

namespace lisse {
namespace {

// The graphs of a system. Each takes a vector, as a list of arrays, and then what it captured.
enum Part : uint8_t { kMatvec, kFirst, kSolve, kSolveTransposed, kParts };
constexpr const char* kPartNames[] = {"matvec", "first", "solve", "solve_transposed"};
using System = std::array<Staged, kParts>;

struct Form {
  int64_t leaves;      // of a vector
  bool transposed;     // whether the matrix is that of `matvec`, transposed
  bool is_reversible;  // if not, `solve_transposed` only holds a place
};

Arrays bind_solve(const System& system, Form form, Inputs b);

// The operands are b, and then what each graph captured.
class LinearSolve final : public InlinedPrimitive {
 public:
  LinearSolve(std::array<GraphPtr, kParts> graphs, Form form) : graphs_(std::move(graphs)), form_(form) {}
  std::string_view name() const override { return "linear_solve"; }
  bool has_effect() const override { return graphs_[kFirst]->has_effect(); }

  Attributes attributes() const override {
    Attributes all{{"leaves", form_.leaves},
                   {"transposed", int64_t{form_.transposed}},
                   {"reversible", int64_t{form_.is_reversible}}};
    for (int part = 0; part < kParts; ++part) all.add({kPartNames[part], graphs_[part]});
    return all;
  }

  std::vector<ArrayType> infer(Types in) const override {
    size_t next = form_.leaves;
    for (const GraphPtr& graph : graphs_) {
      const size_t leaves = form_.leaves, inputs = graph->inputs().size();
      if (inputs < leaves || graph->outputs().size() < leaves || next + inputs - leaves > in.size()) {
        throw ShapeError(fmt::format("linear_solve has graphs that don't fit {}", describe(in)));
      }
      require_inputs(*graph, concatenated(in.first(leaves).to_vector(), in.from(next).first(inputs - leaves)));
      next += inputs - leaves;
    }
    return graphs_[kFirst]->types(graphs_[kFirst]->outputs());
  }

  Arrays expand(Inputs in) const override {
    return evaluate(*graphs_[kFirst], concatenated(vector_in(in), unpack(in)[kFirst].captured));
  }

  // dx solves a dx = db - da x.
  Duals jvp(Inputs primals, Inputs tangents) const override {
    const Arrays out = bind(primals), x = vector_in(out);
    System system = unpack(primals);
    const auto product = [&](const Arrays& captured) { return multiply(captured, x); };
    const Arrays drift = run_jvp(product, system[kMatvec].captured, unpack(tangents)[kMatvec].captured).tangents;
    Arrays rhs;
    for (size_t i = 0; i < x.size(); ++i) {
      rhs.push_back(add_tangents(tangents[i], drift[i].is_null() ? Array() : -drift[i]));
    }
    if (count_set(non_null(rhs)) == 0) return {out, Arrays(out.size())};
    system[kFirst] = system[kSolve];
    Arrays derivatives = bind_solve(system, form_, dense(rhs, types_of(x)));
    derivatives.resize(out.size());
    return {out, derivatives};
  }

  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override {
    if (count_set(non_null(known.from(form_.leaves))) + form_.leaves != known.size()) {
      return Primitive::transpose(cotangents, known, in);
    }
    if (!form_.is_reversible) {
      throw ValueError("reverse mode through custom_linear_solve needs a solver of the transposed system",
                       {.hint = "give transpose_solve, or say that the system is symmetric"});
    }
    const System own = unpack(known), flipped{own[kMatvec], own[kSolveTransposed], own[kSolveTransposed], own[kSolve]};
    Arrays results = bind_solve(flipped, {form_.leaves, !form_.transposed, true}, dense(vector_in(cotangents), in));
    results.resize(known.size());
    return results;
  }

  // The vectors are all mapped, and what was captured stays as it is.
  std::optional<Batched> batch(Inputs in, const Mask& mapped, Dim size) const override {
    const Mask whole(form_.leaves, true);
    const Arrays b = map_also({vector_in(in), Mask(mapped.begin(), mapped.begin() + form_.leaves)}, whole, size).values;
    System system = unpack(in);
    auto next = mapped.begin() + form_.leaves;
    for (Staged& part : system) {
      Mask inputs = whole;
      inputs.insert(inputs.end(), next, next + std::ssize(part.captured));
      next += std::ssize(part.captured);
      part.graph = batch_graph(*part.graph, inputs, size, Mask(part.graph->outputs().size(), true))->graph;
    }
    return Batched{bind_solve(system, form_, b), Mask(graphs_[kFirst]->outputs().size(), true)};
  }

 private:
  Arrays vector_in(Inputs arrays) const { return arrays.first(form_.leaves).to_vector(); }

  static Arrays dense(Arrays vector, Types types) {
    for (size_t i = 0; i < vector.size(); ++i) vector[i] = or_zeros(vector[i], types[i]);
    return vector;
  }

  System unpack(Inputs operands) const {
    System system;
    Inputs rest = operands.from(form_.leaves);
    for (int part = 0; part < kParts; ++part) {
      const size_t count = graphs_[part]->inputs().size() - form_.leaves;
      system[part] = {graphs_[part], rest.first(count).to_vector()};
      rest = rest.from(count);
    }
    return system;
  }

  Arrays multiply(const Arrays& captured, const Arrays& x) const {
    if (!form_.transposed) return evaluate(*graphs_[kMatvec], concatenated(x, captured));
    return dense(vector_in(run_transposed(*graphs_[kMatvec], concatenated(Arrays(x.size()), captured), x)),
                 types_of(x));
  }

  std::array<GraphPtr, kParts> graphs_;
  Form form_;
};

Arrays bind_solve(const System& system, Form form, Inputs b) {
  std::array<GraphPtr, kParts> graphs;
  Arrays operands = b.to_vector();
  for (int part = 0; part < kParts; ++part) {
    graphs[part] = system[part].graph;
    operands = concatenated(std::move(operands), system[part].captured);
  }
  return make_op<LinearSolve>(graphs, form)->bind(operands);
}

Op parse_solve(const Attributes& a) {
  std::array<GraphPtr, kParts> graphs;
  for (int part = 0; part < kParts; ++part) graphs[part] = a.graph(kPartNames[part]);
  return make_op<LinearSolve>(graphs,
                              Form{a.integer("leaves"), a.integer("transposed") != 0, a.integer("reversible") != 0});
}

std::string example() {
  std::string text = "linear_solve{leaves=1, transposed=0, reversible=1";
  for (const char* part : kPartNames)
    text += fmt::format(", {}=graph(%0: f32[3]) {{\n%1: f32[3] = neg %0\nreturn %1\n}}", part);
  return text + "} f32[3]";
}

const RegisterPrimitives kImplicitPrimitives({{"linear_solve", parse_solve, PrimitiveEntry::kSomeOperands, example()}});

// Records a function from vectors to vectors, which may return more after one if `allows_more`.
Staged stage_part(const flat::Function& f, Types vector, const char* role, bool allows_more = false) {
  const auto checked = [&](const Arrays& x) {
    const Arrays y = f(x);
    bool fits = allows_more ? y.size() >= x.size() : y.size() == x.size();
    for (size_t i = 0; fits && i < x.size(); ++i) fits = y[i].dtype() == x[i].dtype() && y[i].shape() == x[i].shape();
    if (!fits) {
      throw ShapeError(fmt::format("a linear system's {} must return what it takes, {}, but returned {}", role,
                                   describe(vector), describe(types_of(y))));
    }
    return y;
  };
  return stage(checked, vector, "a linear solve");
}

}  // namespace

Arrays flat::custom_linear_solve(const Function& matvec, const Arrays& b, const LinearSolvers& solvers) {
  if (b.empty()) throw ValueError("a linear system needs at least one array on its right-hand side");
  Arrays strong;
  for (const Array& leaf : b) {
    if (!is_inexact(leaf.dtype())) {
      throw DTypeError(fmt::format("a linear system needs floats or complex numbers, but got {}", leaf.type()));
    }
    strong.push_back(cast(leaf, {leaf.dtype()}));
  }
  const std::vector<ArrayType> vector = types_of(strong);
  System system{stage_part(matvec, vector, "operator")};
  system[kFirst] = system[kSolveTransposed] = system[kSolve] = stage_part(solvers.solve, vector, "solver");
  if (solvers.solve_first) system[kFirst] = stage_part(solvers.solve_first, vector, "solver", true);
  if (solvers.solve_transposed) system[kSolveTransposed] = stage_part(solvers.solve_transposed, vector, "solver");
  return bind_solve(system, {std::ssize(b), false, static_cast<bool>(solvers.solve_transposed)}, strong);
}

}  // namespace lisse
