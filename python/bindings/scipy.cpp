// lisse.scipy.special and lisse.scipy.stats, and the special functions under the names that lisse.lax has for them.
#include "bind.h"
#include "lisse/scipy/special.h"
#include "lisse/scipy/stats.h"

namespace lisse::python {
namespace {

namespace special = scipy::special;
namespace stats = scipy::stats;
using In = const ArrayLike&;

constexpr const char* kOfX = "(x: ArrayLike) -> Array";
constexpr const char* kOfAX = "(a: ArrayLike, x: ArrayLike) -> Array";
constexpr const char* kOfABX = "(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> Array";

void bind_gamma_family(Scope& m) {
  constexpr const char* kOfAB = "(a: ArrayLike, b: ArrayLike) -> Array";
  m.def("gamma", kOfX, "The gamma function.", special::gamma);
  m.def("gammaln", kOfX, "log(abs(gamma(x))).", special::gammaln);
  m.def("gammasgn", kOfX, "The sign of gamma(x).", special::gammasgn);
  m.def("digamma", kOfX, "The derivative of gammaln.", special::digamma);
  m.def("polygamma", "(n: ArrayLike, x: ArrayLike) -> Array", "Derivative number n of digamma.", special::polygamma);
  m.def("multigammaln", "(a: ArrayLike, d: int) -> Array", "The logarithm of the gamma function of dimension d.",
        special::multigammaln);
  m.def("factorial", "(n: ArrayLike, exact: bool = False) -> Array", "gamma(n + 1), or 0 for a negative n.",
        [](In n, bool exact) {
          if (exact) throw ValueError("factorial gives floats, so it can't be exact", {.hint = "use math.factorial"});
          return special::factorial(n);
        });
  m.def("poch", "(z: ArrayLike, m: ArrayLike) -> Array", "gamma(z + m) / gamma(z).", special::poch);
  m.def("comb", "(N: ArrayLike, k: ArrayLike, *, repetition: bool = False) -> Array",
        "The number of ways to pick k of N things.", special::comb);
  m.def("beta", kOfAB, "gamma(a) * gamma(b) / gamma(a + b).", special::beta);
  m.def("betaln", kOfAB, "log(abs(beta(a, b))).", special::betaln);
  m.def("zeta", "(x: ArrayLike, q: ArrayLike | None = None) -> Array",
        "The sum of (q + k)**-x over k = 0, 1, ..., for x > 1. q is 1 if left out.",
        [](In x, const std::optional<ArrayLike>& q) { return special::zeta(x, q.value_or(1)); });
  m.def("gammainc", kOfAX, "The distribution function of the gamma distribution.", special::gammainc);
  m.def("gammaincc", kOfAX, "1 - gammainc(a, x), accurate in the tail.", special::gammaincc);
  m.def("betainc", kOfABX, "The distribution function of the beta distribution.", special::betainc);
  m.def("betaincc", kOfABX, "1 - betainc(a, b, x), accurate in the tail.", special::betaincc);
  m.def("exp1", kOfX, "The integral of exp(-t) / t from x up.", special::exp1);
}

void bind_special(Scope& m) {
  bind_gamma_family(m);
  m.def("erf", kOfX, "The error function.", special::erf);
  m.def("erfc", kOfX, "1 - erf(x), accurate in the tail.", special::erfc);
  m.def("erfcx", kOfX, "exp(x**2) * erfc(x).", special::erfcx);
  m.def("erfinv", kOfX, "The inverse of erf.", special::erfinv);
  m.def("ndtr", kOfX, "The distribution function of the standard normal.", special::ndtr);
  m.def("log_ndtr", "(x: ArrayLike, series_order: int = 3) -> Array",
        "log(ndtr(x)). The series for the lower tail is always long enough, so series_order has no effect.",
        [](In x, Ignored) { return special::log_ndtr(x); });
  m.def("ndtri", "(p: ArrayLike) -> Array", "The inverse of ndtr.", special::ndtri);
  m.def("i0", kOfX, "The modified Bessel function of order 0.", special::i0);
  m.def("i1", kOfX, "The modified Bessel function of order 1.", special::i1);
  m.def("i0e", kOfX, "exp(-abs(x)) * i0(x).", special::i0e);
  m.def("i1e", kOfX, "exp(-abs(x)) * i1(x).", special::i1e);
  m.def("expit", kOfX, "1 / (1 + exp(-x)).", special::expit);
  m.def("log_expit", kOfX, "log(expit(x)), accurate in both tails.", special::log_expit);
  m.def("logit", kOfX, "The inverse of expit.", special::logit);
  m.def("entr", kOfX, "-x * log(x), or -inf for a negative x.", special::entr);
  constexpr const char* kOfXY = "(x: ArrayLike, y: ArrayLike) -> Array";
  m.def("xlogy", kOfXY, "x * log(y), but 0 where x is 0.", special::xlogy);
  m.def("xlog1py", kOfXY, "x * log1p(y), but 0 where x is 0.", special::xlog1py);
  constexpr const char* kOfPQ = "(p: ArrayLike, q: ArrayLike) -> Array";
  m.def("rel_entr", kOfPQ, "p * log(p / q), or inf for negative operands.", special::rel_entr);
  m.def("kl_div", kOfPQ, "rel_entr(p, q) - p + q.", special::kl_div);
  constexpr const char* kOfPower = "(x: ArrayLike, lmbda: ArrayLike) -> Array";
  m.def("boxcox", kOfPower, "(x**lmbda - 1) / lmbda, which is log(x) at lmbda = 0.", special::boxcox);
  m.def("boxcox1p", kOfPower, "boxcox(1 + x, lmbda), accurate near 0.", special::boxcox1p);
}

void bind_lax_names(Scope& m) {
  m.def("lgamma", kOfX, "log(abs(gamma(x))).", special::gammaln);
  m.def("digamma", kOfX, "The derivative of lgamma.", special::digamma);
  m.def("polygamma", "(m: ArrayLike, x: ArrayLike) -> Array", "Derivative number m of digamma.", special::polygamma);
  m.def("zeta", "(x: ArrayLike, q: ArrayLike) -> Array", "The Hurwitz zeta function.", special::zeta);
  m.def("igamma", kOfAX, "The distribution function of the gamma distribution.", special::gammainc);
  m.def("igammac", kOfAX, "1 - igamma(a, x), accurate in the tail.", special::gammaincc);
  m.def("betainc", kOfABX, "The distribution function of the beta distribution.", special::betainc);
  m.def("bessel_i0e", kOfX, "exp(-abs(x)) times the modified Bessel function of order 0.", special::i0e);
  m.def("bessel_i1e", kOfX, "exp(-abs(x)) times the modified Bessel function of order 1.", special::i1e);
}

// A method of a distribution, as a plain function.
template <const auto& Distribution, auto Method>
struct Bound;
template <const auto& Distribution, class Class, class... Arguments, Array (Class::*Method)(Arguments...) const>
struct Bound<Distribution, Method> {
  static Array call(Arguments... arguments) { return (Distribution.*Method)(arguments...); }
};
#define LISSE_METHOD(name) Bound<Distribution, &std::remove_cvref_t<decltype(Distribution)>::name>::call

template <const auto& Distribution>
void bind_density(Scope& m, const char* signature) {
  m.def("pdf", signature, "The density.", LISSE_METHOD(pdf));
  m.def("logpdf", signature, "The logarithm of the density.", LISSE_METHOD(logpdf));
}

template <const auto& Distribution>
void bind_continuous_distribution(Scope& m, const char* of_x, const char* of_probability) {
  bind_density<Distribution>(m, of_x);
  m.def("cdf", of_x, "The probability up to x.", LISSE_METHOD(cdf));
  m.def("logcdf", of_x, "The logarithm of cdf.", LISSE_METHOD(logcdf));
  m.def("sf", of_x, "The probability above x.", LISSE_METHOD(sf));
  m.def("logsf", of_x, "The logarithm of sf.", LISSE_METHOD(logsf));
  if constexpr (requires { &std::remove_cvref_t<decltype(Distribution)>::ppf; }) {
    m.def("ppf", of_probability, "The inverse of cdf.", LISSE_METHOD(ppf));
    m.def("isf", of_probability, "The inverse of sf.", LISSE_METHOD(isf));
  }
}

template <const auto& Distribution>
void bind_mass(Scope& m, const char* signature) {
  m.def("pmf", signature, "The probability of a value.", LISSE_METHOD(pmf));
  m.def("logpmf", signature, "The logarithm of pmf.", LISSE_METHOD(logpmf));
}

template <const auto& Distribution>
void bind_discrete_distribution(Scope& m, const char* signature) {
  bind_mass<Distribution>(m, signature);
  m.def("cdf", signature, "The probability up to and including k.", LISSE_METHOD(cdf));
  m.def("sf", signature, "The probability above k.", LISSE_METHOD(sf));
}

// Each distribution is a module, since `import lisse.scipy.stats.norm` must work.
#define LISSE_LOCATED(first, parameters) \
  "(" first ": ArrayLike, " parameters "loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array"
#define LISSE_CONTINUOUS(name, parameters)                                                                        \
  Registration("stats_" #name, [](Scope& m) {                                                                     \
    bind_continuous_distribution<stats::name>(m, LISSE_LOCATED("x", parameters), LISSE_LOCATED("q", parameters)); \
  })
#define LISSE_DISCRETE(name, parameters)                                                                     \
  Registration("stats_" #name, [](Scope& m) {                                                                \
    bind_discrete_distribution<stats::name>(m, "(k: ArrayLike, " parameters "loc: ArrayLike = 0) -> Array"); \
  })

