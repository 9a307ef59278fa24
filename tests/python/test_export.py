"""lisse.export: tracing with named sizes, calling, and transforming. Expected values come from NumPy or from jit."""

import math
import pickle
import threading

import numpy as np
import pytest

import lisse
import lisse.numpy as lnp
from lisse import errors, export, lax, nn, optim, random


def spec(text, dtype="float32", **options):
    return lisse.ShapeDtypeStruct(export.symbolic_shape(text, **options), dtype)


def draw(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def stored(fun, *args, **kwargs):
    return export.deserialize(export.export(lisse.jit(fun))(*args, **kwargs).serialize())


def assert_trees_close(got, wanted, tolerance=1e-5):
    for a, b in zip(lisse.tree.leaves(got), lisse.tree.leaves(wanted), strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def test_an_exported_function_describes_itself():
    def scaled(x, params, *, shift):
        return {"y": x @ params["w"] + shift, "count": lnp.asarray(x.shape[0])}

    exported = export.export(lisse.jit(scaled))(spec("batch, 3"), {"w": draw(3, 2)}, shift=1.0)
    for each in (exported, export.deserialize(exported.serialize()), pickle.loads(pickle.dumps(exported))):
        assert each.fun_name == "scaled"
        assert each.in_names == ("x", "params.w", "shift")
        assert each.out_names == ("output.count", "output.y")
        assert [str(x.shape) for x in each.in_avals] == ["(batch, 3)", "(3, 2)", "()"]
        assert [(str(x.shape), x.dtype) for x in each.out_avals] == [("()", np.int32), ("(batch, 2)", np.float32)]
        assert each.in_tree == lisse.tree.structure(((0, {"w": 0}), {"shift": 0}))
        assert each.out_tree == lisse.tree.structure({"y": 0, "count": 0})
        result = each.call(draw(5, 3), {"w": draw(3, 2)}, shift=2.0)
        assert_trees_close(result, {"y": draw(5, 3) @ draw(3, 2) + 2, "count": 5})


def test_saving_and_loading_keeps_the_bits_of_jit(tmp_path):
    model = nn.MLP(4, 3, 16, 2, key=random.key(0))
    path = tmp_path / "a modèle.lisse"
    export.export(lisse.jit(lisse.vmap(model)))(spec("batch, 4")).save(path)
    loaded = export.load(path)
    assert loaded.serialize() == path.read_bytes()
    for batch in (1, 7):
        np.testing.assert_array_equal(loaded.call(draw(batch, 4)), lisse.jit(lisse.vmap(model))(draw(batch, 4)))


def test_static_arguments_are_fixed():
    power = lisse.jit(lambda n, x, mode: x**n if mode == "power" else x, static_argnums=0, static_argnames="mode")
    exported = export.export(power)(3, spec("n"), mode="power")
    assert exported.in_names == ("x",)
    assert_trees_close(exported.call(draw(4)), draw(4) ** 3)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (((2, 4), (2,), (6,)), r"for x of type f32\[batch,3\], but got f32\[2,4\]\s+axis 1 has size 4, but must .* 3"),
        (((2, 3), (5,), (6,)), "axis 0 has size 5, but must have size batch; batch is 2, from axis 0 of x"),
        (((2, 3), (2,), (7,)), r"axis 0 has size 7, which isn't 2\*n for any n"),
        (((0, 3), (0,), (6,)), "which isn't batch for any batch of at least 1"),
        (((2, 3), (2,), (18,)), "exported for n <= 8; n is 9, from axis 0 of z"),
        (((3,), (2,), (6,)), "it must have 2 axes"),
    ],
)
def test_a_wrong_shape_names_the_dimension(shapes, message):
    exported = stored(
        lambda x, y, z: x.T @ y + z.sum(), spec("batch, 3"), spec("batch"), spec("2*n", constraints=["n <= 8"])
    )
    with pytest.raises(errors.ShapeError, match=message) as caught:
        exported.call(*(draw(*shape) for shape in shapes))
    assert "test_export.py" in str(caught.value)


