"""Standalone libraries, from ctypes and from plain C."""

import ctypes
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx_files import graph, model

import lisse
import lisse.numpy as jnp
from lisse import export, lax, nn, optim, random
from lisse._command import main


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


class Library:
    def __init__(self, folder, name):
        library = ctypes.CDLL(str(folder / f"lib{name}.so"))
        self.load, self.run, self.error = (library[f"{name}_{part}"] for part in ("load", "run_arrays", "error"))
        self.load.restype, self.error.restype = ctypes.c_void_p, ctypes.c_char_p
        self.model = ctypes.c_void_p(self.load(bytes(folder / f"{name}.weights")))

    def __call__(self, inputs, outputs):
        tables = [(ctypes.c_void_p * len(arrays))(*(a.ctypes.data for a in arrays)) for arrays in (inputs, outputs)]
        if self.run(self.model, *tables) != 0:
            raise RuntimeError(self.error().decode())
        return outputs


def host(tree):
    return [np.array(leaf) for leaf in lisse.tree.leaves(tree)]


def compiled(folder, f, *arguments, **options):
    return Library(folder, export.export(lisse.jit(f))(*arguments).compile_to(folder, **options))


def assert_same_bits(found, expected):
    assert [array.tobytes() for array in found] == [array.tobytes() for array in expected]


class Cnn(lisse.Module):
    first: nn.Conv2d
    output: nn.Linear

    def __init__(self):
        self.first = nn.Conv2d(1, 8, 3, padding=1, key=random.key(0))
        self.output = nn.Linear(8 * 6 * 6, 40, key=random.key(1))

    def __call__(self, image):
        return self.output(nn.MaxPool2d(2, stride=2)(nn.relu(self.first(image))).ravel())


PROGRAM = r"""
#include <stdio.h>
#include "cnn.h"
#include "twice.h"

int main(int count, char** words) {
  float images[3 * 12 * 12], logits[3 * 40];
  cnn_model* cnn = cnn_load(words[count - 1]);
  twice_model* twice = twice_load(NULL);
  if (!cnn) return fputs(cnn_error(), stderr), 1;
  if (cnn_inputs[0].shape[0] != 3 || fread(images, cnn_inputs[0].bytes, 1, stdin) != 1) return 2;
  if (cnn_run(cnn, images, logits) || twice_run(twice, logits, logits)) return 3;
  fwrite(logits, sizeof(logits), 1, stdout);
  cnn_free(cnn);
  twice_free(twice);
  return 0;
}
"""


@pytest.fixture(scope="module")
def cnn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("un réseau; $x")
    network = Cnn()
    classify = lisse.jit(lambda images: lisse.vmap(network)(images))
    images = lisse.ShapeDtypeStruct(export.symbolic_shape("batch, 1, 12, 12"), jnp.float32)
    export.export(classify)(images).save(folder / "cnn.lisse")
    assert main(["compile", str(folder / "cnn.lisse"), "--out", str(folder), "--size", "batch=3"]) == 0
    return folder, classify


def test_a_c_program_links_two_libraries_and_gets_the_bits_of_jit(cnn):
    folder, classify = cnn
    export.export(lisse.jit(lambda tree: tree['*/ "é\\\n'] * 2))({'*/ "é\\\n': noise(3, 40)}).compile_to(
        folder, name="twice"
    )
    (folder / "main.c").write_text(PROGRAM)
    images = noise(3, 1, 12, 12)
    for libraries in (["libcnn.a", "libtwice.a", "-lstdc++", "-lm"], ["-L.", "-lcnn", "-ltwice", "-Wl,-rpath,$ORIGIN"]):
        strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
        subprocess.run(["cc", *strict, "main.c", *libraries, "-o", "main"], cwd=folder, check=True)
        run = subprocess.run(["./main", "cnn.weights"], cwd=folder, input=images.tobytes(), capture_output=True, env={})
        assert (run.returncode, run.stdout) == (0, np.asarray(classify(images) * 2).tobytes())
    needed = subprocess.run(["readelf", "-d", folder / "libcnn.so"], capture_output=True, text=True, check=True).stdout
    assert not any(name in needed for name in ("LLVM", "lisse", "python", "fmt", "xxhash"))
    assert (folder / "libcnn.so").stat().st_size < 1 << 20


