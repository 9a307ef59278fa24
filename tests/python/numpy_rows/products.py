from optable import EVERY, INEXACT, NUMBERS, Call, X

SUMS = ("float32", "int32", "complex64")


def mismatch(*leading):
    return (TypeError, r"(?s)\[3,4\].*\[5,6\]", Call(*leading, X(3, 4), X(5, 6)))


def einsum(subscripts, *shapes):
    return Call(subscripts, *(X(*shape) for shape in shapes))


def add_einsum(table):
    table.add(
        "einsum",
        einsum("ij,jk->ik", (3, 5), (5, 7)),
        einsum("ij, jk -> ki", (3, 5), (5, 7)),
        einsum("bqhd,bkhd->bhqk", (2, 3, 4, 5), (2, 7, 4, 5)),
        einsum("...ij,...j", (2, 1, 3, 5), (4, 5)),
        einsum("i...,i->...", (3, 2, 4), (3,)),
        einsum("iij,jkk->i", (3, 3, 2), (2, 4, 4)),
        einsum("ii", (3, 3)),
        einsum("bA", (3, 2)),
        einsum("i,j", (3,), (2,)),
        einsum("ij,ij->i", (3, 1), (3, 5)),
        einsum(",i->i", (), (3,)),
        einsum("ij,jk", (3, 0), (0, 2)),
        einsum("ij,ij,ij,jk->k", (3, 2), (3, 2), (3, 2), (2, 5)),
        einsum("ab,bc,cd,de,ef,fg,gh,ha", *[(2, 2)] * 8).rough(),
        Call(X(3, 5), [0, 1], X(2, 5), [..., 1], [..., 0]),
        dtypes=NUMBERS,
        bad=[
            mismatch("ij,jk"),
            (ValueError, "for 2 operands", einsum("i,i", (3,))),
            (ValueError, "doesn't name the 1 axes", einsum("ij", (3,))),
            (ValueError, "in no operand", einsum("i->j", (3,))),
            (ValueError, "only the letters", einsum("i1", (3, 3))),
            (ValueError, "sizes 3 and 1", einsum("ii", (3, 1))),
        ],
    )


def add_rows(table):
    matrices = (
        Call(X(3, 5), X(5, 7)),
        Call(X(5), X(5)),
        Call(X(2, 3, 5), X(5)),
        Call(X(5), X(2, 5, 3)),
        Call(X(3, 0), X(0, 2)),
    )
    batches = (
        Call(X(2, 3, 5), X(2, 5, 4)),
        Call(X(2, 1, 3, 5), X(4, 5, 2)),
        Call(X(3, 5), X(2, 5, 4)),
        Call(X(1, 3, 5), X(0, 5, 2)),
    )
    table.add(
        "matmul",
        *matrices,
        *batches,
        dtypes=EVERY,
        bad=[
            mismatch(),
            (TypeError, "no axes", Call(X(), X(3))),
            (TypeError, "batch sizes 2 and 3", Call(X(2, 4, 4), X(3, 4, 4))),
        ],
    )
    table.add("dot", *matrices, batches[1], Call(X(), X(3)), dtypes=SUMS, bad=[mismatch()])
    table.add("inner", Call(X(3, 5), X(2, 4, 5)), Call(X(3), X()), Call(X(0), X(0)), dtypes=SUMS, bad=[mismatch()])
    table.add("vdot", Call(X(3, 4), X(12)), Call(X(), X()), Call(X(0), X(0)), dtypes=SUMS, bad=[mismatch()])
    table.add(
        "vecdot",
        Call(X(3, 5), X(2, 1, 5)),
        Call(X(5, 3), X(5, 1), axis=0),
        Call(X(0), X(0)),
        dtypes=SUMS,
        bad=[mismatch()],
    )
    table.add("matvec", Call(X(2, 3, 5), X(4, 1, 5)), Call(X(3, 0), X(0)), dtypes=SUMS, bad=[mismatch()])
    table.add("vecmat", Call(X(2, 3), X(4, 1, 3, 5)), Call(X(0), X(0, 2)), dtypes=SUMS, bad=[mismatch()])
    table.add("outer kron", Call(X(2, 3), X(5)), Call(X(), X(3)), Call(X(0), X(2, 2)), dtypes=SUMS)
    table.add(
        "tensordot",
        Call(X(2, 3, 5), X(3, 5, 4)),
        Call(X(3), X(2), 0),
        Call(X(2, 3, 5), X(5, 4, 2), ([0, -1], [2, 0])),
        Call(X(3, 2), X(3), (0, 0)),
        dtypes=SUMS,
        bad=[mismatch()],
    )
    table.add(
        "cross",
        Call(X(4, 3), X(3)),
        Call(X(3, 4), X(3, 1), axis=0),
        Call(X(0, 3), X(3)),
        dtypes=INEXACT,
        bad=[mismatch()],
    )
    lengths = [(9, 4), (4, 9), (3, 6), (1, 1)]
    table.add(
        "convolve correlate",
        *(Call(X(m), X(n), mode) for m, n in lengths for mode in ("same", "full", "valid")),
        dtypes=("float32", "complex64"),
        bad=[(ValueError, r"f32\[0\]", Call(X(0), X(3))), (ValueError, r"f32\[2,3\]", Call(X(2, 3), X(3)))],
    )
    table.add("trace", Call(X(3, 5)), Call(X(3, 2, 4), 1, 0, 2), Call(X(0, 0)), dtypes=NUMBERS)
    table.expression("product methods", lambda xp, x: (x.dot(x), x.trace(), x @ x), Call(X(3, 3)))
    add_einsum(table)
