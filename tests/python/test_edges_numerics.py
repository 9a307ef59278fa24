"""Accuracy where the obvious formula fails, and derivatives where a textbook rule divides by zero."""

import numpy as np
import scipy.special
from edge_checks import close, normal, same, staged

import lisse
import lisse.numpy as jnp


@staged
def test_long_float32_sums_stay_accurate(stage):
    """One running float32 total drifts by percents here. Summing in blocks is enough, along either axis."""
    x = np.full((3_000_000, 4), 0.3, np.float32)
    total, mean, columns = stage(lambda x: (x.sum(), (x * x).mean(), x.sum(0)))(jnp.asarray(x))
    exact = float(x[0, 0])
    close(total, exact * x.size, rtol=1e-4)
    close(mean, exact**2, rtol=1e-4)
    close(columns, np.full(4, exact * len(x)), rtol=1e-4)


@staged
def test_variance_with_a_large_mean(stage):
    """mean(x * x) - mean(x) ** 2 has no correct digit on this data, and may be negative."""
    x = 5000 + normal(6, 192)
    wide = x.astype(np.float64)
    var, std = stage(lambda x: (x.var(-1), x.std()))(jnp.asarray(x))
    close(var, wide.var(-1), rtol=2e-3)
    close(std, wide.std(), rtol=2e-3)


@staged
def test_masked_rows_in_softmax_and_logsumexp(stage):
    """Row 0 is all masked. Row 1 starts with a long masked run, which trips a one-pass running maximum.

    Plain softmax of an all -inf row is 0/0 and is not checked; with `where=` that row is 0.
    """
    logits = normal(3, 300)
    keep = np.ones((3, 300), bool)
    keep[0], keep[1, :280] = False, False
    logits[~keep] = 500.0  # overflows exp if the mask is applied too late
    masked = np.where(keep, logits, -np.inf)
    want = np.zeros((3, 300))
    want[1:] = scipy.special.softmax(masked[1:].astype(np.float64), axis=-1)

    def f(logits, masked, keep):
        first = lisse.grad(lambda z: lisse.nn.softmax(z, where=keep)[:, -1].sum())(logits)
        return (
            lisse.nn.logsumexp(masked, axis=-1),
            lisse.nn.softmax(masked),
            lisse.nn.softmax(logits, where=keep),
            first,
        )

    total, plain, with_where, gradient = stage(f)(*map(jnp.asarray, (logits, masked, keep)))
    close(total, scipy.special.logsumexp(masked.astype(np.float64), axis=-1))
    close(np.asarray(plain)[1:], want[1:])
    close(with_where, want)
    close(gradient, want[:, -1:] * ((np.arange(300) == 299) - want), rtol=1e-4, atol=1e-8)


@staged
def test_tanh_and_sigmoid_stay_in_range(stage):
    """One step past 1 makes sqrt(1 - tanh ** 2) or log(1 - sigmoid) a NaN. The low tail of sigmoid is not 0."""
    side = np.concatenate([np.linspace(0, 20, 100_001), [1e-30, 1e-6, 50, 80, 90, 1e4, 3e38, np.inf]])
    x = np.concatenate([side, -side]).astype(np.float32)
    tanh, sigmoid = map(np.asarray, stage(lambda x: (jnp.tanh(x), lisse.nn.sigmoid(x)))(jnp.asarray(x)))
    close(tanh, np.tanh(x.astype(np.float64)))
    close(sigmoid, scipy.special.expit(x.astype(np.float64)), rtol=2e-5, atol=1e-37)
    same(np.abs(tanh).max(), 1.0)
    same([sigmoid.min(), sigmoid.max()], [0.0, 1.0])


@staged
def test_log1p_expm1_and_softplus_keep_their_tails(stage):
    """These functions exist for the inputs at which log(1 + x) and exp(x) - 1 give 0 or overflow."""
    tiny = np.array([1e-30, -1e-30, 1e-12, -1e-9, 3e-8, -2e-5, 1e-3, -0.4, 0.0], np.float32)
    far = np.array([-np.inf, -1e30, -70, -30, -17, 0, 17, 30, 70, 100, 1e30, np.inf], np.float32)

    def f(tiny, far):
        return jnp.log1p(tiny), jnp.expm1(tiny), lisse.nn.softplus(far), lisse.nn.log_sigmoid(far)

    t, w = tiny.astype(np.float64), far.astype(np.float64)
    want = np.log1p(t), np.expm1(t), np.logaddexp(0, w), scipy.special.log_expit(w)
    for n, got in enumerate(stage(f)(jnp.asarray(tiny), jnp.asarray(far))):
        close(got, want[n], rtol=2e-5, atol=1e-37, note=f"output {n}")


