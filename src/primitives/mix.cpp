#include "primitives/mix.h"

#include "primitives/rules.h"

namespace lisse {
namespace {

struct Term {
  Expr column, weight;
};

// The entries of one row that aren't zero. A row with fewer than others has its first again, with no weight.
std::vector<Term> terms_of(const Mixing& matrix, Expr row, DType dtype) {
  LoopBuilder& loops = *row.loops;
  std::vector<Ints> used(matrix.rows);
  size_t most = 1;
  for (int64_t i = 0; i < std::ssize(matrix.weights); ++i) {
    if (matrix.weights[i] != 0) used[i / matrix.columns()].push_back(i % matrix.columns());
    most = std::max(most, used[i / matrix.columns()].size());
  }
  std::vector<Term> terms(most);
  for (size_t t = 0; t < most; ++t) {
    for (int64_t r = 0; r < matrix.rows; ++r) {
      const int64_t column = used[r].empty() ? 0 : used[r][t < used[r].size() ? t : 0];
      const auto weight = static_cast<double>(t < used[r].size() ? matrix.weights[r * matrix.columns() + column] : 0);
      const Term own{loops.literal(column, int64), loops.literal(weight / static_cast<double>(matrix.divisor), dtype)};
      const Expr is_row = loops.apply(ScalarOp::kEq, {row, loops.literal(r, int64)});
      terms[t] = r == 0 ? own
                        : Term{loops.select(is_row, own.column, terms[t].column),
                               loops.select(is_row, own.weight, terms[t].weight)};
    }
  }
  return terms;
}

const RegisterPrimitives kMixPrimitives({
    {"mix",
     [](const Attributes& a) {
       return make_op<Mix>(Mixing{a.integer("rows"), a.ints("weights"), a.integer("divisor")}, a.integer("axis"));
     },
     1, "mix{rows=2, weights=[2,0,0,1,-1,1], divisor=2, axis=1} f32[2,3,3,5]"},
});

}  // namespace

Attributes Mix::attributes() const {
  return {{"rows", matrix_.rows}, {"weights", matrix_.weights}, {"divisor", matrix_.divisor}, {"axis", axis_}};
}

DimRule Mix::dims(Types in) const {
  require_axes({axis_}, in[0].ndim() - 1, name());  // the next axis is mixed too
  if (matrix_.rows < 1 || matrix_.divisor < 1 || matrix_.weights.empty() ||
      in[0].shape[axis_] * matrix_.rows != std::ssize(matrix_.weights) || in[0].shape[axis_ + 1] != matrix_.columns()) {
    throw ShapeError(
        fmt::format("cannot mix {} by {} rows of {} over {}", in[0], matrix_.rows, matrix_.weights, matrix_.divisor));
  }
  DimRule rule;
  Ints factors = rule.factors(in[0].shape);
  rule.operand(factors);
  for (const int64_t axis : {axis_, axis_ + 1}) factors[axis] = rule.factor(matrix_.rows);
  return rule.result(factors);
}

ElementType Mix::element(Types in) const {
  if (in[0].dtype != float32 && in[0].dtype != float64) throw DTypeError(fmt::format("cannot mix {}", in[0]));
  return in[0].element();
}

Arrays Mix::transpose(Inputs cotangents, Inputs /*known*/, Types /*in*/) const {
  Mixing transposed{matrix_.columns(), {}, matrix_.divisor};
  for (int64_t column = 0; column < matrix_.columns(); ++column) {
    for (int64_t row = 0; row < matrix_.rows; ++row)
      transposed.weights.push_back(matrix_.weights[row * matrix_.columns() + column]);
  }
  return make_op<Mix>(transposed, axis_)->bind(cotangents);
}

Expr Mix::lower(LoopBuilder& loops, Operands in, const Index& at, int /*result*/) const {
  Index source = at;
  const auto along = [&](int64_t axis, const std::function<Expr()>& element) {
    Expr total;
    for (const Term& term : terms_of(matrix_, at[axis], in[0].type().dtype)) {
      source[axis] = term.column;
      const Expr part = loops.apply(ScalarOp::kMul, {term.weight, element()});
      total = total.is_null() ? part : loops.apply(ScalarOp::kAdd, {total, part});
    }
    return total;
  };
  return along(axis_, [&] { return along(axis_ + 1, [&] { return in[0].load(source); }); });
}

}  // namespace lisse