def test_many_threads_call_one_model(cnn):
    library, batches = Library(cnn[0], "cnn"), [noise(3, 1, 12, 12, seed=seed) for seed in range(200)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda images: library([images], [noise(3, 40)])[0], batches))
    assert_same_bits(found, host([cnn[1](images) for images in batches]))


def test_wrong_weights_are_refused(cnn, tmp_path):
    library, whole = Library(cnn[0], "cnn"), (cnn[0] / "cnn.weights").read_bytes()
    flipped = whole[:70] + bytes([whole[70] ^ 1]) + whole[71:]
    other = whole[:16] + bytes(8) + whole[24:]
    for content, words in [(whole[:-100], "cut short"), (flipped, "damaged"), (other, "another"), (b"", "not a file")]:
        (tmp_path / "w").write_bytes(content)
        assert library.load(bytes(tmp_path / "w")) is None
        assert words in library.error().decode()


def test_a_training_step_in_place(tmp_path):
    optimizer = optim.adam(1e-2)

    def loss(params, x):
        q, k, v = jnp.split((x @ params["in"]).reshape(2, 64, 6, 16), 3, axis=2)
        mixed = nn.dot_product_attention(q, k, v, is_causal=True).reshape(2, 64, 32)
        return jnp.mean((mixed @ params["out"] - x) ** 2)

    def step(params, state, x):
        value, grads = lisse.value_and_grad(loss)(params, x)
        updates, state = optimizer.update(grads, state)
        return optim.apply_updates(params, updates), state, value

    params, x = {"in": jnp.asarray(noise(96, 96) / 9), "out": jnp.asarray(noise(32, 96) / 6)}, noise(2, 64, 96)
    state = optimizer.init(params)
    library, arrays, value = compiled(tmp_path, step, params, state, x), host((params, state)), noise()
    for _ in range(4):
        library([*arrays, x], [*arrays, value])
        params, state, expected = lisse.jit(step)(params, state, x)
        assert_same_bits([*arrays, value], host((params, state, expected)))


def test_control_flow_sorting_and_checks(tmp_path):
    w, table = noise(80, 80) / 9, noise(7)

    def f(h, picks):
        h, _ = lax.scan(lambda h, _: (jnp.tanh(h @ w), None), h, length=3)
        total, _ = lax.scan(lambda total, i: (total / 2 + jnp.asarray(table)[i], None), jnp.float32(0), picks)
        h = lax.while_loop(lambda h: abs(h).max() > 0.1, lambda h: h @ w / 2, h)
        h = lax.cond(total > 0, jnp.sort, lambda h: -h, h)
        lisse.check(picks.sum() < 12, "the sum is {}", picks.sum())
        return h, jnp.exp(total.astype(jnp.float64)).astype(jnp.float16), picks

    h, picks = noise(40, 80), np.array([1, 0, 6], np.int32)
    library = compiled(tmp_path, f, h, picks)
    for picks in np.array([[1, 0, 6], [0, 1, 4]], np.int32):
        expected = host(lisse.jit(f)(h, picks))
        outputs = library([h, picks], [np.zeros_like(array) for array in expected])
        assert_same_bits(outputs, expected)
    with pytest.raises(RuntimeError, match=r"(?s)index 9 .*"):
        library([h, np.array([0, 9, 0], np.int32)], outputs)
    with pytest.raises(RuntimeError, match="the sum is 18"):
        library([h, np.array([6, 6, 6], np.int32)], outputs)
    assert_same_bits(outputs, expected)


