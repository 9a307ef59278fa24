#include "lisse/linalg.h"

#include <gtest/gtest.h>

#include "lisse/fft.h"
#include "lisse/flat.h"
#include "lisse/numpy.h"
#include "lisse/scipy/linalg.h"
#include "lisse/scipy/sparse.h"

namespace lisse {
namespace {

bool is_near(const Array& got, const Array& wanted) {
  return got.shape() == wanted.shape() && allclose(got, wanted, {.atol = 1e-5}).item<bool>();
}

TEST(Linalg, FactorisesAndSolves) {
  const Array a = array({{4.0, 2.0}, {2.0, 10.0}}), b = array({8.0, 22.0});
  EXPECT_TRUE(is_near(linalg::cholesky(a), array({{2.0, 0.0}, {1.0, 3.0}})));
  EXPECT_TRUE(is_near(linalg::solve(a, b), array({1.0, 2.0})));
  EXPECT_TRUE(is_near(scipy::linalg::cho_solve(scipy::linalg::cho_factor(a), b), array({1.0, 2.0})));
  const auto [values, vectors] = linalg::eigh(a);
  EXPECT_TRUE(is_near(matmul(a, vectors), vectors * values));
}

TEST(Linalg, TheGradientOfTheLogDeterminantIsTheInverseTransposed) {
  const auto log_det = [](const Arrays& in) { return Arrays{linalg::slogdet(in[0]).second}; };
  const Array gradient = flat::value_and_grad(log_det, {array({{1.0, 2.0}, {3.0, 4.0}})}).gradients[0];
  EXPECT_TRUE(is_near(gradient, array({{-2.0, 1.5}, {1.0, -0.5}})));
}

TEST(Linalg, SolvesByConjugateGradients) {
  const Array a = array({{4.0, 2.0}, {2.0, 10.0}});
  const auto product = [&](const Arrays& x) { return Arrays{matmul(a, x[0])}; };
  EXPECT_TRUE(is_near(scipy::sparse::linalg::cg(product, {array({8.0, 22.0})})[0], array({1.0, 2.0})));
}

TEST(Fft, MultipliesPolynomials) {
  const Array product = fft::irfft(fft::rfft(array({1.0, 2.0}), 5) * fft::rfft(array({3.0, 0.0, 1.0}), 5), 5);
  EXPECT_TRUE(is_near(product, array({3.0, 6.0, 1.0, 2.0, 0.0})));
}

}  // namespace
}  // namespace lisse
