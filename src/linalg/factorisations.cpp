// The primitives that factorise a matrix. Each derivative comes from differentiating the product of the factors, and
// sorting the terms by the structure that each factor keeps: triangular, orthonormal or diagonal.

#include <algorithm>
#include <numeric>

#include "linalg/matrices.h"
#include "linalg/matrix_primitive.h"

namespace lisse {
namespace {

using lax::linalg::triangular_solve;
using ResultTypes = std::vector<ArrayType>;

// 1 / gaps off the diagonal, and 0 on it.
Array inverse_gaps(const Array& gaps) {
  const Array diagonal = on_diagonal(gaps.dim(-1));
  return where(diagonal, 0, 1 / where(diagonal, 1, gaps));
}

// The part of x that is orthogonal to the columns of q.
Array rejected(const Array& q, const Array& x) { return x - matmul(q, matmul(adjoint(q), x)); }

// The tangent of an orthonormal basis, from that of its first columns. The others turn as little as they can.
Array completed_tangent(const Array& basis, const Array& tangent) {
  const Dim known = tangent.dim(-1);
  if (known == basis.dim(-1)) return tangent;
  const Array rest = span_of(basis, basis.ndim() - 1, known, basis.dim(-1));
  return concatenate({tangent, -matmul(first_columns(basis, known), matmul(adjoint(tangent), rest))}, -1);
}

class Cholesky final : public MatrixPrimitive {
 public:
  std::string_view name() const override { return "cholesky"; }

  Array tangent(Inputs /*primals*/, Inputs tangents, const Array& l) const override {
    const Array half = triangular_solve(l, hermitian_from_lower(tangents[0]), {.left_side = true, .lower = true});
    const Array whitened = triangular_solve(l, adjoint(half), {.left_side = true, .lower = true});
    return matmul(l, where(on_diagonal(l.dim(-1)), whitened * 0.5, tril(whitened)));
  }

 private:
  ResultTypes infer_one(Types core) const override { return {{square_matrix(core[0]).dtype, core[0].shape}}; }
  lapack::Routine routine(Types core) const override { return lapack::cholesky(matrix(core[0])); }
};

class LuFactors final : public MatrixPrimitive {
 public:
  std::string_view name() const override { return "lu"; }

  Duals jvp(Inputs primals, Inputs tangents) const override {
    const Arrays out = bind(primals);
    const Array& lu = out[0];
    const int64_t m = lu.dim(-2).value(), k = shorter_side(lu);
    const Array order = lax::linalg::lu_pivots_to_permutation(out[1], m);
    const Array l = padded_to(tril(first_columns(lu, k), -1), m, m), u = triu(first_rows(lu, k));
    const Array y = triangular_solve(l, rows_in_order(tangents[0], order),
                                     {.left_side = true, .lower = true, .unit_diagonal = true});
    // Nothing lies below the pivot of the last row, so the derivative exists even if that pivot is 0.
    const Array divisor = where(on_diagonal(k) & (positions(k) == m - 1), 1, first_columns(u, k));
    const Array below = tril(triangular_solve(divisor, first_columns(y, k)), -1);
    const Array dl = padded_to(below + matmul(l, below), m, lu.dim(-1));
    return {out, {dl + triu(y - matmul(below, u)), Array()}};
  }

 private:
  ResultTypes infer_one(Types core) const override {
    const lapack::Matrix a = matrix(core[0]);
    return {core[0], {int32, {std::min(a.rows, a.columns)}}};
  }
  lapack::Routine routine(Types core) const override { return lapack::lu(matrix(core[0])); }
};

class PivotsToPermutation final : public MatrixPrimitive {
 public:
  explicit PivotsToPermutation(int64_t size) : size_(size) {}
  std::string_view name() const override { return "pivots_to_permutation"; }
  Attributes attributes() const override { return {{"size", size_}}; }

 private:
  int64_t core_ndim() const override { return 1; }

  ResultTypes infer_one(Types core) const override {
    if (core[0].dtype != int32) throw DTypeError(fmt::format("{} needs int32 pivots, but got {}", name(), core[0]));
    if (core[0].shape[0].value() > size_ || size_ > INT32_MAX) {
      throw ShapeError(fmt::format("{} pivots cannot permute {} rows", core[0].shape[0], size_));
    }
    return {{int32, {size_}}};
  }

