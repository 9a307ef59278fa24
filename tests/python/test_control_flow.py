"""Branches and loops give what Python's own would, eagerly and compiled."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lisse
import lisse.numpy as jnp
from lisse import errors, lax


@pytest.fixture(params=["eager", "jit"])
def stage(request):
    return lisse.jit if request.param == "jit" else lambda f: f


@pytest.mark.parametrize("pred", [True, False, 0, 3, 0.0, -0.5])
def test_cond_takes_trees_and_closures(stage, pred):
    def f(pred, x, y):
        return lax.cond(pred, lambda t: {"a": t[0] + y, "b": 1}, lambda t: {"a": t[1] * 2, "b": 2}, (x, x + 1))

    got = stage(f)(pred, jnp.arange(3.0), 10.0)
    assert_array_equal(got["a"], [10, 11, 12] if pred else [2, 4, 6])
    assert got["b"] == (1 if pred else 2)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint32", "uint64"])
def test_switch_clamps_its_index(stage, dtype):
    choose = stage(lambda i, x: lax.switch(i, [lambda v: v + 1, lambda v: v * 10, lambda v: -v], x))
    limits = np.iinfo(dtype)
    for index, want in [(limits.min, 4), (0, 4), (1, 30), (2, -3), (3, -3), (limits.max, -3)]:
        assert choose(jnp.asarray(index, dtype), 3) == want


def test_a_bare_number_takes_the_dtype_of_the_other_branch():
    got = lax.cond(False, lambda: jnp.ones((), jnp.float16), lambda: 2.0)
    assert (got.dtype, got) == (jnp.float16, 2)
    assert lax.cond(True, lambda v: v + 1, lambda v: v, operand=1) == 2


def test_while_loop_counts_collatz_steps(stage):
    def step(state):
        n, count = state
        return lax.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

    steps = stage(lambda n: lax.while_loop(lambda state: state[0] != 1, step, (n, 0))[1])
    assert [steps(n) for n in (1, 2, 6, 27)] == [0, 1, 8, 111]


@pytest.mark.parametrize(("lower", "upper"), [(0, 5), (-3, 2), (4, 4), (5, 1)])
def test_fori_loop_with_known_and_traced_bounds(stage, lower, upper):
    def total(lower, upper):
        return lax.fori_loop(lower, upper, lambda i, t: 2 * t + i, 1, unroll=2)

    want = 1
    for i in range(lower, upper):
        want = 2 * want + i
    assert stage(total)(lower, upper) == want
    assert stage(lambda: total(lower, upper))() == want


@pytest.mark.parametrize(("dtype", "unfit"), [("uint8", 300), ("int8", -200), ("uint32", -1)])
def test_a_bare_bound_must_fit_the_counter(stage, dtype, unfit):
    trips = stage(lambda n: lax.fori_loop(np.dtype(dtype).type(0), n, lambda _, count: count + 1, 0))
    assert trips(100) == 100
    with pytest.raises(errors.OverflowError, match=str(unfit)):
        trips(unfit)


def test_fori_loop_with_known_bounds_is_a_scan():
    assert "scan" in lisse.make_graph(lambda x: lax.fori_loop(0, 3, lambda i, v: v * v, x))(1.0)
    assert "while" in lisse.make_graph(lambda x, n: lax.fori_loop(0, n, lambda i, v: v * v, x))(1.0, 3)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [0, 1, 2, 7])
def test_scan(stage, reverse, length):
    def step(carry, x):
        return carry * 2 + x["row"].sum() * x["sign"], (carry, x["row"] + carry, None)

    xs = {"row": np.arange(length * 3, dtype=np.int32).reshape(length, 3), "sign": (-1) ** np.arange(length)}
    carry, before, rows = 1, np.zeros(length), np.zeros((length, 3))
    for i in range(length)[:: -1 if reverse else 1]:
        carry, (before[i], rows[i], _) = step(carry, {name: x[i] for name, x in xs.items()})
    got, (got_before, got_rows, nothing) = stage(lambda xs: lax.scan(step, 1, xs, reverse=reverse))(xs)
    assert (got, nothing) == (carry, None)
    assert_array_equal(got_before, before)
    assert_array_equal(got_rows, rows)


def test_loops_carry_every_kind_of_array(stage):
    def step(carry, _):
        key, z, half, flag, empty = carry
        return (lisse.random.split(key)[0], z * 1j, half * 2, ~flag, empty + 1), flag

    key = lisse.random.key(0)
    start = key, jnp.complex64(1), jnp.ones(3, jnp.bfloat16), jnp.array(True), jnp.zeros((0, 2))
    (last, z, half, _, empty), flags = stage(lambda start: lax.scan(step, start, length=3))(start)
    for _ in range(3):
        key = lisse.random.split(key)[0]
    assert_array_equal(lisse.random.key_data(last), lisse.random.key_data(key))
    assert (z, half.tolist(), empty.shape, flags.tolist()) == (-1j, [8, 8, 8], (0, 2), [True, False, True])


def test_a_weak_carry_is_promoted_as_often_as_it_takes():
    xs = jnp.full(3, 0.5, jnp.float16)
    (a, b), _ = lax.scan(lambda c, x: ((c[0] + x, c[1] + c[0]), None), (0, 0), xs)
    assert (a.dtype, b.dtype, a, b) == (jnp.float16, jnp.float16, 1.5, 1.5)
    assert lax.while_loop(lambda v: v < 2, lambda v: v + 0.75, 0) == 2.25


ALIASING_BODIES = {
    "rotate": lambda a, b, c, k: (b, c, a),
    "keep": lambda a, b, c, k: (a, a + b, c),
    "shift": lambda a, b, c, k: (a + 1, a, b),
    "twice": lambda a, b, c, k: (s := a + b + c, s, s),
    "closure": lambda a, b, c, k: (k, a + c, b),
    "cross": lambda a, b, c, k: (b + 1, c * 2, a - 3),
    "reverse": lambda a, b, c, k: (a[::-1] + b, b[::-1], c + a),
    "reshape": lambda a, b, c, k: (b.reshape(5, 8).reshape(40), a.reshape(5, 8).T.reshape(40), c),
}


@pytest.mark.parametrize("trips", [0, 1, 2, 5])
@pytest.mark.parametrize("name", ALIASING_BODIES)
def test_results_may_alias_inputs_closures_and_one_another(stage, name, trips):
    body, (*start, k) = ALIASING_BODIES[name], np.arange(160, dtype=np.int32).reshape(4, 40) ** 2 % 17
    want, history = tuple(start), []
    for _ in range(trips):
        history.append((want, want := body(*want, k)))

    def loops(start, k, n):
        def fresh():
            return tuple(x + 0 * k for x in start)

        def branched(i, carry):
            return lax.cond(i % 2 == 0, lambda: body(*carry, k), lambda: carry)

        last, stacked = lax.scan(lambda c, _: (out := body(*c, k), (c, out)), fresh(), length=trips)
        counted = lax.fori_loop(0, n, lambda _, c: body(*c, k), fresh())
        return [last, counted, lax.fori_loop(0, 2 * trips, branched, fresh())], stacked

    arrays = tuple(map(jnp.asarray, start))
    lasts, stacked = stage(loops)(arrays, jnp.asarray(k), trips)
    for last in lasts:
        assert_array_equal(last, want)
    assert_array_equal(np.moveaxis(np.array(stacked), 2, 0), np.reshape(history, (trips, 2, 3, 40)))
    assert_array_equal(arrays, start)


def test_one_array_may_be_both_carry_and_closure(stage):
    def f(x):
        y = x + 1
        return lax.fori_loop(0, 3, lambda _, c: (c[0] + y, c[1] * 2), (y, y))

    assert_array_equal(stage(f)(jnp.arange(3)), [[4, 8, 12], [8, 16, 24]])


def test_an_update_in_place_reads_the_old_values(stage):
    want = np.arange(12 * 20, dtype=np.int32).reshape(12, 20)
    got = stage(lambda x: lax.fori_loop(0, 3, lambda _, a: a.at[:, 1:].add(a[::-1, :-1]), x))(jnp.asarray(want))
    for _ in range(3):
        want[:, 1:] += want[::-1, :-1].copy()
    assert_array_equal(got, want)


def test_reads_round_an_update_in_place_see_the_right_values(stage):
    def step(b, i):
        updated = b.at[i].set(b[i - 1] + 3)
        return updated, (b[i], b[updated[i] % 300] + updated[i], b[::-1][299 - i])

    b, want = np.arange(300, dtype=np.int32) * 7, []
    last, got = stage(lambda b: lax.scan(step, b, jnp.arange(1, 6)))(jnp.asarray(b))
    for i in range(1, 6):
        new = b[i - 1] + 3
        want.append((b[i], b[new % 300] + new, b[i]))
        b[i] = new
    assert_array_equal(last, b)
    assert_array_equal(np.transpose(got), want)


def run_in_child(program):
    subprocess.run([sys.executable, "-c", program], check=True, timeout=20)


@pytest.mark.parametrize(
    "body",
    [
        "write",
        "lambda i, b: lax.cond(i > 0, write, lambda i, b: b, i, b)",
        "lambda i, b: lax.fori_loop(i, i + 1, write, b)",
        "lambda i, b: lax.scan(lambda b, _: (write(i, b), b[i]), b, length=1)[0]",
    ],
)
def test_a_small_write_in_a_loop_does_not_copy_the_buffer(body):
    """Copying would move terabytes."""
    run_in_child(f"""
