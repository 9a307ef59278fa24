// In the prototypes, a reference is Fortran's pointer to one value, and each trailing size_t is the hidden length of a
// character argument. Complex routines mostly take one more workspace, of reals.

#include "linalg/lapack.h"

#include <algorithm>
#include <complex>
#include <limits>
#include <vector>

#include "linalg/openblas.h"

namespace lisse::lapack {
namespace {

using openblas::Int;
using Data = std::byte* const*;
using Flag = const char*;
using Size = const Int&;

template <class T>
using Real = decltype(std::real(T()));
template <class T>
constexpr bool kIsComplex = !std::is_same_v<T, Real<T>>;

template <class T, class Prototype>
Prototype* find(const char* family) {
  const char* prefix = kIsComplex<T> ? (sizeof(T) == 8 ? "c" : "z") : (sizeof(T) == 4 ? "s" : "d");
  return reinterpret_cast<Prototype*>(openblas::find(std::string(prefix) + family));
}

// make(T()), for the C++ type of `dtype`.
template <class Make>
Routine with_type(DType dtype, const Make& make) {
  if (dtype == float32) return make(float());
  if (dtype == float64) return make(double());
  return dtype == complex64 ? make(std::complex<float>()) : make(std::complex<double>());
}

template <class T>
T* as(std::byte* data) {
  return reinterpret_cast<T*>(data);
}

// LAPACK refuses a leading dimension of 0.
Int stride(Int size) { return std::max<Int>(size, 1); }

// to[j][i] = from[i][j], which turns row-major into column-major and back. In tiles, for the cache.
template <class T>
[[gnu::noinline]] void transpose(const T* from, Int rows, Int columns, T* to) {
  constexpr Int kTile = 16;
  for (Int start = 0; start < rows; start += kTile) {
    for (Int j = 0; j < columns; ++j) {
      for (Int i = start; i < std::min(rows, start + kTile); ++i) to[j * rows + i] = from[i * columns + j];
    }
  }
}

template <class T>
[[gnu::noinline]] std::vector<T> by_columns(std::byte* data, Int rows, Int columns) {
  std::vector<T> matrix(rows * columns);
  transpose(as<T>(data), rows, columns, matrix.data());
  return matrix;
}

template <class T>
[[gnu::noinline]] void fill_nan(T* values, Int count) {
  constexpr Int kParts = kIsComplex<T> ? 2 : 1;
  std::fill_n(reinterpret_cast<Real<T>*>(values), count * kParts, std::numeric_limits<Real<T>>::quiet_NaN());
}

// The iterative routines may loop for ever, or print a complaint, if given anything else.
template <class T>
[[gnu::noinline]] bool all_finite(const std::vector<T>& values) {
  for (const T& x : values) {
    if (!std::isfinite(std::real(x)) || !std::isfinite(std::imag(x))) return false;
  }
  return true;
}

// Calls call(work, size) to ask for the best size of workspace, and again with that much.
template <class T, class Call>
void with_workspace(const Call& call) {
  T best{};
  call(&best, Int{-1});
  // The size comes as a float, which may have been rounded down.
  std::vector<T> work(static_cast<Int>(static_cast<double>(std::real(best)) * (1 + 1e-6)) + 1);
  call(work.data(), static_cast<Int>(work.size()));
}

template <class T>
Routine cholesky_of(Int n) {
  using Potrf = void(Flag uplo, Size n, T * a, Size lda, Int & info, size_t);
  return [=, potrf = find<T, Potrf>("potrf")](Data data) {
    T* l = as<T>(data[1]);
    std::copy_n(as<T>(data[0]), n * n, l);
    Int info = 0;
    potrf("U", n, l, stride(n), info, 1);  // read by columns, the lower triangle is the upper one
    const bool failed = info != 0 || (n > 0 && std::isnan(std::real(l[n * n - 1])));
    for (Int i = 0; i < n; ++i) {
      if (failed) fill_nan(l + i * n, i + 1);
      std::fill_n(l + i * n + i + 1, n - i - 1, T());
    }
  };
}

template <class T>
Routine lu_of(Int m, Int n) {
  using Getrf = void(Size m, Size n, T * a, Size lda, Int * ipiv, Int & info);
  return [=, getrf = find<T, Getrf>("getrf")](Data data) {
    std::vector<T> a = by_columns<T>(data[0], m, n);
    std::vector<Int> pivots(std::min(m, n));
    Int info = 0;
    getrf(m, n, a.data(), stride(m), pivots.data(), info);
    transpose(a.data(), n, m, as<T>(data[1]));
    for (size_t i = 0; i < pivots.size(); ++i) as<int32_t>(data[2])[i] = static_cast<int32_t>(pivots[i] - 1);
  };
}

template <class T>
Routine qr_of(Int m, Int n, Int q_columns, bool pivoting) {
  using Geqrf = void(Size m, Size n, T * a, Size lda, T * tau, T * work, Size lwork, Int & info);
  using Orgqr = void(Size m, Size n, Size k, T * a, Size lda, const T* tau, T* work, Size lwork, Int& info);
  using RealGeqp3 = void(Size m, Size n, T * a, Size lda, Int * jpvt, T * tau, T * work, Size lwork, Int & info);
  using ComplexGeqp3 =
      void(Size m, Size n, T * a, Size lda, Int * jpvt, T * tau, T * work, Size lwork, Real<T> * rwork, Int & info);
  const auto geqrf = find<T, Geqrf>("geqrf");
  const auto orgqr = find<T, Orgqr>(kIsComplex<T> ? "ungqr" : "orgqr");
  const auto geqp3 = find<T, std::conditional_t<kIsComplex<T>, ComplexGeqp3, RealGeqp3>>("geqp3");
  return [=](Data data) {
    const Int k = std::min(m, n);
    std::vector<T> a(m * std::max(n, q_columns)), tau(k);
    transpose(as<T>(data[0]), m, n, a.data());
    std::vector<Int> order(pivoting ? n : 0);
    std::vector<Real<T>> real_work(2 * order.size());
    const bool swaps = pivoting && k > 0 && all_finite(a);
    Int info = 0;
    with_workspace<T>([&](T* work, Int size) {
      if (!swaps) {
        if (k > 0) geqrf(m, n, a.data(), m, tau.data(), work, size, info);
      } else if constexpr (kIsComplex<T>) {
        geqp3(m, n, a.data(), m, order.data(), tau.data(), work, size, real_work.data(), info);
      } else {
        geqp3(m, n, a.data(), m, order.data(), tau.data(), work, size, info);
      }
    });
    for (Int i = 0; i < q_columns; ++i) {
      for (Int j = 0; j < n; ++j) as<T>(data[2])[i * n + j] = j >= i ? a[j * m + i] : T();
    }
    with_workspace<T>(
        [&](T* work, Int size) { orgqr(m, q_columns, k, a.data(), stride(m), tau.data(), work, size, info); });
    transpose(a.data(), q_columns, m, as<T>(data[1]));
    for (Int j = 0; pivoting && j < n; ++j) as<int32_t>(data[3])[j] = static_cast<int32_t>(swaps ? order[j] - 1 : j);
  };
}

template <class T>
Routine eigh_of(Int n, bool with_vectors) {
  using Syevd = void(Flag jobz, Flag uplo, Size n, T * a, Size lda, T * w, T * work, Size lwork, Int * iwork,
                     Size liwork, Int & info, size_t, size_t);
  using Heevd = void(Flag jobz, Flag uplo, Size n, T * a, Size lda, Real<T> * w, T * work, Size lwork, Real<T> * rwork,
                     Size lrwork, Int * iwork, Size liwork, Int & info, size_t, size_t);
  const auto evd = find<T, std::conditional_t<kIsComplex<T>, Heevd, Syevd>>(kIsComplex<T> ? "heevd" : "syevd");
  return [=](Data data) {
    if (n == 0) return;
    std::vector<T> a = by_columns<T>(data[0], n, n);
    for (Int j = 0; j < n; ++j) std::fill_n(&a[j * n], j, T());
    Real<T>* w = as<Real<T>>(data[1]);
    const Flag job = with_vectors ? "V" : "N";
    const Int integers = 3 + 5 * n, reals = with_vectors ? 1 + 5 * n + 2 * n * n : n;
    std::vector<Int> integer_work(integers);
    std::vector<Real<T>> real_work(kIsComplex<T> ? reals : 0);
    Int info = 1;
    if (all_finite(a)) {
      with_workspace<T>([&](T* work, Int size) {
        if constexpr (kIsComplex<T>) {
          evd(job, "L", n, a.data(), n, w, work, size, real_work.data(), reals, integer_work.data(), integers, info, 1,
              1);
        } else {
          evd(job, "L", n, a.data(), n, w, work, size, integer_work.data(), integers, info, 1, 1);
        }
      });
    }
    if (info != 0) {
      fill_nan(w, n);
      fill_nan(a.data(), n * n);
    }
    if (with_vectors) transpose(a.data(), n, n, as<T>(data[2]));
  };
}

template <class T>
Routine svd_of(Int m, Int n, bool with_vectors, bool full_matrices) {
  using RealGesdd = void(Flag jobz, Size m, Size n, T * a, Size lda, T * s, T * u, Size ldu, T * vt, Size ldvt,
                         T * work, Size lwork, Int * iwork, Int & info, size_t);
  using ComplexGesdd = void(Flag jobz, Size m, Size n, T * a, Size lda, Real<T> * s, T * u, Size ldu, T * vt, Size ldvt,
                            T * work, Size lwork, Real<T> * rwork, Int * iwork, Int & info, size_t);
  return [=, gesdd = find<T, std::conditional_t<kIsComplex<T>, ComplexGesdd, RealGesdd>>("gesdd")](Data data) {
    const Int k = std::min(m, n);
    const Int u_columns = !with_vectors   ? 0
                          : full_matrices ? m
                                          : k,
              vh_rows = !with_vectors   ? 0
                        : full_matrices ? n
                                        : k;
    std::vector<T> a = by_columns<T>(data[0], m, n), u(m * u_columns), vh(vh_rows * n);
    Real<T>* s = as<Real<T>>(data[1]);
    Int info = 0;
    if (k == 0) {
      for (Int i = 0; i < u_columns; ++i) u[i * m + i] = 1;
      for (Int i = 0; i < vh_rows; ++i) vh[i * n + i] = 1;
    } else if (all_finite(a)) {
      const Flag job = !with_vectors ? "N" : full_matrices ? "A" : "S";
      const Int reals = with_vectors ? k * std::max(5 * k + 7, 2 * (m + n) + 1) : 7 * k;
      std::vector<Int> integer_work(8 * k);
      std::vector<Real<T>> real_work(kIsComplex<T> ? reals : 0);
      with_workspace<T>([&](T* work, Int size) {
        if constexpr (kIsComplex<T>) {
          gesdd(job, m, n, a.data(), m, s, u.data(), m, vh.data(), stride(vh_rows), work, size, real_work.data(),
                integer_work.data(), info, 1);
        } else {
          gesdd(job, m, n, a.data(), m, s, u.data(), m, vh.data(), stride(vh_rows), work, size, integer_work.data(),
                info, 1);
        }
      });
    } else {
      info = 1;
    }
    if (info != 0) {
      fill_nan(s, k);
      fill_nan(u.data(), m * u_columns);
      fill_nan(vh.data(), vh_rows * n);
    }
    if (!with_vectors) return;
    transpose(u.data(), u_columns, m, as<T>(data[2]));
    transpose(vh.data(), n, vh_rows, as<T>(data[3]));
  };
}

// The real routine gives the vectors of two conjugate values as a column of real parts and one of imaginary parts.
template <class T>
void store_eigenvectors(const T* columns, const std::complex<Real<T>>* values, Int n, std::complex<Real<T>>* vectors) {
  if constexpr (kIsComplex<T>) {
    transpose(columns, n, n, vectors);
  } else {
    for (Int j = 0; j < n; ++j) {
      const bool is_pair = values[j].imag() != 0 && j + 1 < n;
      for (Int i = 0; i < n; ++i) {
        vectors[i * n + j] = {columns[j * n + i], is_pair ? columns[(j + 1) * n + i] : 0};
        if (is_pair) vectors[i * n + j + 1] = std::conj(vectors[i * n + j]);
      }
      if (is_pair) ++j;
    }
  }
}

template <class T>
Routine eig_of(Int n, Int sides) {
  using Complex = std::complex<Real<T>>;
  using RealGeev = void(Flag jobvl, Flag jobvr, Size n, T * a, Size lda, T * wr, T * wi, T * vl, Size ldvl, T * vr,
                        Size ldvr, T * work, Size lwork, Int & info, size_t, size_t);
  using ComplexGeev = void(Flag jobvl, Flag jobvr, Size n, T * a, Size lda, T * w, T * vl, Size ldvl, T * vr, Size ldvr,
                           T * work, Size lwork, Real<T> * rwork, Int & info, size_t, size_t);
  return [=, geev = find<T, std::conditional_t<kIsComplex<T>, ComplexGeev, RealGeev>>("geev")](Data data) {
    if (n == 0) return;
    std::vector<T> a = by_columns<T>(data[0], n, n), right(sides > 0 ? n * n : 1), left(sides > 1 ? n * n : 1);
    std::vector<Real<T>> reals(2 * n);
    Complex* w = as<Complex>(data[1]);
    const Flag right_job = sides > 0 ? "V" : "N", left_job = sides > 1 ? "V" : "N";
    Int info = 1;
    if (all_finite(a)) {
      with_workspace<T>([&](T* work, Int size) {
        if constexpr (kIsComplex<T>) {
          geev(left_job, right_job, n, a.data(), n, w, left.data(), n, right.data(), n, work, size, reals.data(), info,
               1, 1);
        } else {
          geev(left_job, right_job, n, a.data(), n, &reals[0], &reals[n], left.data(), n, right.data(), n, work, size,
               info, 1, 1);
          for (Int i = 0; i < n; ++i) w[i] = {reals[i], reals[n + i]};
        }
      });
    }
    for (Int side = 0; side < sides; ++side) {
      store_eigenvectors(side == 0 ? right.data() : left.data(), w, n, as<Complex>(data[2 + side]));
      if (info != 0) fill_nan(as<Complex>(data[2 + side]), n * n);
    }
    if (info != 0) fill_nan(w, n);
  };
}

// Overwrites the n-by-k matrix b with the solution.
template <class T>
auto substitution(Int n, Int k) {
  using Trsm = void(Flag side, Flag uplo, Flag transa, Flag diag, Size m, Size n, const T& alpha, const T* a, Size lda,
                    T* b, Size ldb, size_t, size_t, size_t, size_t);
  // Read by columns, both matrices are transposed, which changes the side and the triangle.
  return [=, trsm = find<T, Trsm>("trsm")](const T* a, Triangle triangle, T* b) {
    trsm("R", triangle.lower ? "U" : "L", triangle.transposed ? "T" : "N", triangle.unit_diagonal ? "U" : "N", k, n,
         T(1), a, stride(n), b, stride(k), 1, 1, 1, 1);
  };
}

template <class T>
Routine triangular_solve_of(Int n, Int k, Triangle triangle) {
  return [=, substitute = substitution<T>(n, k)](Data data) {
    std::copy_n(as<T>(data[1]), n * k, as<T>(data[2]));
    substitute(as<T>(data[0]), triangle, as<T>(data[2]));
  };
}

template <class T>
Routine lu_solve_of(Int n, Int k, bool transposed) {
  return [=, substitute = substitution<T>(n, k)](Data data) {
    T* x = as<T>(data[4]);
    const auto swap_row = [&](Int row) {
      const Int other = std::clamp<Int>(as<int32_t>(data[2])[row], 0, n - 1);
      if (other != row) std::swap_ranges(x + row * k, x + (row + 1) * k, x + other * k);
    };
    const Triangle l{true, transposed, true}, u{false, transposed, false};
    std::copy_n(as<T>(data[3]), n * k, x);
    for (Int row = 0; !transposed && row < n; ++row) swap_row(row);
    substitute(as<T>(data[1]), transposed ? u : l, x);
    substitute(as<T>(data[1]), transposed ? l : u, x);
    for (Int row = n - 1; transposed && row >= 0; --row) swap_row(row);
  };
}

template <class T>
Routine tridiagonal_solve_of(Int n, Int k) {
  using Gtsv = void(Size n, Size nrhs, T * dl, T * d, T * du, T * b, Size ldb, Int & info);
  return [=, gtsv = find<T, Gtsv>("gtsv")](Data data) {
    if (n == 0 || k == 0) return;
    std::vector<T> bands = by_columns<T>(data[0], 1, 3 * n), x = by_columns<T>(data[1], n, k);
    Int info = 0;
    gtsv(n, k, &bands[1], &bands[n], &bands[2 * n], x.data(), n, info);
    if (info != 0) fill_nan(x.data(), n * k);
    transpose(x.data(), k, n, as<T>(data[2]));
  };
}

}  // namespace

Routine cholesky(Matrix a) {
  return with_type(a.dtype, [&]<class T>(T) { return cholesky_of<T>(a.rows); });
}

Routine lu(Matrix a) {
  return with_type(a.dtype, [&]<class T>(T) { return lu_of<T>(a.rows, a.columns); });
}

Routine qr(Matrix a, int64_t q_columns, bool pivoting) {
  return with_type(a.dtype, [&]<class T>(T) { return qr_of<T>(a.rows, a.columns, q_columns, pivoting); });
}

Routine eigh(Matrix a, bool with_vectors) {
  return with_type(a.dtype, [&]<class T>(T) { return eigh_of<T>(a.rows, with_vectors); });
}

Routine svd(Matrix a, bool with_vectors, bool full_matrices) {
  return with_type(a.dtype, [&]<class T>(T) { return svd_of<T>(a.rows, a.columns, with_vectors, full_matrices); });
}

Routine eig(Matrix a, int64_t sides) {
  return with_type(a.dtype, [&]<class T>(T) { return eig_of<T>(a.rows, sides); });
}

Routine triangular_solve(Matrix b, Triangle triangle) {
  return with_type(b.dtype, [&]<class T>(T) { return triangular_solve_of<T>(b.rows, b.columns, triangle); });
}

Routine lu_solve(Matrix b, bool transposed) {
  return with_type(b.dtype, [&]<class T>(T) { return lu_solve_of<T>(b.rows, b.columns, transposed); });
}

Routine tridiagonal_solve(Matrix b) {
  return with_type(b.dtype, [&]<class T>(T) { return tridiagonal_solve_of<T>(b.rows, b.columns); });
}

}  // namespace lisse::lapack
