"""The functions of lisse.nn against their formulas."""

import numpy as np
from optable import FLOATS, Call, Ints, Table, TableTests, X
from scipy import special

from lisse import nn


def softplus(x):
    return np.logaddexp(x, 0)


def elu(x, alpha=1.0):
    return np.where(x > 0, x, alpha * np.expm1(x))


def gelu(x, approximate=True):
    return x * ((1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2 if approximate else special.ndtr(x))


def glu(x, axis=-1):
    value, gate = np.split(x, 2, axis)
    return value * special.expit(gate)


def logsumexp(x, axis=None, where=True, **options):
    return special.logsumexp(np.where(where, x, -np.inf), axis, **options)


def logmeanexp(x, axis=None, **options):
    return np.log(np.mean(np.exp(x), axis, **options))


def log_softmax(x, axis=-1, where=True):
    return np.where(where, x - logsumexp(x, axis, where, keepdims=True), -np.inf) if x.size else x


def standardize(x, axis=-1, mean=None, variance=None, epsilon=1e-5, where=True):
    mean = x.mean(axis, keepdims=True, where=where) if mean is None else mean
    variance = x.var(axis, keepdims=True, where=where) if variance is None else variance
    return (x - mean) / np.sqrt(variance + epsilon)


def attention(query, key, value, bias=0):
    weights = special.softmax(np.einsum("tnh,snh->nts", query, key) / query.shape[-1] ** 0.5 + bias, -1)
    return np.einsum("nts,snh->tnh", weights, value)


ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "selu": lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772),
    "sigmoid": special.expit,
    "log_sigmoid": special.log_expit,
    "silu": lambda x: x * special.expit(x),
    "softplus": softplus,
    "mish": lambda x: x * np.tanh(softplus(x)),
    "soft_sign": lambda x: x / (1 + abs(x)),
    "sparse_plus": lambda x: np.where(x > 1, x, np.maximum(x + 1, 0) ** 2 / 4),
    "sparse_sigmoid": lambda x: np.clip((x + 1) / 2, 0, 1),
    "hard_tanh": lambda x: np.clip(x, -1, 1),
    "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "hard_silu": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
}
WITH_A_PARAMETER = {
    "leaky_relu": lambda x, slope=0.01: np.where(x > 0, x, slope * x),
    "elu": elu,
    "celu": lambda x, alpha=1.0: alpha * elu(x / alpha),
    "squareplus": lambda x, b=4: (x + np.sqrt(x * x + b)) / 2,
}
SPREAD = X(3, 19, low=-8, high=8)
ELEMENTWISE = Call(SPREAD), Call(X()), Call(X(0, 2))
KEEP = X(3, 7, dtype="bool", then=lambda mask: mask | (np.arange(7) < 2))
ALONG_AXES = Call(SPREAD, -1), Call(X(3, 2, 5), (2, 0)), Call(X(4, 3), None)
MASKED = Call(X(3, 7), 1, where=KEEP)


class TestNn(TableTests):
    table = Table(nn)
    table.exempt("add_lora all_finite delete_init_state inference_mode make_with_state merge_lora quantize")
    for name, formula in ACTIVATIONS.items():
        table.add(name, *ELEMENTWISE, reference=formula, dtypes=FLOATS)
    for name, formula in WITH_A_PARAMETER.items():
        table.add(name, *ELEMENTWISE, Call(X(2, 5), X(5, low=0.1)), reference=formula, dtypes=FLOATS)
    table.add("gelu", *ELEMENTWISE, Call(SPREAD, False), reference=gelu, dtypes=FLOATS)
    table.add("log1mexp", Call(X(19, low=0.05)), reference=lambda x: np.log(-np.expm1(-x)), dtypes=FLOATS)
    table.add("glu", Call(X(3, 6)), Call(X(4, 3), 0), reference=glu, dtypes=FLOATS)

    table.add(
        "softmax",
        *ALONG_AXES,
        MASKED,
        Call(X(0, 3)),
        reference=lambda *args, **options: np.exp(log_softmax(*args, **options)),
        dtypes=FLOATS,
    )
    table.add("log_softmax", *ALONG_AXES, Call(X(3, 7), where=KEEP).rough(), reference=log_softmax, dtypes=FLOATS)
    weighted = Call(X(3, 7), 0, b=X(3, 1, low=0.1), keepdims=True), Call(X(2, 5), 1, b=X(2, 5), return_sign=True)
    table.add(
        "logsumexp", *ALONG_AXES, MASKED, *weighted, Call(X()), reference=logsumexp, dtypes=(*FLOATS, "complex64")
    )
    table.add("logmeanexp", *ALONG_AXES, MASKED, reference=logmeanexp, dtypes=FLOATS)
    given = Call(X(3, 7), mean=X(7), variance=X(3, 1, low=0.1), epsilon=0.5)
    table.add("standardize", *ALONG_AXES, MASKED, given, reference=standardize, dtypes=FLOATS)

    table.add("one_hot", Call(Ints(2, 3, high=5), 5), Call(Ints(high=2), 2), reference=lambda x, n: np.eye(n)[x])
    inputs = X(5, 2, 3), X(7, 2, 3), X(7, 2, 3)
    table.add("dot_product_attention", Call(*inputs), Call(*inputs, X(5, 7)), reference=attention, dtypes=FLOATS)
    table.exempt("tanh")  # lisse.numpy's
