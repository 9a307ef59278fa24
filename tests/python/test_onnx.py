"""Imported ONNX models: their calls, shape arithmetic, control flow and functions, under every transform."""

import numpy as np
import pytest
import shardings  # noqa: F401 - makes the devices
from numpy.testing import assert_allclose, assert_array_equal
from onnx_files import function, graph, model, node
from scipy.special import softmax

import lisse
import lisse.numpy as jnp
from lisse.errors import ConcretizationError, DTypeError, ShapeError, TreeError
from lisse.sharding import NamedSharding, PartitionSpec
from lisse.test_util import check_grads


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def load(*arguments, functions=(), **initializers):
    return lisse.onnx.parse(model(graph(*arguments, **initializers), *functions))


def whole(function):
    return lisse.jit(function, fullgraph=True)


@pytest.fixture(scope="module")
def encoder():
    """Attention with two heads and a layer norm, written out as exporters write them."""
    nodes = [
        "shape = Shape x",
        "batch = Gather shape zero",
        "batches = Unsqueeze batch zeros",
        "length = Slice shape ones twos",
        node("split = Concat batches length twos rest", axis=0),
        "projected = MatMul x weight",
        "heads = Reshape projected split",
        node("q = Transpose heads", perm=[0, 2, 1, 3]),
        node("k = Transpose heads", perm=[0, 2, 3, 1]),
        "products = MatMul q k",
        "scores = Div products two",
        "weights = Softmax scores",
        "mixed = MatMul weights q",
        node("moved = Transpose mixed", perm=[0, 2, 1, 3]),
        "merged = Reshape moved shape",
        "y = LayerNormalization merged gain",
    ]
    sizes = {"zero": 0, "zeros": [0], "ones": [1], "twos": [2], "rest": [-1], "two": np.float32(2)}
    return load(["x: float32 batch length 8"], nodes, ["y"], weight=normal(8, 8) / 3, gain=normal(8), **sizes)


def encoded(params, x):
    heads = (x @ np.asarray(params["weight"])).reshape(*x.shape[:2], 2, 4).swapaxes(1, 2)
    y = (softmax(heads @ heads.swapaxes(2, 3) / 2, -1) @ heads).swapaxes(1, 2).reshape(x.shape)
    return (y - y.mean(-1, keepdims=True)) / np.sqrt(y.var(-1, keepdims=True) + 1e-5) * np.asarray(params["gain"])


def test_ports_and_parameters(encoder):
    function, params = encoder
    assert function.inputs == (("x", np.float32, ("batch", "length", 8)),)
    assert function.outputs == (("y", None, None),)
    assert list(params) == ["gain", "weight"]


@pytest.mark.parametrize("shape", [(1, 20, 8), (3, 17, 8)])
def test_shape_arithmetic_leaves_nothing_in_the_graph(encoder, shape):
    function, params = encoder
    x = normal(*shape)
    assert_allclose(whole(function)(params, x=x), encoded(params, x), atol=1e-5)
    assert "i64" not in lisse.make_graph(function)(params, x)


def test_attention_is_fused_in_both_passes(encoder):
    function, params = encoder
    x = normal(2, 32, 8)
    assert "attention" in str(lisse.explain(function)(params, x))
    assert "attention_backward" in str(lisse.explain(lisse.grad(lambda p: function(p, x).sum()))(params))


def test_attention_that_guards_against_nan_is_fused():
    nodes = ["products = MatMul q k", "bias = Where mask zero low", "scores = Add products bias", "w = Softmax scores"]
    nodes += ["lost = IsNaN w", "kept = Where lost zero w", "y = MatMul kept v"]
    inputs = ["q: float32 3 4", "k: float32 4 20", "v: float32 20 5", "mask: bool 3 20"]
    function, params = load(inputs, nodes, ["y"], zero=np.float32(0), low=np.float32(-np.inf))
    q, k, v, mask = normal(3, 4), normal(4, 20), normal(20, 5), np.arange(20) < np.array([[20], [7], [0]])
    expected = softmax(np.where(mask, q @ k, -np.inf)[:2], -1) @ v
    assert_allclose(function(params, q, k, v, mask), [*expected, np.zeros(5)], atol=1e-5)
    gradient = lisse.grad(lambda k: function(params, q, k, v, mask).sum())
    assert np.isfinite(gradient(k)).all()
    assert "attention_backward" in str(lisse.explain(gradient)(k))