def test_wrong_dtypes_and_trees_are_refused():
    fun, arguments = lambda p, rate: p["w"] * rate, ({"w": draw(2)}, 0.5)
    for exported in (export.export(fun)(*arguments), stored(fun, *arguments)):
        with pytest.raises(errors.DTypeError, match=r"p\.w of dtype float32, but got int32"):
            exported.call({"w": np.ones(2, np.int32)}, 0.5)
        with pytest.raises(errors.TreeError, match=r"must have an array for p\.w"):
            exported.call({"v": draw(2)}, 0.5)
        with pytest.raises(errors.TreeError, match=r"must have no array for p\.b"):
            exported.call({"w": draw(2), "b": draw(2)}, 0.5)
        with pytest.raises(errors.TreeError, match="must have an array for rate"):
            exported.call({"w": draw(2)})


def test_a_changed_setting_of_a_model_is_refused():
    dropout = nn.Dropout(0.5)
    exported = stored(lambda layer, x, key: layer(x, key=key), dropout, draw(4), random.key(0))
    with pytest.raises(errors.TreeError, match=r"layer\.inference is True, but it was False"):
        exported.call(nn.inference_mode(dropout), draw(4), random.key(0))


def test_wide_data_and_bare_numbers_keep_their_digits():
    exported = stored(lambda x, y: x + y, spec("n", "float64"), spec("", "float64"))
    assert exported.call(np.array([0.1]), 0.2)[0].item() == 0.1 + 0.2


def test_call_composes_with_the_transforms():
    def fun(w, x):
        return lnp.tanh(x @ w).mean(axis=0)

    call, w, x = stored(fun, spec("3, k"), spec("batch, 3")).call, draw(3, 2), draw(4, 5, 3)
    for transformed in (
        lambda f: lisse.jit(f)(w, x[0]),
        lambda f: lisse.grad(lambda w: f(w, x[0]).sum())(w),
        lambda f: lisse.jit(lisse.vmap(f, (None, 0)))(w, x),
        lambda f: lisse.hessian(lambda w: f(w, x[0]).sum())(w),
        lambda f: lax.map(lambda row: f(w, row), x),
        lambda f: stored(lambda x: f(w, lnp.concatenate([x, x])), spec("m, 3")).call(x[0]),
    ):
        assert_trees_close(transformed(call), transformed(fun))


def test_custom_derivatives_survive():
    @lisse.custom_vjp
    def clipped(x):
        return x

    clipped.defvjp(lambda x: (x, None), lambda _, g: (lnp.clip(g, -1, 1),))

    @lisse.custom_jvp
    def rounded(x):
        return lnp.round(x)

    rounded.defjvp(lambda x, t: (rounded(*x), 3 * x[0] ** 2 * t[0]))
    x = np.float32([0.3, 1.6])
    assert_trees_close(lisse.grad(lambda x: 5 * stored(clipped, spec("n")).call(x).sum())(x), np.ones(2))
    call = stored(lambda x: lax.map(rounded, x).sum(), spec("n")).call
    assert call(x) == 2
    assert_trees_close(lisse.grad(call)(x), 3 * x**2)
    assert_trees_close(lisse.jacfwd(call)(x), 3 * x**2)
    assert_trees_close(lisse.hessian(call)(x), np.diag(6 * x))


def test_a_rule_that_calls_its_own_function_is_kept_to_second_order():
    @lisse.custom_jvp
    def growth(x):
        return lnp.round(x)

    growth.defjvp(lambda x, t: (growth(*x), 3 * growth(*x) * t[0]))
    second = lisse.grad(lisse.grad(stored(growth, spec("")).call))
    assert second(1.6) == 18
    with pytest.raises(errors.ValueError, match="custom derivatives only to order 2"):
        lisse.grad(second)(1.6)


