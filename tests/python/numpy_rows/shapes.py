import numpy as np
from optable import EVERY, FLOATS, MOVED, Call, Ints, X

ANY_SHAPE = Call(X(3, 5)), Call(X()), Call(X(7)), Call(X(2, 0, 3))


def add_creation(table):
    table.add(
        "array asarray",
        *ANY_SHAPE,
        Call([[X(), 1.0], [2.0, X()]]),
        Call([[1, 2]]),
        Call(X(3), dtype="int8"),
        dtypes=MOVED,
    )
    table.add(
        "astype",
        Call(X(9, low=0), "int32"),
        Call(X(3, 1), "bool"),
        Call(X(0), "int8"),
        dtypes=EVERY[:5],
        differentiable=False,
    )
    table.add("copy", *ANY_SHAPE)
    sizes = Call((2, 3)), Call(()), Call(0), Call(5, dtype="int64"), Call([2], dtype="bool")
    table.add(
        "zeros ones",
        *sizes,
        bad=[(ValueError, r"negative size, in \[2,-1\]", Call((2, -1))), (TypeError, "integer", Call(2.5))],
    )
    table.add("empty", *sizes, reference=np.zeros)
    table.add(
        "full",
        Call((2, 3), X()),
        Call((2, 3), X(3)),
        Call(4, 7),
        Call((), 0.1, dtype="float64"),
        dtypes=MOVED,
        bad=[(ValueError, r"\[2,3\].*\[2\]", Call((2, 3), X(2))), (OverflowError, "300", Call(2, 300, "uint8"))],
    )
    likes = *ANY_SHAPE, Call(X(3), dtype="int8", shape=(2, 2))
    table.add("zeros_like ones_like", *likes, dtypes=MOVED)
    table.add("empty_like", *likes, reference=np.zeros_like)
    table.add("full_like", Call(X(3, 5), X()), Call(Ints(3, high=2), 2.7), Call(X(0), 1, shape=4))
    table.add(
        "arange",
        Call(7),
        Call(0),
        Call(2, 11, 3),
        Call(5, -2, -2),
        Call(3, 1),
        Call(0.5, 2, 0.25),
        Call(3.0),
        Call(5, dtype="float64"),
        Call(2**40, 2**40 + 3, dtype="int64"),
        Call(256, dtype="uint8"),
        Call(-1, 1, 0.1),
        bad=[
            (ValueError, "steps of 0", Call(0, 5, 0)),
            (OverflowError, "uint8", Call(300, dtype="uint8")),
            (ValueError, "nan", Call(np.nan)),
        ],
    )
    table.add(
        "linspace",
        Call(X(), X(), 7),
        Call(0, 1),
        Call(X(3), X(2, 1), 4, False, axis=-1),
        Call(X(), 5, 1),
        Call(0, 1, 0),
        Call(-3, 7, 11, dtype="int32"),
        Call(X(), X(), 5, retstep=True),
        dtypes=(*FLOATS[:2], "complex64"),
        bad=[(ValueError, "-1 values", Call(0, 1, -1))],
    )
    table.add("logspace", Call(X(), X(), 7), Call(0, 3, 4, base=2), Call(X(3), 1, 4, False, axis=1))
    table.add(
        "geomspace",
        Call(X(low=1), X(3, low=3, high=9), 7),
        Call(-1, -1000, 4),
        Call(1, 8, 3, False),
        bad=[(ValueError, "at 0", Call(0, 1))],
    )
    table.add(
        "meshgrid",
        Call(X(3), X(5)),
        Call(X(2), X(3), X(4), indexing="ij"),
        Call(X(3), X(0), sparse=True),
        Call(X(3)),
        bad=[(ValueError, "'xy', 'ij'", Call(X(3), indexing="yx"))],
    )
    table.add("indices", Call((2, 3)), Call((0, 3), "uint8"), Call((2, 3), sparse=True))
    table.add(
        "eye tri",
        Call(3),
        Call(3, 5, 1),
        Call(4, 2, -1, dtype="int32"),
        Call(0),
        bad=[(ValueError, "negative", Call(-1))],
    )
    table.add("identity", Call(3), Call(0), Call(2, dtype="bool"))
    table.add(
        "tril triu",
        Call(X(3, 5)),
        Call(X(2, 4, 3), -1),
        Call(X(2, 3), 2**40),
        Call(X(0, 3), 1),
        dtypes=MOVED,
        bad=[(ValueError, "2-d", Call(X(3)))],
    )
    table.add(
        "diag",
        Call(X(3)),
        Call(X(3), -2),
        Call(X(3, 5), 1),
        Call(X(0), 1),
        dtypes=MOVED,
        bad=[(ValueError, r"\[2,2,2\]", Call(X(2, 2, 2)))],
    )
    table.add("diagflat", Call(X(2, 2), 1), Call(X()))
    table.add(
        "diagonal",
        Call(X(3, 5)),
        Call(X(3, 2, 4), -1, 2, 0),
        Call(X(3, 3), 7),
        Call(X(0, 3)),
        bad=[(ValueError, "twice", Call(X(3, 3), 0, 1, 1))],
    )
    for source, target in [
        ("float32", "int32"),
        ("int32", "uint8"),
        ("uint8", "int32"),
        ("complex64", "float32"),
        ("float32", "complex64"),
    ]:
        table.expression(
            f"view {source} as {target}",
            lambda xp, x, dtype: x.view(dtype),
            Call(X(3, 4), target),
            dtypes=(source,),
            differentiable=False,
        )


