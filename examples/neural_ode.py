"""Learns a pendulum's equation of motion from its swings, by differentiating a solver: neural_ode.py [STEPS]."""

import sys
from collections.abc import Callable

import lisse
import lisse.numpy as jnp
from lisse import Array, lax, nn, optim, random, train

Field = Callable[[Array], Array]
DT, LENGTH = 0.2, 15


def pendulum(state: Array) -> Array:
    angle, speed = state
    return jnp.stack([speed, -jnp.sin(angle) - 0.2 * speed])


def solve(field: Field, start: Array) -> Array:
    """The states after each of LENGTH steps of the classical Runge-Kutta method."""

    def advance(y: Array, _: None) -> tuple[Array, Array]:
        k1 = field(y)
        k2 = field(y + DT / 2 * k1)
        k3 = field(y + DT / 2 * k2)
        k4 = field(y + DT * k3)
        y = y + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y, y

    return lax.scan(advance, start, length=LENGTH)[1]


def swings(seed: int, count: int) -> tuple[Array, Array]:
    starts = random.uniform(random.key(seed), (count, 2), minval=-1.5, maxval=1.5)
    return starts, lisse.vmap(lambda start: solve(pendulum, start))(starts)


def loss_of(field: nn.MLP, batch: tuple[Array, Array]) -> Array:
    starts, paths = batch
    return jnp.mean((lisse.vmap(lambda start: solve(field, start))(starts) - paths) ** 2)


def main(steps: str = "2000") -> None:
    step = train.Step(loss_of, optim.adam(optim.cosine_decay_schedule(1e-2, int(steps))))
    trainer = train.Trainer(step, step.init(nn.MLP(2, 2, 32, 2, activation=jnp.tanh, key=random.key(0))))
    trainer.fit(train.Loader(swings(1, 1024), 32), steps=int(steps))
    print(f"mean squared error on new swings: {float(step.evaluate(trainer.state, swings(2, 32))['loss']):.5f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
