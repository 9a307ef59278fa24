import numpy as np
from numpy import s_
from optable import MOVED, Call, Ints, Mask, X


def rows(*shape, dtype="int32"):
    """Positions along an axis of size 4, from either end."""
    return Ints(*shape, low=-4, high=4, dtype=dtype)


# Into an array of shape (4, 4, 5).
STATIC = [
    s_[1], s_[-1, 2, 0], s_[1:3], s_[::-1], s_[..., 3:0:-2], s_[None, 1:, None, ::3], s_[2:2], s_[-9:9, 1],
    s_[()], s_[...], s_[[0, 2, 2]], s_[:, np.array([True, False, True, True])], s_[True], s_[1, False], s_[[]],
]  # fmt: skip
TRACED = [
    (rows(6),), (rows(),), (s_[:], rows(2, 3)), (rows(3, 1), rows(2)), (rows(3), s_[::-2], rows(3)),
    (1, s_[:], rows(3)), (s_[1:3], rows(3), -1), (..., None, rows(3, dtype="int8")), (rows(0),),
    (rows(2), None, rows(2, dtype="uint32")),
]  # fmt: skip
CUBE = X(4, 4, 5)
OUT_OF_RANGE = X(7, among=[0, 3, -1, 4, -5, 99, -(2**31)], dtype="int32")


def edited(edit):
    """A reference that works in place, on a copy."""

    def reference(x, *args, inplace=False, **kwargs):
        x = x.copy()
        edit(x, *args, **kwargs)
        return x

    return reference


def add_reading(table):
    table.expression(
        "getitem",
        lambda xp, x, index: x[index],
        *(Call(CUBE, index) for index in TRACED + STATIC),
        Call(X(), (None, ...)),
        Call(X(0, 3), (s_[:], Ints(2, high=3))),
        Call(CUBE, Mask(4, 4)).eager(),
        Call(CUBE, (s_[1:], Mask(4), None)).eager(),
        dtypes=(*MOVED, "bfloat16", "float64"),
        bad=[
            (IndexError, r"(?s)index 4 .* axis 1 of f32\[4,4,5\].*mode=.*index_mode", Call(CUBE, (0, 4))),
            (
                IndexError,
                r"(?s)index -6 .* axis 2.*mode=.*index_mode",
                Call(CUBE, (..., X(3, among=[0, -6, 1], dtype="int32"))),
            ),
            (IndexError, "index 4294967295", Call(CUBE, X(among=[2**32 - 1], dtype="uint32"))),
            (IndexError, "empty axis", Call(X(0), Ints(2, high=1))),
            (IndexError, "too many indices", Call(X(3), (0, 0))),
            (IndexError, "one ellipsis", Call(CUBE, (..., ...))),
            (IndexError, r"bool\[3\]", Call(CUBE, Mask(3))),
            (ValueError, r"\[2\] and \[3\]", Call(CUBE, (rows(2), rows(3)))),
            (ValueError, "step", Call(CUBE, s_[::0])),
            (TypeError, "integers or booleans", Call(CUBE, 1.5)),
            (TypeError, "str 'a'", Call(CUBE, "a")),
        ],
    )

    def with_modes(xp, x, i):
        fills = x.at[i].get(mode="fill"), x.at[i, 1:].get(fill_value=-1), x.at[9].get(mode="fill", fill_value=2)
        return x.at[i].get(mode="clip"), x.at[i].get(mode="wrap"), fills

    def with_modes_in_numpy(x, i):
        inside, clipped = ((i >= -4) & (i < 4))[:, None], x[np.clip(i, -4, 3)]
        return (
            clipped,
            x[i % 4],
            np.where(inside, clipped, np.nan),
            np.where(inside, clipped, -1)[:, 1:],
            np.full(3, 2.0),
        )

    table.expression("at.get", with_modes, Call(X(4, 3), OUT_OF_RANGE).rough(), reference=with_modes_in_numpy)
    table.add(
        "take",
        Call(CUBE, rows(2, 3), 1),
        Call(CUBE, rows(3)),
        Call(CUBE, 2, -1),
        Call(CUBE, rows(0), 0),
        Call(X(4), OUT_OF_RANGE, mode="clip"),
        Call(X(4), Ints(7, low=-9, high=9), mode="wrap"),
        dtypes=MOVED,
        bad=[
            (IndexError, "out of range", Call(X(4), OUT_OF_RANGE)),
            (TypeError, "integers", Call(X(4), X(2))),
            (ValueError, "'clip'", Call(X(4), 0, mode="nearest")),
        ],
    )
    table.add(
        "take_along_axis",
        Call(CUBE, rows(4, 3, 5), 1),
        Call(X(3, 4), rows(1, 2), -1),
        Call(X(4, 1), rows(2, 3), 0),
        Call(CUBE, rows(3), None),
        Call(X(0, 4), rows(0, 2), 1),
        dtypes=MOVED,
        bad=[
            (IndexError, "axis 0", Call(X(4), OUT_OF_RANGE, 0)),
            (ValueError, r"\[3,4\].*\[2,2\]", Call(X(3, 4), rows(2, 2), 1)),
        ],
    )
    table.add(
        "choose",
        Call(Ints(3, 5, high=3), [X(5), X(3, 1), X()]),
        Call(OUT_OF_RANGE, [X(7), X(7)], mode="clip"),
        bad=[(IndexError, "out of range", Call(OUT_OF_RANGE, [X(7), X(7)]))],
    )


