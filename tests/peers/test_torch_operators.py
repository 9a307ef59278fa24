"""Each operator of PyTorch's core ATen set, and its rules of promotion, against eager PyTorch."""

import math
from functools import partial

import pytest
import torch
from torch._functorch.aot_autograd import aot_function
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves, tree_map_only

import lisse
from lisse.torch._aten.table import RULES, operator_named
from lisse.torch._backend import compile_aten
from lisse.torch._decompositions import decompositions

torch.manual_seed(0)
R, T = torch.randn, torch.tensor
X, Y, CUBE, IMAGE, VOLUME = R(3, 4), R(3, 4), R(2, 3, 4), R(2, 4, 7, 6), R(1, 2, 5, 4, 6)
ODD = T([[0.0, -0.0, math.inf, -math.inf], [math.nan, 0.5, -1.5, 2.5], [0.3, -0.7, 1.0, 40.0]])
N, M = T([[2**40 + 1, -7, 3, 0], [5, -2, 9, 1], [4, 4, -8, 6]]), T([3, -2, 5, 7], dtype=torch.int32)
MASK, PLACES, CHANNELS = X > 0, T([[0, 2, 2], [3, 1, 0]]), R(4)
UNIQUE, KERNEL = T([[0, 2], [3, 1]]), R(6, 2, 3, 2)
POOLED, POOLED_AT = torch.max_pool2d(IMAGE, 3, 2, 1), torch.ops.aten.max_pool2d_with_indices(IMAGE, 3, 2, 1)[1]
CONVOLUTION = [2, 1], [1, 0], [1, 2], False, [0, 0], 2


def each(names, *arguments, **keywords):
    return [(name, arguments, keywords) for name in names.split()]


COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
CASES = {
    "unary": [
        *each("abs acos acosh asin asinh atan atanh ceil cos cosh erf exp expm1 floor isinf isnan log log10", ODD),
        *each("log1p log2 logical_not neg reciprocal relu round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc", ODD),
        *each("hardtanh leaky_relu elu gelu alias clone", X),
        *each("gelu", X, approximate="tanh"),
        *each("bitwise_not abs sign floor", N),
        *each("sqrt sigmoid", M),
        *each("_to_copy", X * 9, dtype=torch.uint8),
    ],
    "binary": [
        *each("add.Tensor sub.Tensor mul.Tensor div.Tensor maximum minimum atan2 logical_and logical_or", ODD, Y),
        *each("logical_xor fmod.Tensor remainder.Tensor pow.Tensor_Tensor", X, Y),
        *each("add.Scalar sub.Scalar mul.Scalar div.Scalar fmod.Scalar remainder.Scalar pow.Tensor_Scalar", X, 1.5),
        *each(" ".join(f"{name}.Tensor" for name in COMPARISONS), ODD, ODD.flip(0)),
        *each(" ".join(f"{name}.Scalar" for name in COMPARISONS), N, 3.5),
        *each("bitwise_and.Tensor bitwise_or.Tensor bitwise_xor.Tensor fmod.Tensor remainder.Tensor", N, M),
        *each("bitwise_and.Scalar bitwise_or.Scalar bitwise_xor.Scalar", N, 6),
        *each("div.Tensor_mode", N, M, rounding_mode="floor"),
        *each("div.Scalar_mode", N, -2, rounding_mode="trunc"),
        *each("pow.Scalar", 2, X),
        *each("clamp", ODD, -1, 0.4),
        *each("clamp.Tensor", X, ODD, Y),
        *each("where.self", MASK, X, N),
        *each("atan2.out", X, Y, out=R(3, 4)),
    ],
    "promotion": [
        *each("add.Tensor div.Tensor lt.Tensor", N, M),
        *each("add.Tensor mul.Tensor eq.Scalar", X.double(), 0.1),
        *each("add.Tensor", X, T(0.1, dtype=torch.float64)),
        *each("mul.Tensor", M, T(0.1, dtype=torch.float64)),
        *each("add.Tensor", M.to(torch.uint8), -3),
        *each("add.Tensor", M.to(torch.uint8), M.to(torch.int8), alpha=2),
        *each("add.Tensor mul.Tensor", MASK, Y > 0),
        *each("add.Tensor", X.half(), Y.bfloat16()),
        *each("mul.Tensor", X.half() / 1000, 1e5),
        *each("add.Tensor", torch.complex(X, Y), Y.double()),
        *each("pow.Tensor_Tensor", T([2, 1, -1, 3]), T([-1, -2, -3, 30])),
        *each("sum.dim_IntList cumsum", MASK, 0),
        *each("sum.dim_IntList", M * 2**28, 0),
        *each("cat", [N, X.double(), R(0)]),
    ],
    "reductions": [
        *each("sum.dim_IntList mean.dim amax amin var.dim var.correction any.dims", CUBE, [0, 2]),
        *each("prod.dim_int max.dim min.dim argmax argmin any.dim cumsum sort", ODD, 1),
        *each("mean prod any argmax", X),
        *each("sum.dim_IntList cumsum max.dim sort", T(2.0), 0),
        *each("sort", N, -1, True),
        *each("topk", X, 2) + each("topk", X, 2, 0, False),
        *each("_softmax _log_softmax", CUBE, 1, False),
        *each("_cdist_forward", X, Y[:2], 2.0, None) + each("_pdist_forward", X, 3.0),
    ],
    "shapes": [
        *each("view", CUBE, [-1, 6]) + each("permute", CUBE, [2, 0, 1]) + each("expand", X[:, :1], [2, -1, 5]),
        *each("unsqueeze squeeze.dim", CUBE[:1], 0) + each("squeeze.dims flip", CUBE[:1], [0, 2]),
        *each("slice.Tensor", CUBE, 2, -3, 99, 2) + each("select.int", CUBE, 1, -1) + each("diagonal", CUBE, 1, 2, 1),
        *each("slice_scatter", X, Y[:, :2], 1, 1, None, 2) + each("select_scatter", X, CHANNELS, 0, -1),
        *each("split_with_sizes", X, [1, 3], 1) + each("repeat", X, [2, 1, 3]) + each("copy", X, M),
        *each("as_strided", X, [2, 3], [1, 2], 1) + each("as_strided", X, [4, 2], [1, 4], 4),
        *each("constant_pad_nd", X, [2, -1, 0, 1], 7) + each("reflection_pad1d", CUBE, [2, 1]),
        *each("reflection_pad2d replication_pad2d", IMAGE, [1, 2, 0, 3]),
        *each("reflection_pad3d replication_pad3d", VOLUME, [1, 2, 0, 3, 1, 1]),
        *each("col2im", R(1, 8, 12), [4, 5], [2, 2], [1, 1], [0, 0], [1, 1]),
        *each("full", [2, 3], 2**40) + each("full_like fill.Scalar", N, 2.7) + each("scalar_tensor", 3),
        *each("arange.start_step", 9, -2, -3) + each("arange.start_step", 0.1, 1, 0.3, dtype=torch.float64),
    ],
    "indexing": [
        *each("index.Tensor", CUBE, [T([1, -1]), None, T([[0], [3]])]) + each("index_select", X, 1, T([3, 0, 3])),
        *each("index_put", X, [None, PLACES], R(2, 3), True) + each("index_put", X, [MASK], T(5.0)),
        *each("gather", X, 1, PLACES) + each("scatter.src", X, 1, UNIQUE, Y) + each("scatter.value", X, 1, PLACES, 2),
        *each("scatter_add", X, 1, PLACES, Y) + each("masked_scatter", X, MASK, Y),
        *each("scatter_reduce.two", X, 1, PLACES, Y, "mean", include_self=False),
        *each("scatter_reduce.two", N, 1, PLACES, N.flip(0), "amax"),
        *each("embedding", X.T, PLACES) + each("embedding_dense_backward", CUBE, PLACES, 5, 1, True),
        *each("_embedding_bag", X.T, PLACES.ravel(), T([0, 2, 2]), False, 2),
    ],
    "layers": [
        *each("mm", X, Y.T) + each("bmm", CUBE, CUBE.mT) + each("addmm", X[:, 0], X, Y.T, beta=2, alpha=0.5),
        *each("convolution", IMAGE, KERNEL, R(6), *CONVOLUTION),
        *each("convolution", IMAGE, KERNEL[:4], None, [2, 3], [1, 0], [1, 2], True, [1, 2], 2),
        *each("convolution_backward", R(2, 6, 4, 4), IMAGE, KERNEL, [6], *CONVOLUTION, [True] * 3),
        *each("native_layer_norm", X, [4], CHANNELS, Y[0], 1e-5),
        *each("native_layer_norm_backward", Y, X, [4], R(3, 1), R(3, 1), CHANNELS, Y[0], [True] * 3),
        *each("native_group_norm", IMAGE, CHANNELS, Y[0], 2, 4, 42, 2, 1e-5),
        *each("native_group_norm_backward", -IMAGE, IMAGE, R(2, 2), R(2, 2), CHANNELS, 2, 4, 42, 2, [True] * 3),
        *each("_native_batch_norm_legit", IMAGE, CHANNELS, Y[0], R(4), R(4).abs(), True, 0.1, 1e-5),
        *each("_native_batch_norm_legit.no_stats", IMAGE, CHANNELS, None, True, 0.1, 1e-5),
        *each("_native_batch_norm_legit_no_training", IMAGE, None, Y[0], R(4), R(4).abs(), 0.1, 1e-5),
        *each("_fft_r2c", CUBE, [1, 2], 1, True),
    ],
    "images": [
        *each("avg_pool1d", CUBE, [3], [2], [1]) + each("adaptive_avg_pool1d", CUBE, [3]),
        *each("avg_pool2d", IMAGE, [3, 2], [2], [1], True, False) + each("avg_pool3d", VOLUME, [2], [], [1], True),
        *each("avg_pool2d_backward", POOLED, IMAGE, [3], [2], [1], False, False, None),
        *each("_adaptive_avg_pool2d", IMAGE, [3, 2]) + each("_adaptive_avg_pool3d", VOLUME, [3, 2, 7]),
        *each("_adaptive_avg_pool2d_backward", POOLED, IMAGE),
        *each("max_pool2d_with_indices", IMAGE.relu(), [3], [2], [1], [1, 2], True),
        *each("max_pool2d_with_indices", ODD[None], [2], [1]) + each("max_pool3d_with_indices", VOLUME, [2, 3, 2]),
        *each("max_pool2d_with_indices_backward", POOLED, IMAGE, [3], [2], [1], [1], False, POOLED_AT),
        *each("upsample_bilinear2d.vec", IMAGE, [9, 4], False, None),
        *each("upsample_nearest2d.vec", IMAGE, None, [1.5, 2.0]),
        *each("grid_sampler_2d", IMAGE, R(2, 3, 5, 2), 0, 0, False),
    ],
}
# They have no one right answer, or their answer is no tensor of a known shape. The tests below take them in turn.
OTHERS = """
    rand randn randperm native_dropout empty.memory_format empty_strided resize_ nonzero _local_scalar_dense
    sym_size.int sym_stride.int sym_numel sym_storage_offset sym_is_contiguous
"""


