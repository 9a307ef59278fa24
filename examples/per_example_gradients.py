"""Finds wrong labels by the gradients of single examples, which `vmap` of `grad` gives all at once."""

import lisse
import lisse.numpy as jnp
from lisse import Array, nn, optim, random, train

COUNT, WRONG = 512, 8


def example_loss(model: nn.MLP, point: Array, label: Array) -> Array:
    return optim.sigmoid_binary_cross_entropy(model(point), label)


def mean_loss(model: nn.MLP, batch: tuple[Array, Array]) -> Array:
    return lisse.vmap(example_loss, in_axes=(None, 0, 0))(model, *batch).mean()


@lisse.jit
def gradient_norms(model: nn.MLP, points: Array, labels: Array) -> Array:
    gradients = lisse.vmap(lisse.grad(example_loss), in_axes=(None, 0, 0))(model, points, labels)
    return lisse.vmap(optim.tree.norm)(gradients)


def main() -> None:
    # Two rings, of which the first few points are given the other's label.
    ring = jnp.arange(COUNT) % 2
    angle = random.uniform(random.key(0), (COUNT,), maxval=2 * jnp.pi)
    points = (1.0 + ring[:, None]) * jnp.stack([jnp.cos(angle), jnp.sin(angle)], axis=1)
    labels = jnp.where(jnp.arange(COUNT) < WRONG, 1.0 - ring, ring)

    step = train.Step(mean_loss, optim.adam(1e-2))
    state = step.init(nn.MLP(2, "scalar", 32, 1, key=random.key(1)))
    for _ in range(200):
        state, _ = step(state, (points, labels))

    suspects = jnp.argsort(gradient_norms(state.model, points, labels))[-WRONG:]
    print("the largest gradients are those of examples", sorted(suspects.tolist()))


if __name__ == "__main__":
    main()
