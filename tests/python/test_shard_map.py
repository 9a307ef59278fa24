"""shard_map and its collectives, against NumPy and against the same function written on whole arrays."""

import numpy as np
import pytest
import shardings  # noqa: F401 - makes the devices

import lisse
import lisse.numpy as jnp
from lisse import P, lax

LINE = lisse.make_mesh((4,), ("i",))
GRID = lisse.make_mesh((2, 3), ("i", "j"))
X = np.arange(16 * 12, dtype=np.float32).reshape(16, 12) % 17 - 8
BLOCKS = np.split(X, 4)
GROUPS = [[0, 3], [2, 1]]
PAIRS = [np.stack([BLOCKS[i] for i in GROUPS[group]]) for group in (0, 1, 1, 0)]  # each device's group


def on_line(f, in_specs=P("i"), out_specs=P("i"), **options):  # noqa: B008
    return lisse.shard_map(f, mesh=LINE, in_specs=in_specs, out_specs=out_specs, **options)


def close(actual, desired):
    np.testing.assert_allclose(actual, desired, rtol=1e-5, atol=1e-5)


# What each device computes, and what each must get.
COLLECTIVES = {
    "psum": (lambda x: lax.psum(x, "i"), [sum(BLOCKS)] * 4),
    "pmean": (lambda x: lax.pmean(x, "i"), [sum(BLOCKS) / 4] * 4),
    "pmax": (lambda x: lax.pmax(x, "i"), [np.max(BLOCKS, 0)] * 4),
    "all_gather": (lambda x: lax.all_gather(x, "i", axis=1), [np.stack(BLOCKS, 1)] * 4),
    "all_gather_tiled": (lambda x: lax.all_gather(x, "i", axis=1, tiled=True), [np.hstack(BLOCKS)] * 4),
    "psum_scatter": (lambda x: lax.psum_scatter(x, "i"), list(sum(BLOCKS))),
    "psum_scatter_tiled": (
        lambda x: lax.psum_scatter(x, "i", scatter_dimension=1, tiled=True),
        np.split(sum(BLOCKS), 4, 1),
    ),
    "all_to_all": (lambda x: lax.all_to_all(x, "i", 0, 1), [np.stack([b[i] for b in BLOCKS], 1) for i in range(4)]),
    "all_to_all_tiled": (lambda x: lax.all_to_all(x, "i", 1, 0, tiled=True), np.split(X, 4, 1)),
    "pswapaxes": (lambda x: lax.pswapaxes(x, "i", 0), [np.stack([b[i] for b in BLOCKS]) for i in range(4)]),
    "ppermute": (
        lambda x: lax.ppermute(x, "i", [(0, 2), (2, 1), (3, 3)]),
        [0 * BLOCKS[0], *map(BLOCKS.__getitem__, (2, 0, 3))],
    ),
    "pshuffle": (lambda x: lax.pshuffle(x, "i", [1, 2, 3, 0]), [*BLOCKS[1:], BLOCKS[0]]),
    "all_gather_invariant": (lambda x: lax.all_gather(x, "i", tiled=True, to="invarying"), [X] * 4),
    "psum_in_groups": (lambda x: lax.psum(x, "i", axis_index_groups=GROUPS), [pair.sum(0) for pair in PAIRS]),
    "all_to_all_in_groups": (
        lambda x: lax.all_to_all(x, "i", 1, 0, axis_index_groups=GROUPS, tiled=True),
        [np.vstack(np.split(pair, 2, 2)[place]) for pair, place in zip(PAIRS, (0, 1, 0, 1), strict=True)],
    ),
    "axis_index": (lambda x: x * lax.axis_index("i") + lax.axis_size("i"), [b * i + 4 for i, b in enumerate(BLOCKS)]),
}


@pytest.mark.parametrize("name", COLLECTIVES)
def test_collective(name):
    f, parts = COLLECTIVES[name]
    for mapped in (on_line(f), lisse.jit(on_line(f)), on_line(lisse.jit(f))):
        result = mapped(X)
        assert result.sharding == lisse.NamedSharding(LINE, P("i"))
        for shard, part in zip(result.addressable_shards, parts, strict=True):
            np.testing.assert_array_equal(shard.data, part)
    np.testing.assert_array_equal(lisse.vmap(f, axis_name="i")(np.stack(BLOCKS)), np.stack(parts))


@pytest.mark.parametrize("name", COLLECTIVES)
def test_gradient_of_a_collective_from_outside_and_inside(name):
    f = COLLECTIVES[name][0]
    rng = np.random.default_rng(0)
    x, direction = rng.normal(size=(2, *X.shape)).astype(np.float32)

    def loss(x):
        return lax.psum(jnp.sin(f(x) * (1 + lax.axis_index("i"))).sum(), "i")

    whole = on_line(loss, out_specs=P())
    outside = lisse.jit(lisse.grad(whole))(x)
    np.testing.assert_allclose(np.vdot(outside, direction), lisse.jvp(whole, (x,), (direction,))[1], 1e-3)
    close(lisse.jit(on_line(lisse.grad(loss)))(x), outside)


