"""A small transformer and a small CNN: a stem, a stack of equal blocks, and a classifier."""

import numpy as np

import lisse.numpy as jnp
from lisse import lax, nn, optim

WIDTH, HEADS, DEPTH, VOCAB, CLASSES, BATCH, COLUMNS = 8, 2, 2, 11, 5, 4, 3
BLOCKS = {
    "transformer": {"qkv": (WIDTH, 3 * WIDTH), "out": (WIDTH, WIDTH), "gain": (WIDTH,)},
    "cnn": {"kernel": (WIDTH, WIDTH, 3, 3), "bias": (WIDTH,)},
}


def parameters(model, seed=0):
    rng = np.random.default_rng(seed)

    def draw(*shape):
        return rng.normal(0, 0.3, shape).astype(np.float32)

    blocks = {name: draw(DEPTH, *shape) for name, shape in BLOCKS[model].items()}
    return {"stem": draw(VOCAB, WIDTH), "blocks": blocks, "head": draw(WIDTH, CLASSES)}


def batch(model, length):
    rng = np.random.default_rng(length)
    labels = rng.integers(0, CLASSES, BATCH, np.int32)
    if model == "transformer":
        return rng.integers(0, VOCAB, (BATCH, length), np.int32), labels
    return rng.normal(size=(BATCH, VOCAB, length, COLUMNS)).astype(np.float32), labels


def attention_block(weights, x):
    """From [1, length, width] to the same."""
    projected = (nn.standardize(x, epsilon=1e-5) * (1 + weights["gain"])) @ weights["qkv"]
    q, k, v = (part.reshape(1, -1, HEADS, WIDTH // HEADS) for part in jnp.split(projected, 3, axis=-1))
    return x + nn.gelu(nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ weights["out"])


def convolution_block(weights, x):
    """From [1, width, length, columns] to the same."""
    return x + jnp.tanh(lax.conv(x, weights["kernel"], (1, 1), "SAME") + weights["bias"][:, None, None])


def stem(model, weights, example):
    if model == "transformer":
        return weights[example][None]
    return jnp.einsum("chw,cd->dhw", example.astype(weights.dtype), weights)[None]


def head(model, weights, x, label):
    pooled = x[0].mean(0) if model == "transformer" else x[0].mean((1, 2))
    return optim.softmax_cross_entropy_with_integer_labels((pooled @ weights).astype("float32"), label)
