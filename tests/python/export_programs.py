"""Programs that between them use every operation that an exported function can hold.

`python export_programs.py PATH` exports them all as one function, which is how fixtures/function1.lisse was made. The
fixture is compared with what they compute today, so they must keep their meaning.
"""

import sys

import numpy as np

import lisse
import lisse.numpy as lnp
from lisse import export, lax, nn, random
from lisse.scipy import special


def elementwise(x):
    unit, y = lnp.tanh(x), x[::-1]
    names = "abs cbrt ceil cos cosh erf erfc exp expm1 floor logistic neg round sign sin sinh square tan asinh atan"
    return (
        [getattr(lax, name)(x) for name in names.split()],
        [f(unit) for f in (lax.acos, lax.asin, lax.atanh, lax.erf_inv, lax.log1p)],
        [f(1 + x * x) for f in (lax.acosh, lax.log, lax.rsqrt, lax.sqrt, lax.lgamma, special.digamma)],
        [f(x, y) for f in (lax.atan2, lax.max, lax.min, lax.rem, lax.div, lax.sub, lnp.logaddexp)],
        [x < y, x <= y, x == y, x != y, lnp.abs(x) ** y, (2 + unit) ** -3, lax.stop_gradient(x) / x.shape[0]],
    )


def integers(x):
    i, by = (x * 1000).astype("int32"), lnp.arange(4, dtype="int32")
    shifts = (lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic, lax.div, lax.rem)
    return [f(i, by) for f in shifts], i & 77, i | 5, i ^ by, ~i, lax.clz(i), lax.population_count(i), x.view("int32")


def movement(x):
    rows = lnp.array([2, 0, 2])
    return (
        lax.pad(x, 7.0, [(1, -1, 1), (0, 2, 0)]),
        lnp.concatenate([x.T[1::2].reshape(-1), x[rows, 1], x[-1]]),
        (x.at[rows].add(1), x.at[rows, 1:3].set(x[:3, :2]), x.at[0].max(0), lnp.sort(x, 0), x.argsort(1)),
        (x.sum(0), x.prod(1), x.max(), (x > 0).any(0), x.cumsum(0), lax.cummax(x, 1, reverse=True), x.argmin(0)),
    )


def windows(x):
    image, kernel = x[None, None], x[:2, :2].reshape(1, 1, 2, 2)
    convolved = lax.conv_general_dilated(image, kernel, (1, 2), [(1, 0), (2, -1)], (2, 1), (1, 2))
    pools = ((-np.inf, lax.max), (np.inf, lax.min), (0.0, lax.add))
    return convolved, [lax.reduce_window(x, start, op, (2, 3), (2, 1), "VALID") for start, op in pools]


def control(x):
    lisse.check(x[0, 0] < 100, "{} is too large", x[0, 0])
    return (
        lax.scan(lambda carry, row: (lnp.sin(carry) + row, carry * row), x[0], x, reverse=True),
        lax.while_loop(lambda y: lnp.abs(y).sum() < 100, lambda y: 2 * y, x),
        lax.cond(x[0, 0] > 0, lnp.sin, lnp.cos, x),
        lax.switch(x.argmax() % 5 - 1, [lnp.sin, lnp.cos, lnp.exp], x),
    )


@lisse.custom_jvp
def rounded(x):
    return lnp.round(x)


rounded.defjvp(lambda x, t: (rounded(*x), x[0] * t[0]))


def gradients(x):
    def attended(x):
        heads = x.reshape(-1, 2, 2)
        return nn.dot_product_attention(heads, 2 * heads, heads**2, bias=x[:, :1] * x[:, 1], is_causal=True)

    return attended(x), lisse.grad(lambda x: lisse.checkpoint(lambda x: attended(x) ** 2)(x).sum())(x), rounded(x)


def randomness(x):
    keys = random.split(random.fold_in(random.key(3), x.argmax()), x.shape[0])
    return random.key_data(keys), lisse.vmap(random.normal)(keys), random.randint(keys[0], x.shape, 0, 10)


def spectra(x):
    spectrum = lnp.fft.rfft(x) * lax.complex(x[:, :1], x[:, 1:2])
    return lnp.fft.irfft(lnp.conj(spectrum)), lnp.fft.ifft(x, norm="ortho").imag, spectrum.real, spectrum[::-1]


def matrices(x):
    a = x.T @ x + lnp.eye(4)
    (u, s, vh), (w, v) = lnp.linalg.svd(x[:3]), lnp.linalg.eigh(a)
    return (
        (lnp.linalg.cholesky(a), lnp.linalg.solve(x[:4], a), lax.linalg.lu(x[:3]), lnp.linalg.qr(x[:4, :3])),
        (s, u * s @ vh[:3], w, lnp.abs(v), lax.linalg.triangular_solve(a, x[:2])),
        lax.linalg.tridiagonal_solve(x[0], x[1] + 4, x[2], a),
    )


def eigenvalues(x):
    return lnp.sort(lnp.abs(lnp.linalg.eigvals(x[:4])))


PORTABLE = [elementwise, integers, movement, windows, control, gradients, randomness, spectra, matrices]
SPEC = lisse.ShapeDtypeStruct(export.symbolic_shape("n, 4", constraints=["n >= 4"]), "float32")


def sample(rows):
    return np.random.default_rng(rows).uniform(-1.5, 1.5, (rows, 4)).astype(np.float32)


def everything(x):
    return {program.__name__: lisse.tree.leaves(program(x)) for program in (*PORTABLE, eigenvalues)}


if __name__ == "__main__":
    export.export(everything)(SPEC).save(sys.argv[1])