def through_lisse(function, **settings):
    """Below Dynamo, which would only add time."""
    return aot_function(function, partial(compile_aten, fallback=False), decompositions=decompositions(), **settings)


def compiled(function, **settings):
    torch.compiler.reset()
    return torch.compile(function, backend="lisse", fullgraph=True, options={"fallback": False}, **settings)


@pytest.mark.parametrize("family", CASES)
def test_operators_agree_with_eager(family):
    names = [name for name, *_ in CASES[family]]
    given = [case[1:] for case in CASES[family]]

    def call_all(*tensors):
        remaining = iter(tensors)
        filled = tree_map_only(torch.Tensor, lambda _: next(remaining).clone(), given)
        results = [operator_named(name)(*args, **kwargs) for name, (args, kwargs) in zip(names, filled, strict=True)]
        return tree_map_only(torch.Tensor, torch.clone, results)  # or else PyTorch itself would make the views

    tensors = [x.clone() for x in tree_leaves(given) if isinstance(x, torch.Tensor)]
    for name, actual, expected in zip(names, through_lisse(call_all)(*tensors), call_all(*tensors), strict=True):
        torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{name}: {{}}".format)


def test_backward_operators_outside_the_core_set():
    def loss(image, grid, table):
        pieces = [
            F.grid_sample(image, grid, align_corners=False),
            F.adaptive_max_pool2d(F.pad(image, [1, 2, 0, 1], "replicate"), [4, 3]),
            F.embedding_bag(T([0, 2, 2, 3, 1]), table, T([0, 2, 2]), mode="mean", padding_idx=1),
            F.embedding_bag(T([[0, 2, 2]]), table, mode="sum", per_sample_weights=table[:1]),
            torch.cdist(table, table[:2] + 1, 3),
            torch._weight_norm(table, table[:, :1].exp()),
            (table * 2).as_strided([2, 2], [3, 2]),
            table.masked_scatter(table > 0, image),
        ]
        return sum(piece.sin().sum() for piece in pieces)

    inputs = [x.clone().requires_grad_() for x in (IMAGE, R(2, 3, 5, 2), X.T.contiguous())]
    gradients = [torch.autograd.grad(function(*inputs), inputs) for function in (through_lisse(loss), loss)]
    torch.testing.assert_close(*gradients)


