// The primitives that solve a x = b. They are linear in b, and dx solves a dx = db - da x.

#include "linalg/matrices.h"
#include "linalg/matrix_primitive.h"
#include "primitives/rules.h"

namespace lisse {
namespace {

// The last operand is b, and the others describe a. Only operand 0 of those has a derivative.
class Solve : public MatrixPrimitive {
 public:
  Array tangent(Inputs primals, Inputs tangents, const Array& x) const final {
    if (tangents[0].is_null() && tangents.back().is_null()) return {};
    const Array from_a = tangents[0].is_null() ? Array() : -multiply_by(tangents[0], x);
    return solve_for(primals, add_tangents(tangents.back(), from_a));
  }

  Arrays transpose(Inputs cotangents, Inputs known, Types in) const final {
    for (const Array& operand : known.first(known.size() - 1)) {
      if (operand.is_null()) return Primitive::transpose(cotangents, known, in);
    }
    Arrays results(known.size());
    results.back() = solve_transposed(known, cotangents[0]);
    return results;
  }

  // Many b for one a are more columns.
  std::optional<Batched> batch(Inputs in, const Mask& mapped, Dim size) const final {
    for (size_t i = 0; i + 1 < in.size(); ++i) {
      if (mapped[i]) return std::nullopt;
    }
    const Array b = moveaxis(in.back(), 0, -2);
    const Array x = solve_for(in, reshape(b, joined(stack_shape(b), {size * b.dim(-1)})));
    return Batched{{moveaxis(reshape(x, b.shape()), -2, 0)}, {true}};
  }

  // Binds to the same a as in `operands`, and this b.
  Array solve_for(Inputs operands, const Array& b) const {
    Arrays replaced = operands.to_vector();
    replaced.back() = b;
    return bind_one(replaced);
  }

 protected:
  // a x, for the matrix that `operand` stands for, leaving out any part that is constant.
  virtual Array multiply_by(const Array& operand, const Array& x) const = 0;
  virtual Array solve_transposed(Inputs operands, const Array& b) const = 0;
  // The types of the operands before b.
  virtual std::vector<ArrayType> describing(DType dtype, Dim n) const = 0;

  std::vector<ArrayType> infer_one(Types core) const final {
    const lapack::Matrix b = matrix(core.back());
    if (core.first(core.size() - 1).to_vector() != describing(b.dtype, b.rows)) {
      throw ShapeError(fmt::format("{} cannot take {}", name(), describe(core)));
    }
    return {core.back()};
  }
};

class TriangularSolve final : public Solve {
 public:
  explicit TriangularSolve(lapack::Triangle triangle) : triangle_(triangle) {}
  std::string_view name() const override { return "triangular_solve"; }
  Attributes attributes() const override {
    return {{"lower", int64_t{triangle_.lower}},
            {"transposed", int64_t{triangle_.transposed}},
            {"unit_diagonal", int64_t{triangle_.unit_diagonal}}};
  }

 private:
  std::vector<ArrayType> describing(DType dtype, Dim n) const override { return {{dtype, {n, n}}}; }
  lapack::Routine routine(Types core) const override { return lapack::triangular_solve(matrix(core[1]), triangle_); }

  Array multiply_by(const Array& a, const Array& x) const override {
    const int64_t offset = triangle_.unit_diagonal ? 1 : 0;
    const Array read = triangle_.lower ? tril(a, -offset) : triu(a, offset);
    return matmul(triangle_.transposed ? matrix_transpose(read) : read, x);
  }

  Array solve_transposed(Inputs operands, const Array& b) const override {
    const lapack::Triangle flipped{triangle_.lower, !triangle_.transposed, triangle_.unit_diagonal};
    return make_op<TriangularSolve>(flipped)->bind_one({operands[0], b});
  }

  lapack::Triangle triangle_;
};

// Takes a, its LU factors, their pivots and b. The value comes from the factors and the derivative from a, so no
// derivative of a solve factorises anything again.
class LuSolve final : public Solve {
 public:
  explicit LuSolve(bool transposed) : transposed_(transposed) {}
  std::string_view name() const override { return "lu_solve"; }
  Attributes attributes() const override { return {{"transposed", int64_t{transposed_}}}; }

 private:
  std::vector<ArrayType> describing(DType dtype, Dim n) const override {
    return {{dtype, {n, n}}, {dtype, {n, n}}, {int32, {n}}};
  }
  lapack::Routine routine(Types core) const override { return lapack::lu_solve(matrix(core[3]), transposed_); }

  Array multiply_by(const Array& a, const Array& x) const override {
    return matmul(transposed_ ? matrix_transpose(a) : a, x);
  }

  Array solve_transposed(Inputs operands, const Array& b) const override {
    return make_op<LuSolve>(!transposed_)->bind_one({operands[0], operands[1], operands[2], b});
  }

  bool transposed_;
};

// Takes the three diagonals as the rows of one matrix, and b.
class TridiagonalSolve final : public Solve {
 public:
  std::string_view name() const override { return "tridiagonal_solve"; }