def test_sizes_whose_names_are_formulas_stay_apart():
    function, _ = load(["a: float32 n+1 ?", "b: float32 n-1 ? n+1"], [], ["a"])
    a, b = (port.shape for port in function.inputs)
    assert a[0] == b[2]
    assert len({*a, *b}) == 4


def test_grad_vmap_and_sharding(encoder):
    function, params = encoder
    x = normal(2, 2, 17, 8)
    check_grads(lambda p: function(p, x[0]), (params,), order=1, atol=2e-2, rtol=2e-2)
    assert_allclose(lisse.vmap(function, (None, 0))(params, x), [encoded(params, each) for each in x], atol=1e-5)
    mesh = lisse.make_mesh((2,), ("data",))
    y = function(params, lisse.device_put(x[0], NamedSharding(mesh, PartitionSpec("data"))))
    assert y.sharding.shard_shape(y.shape) == (1, 17, 8)
    assert_allclose(y, encoded(params, x[0]), atol=1e-5)


def test_floats_that_decide_a_shape_are_not_parameters():
    nodes = [node("scales = Concat kept doubled", axis=0), "big = Resize x _ scales", "y = Add big bias"]
    function, params = load(
        ["x: float32 1 n"], nodes, ["y"], kept=np.float32([1]), doubled=np.float32([2]), bias=np.float32([5])
    )
    assert list(params) == ["bias"]
    assert_array_equal(whole(function)(params, np.float32([[1, 2]])), [[6, 6, 7, 7]])


def test_a_shape_that_depends_on_values_breaks_the_graph():
    function, params = load(["x: float32 n", "shape: int64 2"], ["y = Reshape x shape", "z = NonZero x"], ["y", "z"])
    for x, shape in [([0.0, 1, 2, 0], [2, 2]), ([3.0, 0, 0, 0], [4, 1])]:
        y, z = function(params, np.float32(x), np.int64(shape))
        assert_array_equal(y, np.reshape(x, shape))
        assert_array_equal(z, np.nonzero(x))
    with pytest.raises(ConcretizationError, match="Reshape 'y'"):
        whole(function)(params, np.float32(x), np.int64(shape))


def test_64_bit_inputs_keep_their_bits():
    function, params = load(["i: int64 1", "x: float64"], ["j = Add i i", "y = Add x x"], ["j", "y"])
    j, y = function(params, np.int64([2**40 + 1]), 0.1)
    assert (j.tolist(), y.item()) == ([2**41 + 2], 0.2)
    assert function(params, jnp.array([3]), jnp.float32(1))[0].dtype == np.int64


def test_mistakes_in_a_call():
    function, params = load(["a: float32 n 2", "b: int64 n"], ["y = Gather w b"], ["y"], w=normal(3))
    a, b = normal(3, 2), np.arange(3)
    for error, words, arguments in [
        (ShapeError, "n is 2 here, but 3 in 'a'", (params, a, b[:2])),
        (ShapeError, "fixes axis 1 at 2", (params, normal(3, 3), b)),
        (ShapeError, "needs 2 axes", (params, normal(3), b)),
        (DTypeError, "'b' must hold int64", (params, a, normal(3))),
        (TypeError, r"takes the inputs \['a', 'b'\]", (params, a)),
        (TypeError, "parameters first", (a, b)),
        (TreeError, "'w' is missing", ({}, a, b)),
        (TreeError, "no parameter 'v'", (params | {"v": a}, a, b)),
        (ShapeError, r"'w' must be f32\[3\]", ({"w": a}, a, b)),
        (IndexError, r"(?s)index 3 is out of range.*test_onnx.py.*Gather 'y'", (params, a, b + 1)),
    ]:
        with pytest.raises(error, match=words):
            function(*arguments)


def choosing(if_true, if_false):
    branches = {"then_branch": graph([], [if_true], ["r"]), "else_branch": graph([], [if_false], ["r"])}
    return load(["c: bool", "x: float32 n"], [node("y = If c", **branches)], ["y"], w=np.float32([2, 3]))