def test_every_core_operator_has_a_case():
    registered = [name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names() if "aten::" in name]
    core = {name for name in registered if torch.Tag.core in getattr(operator_named(name), "tags", ())}
    assert len(core) > 180
    assert core <= {name for cases in CASES.values() for name, *_ in cases} | set(OTHERS.split())


def test_fused_operators_are_not_decomposed():
    names = "convolution convolution_backward native_layer_norm _scaled_dot_product_flash_attention_for_cpu"
    assert all(x in RULES and x not in decompositions() for x in map(operator_named, names.split()))


def test_random_operators_have_their_distributions():
    def draw(x):
        dropped, kept = torch.native_dropout(x, 0.25, True)
        weighted = torch.multinomial(x[:2] * T([1.0, 3.0]), 20000, True)
        return (
            torch.rand(20000),
            torch.randn(20000),
            torch.randperm(50),
            dropped,
            kept,
            weighted,
            torch.randint(3, 7, (99,)),
        )

    uniform, normal, order, dropped, kept, weighted, integers = compiled(draw)(torch.ones(20000))
    # Each bound is over five standard errors.
    assert uniform.min() >= 0 and uniform.max() < 1 and abs(uniform.mean() - 0.5) < 0.011
    assert abs(normal.mean()) < 0.04 and abs(normal.std() - 1) < 0.03
    assert order.dtype == torch.int64 and sorted(order.tolist()) == list(range(50)) != order.tolist()
    assert abs(kept.float().mean() - 0.75) < 0.016 and abs(weighted.float().mean() - 0.75) < 0.016
    torch.testing.assert_close(dropped, kept / 0.75)
    assert set(integers.tolist()) == {3, 4, 5, 6}


def test_tensors_with_no_contents_have_their_layout():
    def make(x):
        return torch.empty(2, 3, dtype=torch.int64), torch.empty_strided((2, 3), (1, 2)), (x + 1).resize_(2, 4)

    plain, strided, resized = through_lisse(make)(X)
    assert (plain.shape, plain.dtype, strided.stride()) == ((2, 3), torch.int64, (1, 2))
    torch.testing.assert_close(resized, X[:2] + 1)


def test_shapes_and_numbers_that_depend_on_values():
    def function(x):
        return x.nonzero() + 1, x[x > 0] * 2, torch.ones((x > 0).sum().item()) * x.max().item()

    fast = compiled(function)
    for x in (X.relu(), Y.relu(), 0 * X):
        torch.testing.assert_close(fast(x), function(x))


def test_questions_about_layout():
    def function(x):
        y = x.T * 2
        return y * y.size(0) + y.numel() + y.stride(1) + y[:, 1:].storage_offset() + y.is_contiguous()

    fast = through_lisse(function, dynamic=True)
    for x in (X, R(5, 7)):
        torch.testing.assert_close(fast(x), function(x))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x, i: x[i + 3], IndexError, "index 3"),
        (lambda x, i: torch.embedding(x, i - 1), RuntimeError, "index -1 is out of range"),
        (lambda x, i: 7 // i, RuntimeError, "divided by zero"),
    ],
)
def test_what_pytorch_refuses_is_an_error_at_the_users_line(function, error, message):
    with pytest.raises(error, match=message) as raised:
        compiled(function)(X, T([0]))
    assert isinstance(raised.value, lisse.errors.Error)
    assert f"{__file__}:{function.__code__.co_firstlineno}" in str(raised.value)
