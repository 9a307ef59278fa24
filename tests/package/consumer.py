"""A user's program, run against each copy of Lisse that pip installs."""

import sys
from pathlib import Path

import lisse
from lisse import nn, optim, random, train

package = Path(lisse.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / "py.typed").exists() and (package / "_core" / "__init__.pyi").exists()


def loss(model, x):
    return optim.squared_error(model(x), x * x).mean()


x = random.normal(random.key(0), (64, 3))
step = train.Step(loss, optim.adam(1e-2))
state = step.init(nn.MLP(3, 3, 32, 2, key=random.key(1)))
before = float(loss(state.model, x))
for _ in range(200):
    state, _ = step(state, x)
after = float(loss(state.model, x))
print(f"the loss fell from {before:g} to {after:g}")
assert after < before / 20

# OpenBLAS is loaded only now.
assert lisse.numpy.linalg.cholesky(lisse.numpy.array([[4.0, 2.0], [2.0, 10.0]])).tolist() == [[2, 0], [1, 3]]
