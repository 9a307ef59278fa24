"""Trains a small transformer on the bytes of a file, and continues its first few: gpt.py TEXT [STEPS].

gpt.cpp is the same program.
"""

import sys

import lisse
import lisse.numpy as jnp
from lisse import Array, nn, optim, random, train

LAYERS, WIDTH, HEADS, CONTEXT, BATCH_SIZE = 2, 64, 4, 32, 16


class Block(lisse.Module):
    attention_norm: nn.LayerNorm
    mlp_norm: nn.LayerNorm
    attention: nn.MultiheadAttention
    mlp: nn.MLP

    def __init__(self, key: Array) -> None:
        self.attention_norm, self.mlp_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.attention = nn.MultiheadAttention(HEADS, WIDTH, key=random.fold_in(key, 0))
        self.mlp = nn.MLP(WIDTH, WIDTH, 4 * WIDTH, 1, key=random.fold_in(key, 1))

    def __call__(self, x: Array) -> Array:
        normed = self.attention_norm(x)
        mixed = x + self.attention(normed, normed, normed, is_causal=True)
        return mixed + self.mlp(self.mlp_norm(mixed))


class Gpt(lisse.Module):
    bytes: nn.Embedding
    positions: Array
    blocks: list[Block]
    norm: nn.LayerNorm
    head: nn.Linear

    def __init__(self, key: Array) -> None:
        self.bytes = nn.Embedding(256, WIDTH, key=random.fold_in(key, 0))
        self.positions = random.normal(random.fold_in(key, 1), (CONTEXT, WIDTH))
        self.blocks = [Block(random.fold_in(key, 3 + i)) for i in range(LAYERS)]
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, 256, key=random.fold_in(key, 2))

    def __call__(self, window: Array) -> Array:
        """The logits of the byte that follows each of [..., CONTEXT]."""
        x = self.bytes(window) + self.positions
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))


@lisse.jit
def slide(model: Gpt, window: Array, key: Array) -> Array:
    return jnp.append(window[1:], random.categorical(key, 2 * model(window)[-1]))


def main(path: str, steps: str = "2000") -> None:
    with open(path, "rb") as file:
        text = jnp.frombuffer(file.read(), "uint8").astype("int32")

    def loss_of(model: Gpt, starts: Array) -> Array:
        """An example is the place where its window starts."""
        places = starts[:, None] + jnp.arange(CONTEXT)
        return optim.softmax_cross_entropy_with_integer_labels(model(text[places]), text[places + 1]).mean()

    step = train.Step(loss_of, optim.adamw(3e-3))
    trainer = train.Trainer(step, step.init(Gpt(random.key(0))))
    trainer.fit(train.Loader(jnp.arange(len(text) - CONTEXT), BATCH_SIZE), steps=int(steps))

    window, sample = text[:CONTEXT], bytearray()
    for i in range(200):
        window = slide(trainer.model, window, random.key(i))
        sample.append(int(window[-1]))
    sys.stdout.buffer.write(sample + b"\n")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 1 else sys.exit(__doc__)