def add_rearranging(table):
    table.add(
        "reshape",
        Call(X(3, 4), (2, -1, 3)),
        Call(X(), 1),
        Call(X(1, 1), ()),
        Call(X(0, 3), (-1, 6)),
        Call(X(3, 4), (2, 6), order="F"),
        dtypes=MOVED,
        bad=[
            (ValueError, r"\[3,4\].*\[5,-1\]", Call(X(3, 4), (5, -1))),
            (ValueError, "one size may be -1", Call(X(4), (-1, -1))),
            (ValueError, "any size", Call(X(0), (0, -1))),
        ],
    )
    table.add("ravel", *ANY_SHAPE, Call(X(3, 5), "F"))
    table.add(
        "transpose",
        *ANY_SHAPE,
        Call(X(2, 3, 4), (1, -1, 0)),
        dtypes=MOVED,
        bad=[(ValueError, "every axis", Call(X(2, 3), (0,)))],
    )
    table.add("permute_dims", Call(X(2, 3, 4), (2, 0, 1)))
    table.add(
        "matrix_transpose fliplr flipud", Call(X(2, 3, 4)), Call(X(0, 3)), bad=[(ValueError, r"f32\[\]", Call(X()))]
    )
    table.add("swapaxes rollaxis", Call(X(2, 3, 4), 0, 2), Call(X(2, 3, 4), -1, 1), Call(X(2, 0), 1, 1))
    table.add(
        "moveaxis",
        Call(X(2, 3, 4), 0, -1),
        Call(X(2, 3, 4, 5), (0, 3), (2, 0)),
        bad=[(ValueError, "cannot move", Call(X(2, 3), (0, 1), 0))],
    )
    table.add(
        "expand_dims",
        Call(X(3, 5), 1),
        Call(X(), (0, -1)),
        Call(X(0, 2), (3, 0)),
        bad=[(ValueError, "from -2 to 1", Call(X(3), 2))],
    )
    table.add(
        "squeeze",
        Call(X(1, 3, 1)),
        Call(X(1, 0, 1), -1),
        Call(X()),
        bad=[(ValueError, r"axis 1 of f32\[1,3\]", Call(X(1, 3), 1))],
    )
    table.add("atleast_1d atleast_2d atleast_3d", *ANY_SHAPE, Call(X(), X(3)))
    table.add(
        "broadcast_to",
        Call(X(3, 1), (2, 3, 5)),
        Call(X(), 0),
        dtypes=MOVED,
        bad=[(ValueError, r"\[3\].*\[2,4\]", Call(X(3), (2, 4)))],
    )
    table.add("broadcast_arrays", Call(X(3, 1), X(5), X()), Call(X(0), X(2, 1)))
    table.add("flip", *ANY_SHAPE, Call(X(2, 3, 4), (2, 0)), dtypes=MOVED)
    table.add("rot90", *(Call(X(3, 5), turns) for turns in (1, 2, -1, 4)), Call(X(2, 3, 4), 1, (2, 0)))
    table.add(
        "roll",
        Call(X(3, 5), 7),
        Call(X(3, 5), -2, 1),
        Call(X(3, 5), (1, 2), (0, 1)),
        Call(X(3, 5), 1, (0, 1)),
        Call(X(0), 1),
        Call(X(), 1),
        Call(X(3, 5), Ints(low=-9, high=9), 1),
        bad=[(ValueError, "cannot pair", Call(X(3, 5), (1, 2, 3), (0, 1)))],
    )

    def methods(xp, x):
        reshaped = x.reshape(6, -1), x.reshape((4, 3)), x.ravel(), x.flatten("F"), x.squeeze(), x.copy(), x.repeat(2, 0)
        return (
            reshaped,
            x.T,
            x.mT,
            x.transpose(),
            x.transpose(1, 0, 2),
            x.transpose((2, 0, 1)),
            x.swapaxes(0, 1),
            x.diagonal(),
            list(x),
        )

    table.expression("shape methods", methods, Call(X(3, 1, 4)))


