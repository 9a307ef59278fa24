"""Exported functions give our results in ONNX Runtime and in XLA.

With LISSE_TEST_ALL_EXPORTS set, so does every row of the tables of operations, in each of its dtypes.
"""

import functools
import importlib
import os
import sys
from pathlib import Path

import jax
import jax.extend
import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import lisse
import lisse.numpy as lnp
from lisse import export, lax, nn, optim, random

ROOT = Path(__file__).parents[2]
sys.path[:0] = [str(ROOT / "tests" / "python"), str(ROOT / "examples")]
cnn, gpt, export_programs, optable = map(importlib.import_module, ("cnn", "gpt", "export_programs", "optable"))


def spec(text, dtype="float32"):
    return lisse.ShapeDtypeStruct(export.symbolic_shape(text), dtype)


def on_host(tree):
    """The arrays of a tree. Both formats take a key as its two words."""
    arrays = lisse.tree.leaves(lisse.filter(tree, lisse.is_array))
    return [np.asarray(random.key_data(x) if str(x.dtype).startswith("key") else x) for x in arrays]


def in_onnx_runtime(exported, arrays, folder):
    path = str(folder / "model.onnx")
    exported.save_onnx(path)
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    pairs = [np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x for x in arrays]
    results = session.run(exported.out_names, dict(zip(exported.in_names, pairs, strict=True)))
    return [
        x.copy().view(aval.dtype)[..., 0] if str(aval.dtype).startswith("complex") else x
        for x, aval in zip(results, exported.out_avals, strict=True)
    ]


def in_xla(exported, arrays, folder):
    sizes = {
        str(size): given
        for aval, x in zip(exported.in_avals, arrays, strict=True)
        for size, given in zip(aval.shape, x.shape, strict=False)
        if export.is_symbolic_dim(size)
    }
    backend = jax.extend.backend.get_backend("cpu")
    options = jax.extend.backend.get_compile_options(1, 1)
    # XLA's compiler takes most of this file's time.
    options.env_option_overrides = [("xla_backend_optimization_level", 0), ("xla_cpu_use_fusion_emitters", False)]
    executable = backend.compile_and_load(exported.mlir_module(sizes=sizes), backend.devices()[:1], options)
    with jax.enable_x64():
        return [np.asarray(x) for x in executable.execute([jax.device_put(x) for x in arrays])]


@pytest.fixture(params=[in_onnx_runtime, in_xla])
def run(request, tmp_path):
    return functools.partial(request.param, folder=tmp_path)


def assert_agrees(run, fun, specs, *calls, tolerance=2e-5):
    exported = export.export(lisse.jit(fun))(*specs)
    for arguments in calls:
        got, wanted = run(exported, on_host(arguments)), on_host(lisse.jit(fun)(*arguments))
        for name, a, b in zip(exported.out_names, got, wanted, strict=True):
            inexact = b.dtype.kind in "fc"
            np.testing.assert_allclose(a, b, tolerance * inexact, tolerance * inexact, err_msg=name, strict=True)


def tokens(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.int32)


def test_the_gpt(run):
    model = gpt.Gpt(random.key(0))

    def logits(window):
        return lisse.tree_at(lambda m: m.positions, model, model.positions[: window.shape[1]])(window)

    assert_agrees(run, logits, [spec("batch, length", "int32")], [tokens(3, gpt.CONTEXT)], [tokens(1, 5)])


def test_the_cnn(run):
    model = nn.inference_mode(cnn.Cnn(28, 28, random.key(0)))
    scores = lisse.vmap(lambda image: model(image, None))
    assert_agrees(run, scores, [spec("batch, 28, 28", "uint8")], *[[tokens(n, 28, 28).astype("uint8")] for n in (1, 4)])


def test_a_scan(run):
    cell = nn.LSTMCell(4, 8, key=random.key(0))

    def states(xs):
        return lax.scan(lambda state, x: (cell(x, state), state[0]), (lnp.zeros(8), lnp.zeros(8)), xs)

    assert_agrees(run, states, [spec("steps, 4")], *[[export_programs.sample(n)] for n in (1, 9)])


def test_a_training_step_of_the_cnn_with_dropout(run):
    model, sgd = cnn.Cnn(8, 8, random.key(0)), optim.sgd(0.1, momentum=0.9)
    state = sgd.init(lisse.filter(model, lisse.is_array))

    def step(model, state, images, labels, key):
        def loss_of(model):
            scores = lisse.vmap(model)(images, random.split(key, images.shape[0]))
            return optim.softmax_cross_entropy_with_integer_labels(scores, labels).mean()

        loss, grads = lisse.filter_value_and_grad(loss_of)(model)
        updates, state = sgd.update(grads, state)
        return lisse.apply_updates(model, updates), state, loss, random.split(key)

    specs = (model, state, spec("batch, 8, 8"), spec("batch", "int32"), random.key(0))
    assert_agrees(run, step, specs, (model, state, tokens(5, 8, 8).astype("float32"), tokens(5) % 10, random.key(1)))