  lapack::Routine routine(Types core) const override {
    return [size = size_, steps = core[0].shape[0].value()](std::byte* const* data) {
      const auto* pivots = reinterpret_cast<const int32_t*>(data[0]);
      auto* order = reinterpret_cast<int32_t*>(data[1]);
      std::iota(order, order + size, 0);
      for (int64_t i = 0; i < steps; ++i) std::swap(order[i], order[std::clamp<int64_t>(pivots[i], 0, size - 1)]);
    };
  }

  int64_t size_;
};

class QrFactors final : public MatrixPrimitive {
 public:
  explicit QrFactors(lax::linalg::QrOptions options) : options_(options) {}
  std::string_view name() const override { return "qr"; }
  Attributes attributes() const override {
    return {{"pivoting", int64_t{options_.pivoting}}, {"full_matrices", int64_t{options_.full_matrices}}};
  }

  Duals jvp(Inputs primals, Inputs tangents) const override {
    const Arrays out = bind(primals);
    const int64_t k = shorter_side(primals[0]);
    const Array q = first_columns(out[0], k), r = first_rows(out[1], k);
    const Array da =
        options_.pivoting ? matrix_transpose(rows_in_order(matrix_transpose(tangents[0]), out[2])) : tangents[0];
    const Array x = triangular_solve(first_columns(r, k), first_columns(da, k)), inside = matmul(adjoint(q), x);
    // adjoint(q) dq is skew-Hermitian, and r's diagonal stays real.
    const Array lower = where(on_diagonal(k), inside * 0.5, tril(inside)), turn = lower - adjoint(lower);
    const Array dr = triu(matmul(adjoint(q), da) - matmul(turn, r));
    Arrays derivatives{completed_tangent(out[0], x + matmul(q, turn - inside)),
                       padded_to(dr, out[1].dim(-2), out[1].dim(-1))};
    if (options_.pivoting) derivatives.emplace_back();
    return {out, derivatives};
  }

 private:
  int64_t q_columns(lapack::Matrix a) const { return options_.full_matrices ? a.rows : std::min(a.rows, a.columns); }

  ResultTypes infer_one(Types core) const override {
    const lapack::Matrix a = matrix(core[0]);
    ResultTypes types{{a.dtype, {a.rows, q_columns(a)}}, {a.dtype, {q_columns(a), a.columns}}};
    if (options_.pivoting) types.push_back({int32, {a.columns}});
    return types;
  }
  lapack::Routine routine(Types core) const override {
    return lapack::qr(matrix(core[0]), q_columns(matrix(core[0])), options_.pivoting);
  }

  lax::linalg::QrOptions options_;
};

// Gives the values, and perhaps the vectors.
class HermitianEigen final : public MatrixPrimitive {
 public:
  explicit HermitianEigen(bool with_vectors) : with_vectors_(with_vectors) {}
  std::string_view name() const override { return "eigh"; }
  Attributes attributes() const override { return {{"vectors", int64_t{with_vectors_}}}; }

  Duals jvp(Inputs primals, Inputs tangents) const override {
    const Arrays out = make_op<HermitianEigen>(true)->bind(primals);
    const Array &w = out[0], &v = out[1];
    const Array moved = matmul(hermitian_from_lower(tangents[0]), v);
    const Array dw = real(sum(conj(v) * moved, -2));
    if (!with_vectors_) return {{w}, {dw}};
    return {out, {dw, matmul(v, inverse_gaps(as_row(w) - as_column(w)) * matmul(adjoint(v), moved))}};
  }

 private:
  ResultTypes infer_one(Types core) const override {
    const lapack::Matrix a = square_matrix(core[0]);
    ResultTypes types{{real_dtype(a.dtype), {a.rows}}};
    if (with_vectors_) types.push_back(core[0]);
    return types;
  }
  lapack::Routine routine(Types core) const override { return lapack::eigh(matrix(core[0]), with_vectors_); }

  bool with_vectors_;
};

// Gives s, and perhaps u and vh.
class SingularValues final : public MatrixPrimitive {
 public:
  SingularValues(bool with_vectors, bool full_matrices)
      : with_vectors_(with_vectors), full_matrices_(with_vectors && full_matrices) {}
  std::string_view name() const override { return "svd"; }
  Attributes attributes() const override {
    return {{"vectors", int64_t{with_vectors_}}, {"full_matrices", int64_t{full_matrices_}}};
  }