def add_joining(table):
    table.add(
        "concatenate",
        Call([X(3, 5), X(1, 5), X(0, 5)]),
        Call((X(3, 2), X(3, 7)), -1),
        Call([X(2, 2), X()], axis=None),
        Call(X(2, 3, 4)),
        Call([X(2), Ints(3, high=5)]),
        dtypes=MOVED,
        bad=[
            (ValueError, r"\[3,5\].*\[3,4\]", Call([X(3, 5), X(3, 4)])),
            (ValueError, "at least one", Call([])),
            (ValueError, "1-d", Call([X(), X()])),
        ],
    )
    table.add(
        "stack",
        Call([X(3, 5), X(3, 5)], -1),
        Call([X(), X(), 1.0]),
        Call([X(0)], 1),
        Call([X(2), X(2)], dtype="float64"),
        bad=[(ValueError, r"\[3\].*\[4\]", Call([X(3), X(4)]))],
    )
    table.add(
        "hstack vstack dstack column_stack",
        Call([X(3, 5), X(3, 5)]),
        Call([X(3), X(3)]),
        Call([X(), X()]),
        Call([X(0), X(0)]),
    )
    table.add("append", Call(X(3, 5), X(2)), Call(X(3, 5), X(1, 5), 0), Call(X(0), 1.5))
    table.add(
        "block",
        Call([[X(2, 2), X(2, 3)], [X(1, 5)]]),
        Call([X(), 1.0, X(3)]),
        Call([[X()], [X(1)]]),
        bad=[(ValueError, "one depth", Call([[X()], X()]))],
    )
    table.add(
        "split",
        Call(X(6, 5), 3),
        Call(X(3, 7), [2, 2, 5, 9], 1),
        Call(X(5), [-2]),
        Call(X(0), 2),
        Call(X(5), []),
        bad=[(ValueError, r"\[7\] into 2", Call(X(7), 2)), (ValueError, "into 0", Call(X(7), 0))],
    )
    table.add("array_split", Call(X(7, 2), 3), Call(X(2), 4))
    table.add("hsplit vsplit dsplit", Call(X(2, 4, 6), 2), Call(X(2, 3, 3), [1]))
    table.add("unstack", Call(X(3, 5)), Call(X(3, 2), axis=1), Call(X(2, 0)))
    table.add(
        "tile",
        Call(X(3, 2), 2),
        Call(X(3), (2, 1, 2)),
        Call(X(), 3),
        Call(X(3), 0),
        bad=[(ValueError, "negative", Call(X(3), -1))],
    )
    table.add(
        "repeat",
        Call(X(3, 2), 2),
        Call(X(3, 2), [2, 0, 3], 0),
        Call(X(), 3),
        Call(X(3), 0),
        Call(X(0), 2),
        Call(X(5), Ints(5, high=3)).eager(),
        bad=[(ValueError, "-1 times", Call(X(3), -1)), (ValueError, "one count or 3", Call(X(3), [1, 2]))],
    )
    table.expression(
        "repeat to a length",
        lambda xp, x, counts: xp.repeat(x, counts, total_repeat_length=7),
        Call(X(4), Ints(4, high=4)),
        reference=lambda x, counts: np.append(np.repeat(x, counts), [x[-1]] * 7)[:7],
    )
    table.add("resize", Call(X(3, 2), (4, 4)), Call(X(7), 2), Call(X(0), 3))
    table.expression(
        "r_ and c_",
        lambda xp, x: (xp.r_[x, 0:3, 1.5], xp.c_[x, x], xp.r_["0,2", x, x], xp.r_["1,2,0", x, x], xp.r_[0:1:5j]),
        Call(X(3)),
    )
    table.expression(
        "mgrid and ogrid",
        lambda xp: (xp.mgrid[:3], xp.mgrid[:2, 1:7:2], xp.mgrid[0:1:3j, :2], xp.ogrid[:2, :3]),
        Call(),
    )


def add_padding(table):
    widths = ((1, 2), (0, 3))
    modes = ["edge", "reflect", "symmetric", "wrap", "linear_ramp", "maximum", "minimum", "mean", "median"]
    table.add(
        "pad",
        Call(X(3, 5), widths),
        Call(X(3), 2, constant_values=X()),
        Call(X(2, 3), (1, 2), constant_values=((1, 2), (3, 4))),
        Call(X(0), 1),
        *(Call(X(3, 5), widths, mode) for mode in modes),
        *(Call(X(3), (7, 8), mode) for mode in modes[1:4]),
        Call(X(1), 2, "reflect"),
        Call(X(3), (2, 5), "reflect", reflect_type="odd"),
        Call(X(3), (5, 2), "symmetric", reflect_type="odd"),
        Call(X(3, 2), 2, "linear_ramp", end_values=(1, -2)),
        Call(X(4, 5), 1, "mean", stat_length=((1, 2), (3, 9))),
        Call(Ints(4, high=9), 1, "mean"),
        dtypes=MOVED,
        bad=[
            (ValueError, "-1 and -1", Call(X(3), -1)),
            (ValueError, "1 or 2 pairs", Call(X(3, 3), [(1, 1)] * 3)),
            (ValueError, "empty axis", Call(X(0), 1, "edge")),
            (ValueError, "takes no constant_values", Call(X(3), 1, "edge", constant_values=1)),
            (TypeError, "pad_width", Call(X(3), 1.5)),
        ],
    )


def add_rows(table):
    for add in (add_creation, add_rearranging, add_joining, add_padding):
        add(table)