 private:
  std::vector<ArrayType> describing(DType dtype, Dim n) const override { return {{dtype, {3, n}}}; }
  lapack::Routine routine(Types core) const override { return lapack::tridiagonal_solve(matrix(core[1])); }

  // x[i - by] along an axis that counts from the end, or 0 where there is none.
  static Array delayed(const Array& x, int64_t by, int64_t axis) {
    if (x.size() == 0) return x;
    std::vector<lax::Padding> padding(x.ndim());
    padding[x.ndim() + axis] = {by, -by};
    return lax::pad(x, Array::scalar(0, x.type().element()), padding);
  }

  Array multiply_by(const Array& bands, const Array& x) const override {
    const Arrays band = unstack(as_column(bands), -3);
    return band[0] * delayed(x, 1, -2) + band[1] * x + band[2] * delayed(x, -1, -2);
  }

  Array solve_transposed(Inputs operands, const Array& b) const override {
    const Arrays band = unstack(operands[0], -2);
    return bind_one({stack({delayed(band[2], 1, -1), band[1], delayed(band[0], -1, -1)}, -2), b});
  }
};

Op parse_triangular_solve(const Attributes& a) {
  return make_op<TriangularSolve>(
      lapack::Triangle{a.integer("lower") != 0, a.integer("transposed") != 0, a.integer("unit_diagonal") != 0});
}

const RegisterPrimitives kSolvesPrimitives({
    {"triangular_solve", parse_triangular_solve, 2,
     "triangular_solve{lower=1, transposed=0, unit_diagonal=1} f32[2,3,3] f32[2,3,4]"},
    {"lu_solve", [](const Attributes& a) { return make_op<LuSolve>(a.integer("transposed") != 0); }, 4,
     "lu_solve{transposed=1} f32[3,3] f32[3,3] i32[3] f32[3,2]"},
    {"tridiagonal_solve", [](const Attributes&) { return make_op<TridiagonalSolve>(); }, 2,
     "tridiagonal_solve f32[3,5] f32[5,2]"},
});

// Binds a Solve to operands that describe a stack of a, and a b whose stack broadcasts with it.
Array solve_stacks(const Op& op, Arrays operands, const Array& b) {
  const Shape own = stack_shape(operands[0]), stack = broadcast_shapes(own, stack_shape(b));
  if (own.empty() && !stack.empty()) {
    const Array columns = moveaxis(b, -2, 0);
    operands.push_back(reshape(columns, {b.dim(-2), element_count(stack) * b.dim(-1)}));
    return moveaxis(reshape(op->bind_one(operands), columns.shape()), 0, -2);
  }
  for (Array& operand : operands) operand = stacked_as(operand, stack, operand.ndim() - std::ssize(own));
  operands.push_back(stacked_as(b, stack));
  return op->bind_one(operands);
}

}  // namespace

Array solve_by_lu(const Array& a, const Array& b) {
  const lax::linalg::Lu factors = lax::linalg::lu(lax::stop_gradient(a));
  return solve_stacks(make_op<LuSolve>(false), {a, factors.lu, factors.pivots}, b);
}

Array lax::linalg::triangular_solve(const ArrayLike& a, const ArrayLike& b, const TriangularSolveOptions& options) {
  require_square(a.type(), "triangular_solve");
  const bool is_vector = b.ndim() == a.ndim() - 1;
  if (!is_vector) require_matrices(b.type(), "triangular_solve");
  return on_floats({a, b}, [&](const Arrays& in) {
    // x a = b is solved as its transpose.
    const bool flips = !options.left_side && !is_vector;
    const Array columns = is_vector ? as_column(in[1]) : flips ? matrix_transpose(in[1]) : in[1];
    require_system(in[0].type(), columns.type(), "triangular_solve");
    const lapack::Triangle triangle{options.lower, options.transpose_a == options.left_side, options.unit_diagonal};
    const Array x =
        solve_stacks(make_op<TriangularSolve>(triangle), {options.conjugate_a ? numpy::conj(in[0]) : in[0]}, columns);
    return is_vector ? numpy::squeeze(x, -1) : flips ? matrix_transpose(x) : x;
  });
}

Array lax::linalg::tridiagonal_solve(const ArrayLike& lower, const ArrayLike& main, const ArrayLike& upper,
                                     const ArrayLike& b) {
  if (b.ndim() < 2 || lower.shape() != stack_shape(b, 1) || main.shape() != lower.shape() ||
      upper.shape() != lower.shape()) {
    throw ShapeError(fmt::format("tridiagonal_solve cannot take {}", describe(types_of({lower, main, upper, b}))),
                     {.detail = "it needs three diagonals of shape [..., n] and a right-hand side of [..., n, k]"});
  }
  return on_floats({lower, main, upper, b}, [](const Arrays& in) {
    return make_op<TridiagonalSolve>()->bind_one({stack({in[0], in[1], in[2]}, -2), in[3]});
  });
}

}  // namespace lisse
