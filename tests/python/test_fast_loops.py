"""Loops that become one function, and work that moves out of loops. Speed is tested by counts of kernels."""

import numpy as np
import pytest
from edge_checks import close, normal, same

import lisse
import lisse.numpy as jnp
from lisse import lax


def counted(f, *arguments):
    """The result of jit(f), and how many kernels it launches."""
    f = lisse.jit(f)
    arguments = lisse.tree.map(jnp.asarray, arguments)
    f(*arguments)
    before = lisse.stats().kernels_launched
    result = f(*arguments)
    return result, lisse.stats().kernels_launched - before


def python_scan(f, carry, xs):
    ys = []
    for x in xs:
        carry, y = f(carry, x)
        ys.append(y)
    return carry, np.stack(ys)


@pytest.mark.parametrize("size", [1, 3, 8, 17, 70])
def test_a_small_scan_is_one_kernel(size):
    def step(xp):
        def advance(x, push):
            x = x + 0.01 * ((xp.roll(x, -1) - xp.roll(x, 2)) * xp.roll(x, 1) - x + push)
            return x, x.sum()

        return advance

    start, pushes = normal(size), normal(100, size, seed=1)
    (last, sums), kernels = counted(lambda x, xs: lax.scan(step(jnp), x, xs), start, pushes)
    wanted_last, wanted_sums = python_scan(step(np), start, pushes)
    same(last, wanted_last)
    close(sums, wanted_sums, atol=1e-5)
    assert kernels == 1


def test_new_lengths_and_numbers_need_no_new_code():
    def decay(length, rate):
        return lax.scan(lambda x, _: (x * rate + 3, x), jnp.ones(5), length=length)[0]

    decay(20, 0.3)
    before = lisse.stats().kernels_compiled
    for length, rate in [(21, 0.4), (1000, 0.75)]:
        close(decay(length, rate), np.full(5, rate**length + 3 * (1 - rate**length) / (1 - rate)))
    assert lisse.stats().kernels_compiled == before


def test_branches_inner_loops_and_indexing_are_part_of_the_kernel():
    def collatz_steps(n):
        def step(state):
            return lax.cond(state[0] % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, state[0]), state[1] + 1

        return lax.while_loop(lambda state: state[0] > 1, step, (n, 0))[1]

    def count(n, counts):
        steps = collatz_steps(n)
        return lax.cond(steps % 3 == 0, lambda: counts, lambda: counts.at[steps].add(1))

    wanted = np.zeros(5000, np.int32)
    for n in range(1, 300):
        steps = 0
        while n > 1:
            n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
        wanted[steps] += steps % 3 != 0
    counts, kernels = counted(lambda counts: lax.fori_loop(1, 300, count, counts), np.zeros(5000, np.int32))
    same(counts, wanted)
    assert kernels == 1


@pytest.mark.parametrize("size", [5, 100, 3000])
def test_carries_that_exchange_places_or_outlive_an_update(size):
    def step(i, state):
        a, b, total = state
        changed = a.at[i % size].add(b[(i + 1) % size])
        return b, changed, total + a[i % size]

    a, b, total = np.arange(size), np.arange(size)[::-1].copy(), 0
    got = lax.fori_loop(0, 17, step, (jnp.asarray(a), jnp.asarray(b), 0))
    for i in range(17):
        total += a[i % size]
        a[i % size] += b[(i + 1) % size]
        a, b = b, a
    for one, wanted in zip(got, (a, b, total), strict=True):
        same(one, wanted)


def test_random_numbers_in_a_native_loop_are_those_outside_it():
    def draw(key, _):
        key, used = lisse.random.split(key)
        return key, lisse.random.normal(used, (3,))

    draws, kernels = counted(lambda key: lax.scan(draw, key, length=20)[1], lisse.random.key(7))
    same(draws, python_scan(draw, lisse.random.key(7), range(20))[1])
    assert kernels == 1


def test_small_products_and_host_routines_in_a_native_loop():
    def step(xp, a):
        def advance(p, x):
            p = a @ p @ a.T + xp.eye(3, dtype=np.float32)
            return p, xp.sort(xp.linalg.solve(p, x))

        return advance

    a, xs = normal(3, 3) / 3, normal(40, 3, seed=1)
    (_, solutions), kernels = counted(lambda a, xs: lax.scan(step(jnp, a), a @ a.T, xs), a, xs)
    close(solutions, python_scan(step(np, a), a @ a.T, xs)[1], atol=1e-5)
    assert kernels < 5


def test_errors_leave_a_native_loop():
    table = jnp.arange(10)
    with pytest.raises(IndexError, match="index 10 is out of range"):
        lax.fori_loop(0, 1000, lambda i, total: total + table[i], 0)

    seen = []

    def report(i):
        seen.append(int(i))
        if i == 3:
            raise KeyError("three")

    with pytest.raises(KeyError, match="three"):
        lax.fori_loop(0, 1000, lambda i, _: lisse.debug.callback(report, i), None)
    assert seen == [0, 1, 2, 3]


