"""A small training problem: least squares, whose gradients are easy to write down."""

import numpy as np

import lisse.numpy as jnp
from lisse import optim, random, train

X = np.sin(np.arange(72.0) ** 2).reshape(24, 3).astype("float32")
Y = X @ np.array([1, -2, 0.5], "float32")


def squared_error(model, batch):
    error = batch[0] @ model["w"] - batch[1]
    return jnp.mean(error**2), {"worst": jnp.abs(error).max()}


def noisy_error(model, batch, key):
    return squared_error(model, (batch[0], batch[1] + 0.1 * random.normal(key, batch[1].shape)))


def make_trainer(loss=noisy_error, optimizer=None, **options):
    step = train.Step(loss, optimizer or optim.adam(0.05), **options)
    return train.Trainer(step, step.init({"w": jnp.zeros(3)}))


def batches(**options):
    return train.Loader((X, Y), 4, **options)
