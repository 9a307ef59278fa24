// lisse.random
#include "lisse/random.h"

#include "base/format.h"
#include "numpy_arguments.h"

namespace lisse::python {

template <>
struct Caster<random::SampleShape> {
  static random::SampleShape load(nb::handle object) { return Caster<std::optional<Shape>>::load(object); }
};

template <>
struct Caster<random::Mode> {
  static random::Mode load(nb::handle object) {
    if (object.is_none()) return random::Mode::kLow;
    return static_cast<random::Mode>(choice_among(object, "mode", {"low", "high", "highest"}));
  }
};

namespace {

constexpr const char* kGenerator = "threefry2x32";

// A generator is named by its own name, or by the dtype of its keys.
void require_threefry(nb::handle generator) {
  if (generator.is_none()) return;
  if (nb::isinstance<nb::str>(generator) ? to_text(generator) == kGenerator : to_dtype(generator) == DType::key) return;
  throw ValueError(fmt::format("the only random generator is '{}', but got {}", kGenerator, repr_of(generator)));
}

template <Array (*Make)(const ArrayLike&)>
Array with_generator(const ArrayLike& source, nb::handle impl, nb::handle dtype) {
  require_threefry(impl);
  require_threefry(dtype);
  return Make(source);
}

void bind_keys(Scope& m) {
  constexpr const char* kSeeded = "(seed: ArrayLike, *, impl: Any = None, dtype: Any = None) -> Array";
  m.def("key", kSeeded,
        "The typed key for an integer seed. Only the low 32 bits of a Python int count, unless 64-bit defaults are on.",
        with_generator<random::key>);
  m.def("PRNGKey", kSeeded, "The raw key, a pair of uint32, for an integer seed.", with_generator<random::PRNGKey>);
  m.def("key_data", "(keys: ArrayLike) -> Array", "The words of keys, as uint32[..., 2].", random::key_data);
  m.def("wrap_key_data", "(key_bits_array: ArrayLike, *, impl: Any = None, dtype: Any = None) -> Array",
        "Typed keys from their words.", with_generator<random::wrap_key_data>);
  m.def("key_impl", "(keys: ArrayLike) -> str", "The name of the keys' generator.", [](const ArrayLike& keys) {
    random::key_data(keys);  // throws unless they are keys
    return std::string(kGenerator);
  });
  m.def("key_dtype", "(impl_spec: Any = None) -> DType", "The dtype of typed keys.", [](nb::handle impl) {
    require_threefry(impl);
    return DType::key;
  });
  m.def("clone", "(key: ArrayLike) -> Array", "A copy of keys, which gives the same numbers.", random::clone);
  m.def("split", "(key: ArrayLike, num: Shape = 2) -> Array", "New, independent keys: `num` is a count or a shape.",
        static_cast<Array (*)(const ArrayLike&, const Shape&)>(random::split));
  m.def("fold_in", "(key: ArrayLike, data: ArrayLike) -> Array", "A new key for each 32-bit integer.", random::fold_in);
}

// The signature of a sampler whose parameters come between the key and the shape.
#define LISSE_SAMPLER(parameters) \
  "(key: ArrayLike, " parameters ", shape: Shape | None = None, dtype: DTypeLike | None = None) -> Array"

constexpr const char* kStandard = "(key: ArrayLike, shape: Shape = (), dtype: DTypeLike | None = None) -> Array";

void bind_discrete(Scope& m) {
  m.def("bits", kStandard, "Unsigned integers with every bit random.", random::bits);
  m.def("rademacher", kStandard, "-1 or 1, with equal chances.", random::rademacher);
  m.def("randint",
        "(key: ArrayLike, shape: Shape, minval: ArrayLike, maxval: ArrayLike, dtype: DTypeLike | None = None) -> Array",
        "Integers in [minval, maxval). An empty range gives minval.", random::randint);
  m.def("bernoulli", "(key: ArrayLike, p: ArrayLike = 0.5, shape: Shape | None = None, mode: str = 'low') -> Array",
        "True with probability p. mode='high' draws twice, which matters for p below about 1e-6.", random::bernoulli);
  m.def("geometric", LISSE_SAMPLER("p: ArrayLike"), "The number of trials up to and including the first success.",
        random::geometric);
  m.def("permutation", "(key: ArrayLike, x: ArrayLike, axis: int = 0, independent: bool = False) -> Array",
        "x shuffled along an axis; an integer n stands for arange(n). If independent, each line has its own order.",
        random::permutation);
  m.def("choice",
        "(key: ArrayLike, a: ArrayLike, shape: Shape = (), replace: bool = True, p: ArrayLike | None = None, "
        "axis: int = 0, mode: str | None = None) -> Array",
        "Entries of `a` along an axis, with weights p; an integer n stands for arange(n).",
        [](const ArrayLike& key, const ArrayLike& a, const Shape& shape, bool replace, const ArrayOrNone& p,
           int64_t axis, random::Mode mode) { return random::choice(key, a, shape, replace, p, axis, mode); });
  m.def("categorical",
        "(key: ArrayLike, logits: ArrayLike, axis: int = -1, shape: Shape | None = None, replace: bool = True, "
        "mode: str | None = None) -> Array",
        "Positions along an axis, with probabilities softmax(logits).", random::categorical);
}

void bind_by_rejection(Scope& m) {
  m.def("poisson", LISSE_SAMPLER("lam: ArrayLike"), "Counts of mean lam, or -1 if that is negative or NaN.",
        random::poisson);
  m.def("binomial", LISSE_SAMPLER("n: ArrayLike, p: ArrayLike"), "Successes in n trials, as floats.", random::binomial);
  m.def("multinomial",
        "(key: ArrayLike, n: ArrayLike, p: ArrayLike, *, shape: Shape | None = None, dtype: DTypeLike | None = None, "
        "unroll: int | bool = 1) -> Array",
        "How n trials fall into the categories along the last axis of p. `shape` includes that axis.",
        [](const ArrayLike& key, const ArrayLike& n, const ArrayLike& p, const random::SampleShape& shape,
           OptionalDType dtype, Ignored) { return random::multinomial(key, n, p, shape, dtype); });
  m.def("gamma", LISSE_SAMPLER("a: ArrayLike"), "Numbers of density x**(a - 1) * exp(-x) / gamma(a).", random::gamma);
  m.def("loggamma", LISSE_SAMPLER("a: ArrayLike"), "The logarithm of `gamma`, which doesn't underflow for a small a.",
        random::loggamma);
  m.def("beta", LISSE_SAMPLER("a: ArrayLike, b: ArrayLike"),
        "Numbers of a density proportional to x**(a - 1) * (1 - x)**(b - 1).", random::beta);
  m.def("dirichlet", LISSE_SAMPLER("alpha: ArrayLike"),
        "Shares that add up to 1 along the last axis of alpha. `shape` leaves that axis out.", random::dirichlet);
  m.def("chisquare", LISSE_SAMPLER("df: ArrayLike"), "Sums of the squares of df normal numbers.", random::chisquare);
  m.def("t", LISSE_SAMPLER("df: ArrayLike"), "Numbers of Student's distribution.", random::t);
  m.def("f", LISSE_SAMPLER("dfnum: ArrayLike, dfden: ArrayLike"),
        "Ratios of two chi-squared numbers, each over its degrees of freedom.", random::f);
  m.def("generalized_normal",
        "(key: ArrayLike, p: ArrayLike, shape: Shape = (), dtype: DTypeLike | None = None) -> Array",
        "Numbers of a density proportional to exp(-|x|**p).", random::generalized_normal);
  m.def("ball",
        "(key: ArrayLike, d: int, p: ArrayLike = 2, shape: Shape = (), dtype: DTypeLike | None = None) -> Array",
        "Points spread evenly over the unit ball of the p-norm. Their d coordinates follow `shape`.", random::ball);
}

void bind_continuous(Scope& m) {
  m.def("uniform",
        "(key: ArrayLike, shape: Shape = (), dtype: DTypeLike | None = None, minval: ArrayLike = 0.0, "
        "maxval: ArrayLike = 1.0) -> Array",
        "Floats in [minval, maxval).", random::uniform);
  m.def("normal", kStandard, "Normal numbers of mean 0 and variance 1, real or complex.", random::normal);
  m.def("exponential", kStandard, "Numbers of density exp(-x).", random::exponential);
  m.def("laplace", kStandard, "Numbers of density exp(-|x|) / 2.", random::laplace);
  m.def("logistic", kStandard, "Numbers whose distribution function is the sigmoid.", random::logistic);
  m.def("cauchy", kStandard, "Numbers of density 1 / (pi * (1 + x**2)).", random::cauchy);
  m.def("maxwell", kStandard, "The lengths of vectors of three normal numbers.", random::maxwell);
  m.def("gumbel",
        "(key: ArrayLike, shape: Shape = (), dtype: DTypeLike | None = None, mode: str | None = None) -> Array",
        "Numbers whose distribution function is exp(-exp(-x)). The modes 'high' and 'highest' extend the tails.",
        random::gumbel);
  m.def("truncated_normal", LISSE_SAMPLER("lower: ArrayLike, upper: ArrayLike"),
        "Standard normal numbers that lie strictly between the bounds.", random::truncated_normal);
  m.def("lognormal", LISSE_SAMPLER("sigma: ArrayLike = 1.0"), "exp(sigma * normal).", random::lognormal);
  m.def("pareto", LISSE_SAMPLER("b: ArrayLike"), "Numbers from 1 up, of density b / x**(b + 1).", random::pareto);
  m.def("rayleigh", LISSE_SAMPLER("scale: ArrayLike"), "The lengths of vectors of two normal numbers, times scale.",
        random::rayleigh);
  m.def("wald", LISSE_SAMPLER("mean: ArrayLike"), "Inverse Gaussian numbers, with a shape parameter of 1.",
        random::wald);
  m.def("triangular", LISSE_SAMPLER("left: ArrayLike, mode: ArrayLike, right: ArrayLike"),
        "Numbers whose density is a triangle with its peak at `mode`.", random::triangular);
  m.def("weibull_min",
        "(key: ArrayLike, scale: ArrayLike, concentration: ArrayLike, shape: Shape = (), "
        "dtype: DTypeLike | None = None) -> Array",
        "scale * exponential**(1 / concentration).", random::weibull_min);
  m.def(
      "double_sided_maxwell",
      "(key: ArrayLike, loc: ArrayLike, scale: ArrayLike, shape: Shape = (), dtype: DTypeLike | None = None) -> Array",
      "loc + scale * rademacher * maxwell. The parameters' shape follows `shape` in the result.",
      random::double_sided_maxwell);
}

const Registration random_names("random", [](Scope& m) {
  bind_keys(m);
  bind_discrete(m);
  bind_by_rejection(m);
  bind_continuous(m);
});

}  // namespace
}  // namespace lisse::python