@staged
def test_bfloat16_accumulates_in_something_wider(stage):
    """A bfloat16 total stops growing at 256 times the term. The gradient of a bias is such a sum too."""
    x = np.random.default_rng(0).integers(64, 128, (20_000, 3)) / 128  # exact in bfloat16

    def f(x):
        bias_gradient = lisse.grad(lambda b: (x * b).astype(jnp.float32).sum())(jnp.ones(3, jnp.bfloat16))
        return x.sum(0), x.mean(), x.T @ x, bias_gradient

    want = x.sum(0), x.mean(), x.T @ x, x.sum(0)
    for n, got in enumerate(stage(f)(jnp.asarray(x.astype(np.float32)).astype(jnp.bfloat16))):
        assert got.dtype == jnp.bfloat16, f"output {n} has dtype {got.dtype}"
        close(got.astype(jnp.float32), want[n], rtol=2**-7, note=f"output {n}")


@staged
def test_gradient_of_squared_distance_at_zero(stage):
    """The squared norm is smooth everywhere, and every table of pairwise distances has a zero diagonal."""
    points = normal(5, 3)

    def spread(p):
        return (jnp.linalg.norm(p[:, None] - p[None], axis=-1) ** 2).sum()

    wide = points.astype(np.float64)
    close(stage(lisse.grad(spread))(jnp.asarray(points)), 4 * 5 * (wide - wide.mean(0)), atol=1e-4)


@staged
def test_gradient_of_powers_at_zero(stage):
    """A polynomial has a slope at 0, and 0 ** y is flat in y for y > 0. Neither is 0 * inf."""
    coefficients = np.array([7, -2, 5, 3], np.float32)

    def polynomial(x):
        return (coefficients * x ** jnp.arange(4)).sum()

    for x in [0.0, -1.5]:
        close(stage(lisse.grad(polynomial))(jnp.float32(x)), -2 + 10 * x + 9 * x * x)
    close(stage(lisse.grad(lisse.grad(lambda x: x**0 + x**1 + 4 * x**2)))(jnp.float32(0)), 8.0)
    both = stage(lisse.grad(lambda x, y: (x**y).sum(), argnums=(0, 1)))
    by_base, by_exponent = both(jnp.zeros(3), jnp.array([1.0, 1.5, 4.0]))
    close(by_base, [1.0, 0.0, 0.0])
    close(by_exponent, [0.0, 0.0, 0.0])


@staged
def test_gradient_of_products_with_zeros(stage):
    """Rows with no zero, one zero and two zeros. The rule product / x is wrong for the last two."""
    x = np.array([[2, -3, 4, 5, 0.5], [2, -3, 0, 5, 0.5], [0, -3, 4, 0, 0.5]], np.float32)
    of_prod, of_cumprod = np.zeros((3, 5)), np.zeros((3, 5))
    for i in range(5):
        others = np.where(np.arange(5) == i, 1.0, x.astype(np.float64))
        of_prod[:, i] = others.prod(1)
        of_cumprod[:, i] = others.cumprod(1)[:, i:].sum(1)
    close(stage(lisse.grad(lambda x: x.prod(1).sum()))(jnp.asarray(x)), of_prod)
    close(stage(lisse.grad(lambda x: jnp.cumprod(x, 1).sum()))(jnp.asarray(x)), of_cumprod)


@staged
def test_gradient_with_repeated_indices(stage):
    """Repeated reads add up, also when threads share the work. Of repeated writes, only the winner counts."""
    rng = np.random.default_rng(0)
    ids = rng.integers(-3, 5, 50_000).astype(np.int32)
    weights = rng.integers(-4, 5, (50_000, 8)).astype(np.float32)  # whole numbers, so any order is exact
    want = np.zeros((11, 8))
    np.add.at(want, ids, weights)
    lookup = stage(lisse.grad(lambda table, ids, weights: (table[ids] * weights).sum()))
    same(lookup(jnp.ones((11, 8)), jnp.asarray(ids), jnp.asarray(weights)), want)

    def write(base, values):
        out = base.at[jnp.array([2, 0, 2, 2])].set(values)
        return out.sum(), out

    values = np.array([10, 20, 30, 40], np.float32)
    (by_base, by_values), out = stage(lisse.grad(write, argnums=(0, 1), has_aux=True))(
        jnp.zeros(4), jnp.asarray(values)
    )
    same(by_base, [0, 1, 0, 1])
    same(by_values, np.isin(values, np.asarray(out)))
    same(np.asarray(by_values).sum(), 2)