def test_a_training_step_runs_without_its_classes():
    model, adam = nn.MLP(4, 3, 8, 1, key=random.key(0)), optim.adam(1e-2)
    state = adam.init(lisse.filter(model, lisse.is_array))

    def step(model, state, x, y, key):
        def loss_of(model):
            logits = lisse.vmap(lisse.checkpoint(lambda x: model(x)))(nn.Dropout(0.2)(x, key=key))
            return optim.softmax_cross_entropy_with_integer_labels(logits, y).mean()

        loss, grads = lisse.filter_value_and_grad(loss_of)(model)
        updates, state = adam.update(grads, state, model)
        return lisse.apply_updates(model, updates), state, loss

    loaded = stored(step, model, state, spec("batch, 4"), spec("batch", "int32"), random.key(0))
    batch = (draw(6, 4), np.arange(6) % 3, random.key(1))
    got, wanted = loaded.call(model, state, *batch), lisse.jit(step)(model, state, *batch)
    assert lisse.tree.structure(got) == lisse.tree.structure(wanted)
    assert_trees_close(*(lisse.filter(x, lisse.is_array) for x in (got, wanted)))

    # A process that lacks the classes passes dicts, and can feed the results back.
    arrays = lisse.tree.leaves(lisse.filter((model, state, *batch), lisse.is_array))
    (model, state, *_), _ = loaded.in_tree.unflatten(arrays)
    assert type(model) is dict
    model, state, first = loaded.call(model, state, *batch)
    assert first == got[2]
    assert loaded.call(model, state, *batch)[2] < first


def test_an_index_out_of_range_is_still_an_error():
    exported = stored(lambda table, i: table[i], spec("n, 2"), spec("m", "int32"))
    assert_trees_close(exported.call(draw(3, 2), np.array([-1, 0])), draw(3, 2)[[-1, 0]])
    with pytest.raises(IndexError, match="index 3 is out of range"):
        exported.call(draw(3, 2), np.array([3]))


def test_a_size_too_small_for_a_slice_is_an_error():
    exported = stored(lambda x: x + lnp.arange(8.0)[: x.shape[0]], spec("length"))
    assert_trees_close(exported.call(draw(8)), draw(8) + np.arange(8))
    with pytest.raises(errors.ShapeError, match="cannot run with length = 9"):
        exported.call(draw(9))


def test_what_cannot_be_exported_is_refused():
    with pytest.raises(errors.ValueError, match="cannot be exported: it runs code on the host"):
        stored(lambda x: lisse.pure_callback(np.sin, x, x), draw(2))
    with pytest.raises(errors.ConcretizationError, match="inside export"):
        stored(lambda x: x if x.sum() > 0 else -x, draw(2))
    with pytest.raises(errors.ValueError, match="closes over a traced"):
        lisse.grad(lambda y: stored(lambda x: x * y, draw(2)))(1.0)
    with pytest.raises(errors.ShapeError, match="the size a cannot be found from the shapes"):
        stored(lnp.sin, spec("a*b"))
    with pytest.raises(errors.ShapeError, match="the size other cannot be found from the shapes"):
        stored(lambda x: lnp.zeros(export.symbolic_shape("other")), spec("n"))
    with pytest.raises(errors.ShapeError, match="the size n is symbolic"):
        stored(lambda x: [x[i] for i in range(x.shape[0])], spec("n"))


def test_a_sharded_function_is_exported_for_one_device():
    mesh = lisse.make_mesh((1,), ("data",))
    rows = lisse.sharding.PartitionSpec("data")
    weights = lisse.device_put(draw(4), lisse.sharding.NamedSharding(mesh, rows))

    def fun(x):
        moved = lisse.shard_map(lambda x: lax.ppermute(x, "data", [(0, 0)]), mesh=mesh, in_specs=rows, out_specs=rows)
        return moved(x) * weights

    assert_trees_close(stored(fun, draw(4)).call(draw(4, seed=1)), draw(4, seed=1) * draw(4))


