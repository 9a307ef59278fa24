"""A seeded generator of random programs, which run alike on NumPy and on Lisse.

Every value is a small whole number, which each dtype holds and every order of summing gives exactly. So results are
compared for equality, and no tolerance can hide a wrong index. `python random_graphs.py FIRST COUNT` runs many,
and a further `sharded` runs them under random shardings.
"""

import functools
import math
import random
import sys

import ml_dtypes
import numpy as np
import shardings

import lisse
import lisse.numpy as jnp
from lisse import lax

FLOATS = [np.float32] * 5 + [np.float64, np.float16, ml_dtypes.bfloat16]
DTYPES = [*FLOATS, np.int32, np.int32, np.int8, np.int16, np.int64]
SIZES = [1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 24, 33, 70, 130]
LARGEST_VALUE = 11  # its square fits in an int8
MOST_ELEMENTS = 150_000
MAKERS = []


def maker(weight):
    """Registers `make(rng, x, others)`, which returns `(operation, *further operands)`, or None if x doesn't suit."""

    def register(make):
        MAKERS.extend([make] * weight)
        return make

    return register


def tamed(x):
    """Back into the small range, from any whole number."""
    return (x.astype(np.int32) % 23 - LARGEST_VALUE).astype(x.dtype)


def wide(x):
    return x.astype(np.float32 if x.dtype.kind != "i" else np.int32)


def broadcasts_with(x, y):
    try:
        return math.prod(np.broadcast_shapes(x.shape, y.shape)) <= MOST_ELEMENTS
    except ValueError:
        return False


def partner(rng, x, others):
    """Mostly a recent value, so that chains form."""
    fitting = [i for i, y in enumerate(others) if broadcasts_with(x, y)]
    return rng.choice(fitting[-rng.choice([2, 4, 100]) :])


