// Special functions, as in scipy.special. They act elementwise on real numbers, broadcast their operands, turn integers
// into floats, and can be differentiated to any order. Outside its domain a function gives NaN.
#pragma once

#include "lisse/array.h"

namespace lisse::scipy::special {

// The error function and the normal distribution.
Array erf(const ArrayLike& x);
Array erfc(const ArrayLike& x);   // 1 - erf(x)
Array erfcx(const ArrayLike& x);  // exp(x * x) * erfc(x)
Array erfinv(const ArrayLike& x);
Array ndtr(const ArrayLike& x);  // the distribution function
Array log_ndtr(const ArrayLike& x);
Array ndtri(const ArrayLike& p);  // the inverse of ndtr

// The gamma function and its relatives.
Array gamma(const ArrayLike& x);
Array gammaln(const ArrayLike& x);  // log |gamma(x)|
Array gammasgn(const ArrayLike& x);
Array digamma(const ArrayLike& x);                        // the derivative of gammaln
Array polygamma(const ArrayLike& n, const ArrayLike& x);  // derivative number n, an integer, of digamma
Array multigammaln(const ArrayLike& a, int64_t d);        // the logarithm of the gamma function of dimension d
Array factorial(const ArrayLike& n);                      // 0 for a negative n
Array poch(const ArrayLike& z, const ArrayLike& m);       // gamma(z + m) / gamma(z)
// The number of ways to pick k of n things.
Array comb(const ArrayLike& n, const ArrayLike& k, bool repetition = false);
Array beta(const ArrayLike& a, const ArrayLike& b);
Array betaln(const ArrayLike& a, const ArrayLike& b);  // log |beta(a, b)|
// The sum of (q + k)^-x over k = 0, 1, ..., for x > 1. A negative q needs a whole x.
Array zeta(const ArrayLike& x, const ArrayLike& q = {1, nullptr});

// The distribution functions of the gamma and beta distributions. Small results keep their relative accuracy, except
// that a parameter below 0.1 costs the tail away from its pole about as many digits as it has leading zeros.
Array gammainc(const ArrayLike& a, const ArrayLike& x);
Array gammaincc(const ArrayLike& a, const ArrayLike& x);  // 1 - gammainc(a, x)
Array betainc(const ArrayLike& a, const ArrayLike& b, const ArrayLike& x);
Array betaincc(const ArrayLike& a, const ArrayLike& b, const ArrayLike& x);  // 1 - betainc(a, b, x)
// The integral of exp(-t) / t from x up.
Array exp1(const ArrayLike& x);

// Modified Bessel functions of the first kind, and the same times exp(-|x|).
Array i0(const ArrayLike& x);
Array i1(const ArrayLike& x);
Array i0e(const ArrayLike& x);
Array i1e(const ArrayLike& x);

// Logarithms of probabilities. softmax and logsumexp are in lisse/nn.h.
Array expit(const ArrayLike& x);  // 1 / (1 + exp(-x))
Array log_expit(const ArrayLike& x);
Array logit(const ArrayLike& x);  // the inverse of expit
// x * log(y) and x * log1p(y), but 0 where x is 0.
Array xlogy(const ArrayLike& x, const ArrayLike& y);
Array xlog1py(const ArrayLike& x, const ArrayLike& y);
Array entr(const ArrayLike& x);                          // -x * log(x), or -inf for a negative x
Array rel_entr(const ArrayLike& p, const ArrayLike& q);  // p * log(p / q), or inf for negative operands
Array kl_div(const ArrayLike& p, const ArrayLike& q);    // rel_entr(p, q) - p + q
// (x^lmbda - 1) / lmbda, which is log(x) at lmbda = 0; and the same of 1 + x.
Array boxcox(const ArrayLike& x, const ArrayLike& lmbda);
Array boxcox1p(const ArrayLike& x, const ArrayLike& lmbda);

}  // namespace lisse::scipy::special
