import numpy as np
from optable import Call, Ints, Mask, X


def add_callables(table):
    table.expression(
        "apply_along_axis",
        lambda xp, x, axis: [xp.apply_along_axis(f, axis, x) for f in (xp.sum, xp.diag, lambda v: v[::-1])],
        Call(X(2, 3, 4), 1),
        Call(X(3), -1),
    )
    table.expression(
        "apply_over_axes",
        lambda xp, x, axes: xp.apply_over_axes(xp.sum, x, axes),
        Call(X(2, 3, 4), (0, 2)),
        Call(X(3), 0),
    )
    table.add("fromfunction", Call(lambda i, j: 10 * i + j, (2, 3)), Call(lambda i, j: i == j, (1, 3), dtype="int32"))
    table.expression(
        "piecewise",
        lambda xp, x, pieces: xp.piecewise(x, [x < -1, x > 0, x > 1], pieces),
        Call(X(3, 7), [lambda v: -v, lambda v: v**0.5, 7, lambda v: v * v]),
        Call(X(9), [1, 2, 3]),
    )
    table.expression(
        "vectorize",
        lambda xp, signature, f, *args: xp.vectorize(f, signature=signature)(*args),
        Call(None, lambda a, b: a * b + 1, X(3, 1), X(5)),
        Call("(m,n),(n)->(m)", lambda a, b: a @ b, X(2, 1, 3, 4), X(5, 4)),
        Call("(n)->(),(n)", lambda v: (v.sum(), -v), X(2, 3)),
        bad=[
            (ValueError, "cannot match", Call("(n),(n)->()", lambda a, b: a @ b, X(3), X(4))),
            (ValueError, "signature such as", Call("n->n", abs, X(3))),
        ],
    )


def add_ufuncs(table):
    for name, dtype in [
        ("add", "float32"),
        ("multiply", "float32"),
        ("subtract", "float32"),
        ("maximum", "float32"),
        ("minimum", "int32"),
        ("logaddexp", "float32"),
        ("logical_and", "bool"),
        ("logical_or", "bool"),
        ("bitwise_xor", "int32"),
    ]:
        table.add(
            f"{name}.reduce",
            Call(X(3, 5)),
            Call(X(2, 3), 1, keepdims=True, initial=1, where=Mask(2, 3)),
            dtypes=(dtype,),
        )
        table.add(f"{name}.accumulate", Call(X(2, 3), 1), dtypes=(dtype,))
    table.add("subtract.outer", Call(X(2, 3), X(5)))
    table.add("add.reduceat", Call(X(7, 2), [0, 4, 2, 5]))

    def at_in_numpy(x, i, values):
        total, spread = x.copy(), x.copy()
        np.add.at(total, i, values)
        np.logaddexp.at(spread, i, values)
        return total, spread

    table.expression(
        "ufunc.at",
        lambda xp, x, i, v: [f.at(x, i, v, inplace=False) for f in (xp.add, xp.logaddexp)],
        Call(X(3), Ints(4, high=3), X(4)),
        reference=at_in_numpy,
    )

    def own_ufunc(xp, x):
        f = xp.frompyfunc(lambda a, b: 2 * a + b, 2, 1)
        return f(x, x[0]), f.reduce(x)

    table.expression(
        "frompyfunc", own_ufunc, Call(X(3, 2)), reference=lambda x: (2 * x + x[0], 4 * x[0] + 2 * x[1] + x[2])
    )


def add_rows(table):
    add_callables(table)
    add_ufuncs(table)