def test_fourier_transforms_and_solves_need_no_library(tmp_path):
    """The lengths are short, composite and prime."""
    signal, matrix = noise(2, 400), noise(6, 6) + 4 * np.eye(6, dtype=np.float32)

    def spectra(numpy, x):
        fft = numpy.fft
        return [fft.ifft(x[:, :8], norm="ortho"), fft.rfft(x), fft.fft(x[:, :37]), fft.irfft(x[:, :4] + 1j, 7)]

    def f(x, a):
        twice_solved, _ = lax.scan(lambda b, _: (jnp.linalg.solve(a, b), None), x[0, :6], length=2)
        return [*spectra(jnp, x), twice_solved]

    expected = [*spectra(np, signal), np.linalg.solve(matrix @ matrix, signal[0, :6])]
    outputs = [np.zeros(x.shape, np.complex64 if x.dtype.kind == "c" else np.float32) for x in expected]
    for found, wanted in zip(compiled(tmp_path, f, signal, matrix)([signal, matrix], outputs), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=2e-6 * abs(wanted).max())


def test_the_command_compiles_an_onnx_file(tmp_path, capsys):
    """Its ports keep the file's order, which isn't that of the alphabet."""
    table, w, x, ids = noise(9, 5), noise(4, 5), noise(3, 4), np.array([8, 0, 2], np.int64)
    nodes = ["rows = Gather table ids", "product = MatMul x w", "z = Add rows product", "a = Relu z"]
    ports = ["x: float32 batch 4", "ids: int64 batch"]
    (file := tmp_path / "2 layers.onnx").write_bytes(model(graph(ports, nodes, ["z", "a"], table=table, w=w)))
    assert main(["compile", str(file)]) != 0
    assert "batch" in capsys.readouterr().err
    assert main(["compile", str(file), "--size", "batch=3"]) == 0
    found = Library(tmp_path / "2 layers", "model_2_layers")([x, ids], [noise(3, 5), noise(3, 5)])
    expected = table[ids] + x @ w
    np.testing.assert_allclose(found, [expected, np.maximum(expected, 0)], atol=1e-5)


def test_outputs_may_swap_the_inputs(tmp_path):
    a, b = noise(5), noise(5, seed=1)
    compiled(tmp_path, lambda a, b: (b, a), a, b)([a, b], [a, b])
    assert_same_bits([a, b], [noise(5, seed=1), noise(5)])


@pytest.mark.skipif("sse4_2" not in open("/proc/cpuinfo").read(), reason="the targets are those of x86")  # noqa: SIM115
def test_other_targets(tmp_path):
    x, w = noise(33, 70), noise(70, 50)
    expected = np.tanh(x @ (w * 0.1)).sum(1)

    def f(x):
        return jnp.tanh(x @ (jnp.asarray(w) * 0.1)).sum(1)

    found = compiled(tmp_path, f, x, name="old", target="sse")([x], [noise(33)])[0]
    np.testing.assert_allclose(found, expected, atol=1e-4)
    listing = subprocess.run(["objdump", "-d", tmp_path / "libold.a"], capture_output=True, text=True).stdout
    assert "%xmm" in listing
    assert "%ymm" not in listing
    wide = compiled(tmp_path, f, x, name="wide", target="avx512")
    with open("/proc/cpuinfo") as info:
        if "avx512vl" in info.read():
            np.testing.assert_allclose(wide([x], [noise(33)])[0], expected, atol=1e-4)
        else:
            assert (wide.model.value, wide.error()) == (
                None,
                b"wide was compiled for avx512, which this processor lacks",
            )
    np.testing.assert_allclose(lisse.jit(f)(x), expected, atol=1e-4)


def test_what_cannot_be_compiled_is_named(cnn, tmp_path, monkeypatch):
    exported = export.load(cnn[0] / "cnn.lisse")
    for options, words in [
        ({"sizes": {}}, "batch"),
        ({"sizes": {"batch": 1, "length": 2}}, "length"),
        ({"name": "a b"}, "can't be called"),
        ({"target": "z80"}, "no target"),
    ]:
        with pytest.raises(ValueError, match=words):
            exported.compile_to(tmp_path, **{"sizes": {"batch": 1}} | options)
    with pytest.raises(ValueError, match="cannot hold the operation eig"):
        compiled(tmp_path, jnp.linalg.eigvals, np.eye(30, dtype=np.float32))
    assert shutil.which("cc")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(OSError, match="cannot start 'cc'"):
        exported.compile_to(tmp_path, sizes={"batch": 1})
    assert not list(tmp_path.iterdir())