def local_loss(w, x):
    return jnp.sum(jnp.tanh(x @ w) ** 2)


W = np.linspace(-0.2, 0.2, 24, dtype=np.float32).reshape(12, 2)


def in_a_loop(f):
    return lambda w, x: lax.scan(lambda carry, _: (carry, f(w, x)), 0, length=1)[1][0]


@pytest.mark.parametrize("wrap", [lambda f: f, lisse.jit, in_a_loop])
def test_gradient_inside_by_a_replicated_value_is_summed(wrap):
    whole = lisse.grad(local_loss)(W, X)
    specs = (P(), P("i"))
    close(on_line(wrap(lisse.grad(local_loss)), specs, P())(W, X), whole)
    mean = lisse.grad(lambda w, x: lax.pmean(local_loss(w, x), "i") + jnp.sum(w**2))
    close(on_line(wrap(mean), specs, P())(W, X), whole / 4 + 2 * W)


def test_gradient_inside_is_each_devices_own_if_the_value_varies_or_nothing_is_checked():
    own = np.concatenate([lisse.grad(local_loss)(W, block) for block in BLOCKS])
    gradient, specs = lisse.grad(local_loss), (P(), P("i"))
    close(on_line(lambda w, x: gradient(lax.pcast(w, "i", to="varying"), x), specs)(W, X), own)
    close(on_line(gradient, specs, check_vma=False)(W, X), own)


@pytest.mark.parametrize("combine", [lambda g: lax.psum(g, "i"), lambda g: g])
def test_a_custom_backward_pass_sees_totals(combine):
    clipped, product = lisse.custom_vjp(lambda w: w), lisse.custom_vjp(lambda x, w: x @ w)
    clipped.defvjp(lambda w: (w, None), lambda _, g: (jnp.clip(g, -9, 9),))
    product.defvjp(lambda x, w: (x @ w, (x, w)), lambda saved, g: (g @ saved[1].T, combine(saved[0].T @ g)))

    def loss(w, x):
        return lax.psum(product(x, clipped(w)).sum(), "i")

    wanted, specs = np.clip(X.T @ np.ones((16, 2)), -9, 9), (P(), P("i"))
    for wrap in (lambda f: f, lisse.jit):
        close(on_line(wrap(lisse.grad(loss)), specs, P())(W, X), wanted)
        close(lisse.grad(wrap(on_line(loss, specs, P())))(W, X), wanted)


@pytest.mark.parametrize("zeros_like", [jnp.zeros_like, lisse.jit(jnp.zeros_like), lambda x: lax.full_like(x, 0)])
def test_zeros_vary_like_their_model(zeros_like):
    slope = on_line(lambda x: lisse.grad(lambda shift: jnp.sin(x + shift).sum())(zeros_like(x)))
    close(slope(X), np.cos(X))


def test_a_custom_derivative_varies_only_where_its_value_does():
    total = lisse.custom_vjp(lambda x: lax.psum(x, "i"))
    total.defvjp(lambda x: (total(x), None), lambda _, g: (3 * lax.pvary(g, "i"),))
    loss = on_line(lambda x: jnp.sin(total(x)).sum(), out_specs=P())
    close(loss(X), np.sin(sum(BLOCKS)).sum())
    close(lisse.jit(lisse.grad(loss))(X), np.tile(3 * np.cos(sum(BLOCKS)), (4, 1)))


@pytest.mark.parametrize("checked", [True, False])
def test_a_backward_pass_may_communicate_though_its_function_does_not(checked):
    synced = lisse.custom_vjp(lambda w: w)
    synced.defvjp(lambda w: (w, None), lambda _, g: (2 * lax.pmean(g, "i"),))
    loss = on_line(lambda w, x: lax.psum(local_loss(synced(w), x), "i"), (P(), P("i")), P(), check_vma=checked)
    close(lisse.grad(loss)(W, X), 2 * lisse.grad(local_loss)(W, X))


def test_second_derivatives_inside():
    def curvature(loss):
        return lambda w, x: lisse.grad(lambda w: jnp.sum(lisse.grad(loss)(w, x) ** 2))(w)

    summed = curvature(lambda w, x: lax.psum(local_loss(w, x), "i"))
    np.testing.assert_allclose(on_line(summed, (P(), P("i")), P())(W, X), curvature(local_loss)(W, X), 1e-3, 1e-2)


def test_matmul_on_a_grid():
    def product(a, b):
        assert (a.shape, b.shape) == ((8, 4), (4, 2))
        return lax.psum(a @ b, "j")

    f = lisse.shard_map(product, mesh=GRID, in_specs=(P("i", "j"), P("j")), out_specs=P("i"))
    close(f(X, W), X @ W)
    close(lisse.jit(lisse.grad(lambda w: f(X, w).sum()))(W), X.T @ np.ones((16, 2)))
    close(lisse.vmap(f, (None, 0))(X, np.stack([W, -W])), np.stack([X @ W, -X @ W]))


