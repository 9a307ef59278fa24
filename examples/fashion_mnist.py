"""Trains a classifier of clothes: fashion_mnist.py [FOLDER]. fashion_mnist.cpp prints the same losses."""

import sys
from typing import NamedTuple

from fashion_data import DATA_FOLDER, Data, read_data
from progress import show_progress

import lisse
import lisse.numpy as jnp
from lisse import Array, nn, random, tree

EPOCHS = 12
BATCH_SIZE, HIDDEN, CLASSES = 128, 256, 10
LEARNING_RATE, MOMENTUM = 0.1, 0.9


class Layer(NamedTuple):  # a NamedTuple is a tree, so every transform accepts it
    weight: Array
    bias: Array

    @staticmethod
    def init(key: Array, inputs: int, outputs: int) -> "Layer":
        return Layer(nn.initializers.he_normal()(key, (inputs, outputs)), jnp.zeros(outputs))

    def __call__(self, x: Array) -> Array:
        return x @ self.weight + self.bias


class Mlp(NamedTuple):
    hidden: Layer
    output: Layer

    def __call__(self, pixels: Array) -> Array:
        """The scores of the classes, for one image."""
        return self.output(nn.relu(self.hidden(pixels.ravel() / 255.0 - 0.3)))


def loss_of(model: Mlp, images: Array, labels: Array) -> Array:
    log_probabilities = nn.log_softmax(lisse.vmap(model)(images))
    return -jnp.mean(jnp.take_along_axis(log_probabilities, labels[:, None], 1))


def update(model: Mlp, velocity: Mlp, data: Data, rows: Array, rate: float) -> tuple[Mlp, Mlp, Array]:
    """One step of gradient descent with momentum, on some rows of the data."""
    loss, grads = lisse.value_and_grad(loss_of)(model, data.images[rows], data.labels[rows])
    velocity = tree.map(lambda v, g: MOMENTUM * v + g, velocity, grads)
    return tree.map(lambda w, v: w - rate * v, model, velocity), velocity, loss


def accuracy(model: Mlp, data: Data) -> Array:
    return jnp.mean(jnp.argmax(lisse.vmap(model)(data.images), 1) == data.labels)


def main() -> None:
    folder = sys.argv[1] if len(sys.argv) > 1 else DATA_FOLDER
    train, test = read_data(folder + "/train"), read_data(folder + "/t10k")
    count, pixels = len(train.images), train.images[0].size
    batch_size = min(BATCH_SIZE, count)
    batches = count // batch_size

    hidden_key, output_key, order_key = random.split(random.key(0), 3)
    model = Mlp(Layer.init(hidden_key, pixels, HIDDEN), Layer.init(output_key, HIDDEN, CLASSES))
    velocity = tree.map(jnp.zeros_like, model)
    step = lisse.jit(update, donate_argnums=(0, 1))

    for epoch in range(1, EPOCHS + 1):
        order = random.permutation(random.fold_in(order_key, epoch), count)
        rate = LEARNING_RATE * (EPOCHS + 1 - epoch) / EPOCHS
        total = 0.0
        for i in range(batches):
            rows = order[i * batch_size : (i + 1) * batch_size]
            model, velocity, loss = step(model, velocity, train, rows, rate)
            total += float(loss)
            show_progress(epoch, i + 1, batches)
        print(f"epoch {epoch:2} of {EPOCHS}: loss {total / batches:.4f}", flush=True)
    print(f"test accuracy: {100 * float(lisse.jit(accuracy)(model, test)):.1f}%")


if __name__ == "__main__":
    main()