def kernels_in_a_step(f, *arguments):
    """`f(length, *arguments)` runs a loop."""
    short, long = (counted(lambda *xs, n=n: f(n, *xs), *arguments)[1] for n in (20, 30))
    return (long - short) / 10


def test_work_that_is_the_same_at_every_step_is_done_once():
    def iterate(length, a, x):
        def step(state):
            count, a, x = state
            return count + 1, a, jnp.tanh(x @ jnp.sin(a @ a.T))

        return lax.while_loop(lambda state: state[0] < length, step, (0, a, x))[2]

    def plain(length, a, x):
        return lax.while_loop(lambda s: s[0] < length, lambda s: (s[0] + 1, jnp.tanh(s[1] @ a)), (0, x))[1]

    a, x = normal(40, 40) / 7, normal(33, 40, seed=1)
    assert kernels_in_a_step(iterate, a, x) == kernels_in_a_step(plain, a, x)
    close(iterate(2, a, x), np.tanh(np.tanh(x @ np.sin(a @ a.T)) @ np.sin(a @ a.T)), atol=1e-4)


def test_a_loop_of_no_trips_raises_nothing_and_runs_no_inner_loop():
    def forever(x):
        return lax.while_loop(lambda v: v > 0, lambda v: v, x)

    f = lisse.jit(lambda n, table, i: lax.fori_loop(0, n, lambda _, total: total + table[i] + forever(i), 5))
    same(f(0, jnp.arange(3), 7), 5)


def recurrent(length, u, w, xs, reverse=False):
    return lax.scan(lambda h, x: (jnp.tanh(x @ u + h @ w),) * 2, jnp.zeros((17, 70)), xs[:length], reverse=reverse)[1]


U, W, XS = normal(23, 70) / 5, normal(70, 70, seed=1) / 9, normal(30, 17, 23, seed=2)


def test_the_products_of_slices_are_one_product():
    def indexed(length, u, w, xs):
        return lax.fori_loop(0, length, lambda t, h: jnp.tanh(xs[t] @ u + h @ w), jnp.zeros((17, 70)))

    wanted = python_scan(lambda h, x: (np.tanh(x @ U + h @ W),) * 2, np.zeros((17, 70)), XS)[1]
    close(recurrent(30, U, W, XS), wanted, atol=1e-5)
    close(indexed(30, *map(jnp.asarray, (U, W, XS))), wanted[-1], atol=1e-5)
    assert kernels_in_a_step(recurrent, U, W, XS) == 1


@pytest.mark.parametrize("reverse", [False, True])
def test_weight_gradients_are_one_product_after_the_loop(reverse):
    def gradients(length, u, w, xs):
        return lisse.grad(lambda u, w: recurrent(length, u, w, xs, reverse).sum(), (0, 1))(u, w)

    xs = XS[::-1] if reverse else XS
    states = python_scan(lambda h, x: (np.tanh(x @ U + h @ W),) * 2, np.zeros((17, 70)), xs)[1]
    du, dw, dh = np.zeros(U.shape), np.zeros(W.shape), 0
    for t in reversed(range(30)):
        dz = (dh + 1) * (1 - states[t] ** 2)
        du, dw, dh = du + xs[t].T @ dz, dw + (states[t - 1].T @ dz if t else 0), dz @ W.T
    got, _ = counted(lambda *xs: gradients(30, *xs), U, W, XS)
    close(got[0], du, atol=1e-3)
    close(got[1], dw, atol=1e-3)
    assert kernels_in_a_step(gradients, U, W, XS) <= 3


def test_products_stay_in_the_loop_if_their_stack_would_be_large():
    def project(length, w, xs):
        return lax.map(lambda x: jnp.tanh(x @ w).max(), xs[:length])

    w, xs = normal(8, 3000), normal(30, 100, 8, seed=1)
    with lisse.profile() as taken:
        close(lisse.jit(project, static_argnums=0)(30, w, xs), np.tanh(xs @ w).max((1, 2)))
    assert "f32[30,100,3000]" not in str(taken)


@pytest.mark.parametrize("batch", [32, 37, 95])
def test_a_recurrence_whose_rows_are_shared_among_threads(batch):
    rng = np.random.default_rng(batch)
    w, xs = rng.normal(size=(211, 211)).astype("f") / 16, rng.normal(size=(3, batch, 211)).astype("f")

    def cell(w, h, x):
        new = jnp.tanh(h @ w + x)
        return new, (h, new)

    _, (before, after) = lisse.jit(lambda w, xs: lax.scan(lambda h, x: cell(w, h, x), xs[0], xs))(w, xs)
    states = [xs[0]]
    for x in xs:
        states.append(np.tanh(states[-1] @ w + x))
    np.testing.assert_allclose(before, states[:-1], atol=1e-5)
    np.testing.assert_allclose(after, states[1:], atol=1e-5)
