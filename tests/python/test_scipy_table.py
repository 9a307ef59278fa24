"""lisse.scipy and lisse.ops under the transforms. test_scipy.py has the values over whole ranges."""

import numpy as np
import scipy
from optable import FLOATS, Call, Ints, Table, TableTests, X

import lisse

REAL, POSITIVE, UNIT = X(3, 7, low=-14, high=14), X(3, 7, low=0.1, high=12), X(3, 7, low=0.01, high=0.99)
PARAMETER = X(7, low=0.3, high=9)
# Away from the poles at the negative integers.
GAMMA = X(3, 7, low=0.2, high=0.8, then=lambda x: x + np.arange(-3, 4))


class TestSpecial(TableTests):
    table = Table(lisse.scipy.special, scipy.special)
    table.add("erf erfc ndtr log_ndtr expit log_expit i0 i1 i0e i1e", Call(REAL), Call(X(0)), dtypes=FLOATS)
    table.add("gamma gammaln digamma gammasgn", Call(GAMMA), Call(X(low=1)), Call(X(0)), dtypes=FLOATS)
    table.add("erfcx entr factorial exp1", Call(POSITIVE), dtypes=FLOATS)
    table.add("erfinv logit", Call(UNIT), dtypes=FLOATS)
    table.add("ndtri", Call(X(3, 7, low=0.1, high=0.95, then=lambda p: p**3)), dtypes=FLOATS)
    table.add("beta betaln gammainc gammaincc xlogy xlog1py rel_entr kl_div", Call(PARAMETER, POSITIVE), dtypes=FLOATS)
    table.add("poch boxcox boxcox1p", Call(POSITIVE, X(7, low=0)), dtypes=FLOATS)
    table.add("betainc betaincc", Call(PARAMETER, POSITIVE, UNIT), dtypes=FLOATS)
    table.add("comb", Call(X(3, 7, low=9, high=14), PARAMETER), dtypes=FLOATS)
    table.add("zeta", Call(X(7, low=1.5, high=4), POSITIVE), Call(X(low=1.5)))
    table.add("polygamma", Call(2, GAMMA), Call(Ints(7, high=3), POSITIVE))
    table.add("multigammaln", Call(X(7, low=2, high=9), 3))
    table.add("softmax log_softmax logsumexp", Call(X(3, 7)), Call(X(3, 7), axis=0))


class TestStats(TableTests):
    table = Table(lisse.scipy.stats, scipy.stats)
    located = X(7, low=-1, high=0), X(low=1)
    table.add("norm.logpdf norm.logcdf cauchy.cdf logistic.logpdf gumbel_r.logsf", Call(X(3, 7), *located))
    table.add("norm.ppf laplace.isf", Call(UNIT, *located))
    table.add("gamma.logpdf chi2.cdf t.logpdf t.sf pareto.cdf", Call(POSITIVE, PARAMETER, *located))
    table.add("beta.logpdf beta.sf", Call(UNIT, PARAMETER, POSITIVE))
    table.add("truncnorm.pdf truncnorm.cdf", Call(X(3, 7), X(7, high=0), X(low=0.5)), slack=2)
    table.add("poisson.logpmf poisson.cdf", Call(Ints(3, 7, high=9), PARAMETER))
    table.add("binom.pmf nbinom.sf", Call(Ints(3, 7, high=9), 6, UNIT))


def segments(reduce, identity):
    return lambda data, ids, count: np.stack([reduce(data[ids == i], 0, initial=identity) for i in range(count)])


class TestOps(TableTests):
    table = Table(lisse.ops)
    sample = Call(X(9, 3), X(9, among=[0, 1, 2, 5], dtype="int32"), 3)
    table.add("segment_sum", sample, reference=segments(np.sum, 0), dtypes=(*FLOATS, "int32"))
    table.add("segment_prod", sample, reference=segments(np.prod, 1), dtypes=FLOATS)
    table.add("segment_max", sample, reference=segments(np.max, -np.inf), dtypes=FLOATS)
    table.add("segment_min", sample, reference=segments(np.min, np.inf), dtypes=FLOATS)