def test_if_is_a_cond():
    function, params = choosing("r = Mul x w", "r = Neg x")
    x = np.float32([1, 2])
    assert_array_equal(whole(lisse.vmap(function, (None, 0, None)))(params, np.array([True, False]), x), [[2, 6], -x])
    assert_array_equal(lisse.grad(lambda p: function(p, True, x).sum())(params)["w"], x)


def test_branches_may_differ_in_shape_or_suit_only_some_shapes():
    function, params = choosing("r = ReduceSum x", "r = Neg x")
    assert [function(params, c, np.float32([1, 2])).tolist() for c in (True, False)] == [[3], [-1, -2]]
    function, params = choosing("r = Mul x w", "r = Neg x")
    assert_array_equal(function(params, False, np.ones(3, np.float32)), [-1, -1, -1])
    with pytest.raises(ShapeError, match="Mul 'r'"):
        function(params, True, np.ones(3, np.float32))


def looping(text, nodes, outputs, **initializers):
    body = graph(["i", "go", "v"], nodes, outputs)
    loop = node(text, body=body)
    return load(["x: float32 n"], [loop], text.partition("=")[0].split(), w=np.float32([2]), yes=True, **initializers)


def test_a_counted_loop_is_a_scan():
    function, params = looping("y all = Loop count yes x", ["u = Mul v w"], ["go", "u", "u"], count=3)
    assert "scan" in lisse.make_graph(function)(params, np.float32([1]))
    assert_array_equal(whole(function)(params, np.float32([1]))[1], [[2], [4], [8]])
    assert lisse.grad(lambda p: function(p, np.float32([1]))[0][0])(params)["w"] == 3 * 2**2


DOUBLING = ["u = Mul v w", "more = Less u limit"]


def test_a_loop_with_a_condition_is_a_while_loop():
    function, params = looping("y = Loop count yes x", DOUBLING, ["more", "u"], count=2**63 - 1, limit=np.float32(10))
    assert_array_equal(whole(lisse.vmap(function, (None, 0)))(params, np.float32([[1], [3]])), [[16], [12]])
    assert lisse.grad(lambda x: function(params, x)[0])(jnp.array([3.0])) == 4


def test_loops_whose_shapes_vary_are_unrolled():
    function, params = looping("y all = Loop _ yes x", DOUBLING, ["more", "u", "i"], limit=np.float32(10))
    assert [function(params, np.float32([x]))[1].tolist() for x in (1, 3)] == [[0, 1, 2, 3], [0, 1]]
    function, params = looping("y all = Loop _ no x", DOUBLING, ["more", "u", "u"], limit=np.float32(10), no=False)
    assert function(params, np.float32([1]))[1].shape == (0, 1)
    nodes = ["end = Unsqueeze i zeros", "head = Slice x zeros end", node("u = Concat v head", axis=0)]
    function, params = looping("y = Loop count _ x", nodes, ["go", "u"], count=3, zeros=[0])
    assert_array_equal(whole(function)(params, np.float32([1, 2])), [1, 2, 1, 1, 2])


def test_a_loop_may_fill_a_sequence():
    body = graph(["i", "go", "items"], ["row = Gather x i", "longer = SequenceInsert items row zero"], ["go", "longer"])
    nodes = [
        "empty = SequenceEmpty",
        "count = Size x",
        node("items = Loop count yes empty", body=body),
        node("y = ConcatFromSequence items", axis=0, new_axis=1),
    ]
    function, params = load(["x: float32 n"], nodes, ["y"], yes=True, zero=0)
    assert_array_equal(whole(function)(params, np.float32([1, 2, 3])), [3, 2, 1])


def test_scan_follows_its_axes_and_directions():
    body = graph(["total", "column"], ["next = Add total column"], ["next", "next"])
    ways = {
        "scan_input_axes": [-1],
        "scan_output_axes": [1],
        "scan_input_directions": [1],
        "scan_output_directions": [1],
    }
    scan = node("last y = Scan start x", body=body, num_scan_inputs=1, **ways)
    function, params = load(["x: float32 2 n"], [scan], ["y"], start=np.float32([0, 0]))
    x = normal(2, 5)
    assert_allclose(whole(function)(params, x), x[:, ::-1].cumsum(1)[:, ::-1], rtol=1e-6)


