import numpy as np
from optable import NUMBERS, REALS, Call, Ints, Mask, X

WITH_NANS = X(9, among=[np.nan, 1.0, -np.inf, np.nan, 0.0, 2.0, np.inf, 1.0, -3.0])


def few(*shape):
    """Values that repeat."""
    return Ints(*shape, high=4)


def fit(values, size, fill):
    return np.concatenate([values, np.full((size, *values.shape[1:]), fill, values.dtype)])[:size]


def argsort(x, axis=-1, descending=False):
    return np.argsort(-x if descending else x, axis, stable=True)


def add_sorting(table):
    lines = (
        Call(X(3, 7)),
        Call(X(5, 2, 3), 0),
        Call(X(3, 4), None),
        Call(X(0, 3), 0),
        Call(WITH_NANS).rough(),
        Call(few(3, 19), descending=True),
    )
    table.add(
        "sort",
        *lines,
        dtypes=(*NUMBERS, "bool"),
        bad=[(ValueError, "axis -1", Call(X()))],
        reference=lambda x, axis=-1, descending=False: -np.sort(-x, axis) if descending else np.sort(x, axis),
    )
    table.add("argsort", *lines, dtypes=NUMBERS, reference=argsort, differentiable=False)
    table.add(
        "lexsort",
        Call([few(19), few(19)]),
        Call(few(2, 5, 3), 0),
        Call([few(0)]),
        bad=[(ValueError, r"\[3\].*\[4\]", Call([X(3), X(4)]))],
    )
    table.add("sort_complex", Call(X(7)), dtypes=("complex64",))
    # Any order on either side is a partition, and Lisse's is the sorted one.
    kth = (ValueError, "no element 7", Call(X(7), 7))
    table.add(
        "partition", Call(X(3, 7), 2), Call(X(5, 2), -1, 0), reference=lambda x, k, axis=-1: np.sort(x, axis), bad=[kth]
    )
    table.add("argpartition", Call(X(3, 7), 2), reference=lambda x, k: argsort(x), differentiable=False, bad=[kth])
    ordered = [X(size, then=np.sort) for size in (7, 8, 1, 0)]
    table.add(
        "searchsorted",
        *(Call(table, X(3, 5)) for table in ordered),
        Call(Ints(9, high=4, then=np.sort), few(5), "right"),
        *(Call(X(9, among=WITH_NANS.among, then=np.sort), WITH_NANS, side) for side in ("left", "right")),
        Call(np.array([3, 1, 2]), few(), sorter=np.array([1, 2, 0])),
        dtypes=REALS,
        differentiable=False,
        bad=[(ValueError, "1-d", Call(X(2, 2), 0))],
    )
    table.add(
        "digitize",
        Call(X(3, 5), ordered[0]),
        Call(few(9), np.array([3, 2, 0])),
        Call(few(9), np.array([0, 2, 3]), True),
        Call(X(2), X(0)),
        differentiable=False,
    )
    table.expression(
        "searching methods",
        lambda xp, x: (x.argsort(), x.take(1), x.compress([True, False]), xp.sort(x).searchsorted(0)),
        Call(X(5)),
    )


def add_selections(table):
    table.add("nonzero flatnonzero argwhere", Call(X(3, 2, 5)).eager(), Call(X(0, 2)).eager(), dtypes=("bool", "int32"))
    table.expression(
        "nonzero of a size",
        lambda xp, x, size: (
            xp.nonzero(x, size=size, fill_value=(-1, 9)),
            xp.flatnonzero(x, size=size),
            xp.argwhere(x, size=size),
        ),
        Call(Mask(3, 5), 4),
        Call(Mask(3, 5), 17),
        Call(Mask(0, 5), 2),
        reference=lambda x, size: (
            *map(fit, np.nonzero(x), [size] * 2, (-1, 9)),
            fit(np.flatnonzero(x), size, 0),
            fit(np.argwhere(x), size, 0),
        ),
    )
    table.add(
        "compress",
        Call(Mask(3), X(2, 5), 1).eager(),
        Call([True, False, True], X(2, 2)),
        Call(Mask(0), X(0)).eager(),
        bad=[(IndexError, "past the end", Call([True] * 3, X(2)).eager())],
    )
    table.add("extract", Call(Mask(3, 5), X(3, 5)).eager())
    table.expression(
        "compress to a size",
        lambda xp, mask, x: xp.compress(mask, x, 0, size=4, fill_value=7),
        Call(Mask(6), X(6, 2)),
        reference=lambda mask, x: fit(x[mask], 4, 7),
    )
    table.add(
        "trim_zeros",
        *(Call(np.array([0, 0, 1, 0, 2, 0]), ends).eager() for ends in ("fb", "f", "b")),
        Call(X(3, among=[0.0])).eager(),
        Call(np.pad(np.eye(2), 1)).eager(),
    )


def add_sets(table):
    everything = {"return_index": True, "return_inverse": True, "return_counts": True}
    calls = (
        Call(X(3, 7)),
        Call(few(3, 7), **everything),
        Call(Ints(2, 9, high=2), axis=1, **everything),
        Call(WITH_NANS),
        Call(WITH_NANS, equal_nan=False),
        Call(X(0), **everything),
        Call(X()),
    )
    table.add("unique", *(call.eager() for call in calls), dtypes=("float32", "int32", "bool", "complex64"))
    table.add("unique_all unique_counts unique_inverse", Call(few(3, 7)).eager(), Call(X(0)).eager())
    table.add("unique_values", Call(few(3, 7)).eager(), reference=np.unique)

    def padded_unique(x, size):
        values, indices, inverse, counts = np.unique(x, **everything)
        return (
            fit(values, size, values[0]),
            fit(indices, size, indices[0]),
            inverse,
            fit(counts, size, 0),
            fit(values, size, -1),
        )

    table.expression(
        "unique of a size",
        lambda xp, x, size: (xp.unique(x, size=size, **everything), xp.unique(x, size=size, fill_value=-1)),
        Call(few(9), 6),
        Call(few(9), 2),
        Call(X(5), 7),
        reference=padded_unique,
    )
    table.add(
        "isin",
        Call(X(3, 7), X(5)),
        Call(X(), X(2, 2), invert=True),
        Call(X(3), X(0)),
        Call(WITH_NANS, WITH_NANS),
        dtypes=("float32", "int32"),
        differentiable=False,
    )
    pairs = Call(X(3, 3), X(5)).eager(), Call(X(0), X(3)).eager(), Call(X(3), X(0)).eager()
    table.add("union1d setdiff1d setxor1d", *pairs, dtypes=("int32", "float32"))
    table.add("intersect1d", *pairs, Call(X(9), X(9), return_indices=True).eager(), dtypes=("int32",))
    names = ("union1d", "intersect1d", "setdiff1d", "setxor1d")
    table.expression(
        "sets of a size",
        lambda xp, a, b: [getattr(xp, name)(a, b, size=5, fill_value=-9) for name in names],
        Call(X(6), X(5)),
        dtypes=("int32",),
        reference=lambda a, b: [fit(getattr(np, name)(a, b), 5, -9) for name in names],
    )


def add_rows(table):
    for add in (add_sorting, add_selections, add_sets):
        add(table)