def test_calls_from_many_threads():
    call, sums = stored(lnp.sum, spec("n")).call, {}
    threads = [threading.Thread(target=lambda n=n: sums.update({n: call(lnp.ones(n))})) for n in range(1, 9)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sums == {n: n for n in range(1, 9)}


def test_arithmetic_on_sizes():
    a, b = export.symbolic_shape("(a, b)")
    assert (a + a, a * b - b * a, (4 * a + 6) // 2, (4 * a + 1) % 2, (a * b) // b) == (2 * a, 0, 2 * a + 3, 1, a)
    assert (a - 3) // 2 + 1 == (a - 1) // 2 != a
    assert np.prod((a, 2, b)) == math.prod((a, 2, b)) == np.int64(2) * b * a
    assert export.symbolic_shape("a^2, (a + 1) // 2, max(a, b), mod(a, 3)") == (
        a**2,
        (a + 1) // 2,
        export.max_dim(b, a),
        a % 3,
    )
    assert a >= 1 and a + b > 1 and not a < 0 and a and {a: 1}[a + 0] == 1
    assert (export.min_dim(a, 0), export.max_dim(a + 1, 2)) == (0, a + 1)
    assert export.is_symbolic_dim(a) and not export.is_symbolic_dim(a - a)
    with pytest.raises(export.InconclusiveDimensionOperation, match="whether a > 4 depends"):
        _ = a > 4
    a, b = export.symbolic_shape("a, b", constraints=("a >= b + 4", "b <= 16"))
    assert a > b and b < 17 and not b // 2 > 8


def test_constraints_do_not_outlive_their_export_in_a_cache():
    branching = lisse.jit(lambda x: x + 1 if x.shape[0] > 4 else x)
    export.export(branching)(spec("n", constraints=["n >= 5"]))
    with pytest.raises(export.InconclusiveDimensionOperation):
        export.export(branching)(spec("n"))


def test_shapes_from_text():
    assert str(export.symbolic_shape("b, _, ...", like=(2, 3, 4, 5))) == "(b, 3, 4, 5)"
    assert export.symbolic_shape("") == export.symbolic_shape("()") == ()
    x, params = export.symbolic_args_specs((draw(2, 3), {"w": draw(3), "act": nn.relu}), ("b, ...", None))
    assert (str(x.shape), params["w"].shape, params["act"]) == ("(b, 3)", (3,), nn.relu)
    for text in ("a b", "2*", "a,,b", "1.5", "f(a, b)", "-1", "_", "...", "(" * 999 + "a" + ")" * 998, "(a+b+c+d)^60"):
        with pytest.raises(ValueError, match=r"size|shape"):
            export.symbolic_shape(text)


SYMBOLIC_PROGRAMS = {
    "size as a value": lambda x: x / x.shape[0] + x.shape[1] * 0.5 + lnp.sqrt(x.size) + lnp.array(x.shape).sum(),
    "reshapes": lambda x: x.reshape(x.shape[0] * x.shape[1], -1).reshape(-1, 2, x.shape[1]),
    "halves": lambda x: (x[: x.shape[0] // 2], x[x.shape[0] // 2 :], x[:, ::2], x[::-3], x[-2:], x[:, -1]),
    "index by a size": lambda x: (x[x.shape[0] - 1], x.at[-1].set(0), x.at[1::2].add(1), x[: -(x.shape[1] // 4 + 1)]),
    "ranges": lambda x: x[:, :, 0] * lnp.arange(x.shape[1]) + lnp.arange(1, x.shape[0] + 1)[:, None],
    "masks": lambda x: (lnp.tril(x[..., 0]), lnp.eye(x.shape[0]), lnp.tri(x.shape[1]), lnp.diagonal(x)),
    "statistics": lambda x: (x.mean(0), x.var(1, ddof=1), x.argmax(1), x.cumsum(0), nn.softmax(x, 1), lnp.sort(x, 0)),
    "assembly": lambda x: (lnp.roll(x, 1, 0), lnp.pad(x, 1, "reflect"), lnp.tile(x, (2, 1, 1)), *lnp.split(x, [1], 1)),
    "padding by a size": lambda x: lax.pad(x, 1.0, [(x.shape[1], -1, 1), (0, x.shape[0] % 3, 0), (0, 0, 0)]),
    "an index with a mode": lambda x: (x.at[9].get(mode="clip"), x.at[4].set(0, mode="drop"), lax.top_k(x.T, 2)),
    "a named axis": lisse.vmap(lambda row: row - lax.pmean(row, "rows"), axis_name="rows"),
    "dynamic slices": lambda x: lax.dynamic_slice_in_dim(x, x.argmax() % 3, x.shape[0] - 2),
    "random": lambda x: x * random.normal(random.key(0), x.shape) + random.uniform(random.key(1), x.shape[:1]).sum(),
    "loops": lambda x: (
        lax.scan(lambda c, row: (c + row, c * row), x[0], x),
        lax.fori_loop(0, x.shape[0], lambda i, c: c * x[i], x[0]),
        lax.scan(lambda c, _: (c + 1, c), 0, length=x.shape[1]),
    ),
    "convolution": lambda x: nn.MaxPool2d(2, 2)(nn.Conv2d(4, 2, 3, padding="SAME", key=random.key(0))(x.T)),
    "a strided convolution's second derivative": lambda x: lisse.grad(
        lambda kernel: lnp.sin(lax.conv(x.T[None], kernel, (2, 1), "VALID")).sum()
    )(x[:2, :3].reshape(1, 4, 3, 2)),
    "pooling": lambda x: (nn.AvgPool2d(3, 2)(x.T), nn.AdaptiveAvgPool2d(1)(x.T)),
    "attention": lambda x: nn.dot_product_attention(*[x[:, :, None]] * 3, is_causal=True),
}


@pytest.mark.parametrize("name", SYMBOLIC_PROGRAMS)
def test_tracing_with_names_gives_what_tracing_with_integers_does(name):
    def with_gradient(x):
        def total(x):
            results = SYMBOLIC_PROGRAMS[name](x)
            return sum(lnp.sin(leaf).sum() for leaf in lisse.tree.leaves(results)), results

        return lisse.grad(total, has_aux=True)(x)

    exported = stored(with_gradient, spec("a, b, 4"))
    for shape in ((5, 4, 4), (4, 7, 4)):
        assert_trees_close(exported.call(draw(*shape)), lisse.jit(with_gradient)(draw(*shape)), 1e-4)


def test_sizes_of_zero_are_refused_for_a_name_and_work_in_a_formula():
    spread = stored(lambda x: lax.pad(x[1:], 9.0, [(1, 2, 2)]), spec("n"))
    assert spread.call(np.float32([1, 2, 3])).tolist() == [9, 2, 9, 9, 3, 9, 9]
    assert spread.call(np.float32([1])).tolist() == [9, 9, 9]
    with pytest.raises(errors.ShapeError, match="size 0, which isn't n for any n of at least 1"):
        spread.call(np.float32([]))


def test_a_size_that_is_bounded_by_zero_is_stored():
    rest = stored(lambda x: lnp.ones(export.max_dim(x.shape[0] - 3, 0)), spec("n"))
    assert [rest.call(draw(n)).shape for n in (2, 5)] == [(0,), (2,)]


def test_the_gradient_of_a_strided_slice_that_turns_out_empty():
    slopes = stored(lisse.grad(lambda x: x[1::2].sum()), spec("n"))
    assert [slopes.call(draw(n)).tolist() for n in (1, 4)] == [[0], [0, 1, 0, 1]]