def add_updates(table):
    def update(method):
        return lambda xp, x, index, values, **options: getattr(x.at[index], method)(values, **options)

    def assign(x, index, values):
        x[index] = values

    def call(index):
        example = Call(index)
        shape = example.apply(np.zeros(CUBE.shape).__getitem__, *example.draw(np.random.default_rng(0), None)).shape
        return Call(CUBE, index, X(*shape, low=0.5))

    others = (
        Call(CUBE, s_[1:, 2], X(1, 1, 5)),
        Call(CUBE, rows(6), 2),
        Call(CUBE, Mask(4, 4), X()),
        Call(X(), (), X()),
        Call(X(0), s_[:], 1),
    )
    table.expression(
        "at.set",
        update("set"),
        *map(call, TRACED + STATIC),
        *others,
        reference=edited(assign),
        dtypes=(*MOVED, "bfloat16"),
        bad=[
            (IndexError, "out of range", Call(X(4), OUT_OF_RANGE, 0)),
            (IndexError, "index 4", Call(X(4), 4, 0)),
            (ValueError, r"\[3\].*\[4,5\]", Call(CUBE, 0, X(3))),
            (TypeError, "complex", Call(X(4), 0, 1j)),
            (OverflowError, "300", Call(X(4, dtype="uint8"), 0, 300)),
        ],
    )
    some = [*map(call, [TRACED[0], TRACED[4], s_[1:3, ::2], s_[:]]), others[2]]
    for method, function in [("add", np.add), ("multiply", np.multiply), ("min", np.minimum), ("max", np.maximum)]:
        table.expression(
            f"at.{method}", update(method), *some, reference=edited(function.at), dtypes=("float32", "int32", "bool")
        )
    table.expression(
        "at.subtract", update("subtract"), *some[:2], reference=edited(np.subtract.at), dtypes=("float32", "uint8")
    )
    table.expression("at.divide", update("divide"), *some[:2], reference=edited(np.divide.at))
    table.expression(
        "at.power", update("power"), Call(X(4, low=0.5), rows(6), X(6, low=0.5)), reference=edited(np.power.at)
    )
    table.expression(
        "at.apply",
        lambda xp, x, i: x.at[i].apply(xp.sin),
        Call(CUBE, s_[1:3]),
        Call(CUBE, X(2, among=[0, 2, 3], dtype="int32")),
        reference=edited(np.sin.at),
    )

    def add_inside(x, i, values):
        inside = (i >= -4) & (i < 4)
        np.add.at(x, i[inside], values[inside])

    table.expression(
        "at.add, dropping",
        lambda xp, x, i, v: x.at[i].add(v, mode="drop"),
        Call(X(4), OUT_OF_RANGE, X(7)),
        reference=edited(add_inside),
    )
    table.expression(
        "at.add, clipping",
        lambda xp, x, i, v: x.at[i].add(v, mode="clip"),
        Call(X(4), OUT_OF_RANGE, X(7)),
        reference=edited(lambda x, i, v: np.add.at(x, np.clip(i, -4, 3), v)),
    )


