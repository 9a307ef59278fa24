"""Plans the training of a 7-billion-parameter transformer on 1,024 accelerators that aren't there: plan.py [LAYERS]."""

import sys

import lisse
import lisse.numpy as jnp
from lisse import Array, nn, optim, random, sharding, train

VOCABULARY, WIDTH, HIDDEN, HEADS, CONTEXT, BATCH_SIZE = 32_000, 4096, 11_264, 32, 2048, 512


class Block(lisse.Module):
    attention_norm: nn.RMSNorm
    mlp_norm: nn.RMSNorm
    attention: nn.MultiheadAttention
    gate: nn.Linear
    up: nn.Linear
    down: nn.Linear

    def __init__(self, key: Array) -> None:
        keys = random.split(key, 4)
        self.attention_norm, self.mlp_norm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.attention = nn.MultiheadAttention(HEADS, WIDTH, key=keys[0])
        self.gate, self.up = (nn.Linear(WIDTH, HIDDEN, use_bias=False, key=key) for key in keys[1:3])
        self.down = nn.Linear(HIDDEN, WIDTH, use_bias=False, key=keys[3])

    def __call__(self, x: Array) -> Array:
        normed = self.attention_norm(x)
        x += self.attention(normed, normed, normed, is_causal=True)
        normed = self.mlp_norm(x)
        return x + self.down(nn.silu(self.gate(normed)) * self.up(normed))


class Transformer(lisse.Module):
    tokens: nn.Embedding
    blocks: list[Block]
    norm: nn.RMSNorm
    head: nn.Linear

    def __init__(self, layers: int, key: Array) -> None:
        keys = random.split(key, layers + 2)
        self.tokens = nn.Embedding(VOCABULARY, WIDTH, key=keys[0])
        self.blocks = [Block(key) for key in keys[2:]]
        self.norm = nn.RMSNorm(WIDTH)
        self.head = nn.Linear(WIDTH, VOCABULARY, use_bias=False, key=keys[1])

    def __call__(self, tokens: Array) -> Array:
        x = self.tokens(tokens)
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))


def loss_of(model: Transformer, tokens: Array) -> Array:
    return optim.softmax_cross_entropy_with_integer_labels(model(tokens[:, :-1]), tokens[:, 1:]).mean()


def main(layers: str = "32") -> None:
    step = train.Step(loss_of, optim.chain(optim.clip_by_global_norm(1.0), optim.adamw(3e-4)))
    state = lisse.eval_shape(lambda: step.init(Transformer(int(layers), random.key(0))))
    batch = lisse.ShapeDtypeStruct((BATCH_SIZE, CONTEXT + 1), jnp.int32)
    weights = [x for x in lisse.tree.leaves(state.model) if isinstance(x, lisse.ShapeDtypeStruct)]
    print(f"{sum(x.size for x in weights) / 1e9:.2f} billion parameters")

    mesh = sharding.AbstractMesh((128, 8), ("hosts", "chips"))
    hardware = sharding.Hardware(flops=3e14, memory_bandwidth=2e12, network_bandwidth=(2.5e10, 3e11), latency=1e-5)
    print(sharding.plan(step, mesh, state, batch, memory=80e9, donate_argnums=0, hardware=hardware))


if __name__ == "__main__":
    main(*sys.argv[1:])
