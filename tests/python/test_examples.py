"""Runs the examples, on small data that are easy to learn."""

import gzip
import os
import pty
import re
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from idx_files import idx_bytes

import lisse

ROOT = Path(__file__).parents[2]
COMMANDS = {
    "cpp": [ROOT / "build/examples/fashion_mnist"],
    "python": [sys.executable, ROOT / "examples/fashion_mnist.py"],
}
either_language = pytest.mark.parametrize("language", COMMANDS)


@pytest.fixture
def folder(tmp_path):
    """Each class is a noisy copy of its own pattern. The images are compressed and the labels are not."""
    folder = tmp_path / "tiny data"
    folder.mkdir()
    rng = np.random.default_rng(0)
    patterns = rng.integers(0, 150, (10, 6, 6))
    for name, count in [("train", 400), ("t10k", 100)]:
        labels = rng.integers(0, 10, count, np.uint8)
        images = (patterns[labels] + rng.integers(0, 100, (count, 6, 6))).astype(np.uint8)
        (folder / f"{name}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx_bytes(images)))
        (folder / f"{name}-labels-idx1-ubyte").write_bytes(idx_bytes(labels))
    return folder


def run(language, folder, stderr=subprocess.PIPE):
    return subprocess.run([*COMMANDS[language], folder], stdout=subprocess.PIPE, stderr=stderr, text=True, timeout=120)


def test_both_languages_learn_and_print_the_same(folder):
    cpp, python = run("cpp", folder), run("python", folder)
    assert (cpp.returncode, cpp.stderr, python.returncode, python.stderr) == (0, "", 0, "")
    assert cpp.stdout == python.stdout
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", cpp.stdout)]
    assert len(losses) == 12 and losses[-1] < losses[0] / 10
    assert float(re.fullmatch(r"test accuracy: (\d+\.\d)%", cpp.stdout.splitlines()[-1])[1]) >= 95


@either_language
def test_a_terminal_gets_a_progress_bar(language, folder):
    screen, terminal = pty.openpty()
    try:
        assert run(language, folder, stderr=terminal).returncode == 0
        os.set_blocking(screen, False)
        assert f"epoch  1 [{'#' * 13}{'.' * 27}] 33%" in os.read(screen, 4096).decode()
    finally:
        os.close(screen)
        os.close(terminal)


@either_language
@pytest.mark.parametrize(
    ("labels", "complaint"),
    [
        (idx_bytes(np.zeros(400, np.uint8))[:-1], "train-labels-idx1-ubyte' is truncated"),
        (idx_bytes(np.zeros(399, np.uint8)), "a label for each"),
        (idx_bytes(np.full(400, 10, np.uint8)), "IndexError"),
    ],
    ids=["truncated", "too few", "out of range"],
)
def test_bad_labels_stop_the_program(language, folder, labels, complaint):
    (folder / "train-labels-idx1-ubyte").write_bytes(labels)
    result = run(language, folder)
    assert result.returncode == 1 and complaint in result.stderr


def example(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name] if name.endswith(".py") else [ROOT / "build/examples" / name]
    result = subprocess.run([*command, *arguments], capture_output=True, text=True, errors="replace", timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_cnn_learns_the_same_weights_in_both_languages(folder, tmp_path):
    for name in ("cnn", "cnn.py"):
        assert float(re.fullmatch(r"test accuracy: (.*)%\n", example(name, folder, tmp_path / name))[1]) > 30
    cpp, python = (lisse.load(tmp_path / name / "model.safetensors") for name in ("cnn", "cnn.py"))
    assert lisse.tree_equal(cpp, python, atol=1e-4)


@pytest.mark.parametrize("name", ["gpt", "gpt.py"])
def test_the_gpt_learns_a_refrain(name, tmp_path):
    (tmp_path / "text").write_text("the wheel goes round. " * 20)
    assert "the wheel goes round. the wheel" in example(name, tmp_path / "text", "60")


def test_gradients_find_the_wrong_labels():
    assert example("per_example_gradients.py").endswith("[0, 1, 2, 3, 4, 5, 6, 7]\n")


def test_the_neural_ode_fits():
    assert float(example("neural_ode.py", "150").split()[-1]) < 0.05


def test_diffusion_draws_a_grid(folder, tmp_path):
    example("diffusion.py", folder, tmp_path / "samples.png", "20")
    assert struct.unpack_from(">II", (tmp_path / "samples.png").read_bytes(), 16) == (10 * 6, 6 * 6)
