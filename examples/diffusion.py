"""Trains a small diffusion model on Fashion-MNIST, and draws its samples: diffusion.py [FOLDER [PICTURE [STEPS]]].

The picture has a column for each class.
"""

import sys

from fashion_data import DATA_FOLDER, Data, read_data

import lisse
import lisse.numpy as jnp
from lisse import Array, lax, nn, optim, random, train

WIDTH, DEPTH, CLASSES, BATCH_SIZE = 384, 3, 10, 128
ROWS, SAMPLING_STEPS = 6, 40


class Denoiser(lisse.Module):
    """Guesses the clean images from noisy ones, their times and their classes."""

    pixels: nn.Linear
    time: nn.Linear
    label: nn.Embedding
    blocks: list[nn.Sequential]
    output: nn.Linear

    def __init__(self, size: int, key: Array) -> None:
        keys = random.split(key, 4 + DEPTH)
        self.pixels = nn.Linear(size, WIDTH, key=keys[0])
        self.time = nn.Linear(16, WIDTH, key=keys[1])
        self.label = nn.Embedding(weight=0.3 * random.normal(keys[2], (CLASSES, WIDTH)))
        self.output = nn.Linear(WIDTH, size, key=keys[3])
        self.blocks = [
            nn.Sequential([nn.LayerNorm(WIDTH), nn.MLP(WIDTH, WIDTH, WIDTH, 1, nn.silu, key=key)]) for key in keys[4:]
        ]

    def __call__(self, noisy: Array, times: Array, labels: Array) -> Array:
        x = self.pixels(noisy) + self.time(jnp.cos(jnp.pi * times * jnp.arange(16))) + self.label(labels)
        for block in self.blocks:
            x = x + block(x)
        return self.output(x)


def blend(time: Array) -> tuple[Array, Array]:
    """The weights of image and noise, from a clean image at time 0 to pure noise at time 1."""
    return jnp.cos(jnp.pi / 2 * time), jnp.sin(jnp.pi / 2 * time)


def loss_of(model: Denoiser, batch: Data, key: Array) -> Array:
    clean = batch.images.reshape(len(batch.images), -1) / 127.5 - 1
    time_key, noise_key = random.split(key)
    times = random.uniform(time_key, (len(clean), 1)) ** 0.5  # the noisy end decides what is drawn
    signal, noise = blend(times)
    noisy = signal * clean + noise * random.normal(noise_key, clean.shape)
    return jnp.mean((model(noisy, times, batch.labels) - clean) ** 2)


@lisse.jit
def sample(model: Denoiser, x: Array, labels: Array) -> Array:
    """Turns noise into images: each step keeps the guessed image and noise, and mixes them as at an earlier time."""

    def denoise(x: Array, time: Array) -> tuple[Array, None]:
        (signal, noise), (next_signal, next_noise) = blend(time), blend(time - 1 / SAMPLING_STEPS)
        clean = jnp.clip(model(x, time, labels), -1, 1)
        return next_signal * clean + next_noise * (x - signal * clean) / noise, None

    return lax.scan(denoise, x, jnp.arange(SAMPLING_STEPS, 0, -1) / SAMPLING_STEPS)[0]


def main(folder: str = DATA_FOLDER, picture: str = "samples.png", steps: str = "4000") -> None:
    data = read_data(folder + "/train")
    _, height, width = data.images.shape
    step = train.Step(loss_of, optim.adamw(optim.cosine_onecycle_schedule(int(steps), 2e-3, pct_start=0.1)))
    trainer = train.Trainer(step, step.init(Denoiser(height * width, random.key(0)), random.key(1)))
    trainer.fit(train.Loader(data, BATCH_SIZE), steps=int(steps))

    noise = random.normal(random.key(2), (ROWS * CLASSES, height * width))
    images = sample(trainer.model, noise, jnp.tile(jnp.arange(CLASSES), ROWS))
    grid = images.reshape(ROWS, CLASSES, height, width).swapaxes(1, 2).reshape(ROWS * height, CLASSES * width)
    lisse.io.write_png(picture, (grid + 1) / 2)
    print("wrote", picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
