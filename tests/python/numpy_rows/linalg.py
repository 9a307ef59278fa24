import numpy as np
from optable import INEXACT, Call, X


def add_rows(table):
    vector_orders = [Call(X(3, 5), order, 1) for order in (0, 1, 2, 3, -1, np.inf, -np.inf)]
    matrix_orders = [Call(X(3, 2, 5), order, (2, 0), True) for order in ("fro", 1, -1, np.inf, -np.inf)]
    table.add(
        "norm",
        Call(X(3, 2, 5)),
        Call(X(7)),
        Call(X()),
        Call(X(0, 3), axis=0),
        *vector_orders,
        *matrix_orders,
        dtypes=(*INEXACT, "int32"),
        bad=[
            (ValueError, "one axis or two", Call(X(2, 2, 2), 1)),
            (ValueError, "order 3", Call(X(2, 2), 3)),
            (ValueError, "two axes", Call(X(3), "fro")),
        ],
    )
    table.add("vector_norm", Call(X(3, 2, 5)), Call(X(3, 2, 5), axis=(0, 2), keepdims=True, ord=1), Call(X(0)))
    table.add("matrix_norm", Call(X(2, 3, 5)), Call(X(3, 5), ord=1, keepdims=True))
    table.add("diagonal trace", Call(X(2, 3, 5)), Call(X(3, 3), offset=-1))
    table.add("cross vecdot", Call(X(4, 3), X(3)), Call(X(3, 2), X(3, 2), axis=0))
    table.add("matmul tensordot", Call(X(3, 3), X(3, 3)))
    table.add("outer", Call(X(3), X(5)))
    table.add("matrix_transpose", Call(X(2, 3, 5)))