const Registration registrations[] = {
    Registration("special", bind_special),
    Registration("lax", bind_lax_names),
    LISSE_CONTINUOUS(norm, ""),
    LISSE_CONTINUOUS(laplace, ""),
    LISSE_CONTINUOUS(logistic, ""),
    LISSE_CONTINUOUS(cauchy, ""),
    LISSE_CONTINUOUS(uniform, ""),
    LISSE_CONTINUOUS(expon, ""),
    LISSE_CONTINUOUS(gumbel_l, ""),
    LISSE_CONTINUOUS(gumbel_r, ""),
    LISSE_CONTINUOUS(pareto, "b: ArrayLike, "),
    LISSE_CONTINUOUS(gamma, "a: ArrayLike, "),
    LISSE_CONTINUOUS(chi2, "df: ArrayLike, "),
    LISSE_CONTINUOUS(t, "df: ArrayLike, "),
    LISSE_CONTINUOUS(gennorm, "beta: ArrayLike, "),
    LISSE_CONTINUOUS(beta, "a: ArrayLike, b: ArrayLike, "),
    LISSE_CONTINUOUS(truncnorm, "a: ArrayLike, b: ArrayLike, "),
    LISSE_DISCRETE(bernoulli, "p: ArrayLike, "),
    LISSE_DISCRETE(geom, "p: ArrayLike, "),
    LISSE_DISCRETE(poisson, "mu: ArrayLike, "),
    LISSE_DISCRETE(binom, "n: ArrayLike, p: ArrayLike, "),
    LISSE_DISCRETE(nbinom, "n: ArrayLike, p: ArrayLike, "),
    Registration("stats_dirichlet",
                 [](Scope& m) { bind_density<stats::dirichlet>(m, "(x: ArrayLike, alpha: ArrayLike) -> Array"); }),
    Registration("stats_multivariate_normal",
                 [](Scope& m) {
                   bind_density<stats::multivariate_normal>(m,
                                                            "(x: ArrayLike, mean: ArrayLike, cov: ArrayLike) -> Array");
                 }),
    Registration(
        "stats_multinomial",
        [](Scope& m) { bind_mass<stats::multinomial>(m, "(x: ArrayLike, n: ArrayLike, p: ArrayLike) -> Array"); }),
};

}  // namespace
}  // namespace lisse::python
