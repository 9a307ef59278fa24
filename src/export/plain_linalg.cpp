// Linear algebra as loops of whole-array steps, for formats that have no LAPACK. Each function here takes one matrix.
#include "export/portable.h"
#include "linalg/matrices.h"
#include "lisse/control_flow.h"
#include "lisse/indexing.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/products.h"
#include "lisse/numpy/reductions.h"
#include "lisse/numpy/shapes.h"
#include "lisse/numpy/sorting.h"
#include "numpy/common.h"

namespace lisse::exporting {
namespace {

using Iteration = std::function<Arrays(const Array& i, const Arrays& state)>;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Array numbers_below(Dim count) { return lax::iota(int32, count); }

Array along(const Array& x, int64_t axis, const Array& places) {
  return take(x, places, axis, {.mode = OutOfBounds::kPromiseInBounds, .wrap_negative_indices = false});
}

Arrays repeat(Dim count, const Arrays& start, const Iteration& step, bool reverse = false) {
  if (count == 0) return start;
  const auto body = [&](const Arrays& in) { return step(in.back(), {in.begin(), in.end() - 1}); };
  return flat::scan(body, start, {numbers_below(count)}, {.reverse = reverse});
}

// The order in which places i and j have changed over.
Array exchange(Dim count, const Array& i, const Array& j) {
  const Array places = numbers_below(count);
  return where(places == i, j, where(places == j, i, places));
}

Array squared_size(const Array& x) { return real(x * conj(x)); }
Array unless_zero(const Array& divisor) { return where(divisor == 0, 1, divisor); }

Array cholesky(const Array& a) {
  const Array places = numbers_below(a.dim(0));
  const Array l = repeat(a.dim(0), {zeros_like(a)}, [&](const Array& j, const Arrays& state) {
    const Array rest = along(a, 1, j) - matmul(state[0], conj(along(state[0], 0, j)));
    const Array root = sqrt(real(along(rest, 0, j)));
    return Arrays{where(places == j, as_column(where(places == j, root, where(places > j, rest / root, 0))), state[0])};
  })[0];
  return tril(where(all(real(diagonal_of(l)) > 0), l, kNan));
}

Array triangular_solve(const Array& given, const Array& b, bool lower, bool transposed, bool unit_diagonal) {
  const Array a = transposed ? transpose(given) : given, rows = as_column(numbers_below(b.dim(0)));
  const bool is_lower = lower != transposed;
  const Array strict = is_lower ? tril(a, -1) : triu(a, 1), diagonal = diagonal_of(a);
  const auto substitute = [&](const Array& i, const Arrays& x) {
    const Array rest = along(b, 0, i) - matmul(along(strict, 0, i), x[0]);
    return Arrays{where(rows == i, unit_diagonal ? rest : rest / along(diagonal, 0, i), x[0])};
  };
  return repeat(b.dim(0), {zeros_like(b)}, substitute, !is_lower)[0];
}

// The pivot is chosen as LAPACK chooses it.
Arrays lu(const Array& a) {
  const Array rows = numbers_below(a.dim(0)), columns = numbers_below(a.dim(1)), steps = numbers_below(shorter_side(a));
  return repeat(steps.size(), {a, steps}, [&](const Array& j, const Arrays& state) {
    const Array candidates = along(state[0], 1, j);
    const Array best = lax::argmax(where(rows >= j, abs(real(candidates)) + abs(imag(candidates)), -1), 0, int32);
    const Array swapped = along(state[0], 0, exchange(a.dim(0), j, best)), row = along(swapped, 0, j);
    const Array factors = as_column(along(swapped, 1, j) / unless_zero(along(row, 0, j)));
    const Array below = where(columns == j, factors, where(columns > j, swapped - factors * row, swapped));
    return Arrays{where(as_column(rows > j), below, swapped), where(steps == j, best, state[1])};
  });
}

Array permutation(const Array& pivots, Dim size) {
  return repeat(pivots.size(), {numbers_below(size)}, [&](const Array& i, const Arrays& order) {
    return Arrays{along(order[0], 0, exchange(size, i, clip(along(pivots, 0, i), 0, size.value() - 1)))};
  })[0];
}

Array lu_solve(const Array& factors, const Array& pivots, const Array& b, bool transposed) {
  const Array order = permutation(pivots, b.dim(0));
  const auto by = [&](bool lower, const Array& x) { return triangular_solve(factors, x, lower, transposed, lower); };
  return transposed ? along(by(true, by(false, b)), 0, argsort(order)) : by(false, by(true, along(b, 0, order)));
}

Array tridiagonal_solve(const Array& bands, const Array& b) {
  const Array places = numbers_below(b.dim(0)), band = places - as_column(places) + 1;
  Array dense = zeros(band.shape(), b.dtype());
  for (const int64_t i : {0, 1, 2}) dense = where(band == i, as_column(bands[i]), dense);
  const Arrays factors = lu(dense);
  return lu_solve(factors[0], factors[1], b, false);
}

// By Householder reflections, with LAPACK's signs. Gives q, r and the order of the columns.
Arrays qr(const Array& a, bool pivoting, bool full_matrices) {
  const Array rows = numbers_below(a.dim(0)), columns = numbers_below(a.dim(1));
  const auto reflect = [&](const Array& j, Arrays state) {
    Array &q = state[0], &r = state[1];
    if (pivoting) {
      const Array sizes = sum(where(as_column(rows >= j), squared_size(r), 0), 0);
      const Array order = exchange(a.dim(1), j, lax::argmax(where(columns >= j, sizes, -1), 0, int32));
      r = along(r, 1, order);
      state[2] = along(state[2], 0, order);
    }
    const Array column = along(r, 1, j), head = along(column, 0, j), tail = where(rows > j, column, 0);
    const Array rest = sum(squared_size(tail)), length = sqrt(squared_size(head) + rest);
    const Array image = where(real(head) >= 0, -length, length), is_done = (rest == 0) & (imag(head) == 0);
    const Array weight = where(is_done, 0, (image - head) / image),
                v = where(rows == j, 1, tail / unless_zero(head - image));
    r = r - as_column(conj(weight) * v) * matmul(conj(v), r);
    q = q - as_column(weight * matmul(q, v)) * conj(v);
    return state;
  };
  const Arrays out = repeat(shorter_side(a), {eye(a.dim(0), {}, 0, a.dtype()), a, columns}, reflect);
  const Dim kept = full_matrices ? a.dim(0) : shorter_side(a);
  return {first_columns(out[0], kept), triu(first_rows(out[1], kept)), out[2]};
}

// Jacobi's method: each step pairs the columns off, and turns each pair so that it no longer interacts.
class Turn {
 public:
  // Of the Hermitian matrix that is to become diagonal: its diagonal, and each column's element in its partner's row.
  Turn(const Array& partners, const Array& diagonal, const Array& coupling) : partners_(partners) {
    const Array places = numbers_below(partners.size()), gap = diagonal - along(diagonal, 0, partners);
    // Both of a pair must see the very same number.
    const Array shared = where(places < partners, coupling, conj(along(coupling, 0, partners)));
    const Array reach = unless_zero(abs(gap) + hypot(gap, 2 * abs(shared)));
    const Array leads = (gap > 0) | ((gap == 0) & (places < partners));
    tangent_ = where(places == partners, 0, 2 * shared / where(leads, reach, -reach));
  }
  Array operator()(const Array& x) const {
    return (x + tangent_ * along(x, 1, partners_)) / sqrt(1 + squared_size(tangent_));
  }