@pytest.mark.parametrize("program", export_programs.PORTABLE)
def test_every_operation(run, program):
    assert_agrees(run, program, [export_programs.SPEC], [export_programs.sample(5)], tolerance=1e-4)


def test_onnx_factorises_at_any_scale(tmp_path):
    matrices = np.float32([[2, 1], [1, 3]]) * np.float32([1e20, 1e-25])[:, None, None]
    exported = export.export(lambda a: (lnp.linalg.svdvals(a), lnp.linalg.qr(a)[1]))(matrices)
    values, r = in_onnx_runtime(exported, [matrices], tmp_path)
    np.testing.assert_allclose(values, np.linalg.svd(matrices, compute_uv=False), rtol=1e-5)
    np.testing.assert_allclose(r, np.linalg.qr(matrices)[1], rtol=1e-5)


def test_onnx_takes_the_maximum_of_a_slice_that_turns_out_empty(tmp_path):
    exported = export.export(lambda x: x[1:].max(initial=0))(spec("n"))
    assert in_onnx_runtime(exported, [np.float32([5])], tmp_path) == [0]


def test_onnx_keeps_the_names_of_sizes(tmp_path):
    exported = export.export(lambda x, y: {"joined": lnp.concatenate([x, y[::2]])})(spec("batch, 3"), spec("2*n+1, 3"))
    arrays = [np.ones((2, 3), np.float32), np.arange(15, dtype=np.float32).reshape(5, 3)]
    np.testing.assert_array_equal(
        in_onnx_runtime(exported, arrays, tmp_path)[0], np.vstack([arrays[0], arrays[1][::2]])
    )
    graph = onnx.load(tmp_path / "model.onnx").graph
    shapes = {
        x.name: [d.dim_param or d.dim_value for d in x.type.tensor_type.shape.dim]
        for x in [*graph.input, *graph.output]
    }
    assert shapes == {"x": ["batch", 3], "y": ["2*n+1", 3], "output.joined": ["batch+n+1", 3]}


def table_rows():
    if "LISSE_TEST_ALL_EXPORTS" not in os.environ:
        return []
    modules = [importlib.import_module(f"test_{name}_table") for name in ("lax", "numpy", "nn", "linalg", "scipy")]
    suites = [suite for module in modules for name, suite in vars(module).items() if name.startswith("Test")]
    return [pytest.param(row, id=f"{suite.__name__}-{row.name}") for suite in suites for row in suite.table.rows]


@pytest.mark.parametrize("row", table_rows())
def test_the_tables_of_operations(run, row):
    """All the calls of a row are one function, to save compiling."""
    calls = optable.traceable_calls(row)
    cases = [(call, row.dtypes[0]) for call in calls] + [
        (call, dtype) for call in calls[:1] for dtype in row.dtypes[1:]
    ]
    rng = row.rng()
    arrays = [call.draw(rng, dtype) for call, dtype in cases]
    # NumPy cannot pass bfloat16 to ONNX Runtime.
    wide = lisse.tree.map(lambda x: lnp.asarray(x, "float32" if x.dtype == ml_dtypes.bfloat16 else x.dtype), arrays)

    def fun(wide):
        narrow = lisse.tree.map(lambda x, like: x.astype(like.dtype), wide, arrays)
        results = [call.apply(row.function, *given) for (call, _), given in zip(cases, narrow, strict=True)]
        return [[lnp.asarray(x) for x in optable.leaves(result)] for result in results]

    def widened(wide):
        return lisse.tree.map(lambda x: x.astype("float32") if x.dtype == ml_dtypes.bfloat16 else x, fun(wide))

    if not cases:
        pytest.skip("it needs values")
    try:
        got = iter(run(export.export(widened)(wide), on_host(wide)))
    except ValueError as error:
        if "eig cannot be" not in str(error):
            raise
        pytest.skip("eig is refused")
    for (call, dtype), wanted in zip(cases, lisse.jit(fun)(wide), strict=True):
        wanted = [np.asarray(x) for x in wanted]
        own = [next(got) for _ in wanted]
        own = [x.astype(y.dtype) if y.dtype == ml_dtypes.bfloat16 else x for x, y in zip(own, wanted, strict=True)]
        optable.assert_matches(own, wanted, row, f"{row.name}{call} in {dtype}")


def test_a_size_of_zero_gives_no_wrong_shape_in_onnx_runtime(tmp_path):
    def run(fun, size):
        exported = export.export(lisse.jit(fun))(spec("n"))
        return in_onnx_runtime(exported, [np.arange(size, dtype=np.float32)], tmp_path)[0].tolist()

    for size in (1, 2, 3):
        expected = jax.lax.pad(np.arange(1, size, dtype=np.float32), 9.0, [(1, 2, 2)])
        assert run(lambda x: lax.pad(x[1:], 9.0, [(1, 2, 2)]), size) == expected.tolist()
    assert run(lambda x: 2 * x, 0) == []
    with pytest.raises(Exception, match="the size n must be at least 1"):
        run(lambda x: lax.pad(x, 9.0, [(1, 2, 2)]), 0)