def add_edits(table):
    copy = {"inplace": False}
    table.add(
        "put_along_axis",
        Call(CUBE, rows(4, 2, 5), X(4, 2, 5), 1, **copy),
        Call(X(3, 4), rows(1, 2), X(), 1, **copy),
        Call(X(2, 2), rows(2), X(2), None, **copy),
        reference=edited(np.put_along_axis),
        bad=[(ValueError, "inplace=False", Call(X(4), rows(2), 0, 0))],
    )
    table.add(
        "put",
        Call(X(2, 2), rows(3), X(2), **copy),
        Call(X(4), OUT_OF_RANGE, X(7), "clip", **copy),
        Call(X(4), rows(0), 1, **copy),
        reference=edited(np.put),
    )
    table.add(
        "place", Call(X(3, 5), Mask(3, 5), X(3), **copy), Call(X(0), Mask(0), X(1), **copy), reference=edited(np.place)
    )
    table.add(
        "fill_diagonal",
        Call(X(3, 5), X(2), **copy),
        Call(X(7, 2), X(), **copy),
        Call(X(7, 2), X(), True, **copy),
        Call(X(2, 2, 2), 0, **copy),
        reference=edited(np.fill_diagonal),
    )
    table.add(
        "delete",
        Call(CUBE, 1, 1),
        Call(CUBE, s_[::2], -1),
        Call(X(7), [1, -6, 4]),
        Call(X(2, 2), rows()),
        Call(X(4), Mask(4)).eager(),
        Call(X(3), []),
        bad=[(IndexError, "index 7", Call(X(4), 7))],
    )
    table.add(
        "insert",
        Call(X(3, 2), 1, X(2), 0),
        Call(X(3, 2), 2, X(3), 1),
        Call(X(3, 2), [1], X(3, 4), 1),
        Call(X(4), rows(3), X(3)),
        Call(X(5), s_[::2], 0),
        Call(X(2, 2), -1, X(3)),
        Call(X(0), 0, 1),
        bad=[(IndexError, "index 7", Call(X(4), 7, 0))],
    )


def add_helpers(table):
    table.add("diag_indices", Call(3), Call(2, 3), Call(0))
    table.add("tril_indices triu_indices", Call(3), Call(3, 1, 5), Call(4, -2), Call(0))
    table.add(
        "diag_indices_from tril_indices_from triu_indices_from",
        Call(X(3, 3)),
        differentiable=False,
        bad=[(ValueError, r"\[3\]", Call(X(3)))],
    )
    table.expression("mask_indices", lambda xp, k: xp.mask_indices(3, xp.triu, k), Call(1).eager())
    table.add("ix_", Call(rows(2), rows(3)), Call(Mask(5), rows(0)).eager())
    table.add("unravel_index", Call(Ints(2, 3, high=60), (3, 4, 5)), Call(Ints(high=7), 7))
    table.add(
        "ravel_multi_index",
        Call((Ints(5, high=3), Ints(2, 1, high=4)), (3, 4)),
        Call((rows(5), rows(5)), (2, 3), "wrap", "F"),
        Call((rows(5), rows(5)), (2, 3), "clip"),
        bad=[(IndexError, "index -1", Call((-1, 0), (2, 3)))],
    )


def add_rows(table):
    for add in (add_reading, add_updates, add_edits, add_helpers):
        add(table)
