"""Python that looks at values inside jit. The same function on NumPy arrays, or mathematics, is the reference."""

import gc
import io
import pdb
import pickle
import re
import threading
import weakref

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import lisse
import lisse.numpy as jnp
from lisse import errors, grad, jit, lax, vmap

ROWS = [np.array(row, np.float32) for row in [[1, 2, 3], [-5, 1, 2], [3, -1, 200], [-1, -1, -1], [40, 3, -2]]]
X = ROWS[0]


def namespace(x):
    return np if isinstance(x, np.ndarray) else jnp


def branch(x):
    return x * 2 if x.sum() > 0 else x[:2] - 1


def repeat(x):
    while abs(x).max() < 100:
        x = x * 3
    return x


def scalar(x):
    return x * max(float(x[0]), -2.0) + (x * 2)[1].item()


def host(x):
    return x + np.sort(np.asarray(x * 2)) + scipy.special.expit(x / 100)


def mask(x):
    return x[x > 0] * 2


def positions(x):
    return namespace(x).nonzero(x > 1)[0] + 1


def distinct(x):
    return namespace(x).unique(abs(x) // 2) * x[0]


def counted(x):
    count = (x > 0).sum()
    return sum(x[:count].sum() * i for i in range(count + 1)) + x[0]


def held_across(x):
    early, later = x * 5, (x - 1)[::-1]
    for limit in (0, 5):
        x = x + early if x.max() > limit else x - later
    return x * early + later


FUNCTIONS = [branch, repeat, scalar, host, mask, positions, distinct, counted, held_across]
WRAPPERS = {
    "jit": jit,
    "nested": lambda f: jit(lambda x: jit(f)(x + 1 - 1) * 1),
    "donating": lambda f: jit(f, donate_argnums=0),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("f", FUNCTIONS)
def test_every_call_is_right_whichever_way_it_goes(f, wrapper):
    compiled = WRAPPERS[wrapper](f)
    for x in ROWS * 2:
        assert_allclose(compiled(jnp.asarray(x)), f(x), rtol=1e-6)


def piecewise(x):
    y = jnp.sin(x)
    z = y * x if x.sum() > 0 else jnp.exp(y)
    return z[x > -2].sum() + y.sum()


def piecewise_gradient(x):
    inner = np.cos(x) * x + np.sin(x) if x.sum() > 0 else np.exp(np.sin(x)) * np.cos(x)
    return inner * (x > -2) + np.cos(x)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: jit(grad(f)),
        lambda f: grad(jit(f)),
        lambda f: jit(grad(jit(f))),
        lambda f: jit(lisse.jacrev(f)),
        lambda f: jit(lisse.jacfwd(f)),
    ],
)
def test_gradients(transform):
    gradient = transform(lambda x: piecewise(x))
    for x in ROWS * 2:
        assert_allclose(gradient(x), piecewise_gradient(x.astype(np.float64)), rtol=1e-4, atol=1e-5)


def test_large_residuals_and_views_survive_several_breaks():
    def loss(w, x):
        for _ in range(3):
            h = x @ w
            left, right = jnp.split(h, 2, axis=1)
            x = jnp.concatenate([jnp.tanh(right), left * left], axis=1) + h.T.T
            if x.mean() > 0:
                x = x * 0.5
        return (x * x).mean()

    rng = np.random.default_rng(0)
    w, x = rng.normal(size=(128, 128)).astype(np.float32) / 16, rng.normal(size=(96, 128)).astype(np.float32)
    direction = rng.normal(size=w.shape)

    def reference(w):
        y = x.astype(np.float64)
        for _ in range(3):
            h = y @ w
            y = np.concatenate([np.tanh(h[:, 64:]), h[:, :64] ** 2], axis=1) + h
            y = y * 0.5 if y.mean() > 0 else y
        return (y * y).mean()

    slope = (reference(w + 1e-7 * direction) - reference(w - 1e-7 * direction)) / 2e-7
    step = jit(lisse.value_and_grad(loss))
    for _ in range(2):
        value, gradient = step(w, x)
        assert_allclose(value, reference(w), rtol=1e-5)
        assert_allclose((np.asarray(gradient) * direction).sum(), slope, rtol=1e-3)


def test_segments_are_fused_and_found_again():
    @jit
    def f(x):
        y = jnp.exp(jnp.sin(x) * 3 + 1)
        scale = float(y.sum())
        return jnp.tanh(y * scale + np.asarray(y)) * 7 - 3

    f(X)
    before = lisse.stats()
    for x in ROWS:
        f(x)
    work = lisse.stats() - before
    assert work.kernels_launched == 2 * len(ROWS)
    assert work.kernels_compiled + work.kernel_cache_hits + work.disk_cache_hits == 0


