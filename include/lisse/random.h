// Random numbers from explicit keys. The same key gives the same numbers on any device, and they are JAX's.
//
// A key is typed (a 0-d array of DType::key) or raw (uint32[2]). Every function takes both kinds, and those that
// return keys return the kind they were given. Each takes one key: use vmap for a batch.
#pragma once

#include <array>
#include <initializer_list>
#include <optional>

#include "lisse/numpy/arguments.h"

namespace lisse::random {

// Keys.

// The typed key for an integer seed. As in JAX, only the low 32 bits of a bare number count unless
// config::enable_x64() is set; all the bits of a 64-bit array always do.
Array key(const ArrayLike& seed);
// The raw key for an integer seed.
Array PRNGKey(const ArrayLike& seed);  // NOLINT(readability-identifier-naming): JAX's name
// The words of any number of keys, as uint32[..., 2], and back.
Array key_data(const ArrayLike& keys);
Array wrap_key_data(const ArrayLike& data);
// The same keys, which a watch for reuse takes to be new ones.
Array clone(const ArrayLike& keys);

// New, independent keys.
Array split(const ArrayLike& key, Dim num = 2);
Array split(const ArrayLike& key, const Shape& shape);
inline Array split(const ArrayLike& key, std::initializer_list<Dim> shape) { return split(key, Shape(shape)); }
// Key number `data` of any split of `key` along one axis: a new key for each 32-bit integer.
Array fold_in(const ArrayLike& key, const ArrayLike& data);
// The keys of split(key, N) one by one: `auto [first, second] = random::split<2>(key);`
template <size_t N>
std::array<Array, N> split(const ArrayLike& key) {
  std::array<Array, N> keys;
  for (size_t i = 0; i < N; ++i) keys[i] = fold_in(key, {i, nullptr});
  return keys;
}

// Samplers. Without a dtype they give the default float or integer.

// The shape of a sample, to which the parameters must broadcast. If left out, it is their common shape.
class SampleShape : public std::optional<Shape> {
 public:
  SampleShape() = default;
  SampleShape(std::optional<Shape> shape) : std::optional<Shape>(std::move(shape)) {}
  SampleShape(const Shape& shape) : std::optional<Shape>(shape) {}
  SampleShape(std::initializer_list<Dim> sizes) : std::optional<Shape>(Shape(sizes)) {}
};

// Floats carry few random bits, which cuts off the far tail of a distribution. kHigh draws twice to extend it, and
// kHighest extends both tails of a float32 Gumbel number.
enum class Mode : uint8_t { kLow, kHigh, kHighest };

// Unsigned integers with every bit random.
Array bits(const ArrayLike& key, const Shape& shape = {}, OptionalDType dtype = {});
// In [minval, maxval), as is randint.
Array uniform(const ArrayLike& key, const Shape& shape = {}, OptionalDType dtype = {},
              const ArrayLike& minval = {0.0, nullptr}, const ArrayLike& maxval = {1.0, nullptr});
Array randint(const ArrayLike& key, const Shape& shape, const ArrayLike& minval, const ArrayLike& maxval,
              OptionalDType dtype = {});
// True with probability p.
Array bernoulli(const ArrayLike& key, const ArrayLike& p = {0.5, nullptr}, const SampleShape& shape = {},
                Mode mode = Mode::kLow);
// -1 or 1.
Array rademacher(const ArrayLike& key, const Shape& shape = {}, OptionalDType dtype = {});
// The number of trials up to and including the first success.
Array geometric(const ArrayLike& key, const ArrayLike& p, const SampleShape& shape = {}, OptionalDType dtype = {});

// x shuffled along `axis`; an integer n stands for 0 to n - 1. If `independent`, each line has its own order.
Array permutation(const ArrayLike& key, const ArrayLike& x, int64_t axis = 0, bool independent = false);
// Entries of `a` along `axis`, with weights `p`; an integer n stands for 0 to n - 1.
Array choice(const ArrayLike& key, const ArrayLike& a, const Shape& shape = {}, bool replace = true,
             const ArrayLike& p = none, int64_t axis = 0, Mode mode = Mode::kLow);
// Positions along `axis`, with probabilities softmax(logits).
Array categorical(const ArrayLike& key, const ArrayLike& logits, int64_t axis = -1, const SampleShape& shape = {},
                  bool replace = true, Mode mode = Mode::kLow);

// Standard distributions. `normal` takes complex dtypes too.
Array normal(const ArrayLike& key, const Shape& shape = {}, OptionalDType dtype = {});
Array exponential(const ArrayLike& key, const Shape& shape = {}, OptionalDType dtype = {});
Array laplace(const ArrayLike& key, const Shape& shape = {}, OptionalDType dtype = {});
Array logistic(const ArrayLike& key, const Shape& shape = {}, OptionalDType dtype = {});
Array cauchy(const ArrayLike& key, const Shape& shape = {}, OptionalDType dtype = {});
Array maxwell(const ArrayLike& key, const Shape& shape = {}, OptionalDType dtype = {});
Array gumbel(const ArrayLike& key, const Shape& shape = {}, OptionalDType dtype = {}, Mode mode = Mode::kLow);

// Matrices of n rows and m columns, by default n, whose rows or columns are orthonormal. They are uniform among all
// such.
Array orthogonal(const ArrayLike& key, int64_t n, const Shape& shape = {}, OptionalDType dtype = {},
                 std::optional<int64_t> m = {});

// Counts, drawn by rejection: they have JAX's distributions, but not its numbers.

// -1 for a mean that is negative or NaN.
Array poisson(const ArrayLike& key, const ArrayLike& lam, const SampleShape& shape = {}, OptionalDType dtype = {});
// Successes in n trials, as floats. NaN for parameters out of range.
Array binomial(const ArrayLike& key, const ArrayLike& n, const ArrayLike& p, const SampleShape& shape = {},
               OptionalDType dtype = {});
// How n trials fall into the categories along the last axis of p, as floats by default. `shape` includes that axis.
Array multinomial(const ArrayLike& key, const ArrayLike& n, const ArrayLike& p, const SampleShape& shape = {},
                  OptionalDType dtype = {});

// The gamma distribution and its relatives, also drawn by rejection. They can be differentiated by their parameters.

Array gamma(const ArrayLike& key, const ArrayLike& a, const SampleShape& shape = {}, OptionalDType dtype = {});
// The logarithm of `gamma`, which doesn't underflow for a small `a`.
Array loggamma(const ArrayLike& key, const ArrayLike& a, const SampleShape& shape = {}, OptionalDType dtype = {});
Array beta(const ArrayLike& key, const ArrayLike& a, const ArrayLike& b, const SampleShape& shape = {},
           OptionalDType dtype = {});
// Shares that add up to 1 along the last axis of alpha. `shape` leaves that axis out.
Array dirichlet(const ArrayLike& key, const ArrayLike& alpha, const SampleShape& shape = {}, OptionalDType dtype = {});
Array chisquare(const ArrayLike& key, const ArrayLike& df, const SampleShape& shape = {}, OptionalDType dtype = {});
Array t(const ArrayLike& key, const ArrayLike& df, const SampleShape& shape = {}, OptionalDType dtype = {});
Array f(const ArrayLike& key, const ArrayLike& dfnum, const ArrayLike& dfden, const SampleShape& shape = {},
        OptionalDType dtype = {});
// With a density proportional to exp(-|x|^p).
Array generalized_normal(const ArrayLike& key, const ArrayLike& p, const Shape& shape = {}, OptionalDType dtype = {});
// Points spread evenly over the unit ball of the p-norm. Their d coordinates follow `shape`.
Array ball(const ArrayLike& key, Dim d, const ArrayLike& p = {2, nullptr}, const Shape& shape = {},
           OptionalDType dtype = {});

// Other distributions with parameters, by which they can be differentiated.

// The standard normal, restricted to the open interval (lower, upper).
Array truncated_normal(const ArrayLike& key, const ArrayLike& lower, const ArrayLike& upper,
                       const SampleShape& shape = {}, OptionalDType dtype = {});
// Vectors, along a last axis after `shape`. Only kSvd and kEigh take a covariance that is singular.
enum class Factorisation : uint8_t { kCholesky, kSvd, kEigh };
Array multivariate_normal(const ArrayLike& key, const ArrayLike& mean, const ArrayLike& cov,
                          const SampleShape& shape = {}, OptionalDType dtype = {},
                          Factorisation method = Factorisation::kCholesky);
Array lognormal(const ArrayLike& key, const ArrayLike& sigma = {1.0, nullptr}, const SampleShape& shape = {},
                OptionalDType dtype = {});
Array pareto(const ArrayLike& key, const ArrayLike& b, const SampleShape& shape = {}, OptionalDType dtype = {});
Array rayleigh(const ArrayLike& key, const ArrayLike& scale, const SampleShape& shape = {}, OptionalDType dtype = {});
Array wald(const ArrayLike& key, const ArrayLike& mean, const SampleShape& shape = {}, OptionalDType dtype = {});
Array triangular(const ArrayLike& key, const ArrayLike& left, const ArrayLike& mode, const ArrayLike& right,
                 const SampleShape& shape = {}, OptionalDType dtype = {});
// The result has `shape` broadcast with the parameters' shapes.
Array weibull_min(const ArrayLike& key, const ArrayLike& scale, const ArrayLike& concentration, const Shape& shape = {},
                  OptionalDType dtype = {});
// The result has `shape` followed by the parameters' common shape.
Array double_sided_maxwell(const ArrayLike& key, const ArrayLike& loc, const ArrayLike& scale, const Shape& shape = {},
                           OptionalDType dtype = {});

}  // namespace lisse::random