import numpy as np, lisse.numpy as jnp
from lisse import lax
write = lambda i, b: b.at[i].set(b[i - 1] + 3)
filled = lax.fori_loop(1, 200_000, {body}, jnp.zeros(4_000_000, jnp.int32))
assert (np.asarray(filled)[:200_000] == 3 * np.arange(200_000)).all()
""")


@pytest.mark.parametrize("batch_size", [None, 0, 1, 2, 7, 9])
def test_map(stage, batch_size):
    x = np.arange(21, dtype=np.float32).reshape(7, 3)
    got = stage(lambda x: lax.map(lambda p: (p[0] * p[1], p[0].sum()), (x, x[:, 0]), batch_size=batch_size))(x)
    assert_array_equal(got[0], x * x[:, :1])
    assert_array_equal(got[1], x.sum(1))


@pytest.mark.parametrize("length", [0, 1, 2, 3, 8, 13])
@pytest.mark.parametrize("reverse", [False, True])
def test_associative_scan_keeps_the_order(stage, length, reverse):
    matrices = np.random.default_rng(length).integers(-1, 2, (2, length, 2, 2)).astype(np.int32)
    got = stage(lambda m: lax.associative_scan(jnp.matmul, m, reverse=reverse, axis=-3))(matrices)
    want, product = np.zeros_like(matrices), np.eye(2, dtype=np.int32)
    for i in range(length)[:: -1 if reverse else 1]:
        want[:, i] = product = product @ matrices[:, i]
    assert_array_equal(got, want)


def test_the_same_eager_loop_compiles_nothing_new():
    def loss(w):
        last = lax.scan(lambda c, x: (jnp.tanh(c * w + x), c), w, jnp.ones((4, 3)))[0]
        return lax.while_loop(lambda v: v < 9, lambda v: v + 1 + (w * w).sum(), (last * last).sum())

    def run(w):
        return loss(w), lisse.grad(loss)(w)

    run(jnp.full(3, 0.5))
    w = jnp.full(3, 0.25)
    before = lisse.stats()
    run(w)
    assert lisse.stats().kernels_compiled == before.kernels_compiled


def test_results_that_nothing_needs_are_not_computed():
    def f(x):
        return lax.scan(lambda c, _: ((c[0] + 1, c[1] @ c[1]), jnp.sort(c[1])), (0, x), length=50)[0][0]

    compiled, x = lisse.jit(f), jnp.eye(40)  # too large for a native loop, which would hide the work
    before = lisse.stats().kernels_launched
    assert compiled(x) == 50
    assert lisse.stats().kernels_launched - before < 60


def test_an_error_in_a_body_names_its_line(stage):
    def read(i, total):
        return total + jnp.arange(3)[i]

    with pytest.raises(IndexError, match=f"test_control_flow.py:{read.__code__.co_firstlineno + 1}"):
        stage(lambda: lax.fori_loop(0, 4, read, 0))()


def test_other_threads_run_during_a_loop_and_ctrl_c_stops_it():
    settle = lisse.jit(lambda x, gap: lax.while_loop(lambda v: jnp.abs(jnp.cos(v) - v) > gap, jnp.cos, x))
    assert_allclose(settle(1.0, 1e-5), 0.7390851, atol=1e-4)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    began = time.monotonic()
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            settle(1.0, -1.0)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, handler)
    assert time.monotonic() - began < 10
    assert_allclose(settle(0.0, 1e-5), 0.7390851, atol=1e-4)


def keep(*values):
    return values[-1]


ONES = np.ones(3, np.float32)
MISUSES = [
    (lambda: lax.cond(ONES > 0, keep, keep, 1), errors.ShapeError, "scalar predicate, but got bool[3]"),
    (lambda: lax.cond(True, 1, keep, 1), errors.DTypeError, "cond needs a function"),
    (lambda: lax.cond(True, lambda: (1, 2), lambda: [1, 2]), errors.TreeError, "the result of cond"),
    (
        lambda: lax.cond(True, lambda: {"a": ONES}, lambda: {"a": ONES[:2]}),
        errors.ShapeError,
        "result['a'] is f32[2] in the false branch and f32[3] in the true branch",
    ),
    (
        lambda: lax.switch(0, [keep, keep, jnp.int32], ONES),
        errors.DTypeError,
        "result is f32[3] in branch 0 and i32[3] in branch 2",
    ),
    (lambda: lax.switch(0.5, [keep], 1), errors.DTypeError, "integer scalar index"),
    (lambda: lax.switch(0, [], 1), errors.ValueError, "at least one branch"),
    (lambda: lax.while_loop(keep, keep, 1.0), errors.DTypeError, "boolean scalar, but got f32[]"),
    (lambda: lax.while_loop(lambda v: v > 0, keep, ONES), errors.ShapeError, "boolean scalar, but got bool[3]"),
    (lambda: lax.while_loop(lambda v: None, keep, 1), errors.DTypeError, "boolean scalar, not None"),
    (
        lambda: lax.while_loop(lambda c: True, lambda c: (c[0], {"n": c[1]["n"] / 2}), (1, {"n": jnp.int32(1)})),
        errors.DTypeError,
        "carry[1]['n'] goes in as i32[] and comes out as f32[]",
    ),
    (lambda: lax.fori_loop(0, 2, lambda i, v: v + ONES, 0), errors.ShapeError, "carry goes in as f32[] and comes out"),
    (lambda: lax.fori_loop(0, 2, lambda i, v: (v, v), 0), errors.TreeError, "the carry of fori_loop"),
    (lambda: lax.fori_loop(0, 2, lambda i, v: v + jnp.int8(1), 300), errors.OverflowError, "300"),
    (lambda: lax.cond(True, lambda: 300, lambda: jnp.int8(1)), errors.OverflowError, "300"),
    (lambda: lax.fori_loop(0, 2.0, keep, 0), errors.DTypeError, "integer scalar bounds"),
    (lambda: lax.fori_loop(0, 2, keep, 0, unroll=-1), errors.ValueError, "unroll"),
    (lambda: lax.scan(keep, 0, ONES), errors.TreeError, "(carry, y) pair"),
    (lambda: lax.scan(keep, 0), errors.ValueError, "or a length"),
    (lambda: lax.scan(keep, 0, length=-1), errors.ValueError, "length of 0 or more"),
    (lambda: lax.scan(keep, 0, 1.0), errors.ShapeError, "a leading axis to loop over, but xs is f32[]"),
    (lambda: lax.scan(keep, 0, (ONES, ONES[:2])), errors.ShapeError, "xs[0] is f32[3] and xs[1] is f32[2]"),
    (lambda: lax.scan(keep, 0, ONES, length=2), errors.ShapeError, "length is 2 and xs is f32[3]"),
    (lambda: lax.map(keep, ONES, batch_size=-1), errors.ValueError, "batch_size"),
    (lambda: lax.associative_scan(keep, (ONES, ONES[:2])), errors.ShapeError, "elems[1] is f32[2]"),
    (lambda: lax.associative_scan(jnp.dot, ONES), errors.ShapeError, "go in as f32[1] and come out as f32[]"),
    (lambda: lax.fori_loop(0, 2, lambda i, v: v if i else -v, 0), errors.ConcretizationError, "fori_loop"),
]


@pytest.mark.parametrize(("misuse", "error", "words"), MISUSES)
def test_misuse_is_explained(misuse, error, words):
    with pytest.raises(error) as raised:
        misuse()
    assert words in str(raised.value)
    assert "test_control_flow.py" in str(raised.value)
