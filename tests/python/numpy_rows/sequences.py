import numpy as np
from optable import FLOATS, Call, X

RISING = X(6, low=0.2, high=1, then=np.cumsum)
FIELD = ("float32", "float64", "complex64")


def add_sampled(table):
    table.add(
        "diff",
        Call(X(3, 7)),
        Call(X(7, 2), 2, 0),
        Call(X(2, 3), prepend=X(), append=X(2, 2)),
        Call(X(2), 5),
        Call(X(3), 0),
        dtypes=("float32", "uint8", "bool"),
        bad=[(ValueError, "-1", Call(X(3), -1))],
    )
    table.add("ediff1d", Call(X(3, 2)), Call(X(3), X(2), X()), Call(X(0)))
    table.add(
        "gradient",
        Call(X(3, 7)),
        Call(X(2), 0.5),
        Call(X(6, 3), RISING, axis=0),
        Call(X(3, 6), 2.0, RISING, edge_order=2),
        dtypes=(*FIELD, "int32"),
        bad=[(ValueError, "more than 1 samples", Call(X(1))), (ValueError, "3 spacings for 2", Call(X(3, 3), 1, 1, 1))],
    )
    table.add(
        "trapezoid",
        Call(X(3, 7)),
        Call(X(6, 2), RISING, axis=0),
        Call(X(6, 2), X(6, 2), axis=0),
        Call(X(5), dx=0.5),
        Call(X(0)),
        dtypes=FIELD,
    )
    inside = X(3, 7, low=0, high=6)
    table.add(
        "interp",
        Call(inside, RISING, X(6)),
        Call(inside, RISING, X(6), -1, 7),
        Call(X(9, low=-9, high=9), RISING, X(6), period=2.5),
        Call(X(4), X(1), X(1)),
        Call(X(0), RISING, X(6)),
        Call(np.arange(4.0), np.arange(4.0), X(4)),
        dtypes=FLOATS[:2],
        slack=5,
        bad=[(ValueError, r"\[3\].*\[4\]", Call(0, X(3), X(4)))],
    )
    table.add("unwrap", Call(X(3, 7, low=-9, high=9)), Call(X(7, 2, low=-9, high=9), 5, 0, period=4.0), Call(X(0)))
    table.add("bartlett blackman hamming hanning", Call(9), Call(4), Call(1), Call(0))
    table.add("kaiser", Call(9, 5.0), Call(4, X(low=1, high=14)).rough(), Call(1, 2.0))


def padded_polydiv(p, q):
    quotient, rest = np.polydiv(p, q)
    return quotient, np.pad(rest, (len(p) - len(rest), 0))


def add_polynomials(table):
    table.add("polyval", Call(X(4), X(3, 7)), Call(X(1), X()), Call(X(0), X(2)), dtypes=FIELD)
    table.add("polyadd polysub polymul", Call(X(4), X(2)), Call(X(1), X(3)), dtypes=FIELD)
    table.add("polydiv", Call(X(5), X(3, low=1)), Call(X(2), X(3, low=1)), reference=padded_polydiv, dtypes=FIELD)
    table.add("polyder", Call(X(5)), Call(X(5), 2), Call(X(2), 3), bad=[(ValueError, "-1", Call(X(3), -1))])
    table.add("polyint", Call(X(4)), Call(X(3), 2, X(2)), Call(X(3), 2, 1))
    table.add("poly", Call(X(4)), Call(X(3, 3)), Call(X(0)), bad=[(ValueError, r"\[2,3\]", Call(X(2, 3)))])
    table.add("vander", Call(X(4)), Call(X(3), 5, True), Call(X(0), 2), dtypes=("float32", "int32"))


def add_rows(table):
    add_sampled(table)
    add_polynomials(table)