def test_functions_take_attributes_and_defaults():
    leaky = function(
        "Leaky", ["x", "top"], [node("l = LeakyRelu x", alpha="@slope"), "y = Clip l _ top"], ["y"], slope=0.5
    )
    outer = function("Outer", ["x"], [node("y = local.Leaky x", slope="@s")], ["y"])
    nodes = [node("a = local.Outer x", s=0.25), "b = local.Outer x", "c = local.Leaky x one"]
    run, params = load(["x: float32 2"], nodes, ["a", "b", "c"], functions=[outer, leaky], one=np.float32(1))
    assert_array_equal(run(params, np.float32([-4, 4])), [[-1, 4], [-2, 4], [-2, 1]])


def test_random_operators_follow_the_key_and_the_trip():
    nodes = [node("a = RandomNormalLike v", mean=3.0, scale=2.0), node("b = RandomUniformLike v", low=-1.0)]
    function, params = looping("y a b = Loop count _ x", nodes, ["go", "v", "a", "b"], count=2)
    x = np.zeros(5000, np.float32)
    _, a, b = map(np.asarray, function(params, x, rng=lisse.random.key(1)))
    assert_allclose([a.mean(), a.std(), b.mean(), b.min(), b.max()], [3, 2, 0, -1, 1], atol=0.08)
    assert np.abs(np.corrcoef([*a, *b, function(params, x)[1][0]]) - np.eye(5)).max() < 0.06


def test_dropout_in_training():
    function, params = load(
        ["x: float32 n", "on: bool"], ["y mask = Dropout x ratio on"], ["y", "mask"], ratio=np.float32(0.75)
    )
    y, mask = function(params, np.ones(4000, np.float32), True)
    assert_array_equal(y, 4 * np.asarray(mask))
    assert abs(mask.mean() - 0.25) < 0.03
    assert_array_equal(function(params, np.ones(4000, np.float32), False)[0], 1)


def run_node(each, opset, x, **initializers):
    port = "x: float32 " + " ".join(map(str, x.shape))
    function, params = lisse.onnx.parse(model(graph([port], [each], ["y"], **initializers), opset=opset))
    return function(params, x)


def test_an_old_slice_may_end_at_the_greatest_integer():
    x = np.arange(5, dtype=np.float32)
    assert_array_equal(run_node(node("y = Slice x", starts=[1], ends=[2**63 - 1]), 9, x), x[1:])
    assert_array_equal(run_node(node("y = Slice x", starts=[-(2**63)], ends=[-1]), 9, x), x[:-1])


def test_nearest_resize_picks_what_onnx_runtime_does():
    x, scales = np.arange(7, dtype=np.float32), np.float32([0.6])
    assert_array_equal(run_node("y = Resize x scales", 10, x, scales=scales), [0, 2, 4, 5])
    floored = node("y = Resize x _ scales", coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    assert_array_equal(run_node(floored, 13, x, scales=scales), [0, 1, 3, 5])


@pytest.mark.parametrize("softcap", [0.0, 1.5])
@pytest.mark.parametrize("lengths", [None, [2]])
def test_attention_hides_what_is_masked(softcap, lengths):
    query, key, value, bias = normal(1, 2, 3, 4), normal(1, 2, 5, 4), normal(1, 2, 5, 4)[..., ::-1], normal(3, 5)
    bias[:, 0] = -np.inf  # so the first query sees no key
    attention = node(f"y = Attention x key value bias{' _ _ lengths' if lengths else ''}", softcap=softcap, is_causal=1)
    found = run_node(attention, 24, query, key=key, value=value, bias=bias, lengths=lengths or [5])

    scores = query @ key.swapaxes(2, 3) / 2
    scores = np.tanh(scores / softcap) * softcap if softcap else scores
    terms = np.exp(scores + bias) * np.tri(3, 5, lengths[0] - 3 if lengths else 0)
    assert_allclose(found, terms / np.maximum(terms.sum(-1, keepdims=True), 1e-30) @ value, atol=1e-5)
