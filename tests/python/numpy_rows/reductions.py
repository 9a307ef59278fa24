import numpy as np
from optable import EVERY, FLOATS, INEXACT, NUMBERS, REALS, Call, Ints, Mask, X


def holed(*shape):
    """Every third element is NaN."""
    return X(*shape, then=lambda x: np.where(np.arange(x.size).reshape(x.shape) % 3 == 1, np.nan, x))


def with_first(*shape):
    """A mask that keeps something of every row."""
    return X(*shape, dtype="bool", then=lambda mask: mask | (np.arange(shape[-1]) < 2))


OVER_AXES = Call(X(3, 7), 1), Call(X(3, 2, 5), (2, 0), keepdims=True), Call(X(19)), Call(X()), Call(X(0, 3), -1)
ALONG_AN_AXIS = Call(X(3, 7), 1), Call(X(5, 2, 3), 0), Call(X(3, 7)), Call(X(0, 3), -1)
WITH_NANS = Call(holed(3, 7), 1), Call(holed(2, 5)), Call(holed(4, 3), 0).rough()
BAD_AXIS = (ValueError, r"axis 2, but \w+\[3,4\]", Call(X(3, 4), 2))
REPEATED_AXIS = (ValueError, "twice", Call(X(3, 4), (1, -1)))
NOTHING = (ValueError, r"no elements.*\[0,3\]", Call(X(0, 3), 0))


def running_dtype(dtype):
    return "int32" if dtype == "bool" else dtype


def counting_in_integers(histogram):
    def reference(*args, **options):
        counts, *edges = histogram(*args, **options)
        return counts if options else counts.astype(int), edges

    return reference


def add_totals(table):
    options = (
        Call(X(0, 3), 0),
        Call(X(3, 7), 1, initial=2, where=Mask(7)),
        Call(X(3, 4), ()),
        Call(Ints(9, high=99), dtype="int8"),
    )
    table.add(
        "sum prod",
        *OVER_AXES,
        *options,
        dtypes=EVERY,
        bad=[
            BAD_AXIS,
            REPEATED_AXIS,
            (TypeError, "booleans", Call(X(3), where=X(3))),
            (TypeError, "None for `out`", Call(X(3), out=X())),
        ],
    )
    table.add(
        "max min",
        *OVER_AXES,
        Call(X(0, 3), 0, initial=1),
        Call(X(3, 7), 1, initial=0, where=Mask(3, 7)),
        Call(holed(3, 2), 1).rough(),
        dtypes=(*REALS, "bool"),
        bad=[BAD_AXIS, NOTHING, (ValueError, "initial", Call(X(3), where=Mask(3)))],
    )
    table.add(
        "all any", *OVER_AXES, Call(X(0, 3), 0), Call(X(9, 2), 1, where=Mask(9, 2)), dtypes=("bool", "int32", "float32")
    )
    table.add("count_nonzero", *OVER_AXES, dtypes=("int32", "bool", "float32"))
    table.add("ptp", *OVER_AXES, dtypes=REALS, bad=[NOTHING])
    table.add(
        "mean", *OVER_AXES, Call(X(3, 7), 1, where=with_first(3, 7)), Call(X(0)).rough(), dtypes=EVERY, bad=[BAD_AXIS]
    )
    spreads = (
        Call(X(3, 7), 1, ddof=1),
        Call(X(3, 7), 1, where=with_first(7)),
        Call(X(7), correction=2),
        Call(X(3, 7), 1, mean=X(3, 1)),
    )
    table.add("var std", *OVER_AXES[:3], Call(X()).rough(), OVER_AXES[4], *spreads, dtypes=NUMBERS, bad=[BAD_AXIS])
    table.add(
        "argmax argmin",
        *ALONG_AN_AXIS,
        Call(X(3, 4), keepdims=True),
        Call(X()),
        *WITH_NANS,
        dtypes=(*REALS, "bool"),
        differentiable=False,
        bad=[BAD_AXIS, NOTHING],
    )
    table.add("cumsum cumprod", *ALONG_AN_AXIS, Call(X()), dtypes=EVERY, result=running_dtype, bad=[BAD_AXIS])
    table.add(
        "cumulative_sum cumulative_prod",
        Call(X(7)),
        Call(X(3, 4), axis=1, include_initial=True),
        Call(X(0), include_initial=True),
        dtypes=("float32", "uint8"),
        bad=[(ValueError, "needs an axis", Call(X(3, 4)))],
    )
    table.add(
        "nansum nanprod nanmax nanmin nanmean nanvar nanstd nancumsum nancumprod",
        *WITH_NANS,
        Call(X(0, 3), 1),
        dtypes=FLOATS,
    )
    table.add("nanargmax nanargmin", *WITH_NANS[:2], differentiable=False)

    def methods(xp, x):
        return [
            getattr(x, name)(0)
            for name in (
                "sum",
                "prod",
                "max",
                "min",
                "all",
                "any",
                "mean",
                "var",
                "std",
                "argmax",
                "argmin",
                "cumsum",
                "cumprod",
            )
        ]

    table.expression("reduction methods", methods, Call(X(3, 4)))