@maker(6)
def unary(rng, x, others):
    number = rng.randint(2, 5)
    operations = [
        lambda xp, x: -x,
        lambda xp, x: xp.abs(x) - xp.asarray(number, x.dtype),
        lambda xp, x: xp.sign(x),
        lambda xp, x: (x.astype(np.int32) // number).astype(x.dtype),
        lambda xp, x: xp.sqrt(xp.square(x.astype(np.float32))).astype(x.dtype),
        lambda xp, x: xp.floor(xp.exp(xp.clip(x.astype(np.float32), 0, 2)) + 0.5).astype(x.dtype),
        lambda xp, x, dtype=rng.choice(DTYPES): x.astype(dtype),  # noqa: B008
    ]
    return (rng.choice(operations),)


@maker(10)
def binary(rng, x, others):
    name = rng.choice(["add", "subtract", "multiply", "maximum", "minimum", "where"])

    def operation(xp, x, y):
        y = y.astype(x.dtype)
        return xp.where(x < y, x, -y) if name == "where" else getattr(xp, name)(x, y)

    return operation, partner(rng, x, others)


@maker(7)
def reduction(rng, x, others):
    name = rng.choice(["sum", "sum", "max", "min", "any"])
    axes = tuple(axis for axis in range(x.ndim) if rng.random() < 0.4) or tuple(range(x.ndim))[-1:]
    keepdims = rng.random() < 0.6
    if x.size == 0 and name in ("max", "min"):
        return None
    if name == "any":
        return (lambda xp, x: xp.any(x > 0, axis=axes, keepdims=keepdims).astype(x.dtype),)
    return (lambda xp, x: getattr(xp, name)(wide(x), axis=axes, keepdims=keepdims).astype(wide(x).dtype),)


@maker(4)
def along_an_axis(rng, x, others):
    if x.size == 0 or x.ndim == 0:
        return None
    axis = rng.randrange(x.ndim)
    operations = [
        lambda xp, x: xp.cumsum(wide(x), axis).astype(wide(x).dtype),
        lambda xp, x: (
            np.flip(np.flip(wide(x), axis).cumsum(axis, wide(x).dtype), axis)
            if xp is np
            else lax.cumsum(wide(x), axis, True)
        ),
        lambda xp, x: (np.maximum.accumulate if xp is np else lax.cummax)(wide(x), axis),
        lambda xp, x: xp.cumprod(xp.sign(wide(x) + 10), axis).astype(wide(x).dtype),
        lambda xp, x: xp.argsort(wide(x), axis, stable=True).astype(np.int32),
        lambda xp, x: xp.argmax(wide(x), axis).astype(np.int32),
        lambda xp, x: xp.sort(wide(x), axis),
        lambda xp, x: xp.roll(x, 3, axis),
        lambda xp, x: xp.flip(x, axis),
    ]
    return (rng.choice(operations),)


@maker(3)
def transpose(rng, x, others):
    order = rng.sample(range(x.ndim), x.ndim)
    return (lambda xp, x: xp.transpose(x, order),)


@maker(3)
def reshape(rng, x, others):
    shape, rest = [], x.size
    for _ in range(rng.randrange(4) if rest else 0):
        shape.append(rng.choice([size for size in SIZES if rest % size == 0]))
        rest //= shape[-1]
    shape.insert(rng.randint(0, len(shape)), rest)
    return (lambda xp, x: x.reshape(shape),)


@maker(3)
def slicing(rng, x, others):
    def some(size):
        if size == 0 or rng.random() < 0.4:
            return slice(None)
        if rng.random() < 0.2:
            return rng.randrange(size)
        return slice(rng.randrange(size), rng.choice([None] * 6 + [-1]), rng.choice([1, 1, 1, 2, 3, -1, -2]))

    index = tuple(some(size) for size in x.shape)
    return (lambda xp, x: x[index],)


@maker(3)
def enlarge(rng, x, others):
    if x.ndim == 0 or x.size * 9 > MOST_ELEMENTS:
        return None
    axis, count = rng.randrange(x.ndim), rng.choice([2, 2, 3, 8])
    widths = [(rng.randrange(3), rng.randrange(3)) for _ in x.shape]
    operations = [
        lambda xp, x: xp.concatenate([x if i % 2 else -x for i in range(count)], axis),
        lambda xp, x: xp.stack([x, -x], axis),
        lambda xp, x: xp.pad(x, widths, constant_values=3),
        lambda xp, x: xp.broadcast_to(x, (count, *x.shape)),
    ]
    return (rng.choice(operations[: 4 if x.ndim < 4 else 1]),)


@maker(4)
def product(rng, x, others):
    pairs = [
        (i, a, b)
        for i, y in enumerate(others)
        for a in range(x.ndim)
        for b in range(y.ndim)
        if x.shape[a] == y.shape[b] and x.ndim + y.ndim <= 6 and x.size * y.size <= MOST_ELEMENTS * x.shape[a] ** 2
    ]
    if not pairs or x.size == 0:
        return None
    i, a, b = rng.choice(pairs)
    if x.ndim == 3 and x.size * x.shape[1] < MOST_ELEMENTS and rng.random() < 0.5:
        return (lambda xp, x: xp.matmul(wide(x), xp.swapaxes(wide(x), 1, 2)),)
    return lambda xp, x, y: xp.tensordot(wide(x), y.astype(wide(x).dtype), (a, b)), i


@maker(3)
def indexing(rng, x, others):
    small = [i for i, y in enumerate(others) if y.ndim <= 2 and x.size * y.size <= MOST_ELEMENTS]
    if x.size == 0 or not 0 < x.ndim <= 3 or not small:
        return None
    axis = rng.randrange(x.ndim)

    def index(y):
        return (slice(None),) * axis + (y.astype(np.int32) % x.shape[axis],)

    def add_at(xp, x, y):
        x = wide(x)
        if xp is not np:
            return x.at[index(y)].add(-x[index(y)] + 1)
        result = x.copy()
        np.add.at(result, index(y), -x[index(y)] + 1)
        return result

    return rng.choice([lambda xp, x, y: x[index(y)], add_at]), rng.choice(small)


@maker(1)
def padded_pieces(rng, x, others):
    """What the gradient of a split is."""
    if x.ndim == 0 or x.size * 9 > MOST_ELEMENTS:
        return None
    axis = rng.randrange(x.ndim)
    places = rng.choice([[0, 1], [2, 0, 1], [0, 2], [1, 1, 0]])

    def padded(xp, x, place):
        widths = [(0, 0)] * x.ndim
        widths[axis] = (place * x.shape[axis], (max(places) - place) * x.shape[axis])
        return xp.pad(wide(x) * (place + 1), widths)

    return (lambda xp, x: functools.reduce(xp.add, [padded(xp, x, place) for place in places]),)


@maker(1)
def outer_products(rng, x, others):
    if x.ndim not in (2, 3) or x.size * x.shape[-1] > MOST_ELEMENTS:
        return None
    order = rng.sample(range(x.ndim + 1), x.ndim + 1)
    axis = order.index(rng.choice([0, 0, 0, 1]))

    def operation(xp, x):
        x = wide(x)
        outer = x[..., :, None] * xp.flip(x, 0)[..., None, :] * x[..., :1, None]
        return xp.transpose(outer, order).sum(axis).astype(x.dtype)

    return (operation,)


@maker(2)
def one_in_each_row(rng, x, others):
    if x.ndim == 0 or x.size == 0:
        return None

    def labels(x):
        return x[..., :1].astype(np.int32) % x.shape[-1]

    def take(xp, x):
        x = wide(x)
        return xp.take_along_axis(x - x.max(-1, keepdims=True), labels(x), -1)

    def put(xp, x):
        filled = xp.full(x.shape, 3, x.dtype)
        if xp is not np:
            return xp.put_along_axis(filled, labels(x), x[..., -1:], -1, inplace=False)
        np.put_along_axis(filled, labels(x), x[..., -1:], -1)
        return filled

    return (rng.choice([take, put]),)


@maker(2)
def recurrence(rng, x, others):
    """A scan with work to move out of it: a product of fixed values, one of each slice, and a sum of products."""
    if x.ndim not in (2, 3) or x.size == 0 or len(x) > 200 or x.shape[-1] > 130:
        return None
    reverse = rng.random() < 0.5

    def operation(xp, x):
        x = wide(x).reshape(len(x), -1, x.shape[-1])

        def step(carry, row):
            count, state, total = carry
            weights = tamed(x[0].T @ x[-1])
            state = tamed(state + row @ weights + x[count] @ weights.T)
            return (count + 1, state, total + (state.T @ row).T), state

        carry = xp.zeros((), np.int32), x[0], xp.ones((x.shape[-1],) * 2, x.dtype)
        if xp is not np:
            carry, states = lax.scan(step, carry, x, reverse=reverse)
        else:
            states = np.empty_like(x)
            for i in range(len(x))[:: -1 if reverse else 1]:
                carry, states[i] = step(carry, x[i])
        return states + carry[2][-1] - carry[2][:, 0]

    return (operation,)


@maker(3)
def control_flow(rng, x, others):
    """A branch or a loop whose body closes over a second value."""
    if x.ndim == 0:
        return None
    fitting = [
        i for i, y in enumerate(others) if broadcasts_with(x, y) and np.broadcast_shapes(x.shape, y.shape) == x.shape
    ]
    move = rng.choice([lambda xp, c: c, lambda xp, c: c[::-1], lambda xp, c: xp.roll(c, 1, -1)])
    combine = binary(rng, x, others)[0]

    def step(xp, carry, y):
        return tamed(combine(xp, move(xp, carry), y))

    def trips(xp, y):
        return xp.sum(y.astype(np.int32)).astype(np.int32) % 4

    def branch(xp, x, y):
        branches = [lambda: step(xp, x, y), lambda: x, lambda: -x, lambda: step(xp, -x, x)]
        return branches[trips(xp, y)]() if xp is np else lax.switch(trips(xp, y), branches)

    def repeat(xp, x, y):
        def swap(_, pair):
            return pair[1], step(xp, pair[0], y)

        if xp is not np:
            return lax.fori_loop(0, trips(xp, y), swap, (x, x))[1]
        return functools.reduce(lambda pair, i: swap(i, pair), range(trips(xp, y)), (x, x))[1]

    def scan(xp, x, y):
        rows = xp.broadcast_to(y, x.shape)[:, None]
        if xp is not np:
            return lax.scan(lambda c, row: (step(xp, c, row), c[0]), jnp.ones((1, *x.shape[1:]), x.dtype), rows)[1]
        carry, result = np.ones((1, *x.shape[1:]), x.dtype), np.empty_like(x)
        for i, row in enumerate(rows):
            result[i], carry = carry[0], step(xp, carry, row)
        return result

    return rng.choice([branch, repeat, scan][: 3 if len(x) < 200 else 2]), rng.choice(fitting)


class Program:
    def __init__(self, seed):
        rng, numbers = random.Random(seed), np.random.default_rng(seed)
        shape = [rng.choice(SIZES) for _ in range(rng.randint(1, 4))]
        if seed % 3 == 0:  # small enough for a native loop
            shape = [rng.choice(SIZES[:10]) for _ in shape[:2]]
        elif rng.random() < 0.06:
            shape = rng.choice([[40_001], [3, 33_000], [20_000, 5], [300, 290]])
        while math.prod(shape) > MOST_ELEMENTS:
            shape.pop()
        shapes = [shape, [size if rng.random() < 0.6 else 1 for size in shape], shape[rng.randrange(len(shape)) :]]
        self.inputs = [numbers.integers(-9, 10, shape).astype(rng.choice(DTYPES)) for shape in shapes]
        self.steps = []
        values = list(self.inputs)
        for _ in range(rng.randint(3, 14)):
            first = rng.randrange(max(0, len(values) - rng.choice([1, 1, 3, 100])), len(values))
            made = rng.choice(MAKERS)(rng, values[first], values)
            if made is None:
                continue
            operation, operands = made[0], (first, *made[1:])
            value = np.asarray(operation(np, *(values[i] for i in operands)))
            is_large = np.abs(value.astype(np.float64)).max(initial=0) > LARGEST_VALUE
            self.steps.append((operation, operands, is_large))
            values.append(np.asarray(tamed(value)) if is_large else value)
        self.outputs = [len(values) - 1, *rng.sample(range(len(values)), rng.randint(0, 3))]
        self.donated = tuple(i for i in range(len(self.inputs)) if rng.random() < 0.5)

    def run(self, xp, *inputs, adjust=lambda value: value):
        values = list(inputs)
        for operation, operands, is_large in self.steps:
            result = operation(xp, *(values[i] for i in operands))
            result = tamed(result) if is_large else result
            values.append(np.asarray(result) if xp is np else adjust(result))
        return [values[i] for i in self.outputs]


def assert_equal(results, expected, note):
    for number, (got, wanted) in enumerate(zip(results, expected, strict=True)):
        where = f"{note}, output {number}"
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), where
        np.testing.assert_array_equal(np.asarray(got).astype(np.float64), wanted.astype(np.float64), err_msg=where)


