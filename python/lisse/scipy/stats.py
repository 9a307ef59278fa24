"""Probability distributions: `norm.logpdf(x, mean, deviation)`, `gamma.cdf(x, a)`.

All the arguments broadcast together, and can be differentiated by. A parameter out of its range gives NaN.
"""

import sys

from lisse._core import stats_bernoulli as bernoulli
from lisse._core import stats_beta as beta
from lisse._core import stats_binom as binom
from lisse._core import stats_cauchy as cauchy
from lisse._core import stats_chi2 as chi2
from lisse._core import stats_dirichlet as dirichlet
from lisse._core import stats_expon as expon
from lisse._core import stats_gamma as gamma
from lisse._core import stats_gennorm as gennorm
from lisse._core import stats_geom as geom
from lisse._core import stats_gumbel_l as gumbel_l
from lisse._core import stats_gumbel_r as gumbel_r
from lisse._core import stats_laplace as laplace
from lisse._core import stats_logistic as logistic
from lisse._core import stats_multinomial as multinomial
from lisse._core import stats_multivariate_normal as multivariate_normal
from lisse._core import stats_nbinom as nbinom
from lisse._core import stats_norm as norm
from lisse._core import stats_pareto as pareto
from lisse._core import stats_poisson as poisson
from lisse._core import stats_t as t
from lisse._core import stats_truncnorm as truncnorm
from lisse._core import stats_uniform as uniform

__all__ = [
    "bernoulli",
    "beta",
    "binom",
    "cauchy",
    "chi2",
    "dirichlet",
    "expon",
    "gamma",
    "gennorm",
    "geom",
    "gumbel_l",
    "gumbel_r",
    "laplace",
    "logistic",
    "multinomial",
    "multivariate_normal",
    "nbinom",
    "norm",
    "pareto",
    "poisson",
    "t",
    "truncnorm",
    "uniform",
]

for _name in __all__:
    globals()[_name].__doc__ = f"The distribution that SciPy calls {_name}, with the same parameters."
    # So that `from lisse.scipy.stats.norm import logpdf` works too.
    sys.modules[f"{__name__}.{_name}"] = globals()[_name]
