"""A small training problem whose weights divide among devices."""

import numpy as np

import lisse
import lisse.numpy as jnp
from lisse import nn, optim, random, train

X = np.sin(np.arange(144.0) ** 2).reshape(24, 6).astype("float32")
Y = np.stack([X[:, 0] * X[:, 1], X[:, 2] ** 2], 1)


def noisy_error(model, batch, key):
    inputs, targets = batch
    return jnp.mean((lisse.vmap(model)(inputs + 0.1 * random.normal(key, inputs.shape)) - targets) ** 2)


def make_trainer(loss=noisy_error, width=16, accumulate=1, seed=0, **options):
    step = train.Step(loss, optim.adam(0.05), accumulate=accumulate)
    return train.Trainer(step, step.init(nn.MLP(6, 2, width, 1, key=random.key(seed))), **options)


def batches(size=8, **options):
    return train.Loader((X, Y), size, **options)