def in_a_loop(f, *inputs):
    stacks = lax.map(lambda slices: f(*slices), [jnp.broadcast_to(x, (16, *x.shape)) for x in inputs])
    return [stack[-1] for stack in stacks]


def check(seed):
    program = Program(seed)
    expected = program.run(np, *program.inputs)
    node_by_node = lambda *inputs: program.run(jnp, *inputs)  # noqa: E731
    ways = {"node by node": node_by_node, "jit": lisse.jit(node_by_node, donate_argnums=program.donated)}
    if seed % 3 == 0:
        ways["in a loop"] = lisse.jit(functools.partial(in_a_loop, node_by_node))
    for name, f in ways.items():
        assert_equal(f(*(jnp.asarray(x, dtype=x.dtype) for x in program.inputs)), expected, f"seed {seed}, {name}")


def check_sharded(seed):
    """With random shardings on the inputs and on some of the steps. Every device's part is compared."""
    program, rng = Program(seed), random.Random(seed)
    expected = program.run(np, *program.inputs)
    inputs = shardings.scattered(rng, [jnp.asarray(x, dtype=x.dtype) for x in program.inputs])
    mesh = inputs[0].sharding.mesh

    def constrain(x):
        return (
            lax.with_sharding_constraint(x, shardings.random_sharding(rng, mesh, x.shape)) if rng.random() < 0.3 else x
        )

    def f(*inputs):
        return program.run(jnp, *inputs, adjust=constrain)

    results = (f if seed % 8 == 0 else lisse.jit(f, donate_argnums=program.donated))(*inputs)
    assert_equal(results, expected, f"seed {seed}")
    for got, wanted in zip(results, expected, strict=True):
        for shard in got.addressable_shards:
            assert_equal([shard.data], [wanted[shard.index]], f"seed {seed}, {shard.device}")


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    for seed in range(first, first + count):
        try:
            (check_sharded if sys.argv[3:] == ["sharded"] else check)(seed)
        except Exception as error:
            error.add_note(f"in the graph of seed {seed}")
            raise
    print(f"{count} graphs agree")