 private:
  Array partners_, tangent_;
};

// Turns `a` and an identity matrix. In `count` steps every two columns meet, and the error then squares.
Arrays sweep(const Array& a, const std::function<Arrays(const Array& partners, const Arrays& state)>& step) {
  const int64_t count = a.dim(1).value(), sweeps = real_dtype(a.dtype()) == float64 ? 18 : 14;
  return repeat(count * sweeps, {a, eye(count, {}, 0, a.dtype())}, [&](const Array& i, const Arrays& state) {
    return step(lax::rem(i + count - numbers_below(count), count), state);
  });
}

Arrays eigh(const Array& a) {
  const Arrays out = sweep(hermitian_from_lower(a), [](const Array& partners, const Arrays& state) {
    const Turn turn(partners, real(diagonal_of(state[0])), diagonal_of(along(state[0], 0, partners)));
    return Arrays{turn(adjoint(turn(state[0]))), turn(state[1])};
  });
  const Array values = real(diagonal_of(out[0])), order = argsort(values);
  return {along(values, 0, order), along(out[1], 1, order)};
}

Arrays svd(const Array& a, bool full_matrices) {
  if (a.dim(0).value() < a.dim(1).value()) {
    const Arrays out = svd(adjoint(a), full_matrices);
    return {out[0], adjoint(out[2]), adjoint(out[1])};
  }
  const Arrays out = sweep(a, [](const Array& partners, const Arrays& state) {
    const Array& x = state[0];
    const Turn turn(partners, sum(squared_size(x), 0), sum(conj(along(x, 1, partners)) * x, 0));
    return Arrays{turn(x), turn(state[1])};
  });
  const Array values = sqrt(sum(squared_size(out[0]), 0)), order = argsort(-values);
  // The columns are orthogonal, but those of length zero have no direction, which this gives them.
  const Arrays basis = qr(along(out[0], 1, order), false, full_matrices);
  const Array is_flipped =
      lax::pad(real(diagonal_of(basis[1])) < 0, false, {{0, (basis[0].dim(1) - a.dim(1)).value()}});
  return {along(values, 0, order), where(is_flipped, -basis[0], basis[0]), adjoint(along(out[1], 1, order))};
}

// Factorises `a` at a scale where its squares neither overflow nor vanish. Only result number `scaled` depends on that.
Arrays at_unit_scale(const Array& a, size_t scaled, const std::function<Arrays(const Array&)>& factorise) {
  const Array scale = unless_zero(max(abs(a), {}, {.initial = 0}));
  Arrays factors = factorise(a / scale);
  factors[scaled] *= scale;
  return factors;
}

// Null for any other operation. It may give more results than are wanted.
flat::Function routine_for(const Primitive& op) {
  const auto flag = [&op](const char* name) { return op.attributes().integer(name) != 0; };
  const std::string_view name = op.name();
  if (name == "cholesky") return [](const Arrays& x) { return Arrays{cholesky(x[0])}; };
  if (name == "lu") return [](const Arrays& x) { return lu(x[0]); };
  if (name == "eigh") return [](const Arrays& x) { return eigh(x[0]); };
  if (name == "svd")
    return [=](const Arrays& x) {
      return at_unit_scale(x[0], 0, [&](const Array& a) { return svd(a, flag("full_matrices")); });
    };
  if (name == "qr")
    return [=](const Arrays& x) {
      return at_unit_scale(x[0], 1, [&](const Array& a) { return qr(a, flag("pivoting"), flag("full_matrices")); });
    };
  if (name == "tridiagonal_solve") return [](const Arrays& x) { return Arrays{tridiagonal_solve(x[0], x[1])}; };
  if (name == "lu_solve")
    return [=](const Arrays& x) { return Arrays{lu_solve(x[1], x[2], x[3], flag("transposed"))}; };
  if (name == "pivots_to_permutation")
    return [&op](const Arrays& x) { return Arrays{permutation(x[0], op.attributes().integer("size"))}; };
  if (name != "triangular_solve") return {};
  return [=](const Arrays& x) {
    return Arrays{triangular_solve(x[0], x[1], flag("lower"), flag("transposed"), flag("unit_diagonal"))};
  };
}

}  // namespace

std::optional<Arrays> plain_linear_algebra(const Primitive& op, Inputs in) {
  flat::Function routine = routine_for(op);
  if (!routine) return std::nullopt;
  for (int64_t axis = op.name() == "pivots_to_permutation" ? 1 : 2; axis < in[0].ndim(); ++axis) {
    routine = [inner = routine](const Arrays& x) {
      return flat::vmap(inner, x, {.in_axes = std::vector<flat::MappedAxis>(x.size(), 0), .out_axes = {}});
    };
  }
  Arrays results = routine(in.to_vector());
  results.resize(op.infer(types_of(in)).size());
  return results;
}

}  // namespace lisse::exporting