def test_several_axes_on_one_array_axis():
    x = np.arange(72.0, dtype=np.float32).reshape(6, 12)

    def over(f, in_specs, out_specs):
        return lisse.shard_map(f, mesh=GRID, in_specs=in_specs, out_specs=out_specs)(x)

    both = ("j", "i")
    close(over(lambda x: x + lax.axis_index(both), P(both), P(both)), x + np.arange(6)[:, None])
    close(over(lambda x: lax.all_to_all(x, both, 1, 0, tiled=True), P(both), P(None, both)), x)
    close(over(lambda x: lax.all_to_all(x, both, 0, -1, tiled=True), P(None, both), P(both)), x)
    close(over(lambda x: lax.psum_scatter(x, both, tiled=True), P(), P(both)), 6 * x)
    ring = [(i, (i + 1) % 6) for i in range(6)]
    close(over(lambda x: lax.ppermute(x, ("i", "j"), ring), P(("i", "j")), P(("i", "j"))), np.roll(x, 1, 0))
    close(over(lambda x: lax.all_gather(x, both, tiled=True, to="invarying"), P(both), P()), x)


def test_some_axes_by_hand_and_nesting():
    x = lisse.device_put(X, lisse.NamedSharding(GRID, P("i", "j")))
    with lisse.set_mesh(GRID):
        some = lisse.shard_map(lambda x: lax.psum(x, "i"), in_specs=P("i"), out_specs=P(), axis_names={"i"})
        result = lisse.jit(some)(x)
        close(result, X[:8] + X[8:])
        assert result.sharding.spec == P(None, "j")
        inner = lisse.shard_map(lambda x: lax.psum(x, ("i", "j")), in_specs=P(None, "j"), out_specs=P())
        nested = lisse.shard_map(inner, in_specs=P("i"), out_specs=P(), axis_names={"i"})
        close(nested(x), X.reshape(2, 8, 3, 4).sum((0, 2)))


def test_devices_may_take_different_branches_and_trips():
    def f(x):
        x = lax.cond(lax.axis_index("i") % 2 == 0, lambda: x + 1, lambda: -x)
        return lax.fori_loop(0, lax.axis_index("i"), lambda _, x: 2 * x, x)

    close(lisse.jit(on_line(f))(X), np.concatenate([(-b if i % 2 else b + 1) * 2**i for i, b in enumerate(BLOCKS)]))


def test_a_callback_sees_each_shard_once():
    seen = []
    lisse.jit(on_line(lambda x: (lisse.debug.callback(seen.append, x), x)[1]))(X)
    np.testing.assert_array_equal(seen, BLOCKS)


def test_unchecked_result_is_the_first_devices_and_all_share_its_gradient():
    first = on_line(lambda x: x, out_specs=P(), check_vma=False)
    close(first(X), BLOCKS[0])
    close(lisse.grad(lambda x: first(x).sum())(X), np.full(X.shape, 1 / 4))


def test_pmap():
    result = lisse.pmap(
        lambda x, scale, n: x / lax.psum(x, "d") * scale * n, "d", in_axes=(0, None, None), static_broadcasted_argnums=2
    )(np.arange(1.0, 5.0), 5.0, 2)
    close(result, [1, 2, 3, 4])
    assert [shard.data.shape for shard in result.addressable_shards] == [(1,)] * 4
    with pytest.raises(ValueError, match="needs 9 devices, but there are 8"):
        lisse.pmap(lambda x: x)(np.ones(9))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: on_line(lambda x: x, out_specs=P())(X), "may vary along `i`"),
        (lambda: on_line(lambda x: x)(X[:6]), r"cannot cut axis 0 of f32\[6,12\] into 4"),
        (lambda: on_line(lambda x: x, P("k"))(X), "has no axis `k`"),
        (lambda: on_line(lambda x: x.sum())(X), r"describes 1 axes, but the array has the shape \[\]"),
        (lambda: on_line(lambda x: lax.ppermute(x, "i", [(0, 1), (2, 1)]))(X), "cannot send from 2 to 1"),
        (lambda: on_line(lambda x: lax.all_to_all(x, "i", 1, 0))(X), "to have size 4"),
        (lambda: on_line(lambda x: lax.psum_scatter(x[:3], "i", tiled=True))(X), "a multiple of 4"),
        (lambda: on_line(lambda x: lax.psum(x, "i", axis_index_groups=[[0], [1, 2, 3]]))(X), "equal parts of 0 to 3"),
        (lambda: lisse.shard_map(lambda x: x, in_specs=P(), out_specs=P())(X), "needs a mesh"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ValueError, match=message) as error:
        call()
    assert "test_shard_map.py" in str(error.value)