def add_statistics(table):
    levels = X(4, low=0, high=1)
    methods = [
        Call(X(3, 8), [0, 0.3, 0.55, 1], 1, method=name)
        for name in ("lower", "higher", "midpoint", "nearest", "inverted_cdf")
    ]
    weighted = Call(X(3, 8), levels, 1, method="inverted_cdf", weights=X(8, low=0.1))
    table.add(
        "quantile",
        Call(X(3, 7), 0.3, 1),
        Call(X(3, 2, 5), levels, (0, 2), keepdims=True),
        Call(X(), 0.5),
        *methods,
        weighted,
        Call(holed(3, 2), 0.5, 1).rough(),
        dtypes=REALS,
        bad=[
            (ValueError, "between 0 and 1", Call(X(3), 1.5)),
            (ValueError, "'linear'", Call(X(3), 0.5, method="best")),
        ],
    )
    table.add(
        "percentile",
        Call(X(3, 7), 30, 1),
        Call(X(9), X(2, low=0, high=100)),
        bad=[(ValueError, "between 0 and 100", Call(X(3), -1))],
    )
    table.add("median", *OVER_AXES, Call(X(4, 6), 1), dtypes=REALS)
    table.add("nanquantile nanpercentile", Call(holed(3, 7), levels, 1), Call(holed(4, 3), 0.4, 0).rough())
    table.add("nanmedian", *WITH_NANS)
    table.add(
        "average",
        Call(X(3, 7), 1, X(7, low=0.5)),
        Call(X(3, 7), returned=True),
        Call(X(2, 3, 4), (2, 0), X(4, 2, low=0.5), True),
        Call(X(3, 7), weights=X(3, 7, low=0.5), keepdims=True),
        dtypes=INEXACT,
        bad=[(ValueError, r"\[3,7\].*\[4\]", Call(X(3, 7), 1, X(4)))],
    )
    table.add(
        "cov",
        Call(X(3, 7)),
        Call(X(7)),
        Call(X(7, 2), X(7, 3), rowvar=False, bias=True),
        Call(X(2, 7), ddof=2, fweights=Ints(7, low=1, high=4), aweights=X(7, low=0.5)),
        dtypes=NUMBERS,
        bad=[(ValueError, r"\[2,3,4\]", Call(X(2, 3, 4)))],
    )
    table.add("corrcoef", Call(X(3, 7)).rough(), Call(X(7), X(7)), dtypes=("float32", "complex64"))
    table.add(
        "bincount",
        Call(X(19, low=0)).eager(),
        Call(X(0), minlength=3).eager(),
        dtypes=("int32", "uint8", "bool"),
        bad=[(TypeError, "integers", Call(X(3, dtype="float32")))],
    )
    table.expression(
        "bincount of a length",
        lambda xp, x, w: xp.bincount(x, w, length=5),
        Call(Ints(19, high=8), X(19)),
        reference=lambda x, w: np.bincount(x, w, 8)[:5],
    )
    edges = X(5, then=np.sort)
    table.add(
        "histogram_bin_edges",
        Call(X(19), 4),
        Call(X(3, 4), 3, (0, 1)),
        Call(X(0)),
        Call(X(3, among=[2.0]), 2).rough(),
        Call(X(9), edges),
    )
    table.add(
        "histogram",
        Call(X(40), 4),
        Call(X(5, 8), edges, weights=X(5, 8)),
        Call(X(40), 5, (-1, 1), density=True),
        Call(X(0)),
        result=lambda dtype: "float32",
        differentiable=False,
        bad=[(ValueError, "positive number of bins", Call(X(3), 0))],
    )
    table.add(
        "histogram2d",
        Call(X(40), X(40), 3),
        Call(X(40), X(40), [2, edges], density=True),
        Call(X(9), X(9), edges),
        reference=counting_in_integers(np.histogram2d),
        differentiable=False,
    )
    table.add(
        "histogramdd",
        Call(X(40, 3), 2),
        Call(X(40, 2), (2, 3), [(0, 1), (-1, 2)], weights=X(40)),
        reference=counting_in_integers(np.histogramdd),
        differentiable=False,
    )


def add_rows(table):
    add_totals(table)
    add_statistics(table)