def test_a_view_held_across_a_break_is_not_copied():
    @jit
    def f(x):
        view = x.T[::-1]
        return view + 1 if x.sum() > 0 else view - 1

    x = np.arange(128 * 64, dtype=np.float32).reshape(128, 64)
    before = lisse.stats()
    assert_array_equal(f(x), x.T[::-1] + 1)
    assert (lisse.stats() - before).kernels_launched == 2


def test_reading_an_argument_ends_no_segment():
    @jit
    def f(x, twice):
        y = jnp.sin(x)
        return y * 2 if twice else y * 3

    before = lisse.stats()
    assert_allclose([f(X, True), f(X, False)], [np.sin(X) * 2, np.sin(X) * 3], rtol=1e-6)
    assert (lisse.stats() - before).kernels_launched == 2


def test_side_effects_happen_on_every_call_and_in_order(capsys):
    state = {"offset": 0.0}

    @jit
    def f(x):
        lisse.debug.print("first {}", x[0])
        print(x, f"{x[1]}", f"{x[2]:.2f}")
        lisse.debug.print("last")
        return x + state["offset"]

    for offset in (0.0, 7.0):
        state["offset"] = offset
        assert_array_equal(f(X), X + offset)
        assert capsys.readouterr().out == "first 1.0\n[1. 2. 3.] 2.0 3.00\nlast\n"


def test_a_debugger_shows_real_values(monkeypatch):
    shown = io.StringIO()
    debugger = pdb.Pdb(stdin=io.StringIO("p y\ncontinue\n"), stdout=shown, nosigint=True, readrc=False)
    monkeypatch.setattr("sys.breakpointhook", debugger.set_trace)

    def f(x):
        y = x * 11
        breakpoint()
        return (y * y).sum()

    assert_allclose(jit(grad(f))(X), 242 * X)
    assert "[11., 22., 33.]" in shown.getvalue()


def test_only_the_signatures_that_break_run_again():
    calls = []

    def f(x, verbose):
        calls.append(float(x[0]) if verbose else None)
        return x

    compiled = jit(f, static_argnames="verbose")
    for verbose in (False, True, False, True):
        compiled(X, verbose)
    assert calls == [None, 1, 1]


def test_an_inner_function_that_reads_an_outer_value_is_not_frozen():
    held = []
    inner = jit(lambda y: y + 1 if held[-1] else y - 1)

    @jit
    def outer(x):
        held.append(x.sum() > 0)
        return inner(x)

    for x in ROWS:
        assert_array_equal(outer(x), x + 1 if x.sum() > 0 else x - 1)


def test_loops_and_shared_values_work_around_breaks():
    def f(x, steps):
        total = lax.fori_loop(0, int(steps), lambda i, v: v + x, jnp.zeros(3))
        return lax.cond(total[0] > 2, lambda: total, lambda: -total) if steps > 1 else x

    mapped = jit(vmap(f, in_axes=(0, None)))
    outer = vmap(jit(f), in_axes=(0, None))
    rows = np.stack(ROWS)
    for steps in (3, 1, 2):
        want = np.where(rows[:, :1] * steps > 2, rows, -rows) * steps if steps > 1 else rows
        assert_array_equal(mapped(rows, steps), want)
        assert_array_equal(outer(rows, steps), want)


@pytest.mark.parametrize("transform", [lambda f: jit(grad(f)), lambda f: grad(jit(f)), lambda f: jit(grad(jit(f)))])
def test_a_function_with_a_custom_derivative_may_break(transform):
    @lisse.custom_jvp
    def size(x):
        return x if x > 0 else -x

    size.defjvp(lambda primals, tangents: (size(*primals), 10 * tangents[0]))
    gradient = transform(lambda x: size(x * 2) ** 2)
    for x in (3.0, -4.0, 3.0):
        assert jit(size)(x) == abs(x)
        assert gradient(x) == 80 * abs(x)


def test_such_a_function_may_close_over_a_traced_value():
    def scaled(x):
        times_x = lisse.custom_jvp(lambda y: y * x if y > 0 else y)
        times_x.defjvp(lambda primals, tangents: (times_x(*primals), 10 * tangents[0]))
        return times_x(x + 1)

    nested = jit(lambda x: jit(scaled)(x))
    assert [nested(2.0), nested(-3.0)] == [6, -2]
    assert grad(nested)(2.0) == 10 + 3