  Duals jvp(Inputs primals, Inputs tangents) const override {
    const Arrays out = make_op<SingularValues>(true, full_matrices_)->bind(primals);
    const int64_t k = shorter_side(primals[0]);
    const Array &s = out[0], &da = tangents[0];
    const Array u = first_columns(out[1], k), v = adjoint(first_rows(out[2], k));
    const Array moved = matmul(da, v), ds = real(sum(conj(u) * moved, -2));
    if (!with_vectors_) return {{s}, {ds}};

    // The Hermitian part of `inside` turns u and v together, and the rest turns them against each other.
    const Array inside = matmul(adjoint(u), moved), even = hermitian_part(inside);
    const Array together = even * inverse_gaps(as_row(s) - as_column(s));
    const Array against = (inside - even) * inverse_or_zero(as_row(s) + as_column(s));
    Array du = matmul(u, together + against), dv = matmul(v, together - against);
    if (u.dim(-2) != k) du += rejected(u, moved) * as_row(inverse_or_zero(s));
    if (v.dim(-2) != k) dv += rejected(v, matmul(adjoint(da), u)) * as_row(inverse_or_zero(s));
    return {out, {ds, completed_tangent(out[1], du), adjoint(completed_tangent(adjoint(out[2]), dv))}};
  }

 private:
  static Array inverse_or_zero(const Array& x) { return where(x == 0, 0, 1 / where(x == 0, 1, x)); }

  ResultTypes infer_one(Types core) const override {
    const auto [dtype, m, n] = matrix(core[0]);
    const int64_t k = std::min(m, n);
    const ArrayType s{real_dtype(dtype), {k}};
    if (!with_vectors_) return {s};
    return {s, {dtype, {m, full_matrices_ ? m : k}}, {dtype, {full_matrices_ ? n : k, n}}};
  }
  lapack::Routine routine(Types core) const override {
    return lapack::svd(matrix(core[0]), with_vectors_, full_matrices_);
  }

  bool with_vectors_, full_matrices_;
};

// Gives the values, then `sides` sets of vectors: the right ones and the left ones.
class Eigen final : public MatrixPrimitive {
 public:
  explicit Eigen(int64_t sides) : sides_(sides) {}
  std::string_view name() const override { return "eig"; }
  Attributes attributes() const override { return {{"sides", sides_}}; }

  Duals jvp(Inputs primals, Inputs tangents) const override {
    const Arrays out = make_op<Eigen>(std::max<int64_t>(sides_, 1))->bind(primals);
    const Array &w = out[0], da = cast_like(tangents[0], w);
    const Array inside = in_basis(out[1], da);
    if (sides_ == 0) return {{w}, {diagonal_of(inside)}};
    Arrays derivatives{diagonal_of(inside), vector_tangents(w, out[1], inside)};
    // The left vectors are the right ones of the adjoint.
    if (sides_ == 2) derivatives.push_back(vector_tangents(conj(w), out[2], in_basis(out[2], adjoint(da))));
    return {out, derivatives};
  }

 private:
  static Array in_basis(const Array& v, const Array& a) { return solve_by_lu(v, matmul(a, v)); }

  // Each vector keeps a norm of 1, and the element that LAPACK made real, which is the largest, stays real.
  static Array vector_tangents(const Array& w, const Array& v, const Array& inside) {
    const Array dv = matmul(v, inverse_gaps(as_row(w) - as_column(w)) * inside);
    if (v.size() == 0) return dv;
    const Array size = where(imag(v) == 0, abs(v), 0);
    const Array is_anchor = as_column(positions(v.dim(-1))) == argmax(size, -2, true);
    const Array spin = sum(where(is_anchor, imag(dv), 0), -2) / sum(where(is_anchor, real(v), 0), -2);
    return dv - v * as_row(lax::complex(real(sum(conj(v) * dv, -2)), spin));
  }

