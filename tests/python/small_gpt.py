"""A small GPT, its training step, and ways to lay it out."""

import numpy as np

import lisse
from lisse import NamedSharding, P, optim, tree

VOCAB, LENGTH, WIDTH, HEADS, DEPTH, BATCH = 192, 8, 96, 4, 4, 4
OPTIMIZER = optim.chain(optim.clip_by_global_norm(1.0), optim.adamw(1e-3))
TOKENS = np.random.default_rng(0).integers(0, VOCAB, (BATCH, LENGTH + 1))
SQUARE = (WIDTH, WIDTH)
BLOCK = {"q": SQUARE, "k": SQUARE, "v": SQUARE, "out": SQUARE, "up": (WIDTH, 4 * WIDTH), "down": (4 * WIDTH, WIDTH)}
BLOCK |= {"bias": (4 * WIDTH,), "gain": (WIDTH,)}
MEGATRON = dict.fromkeys(["q", "k", "v", "up"], P(None, "model")) | dict.fromkeys(["out", "down", "bias"], P("model"))


def initial_state():
    rng = np.random.default_rng(1)

    def draw(shape):
        return rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32)

    blocks = [{name: draw(shape) for name, shape in BLOCK.items()} for _ in range(DEPTH)]
    model = {"tokens": draw((VOCAB, WIDTH)), "positions": draw((LENGTH, WIDTH)), "blocks": blocks}
    return lisse.device_put((model, OPTIMIZER.init(model)))


def block(weights, x):
    h = lisse.nn.standardize(x) * (1 + weights["gain"])
    q, k, v = ((h @ weights[name]).reshape(*x.shape[:2], HEADS, -1) for name in "qkv")
    x += lisse.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ weights["out"]
    return x + lisse.nn.gelu(lisse.nn.standardize(x) @ weights["up"] + weights["bias"]) @ weights["down"]


def loss(model, tokens):
    x = model["tokens"][tokens[:, :-1]] + model["positions"]
    for weights in model["blocks"]:
        x = block(weights, x)
    return optim.softmax_cross_entropy_with_integer_labels(x @ model["tokens"].T, tokens[:, 1:]).mean()


@lisse.jit(donate_argnums=0)
def step(state, tokens):
    model, moments = state
    value, gradients = lisse.value_and_grad(loss)(model, tokens)
    updates, moments = OPTIMIZER.update(gradients, moments, model)
    return (optim.apply_updates(model, updates), moments), value


def laid_out(mesh, spec_of):
    def place(path, x):
        return lisse.device_put(x, NamedSharding(mesh, spec_of(getattr(path[-1], "key", None), x) if x.ndim else P()))

    return tree.map_with_path(place, initial_state()), lisse.device_put(TOKENS, NamedSharding(mesh, P("data")))


def train(state, tokens):
    losses = []
    for _ in range(3):
        state, value = step(state, tokens)
        losses.append(float(value))
    return state, losses