def address(x):
    return np.asarray(x).ctypes.data


def test_a_donated_argument_lasts_through_breaks_and_is_then_reused():
    def f(x):
        return x * 2 if x.sum() > 0 and x[0] < 5 else x * 3

    compiled = jit(f, donate_argnums=0)
    for _ in range(2):
        x = jnp.asarray(X) + 0
        place = address(x)
        y = compiled(x)
        assert_array_equal(y, X * 2)
        assert x.is_deleted()
        assert address(y) == place


def test_what_the_function_has_seen_is_never_overwritten():
    seen = []

    def f(x, same):
        y = x + 1
        seen.extend([np.asarray(x), np.asarray(y)])
        return x * 5, y * 5, same

    x = jnp.asarray(X) + 0
    assert_array_equal(jit(f, donate_argnums=0)(x, x), [X * 5, X * 5 + 5, X])
    assert_array_equal(seen, [X, X + 1])


def test_an_error_in_a_segment_is_raised_at_the_break():
    reached = []

    def f(x, i):
        reached.append(float(x[i]))
        return x

    compiled, x = jit(f, donate_argnums=0), jnp.asarray(X)
    with pytest.raises(IndexError):
        compiled(x, 9)
    assert x.is_deleted()
    compiled(jnp.asarray(X), 2)
    assert reached == [3]


def test_a_value_lost_with_its_segment_says_so():
    def f(x, i):
        y = x + 1
        with pytest.raises(IndexError):
            float(x[i])
        return y

    with pytest.raises(errors.Error, match="graph break failed"):
        jit(f)(X, 9)


def test_a_tracer_still_may_not_escape():
    kept = []
    jit(lambda x: kept.append(x + 1) or float(kept[0][0]))(X)
    for use in (np.asarray, jnp.sin):
        with pytest.raises(errors.UnexpectedTracerError):
            use(kept[0])


def this_file_at(function, offset):
    return rf"{re.escape(__file__)}:{function.__code__.co_firstlineno + offset}\b"


def test_fullgraph_names_the_line():
    assert_array_equal(jit(branch)(X), X * 2)
    for strict in (
        jit(branch, fullgraph=True),
        jit(jit(branch), fullgraph=True),
        jit(jit(branch, fullgraph=True)),
        pickle.loads(pickle.dumps(jit(branch, fullgraph=True))),
    ):
        with pytest.raises(errors.ConcretizationError, match=rf"(?s)fullgraph.*{this_file_at(branch, 1)}"):
            strict(X)


@pytest.mark.parametrize(
    ("inside", "run"),
    [
        ("vmap", lambda f: vmap(f)(np.stack(ROWS))),
        ("vmap", lambda f: vmap(jit(f))(np.stack(ROWS))),
        ("scan", lambda f: lax.scan(lambda c, x: (c, f(x)), 0, np.stack(ROWS))),
        ("scan", lambda f: lax.scan(lambda c, x: (c, jit(f)(x)), 0, np.stack(ROWS))),
        ("while_loop", lambda f: lax.while_loop(lambda x: x[0] < 9, f, X)),
        ("cond", lambda f: lax.cond(True, f, f, X)),
        ("checkpoint", lambda f: lisse.checkpoint(f)(X)),
        ("eval_shape", lambda f: lisse.eval_shape(jit(f), X)),
    ],
)
@pytest.mark.parametrize(("f", "remedy"), [(branch, "lax.cond"), (host, "pure_callback"), (mask, "where")])
def test_where_a_break_is_impossible(inside, run, f, remedy):
    with pytest.raises(errors.ConcretizationError, match=rf"(?s)inside {inside}.*{this_file_at(f, 1)}.*{remedy}"):
        jit(lambda: run(f))()


def test_threads_share_a_function_that_breaks():
    compiled, results = jit(lambda x: held_across(x)), {}

    def work(number):
        results[number] = [compiled(x) for x in ROWS * 10]

    threads = [threading.Thread(target=work, args=(number,)) for number in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_array_equal(list(results.values()), [[held_across(x) for x in ROWS * 10]] * 3)


def test_a_function_that_broke_is_freed_with_what_it_holds():
    class Log:
        def __call__(self, value):
            pass

    def make(log):
        return jit(lambda x: lisse.debug.callback(log, x) or branch(x))

    log = Log()
    alive, compiled = weakref.ref(log), make(log)
    compiled(X)
    del log, compiled
    gc.collect()
    assert alive() is None