  ResultTypes infer_one(Types core) const override {
    if (sides_ < 0 || sides_ > 2) throw ValueError(fmt::format("eig has no {} sets of vectors", sides_));
    const lapack::Matrix a = square_matrix(core[0]);
    ResultTypes types(1 + sides_, {complex_dtype(a.dtype), core[0].shape});
    types[0].shape.pop_back();
    return types;
  }
  lapack::Routine routine(Types core) const override { return lapack::eig(matrix(core[0]), sides_); }

  int64_t sides_;
};

Op parse_qr(const Attributes& a) {
  return make_op<QrFactors>(lax::linalg::QrOptions{a.integer("pivoting") != 0, a.integer("full_matrices") != 0});
}

Op parse_svd(const Attributes& a) {
  return make_op<SingularValues>(a.integer("vectors") != 0, a.integer("full_matrices") != 0);
}

const RegisterPrimitives kFactorisationsPrimitives({
    {"cholesky", [](const Attributes&) { return make_op<Cholesky>(); }, 1, "cholesky f32[2,3,3]"},
    {"lu", [](const Attributes&) { return make_op<LuFactors>(); }, 1, "lu f32[2,4,3]"},
    {"pivots_to_permutation", [](const Attributes& a) { return make_op<PivotsToPermutation>(a.integer("size")); }, 1,
     "pivots_to_permutation{size=4} i32[2,3]"},
    {"qr", parse_qr, 1, "qr{pivoting=1, full_matrices=0} f32[2,4,3]"},
    {"eigh", [](const Attributes& a) { return make_op<HermitianEigen>(a.integer("vectors") != 0); }, 1,
     "eigh{vectors=1} f32[2,3,3]"},
    {"svd", parse_svd, 1, "svd{vectors=1, full_matrices=0} f32[2,4,3]"},
    {"eig", [](const Attributes& a) { return make_op<Eigen>(a.integer("sides")); }, 1, "eig{sides=1} f32[2,3,3]"},
});

// The results of `op` on prepare(a), with null arrays after them up to three.
Arrays factorise(const Op& op, const Array& a, Array (*prepare)(const Array&) = nullptr) {
  Arrays results = on_floats_all({a}, [&](const Arrays& in) { return op->bind({prepare ? prepare(in[0]) : in[0]}); });
  results.resize(3);
  return results;
}

}  // namespace

namespace lax::linalg {

Array cholesky(const ArrayLike& a, bool symmetrize_input) {
  require_square(a.type(), "cholesky");
  return factorise(make_op<Cholesky>(), a, symmetrize_input ? hermitian_part : nullptr)[0];
}

Lu lu(const ArrayLike& a) {
  require_matrices(a.type(), "lu");
  const Arrays out = factorise(make_op<LuFactors>(), a);
  return {out[0], out[1], lu_pivots_to_permutation(out[1], a.dim(-2).value())};
}

Array lu_pivots_to_permutation(const ArrayLike& pivots, int64_t permutation_size) {
  require_integer(pivots, "lu_pivots_to_permutation", "pivots");
  return make_op<PivotsToPermutation>(permutation_size)->bind_one({cast(pivots, {int32})});
}

Qr qr(const ArrayLike& a, const QrOptions& options) {
  require_matrices(a.type(), "qr");
  const Arrays out = factorise(make_op<QrFactors>(options), a);
  return {out[0], out[1], out[2]};
}

Svd svd(const ArrayLike& a, const SvdOptions& options) {
  require_matrices(a.type(), "svd");
  const Arrays out = factorise(make_op<SingularValues>(options.compute_uv, options.full_matrices), a);
  return {out[1], out[0], out[2]};
}

Eigh eigh(const ArrayLike& a, const EighOptions& options) {
  require_square(a.type(), "eigh");
  const auto prepare = options.symmetrize_input ? hermitian_part : options.lower ? nullptr : adjoint;
  const Arrays out = factorise(make_op<HermitianEigen>(options.compute_eigenvectors), a, prepare);
  return {out[1], out[0]};
}

Eig eig(const ArrayLike& a, const EigOptions& options) {
  require_square(a.type(), "eig");
  const int64_t sides = options.compute_left_eigenvectors ? 2 : options.compute_right_eigenvectors ? 1 : 0;
  const Arrays out = factorise(make_op<Eigen>(sides), a);
  return {out[0], out[2], options.compute_right_eigenvectors ? out[1] : Array()};
}

}  // namespace lax::linalg
}  // namespace lisse
