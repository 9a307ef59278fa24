"""Compiles all the C++ of the manual as one program, and runs it. doc_blocks.cpp has what the pages assume."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx_files
import tiny_models
from doc_pages import PAGES, ROOT, blocks

import lisse

BUILD = ROOT / "build"
SOURCE = Path(__file__).with_name("doc_blocks.cpp")


def write_blocks(folder):
    """A file for each page that has C++, and the names of those pages."""
    names = []
    for path in PAGES:
        if found := blocks(path, "cpp"):
            text = "".join(f'#line {block.line} "{path.relative_to(ROOT)}"\n{block.text}' for block in found)
            # Only the real main may leave out its return.
            (folder / f"{path.stem}.inc").write_text(text.replace("int main()", "void main()"), encoding="utf-8")
            names.append(path.stem)
    return names


def compile_program(folder):
    compiler = re.search(r"CMAKE_CXX_COMPILER:\w*=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    cache = ["ccache"] if shutil.which("ccache") else []
    includes = [f"-I{ROOT / 'include'}", f"-I{folder}"]
    subprocess.run([*cache, compiler, "-std=c++20", *includes, "-c", SOURCE, "-o", "blocks.o"], cwd=folder, check=True)
    library = [f"-L{BUILD / 'src'}", "-llisse", f"-Wl,-rpath,{BUILD / 'src'}"]
    subprocess.run([compiler, "blocks.o", *library, "-o", "blocks"], cwd=folder, check=True)
    return folder / "blocks"


def write_inputs(folder):
    for name in ("generation/gpt2", "pretrained/folder"):
        (folder / name).mkdir()
        tiny_models.write_model(folder / name, "gpt2", "GPT2LMHeadModel", vocab_size=2200)
    ports = [f"{name}: int64 batch length" for name in ("ids", "mask", "types")]
    graph = onnx_files.graph(ports, ["masked = Mul ids mask", "hidden = Add masked types"], ["hidden"])
    (folder / "onnx/model.onnx").write_bytes(onnx_files.model(graph))


def test_every_block_compiles_and_runs(tmp_path):
    folder = BUILD / "docs"  # the same on every run, for ccache
    folder.mkdir(exist_ok=True)
    names = write_blocks(folder)
    assert sorted(re.findall(r'#include "(.*)\.inc"', SOURCE.read_text())) == sorted(names)
    program = compile_program(folder)

    for name in names:
        (tmp_path / name).mkdir()
    write_inputs(tmp_path)
    for name in names:
        done = subprocess.run([program, name], cwd=tmp_path / name, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, f"{name}: {done.stderr}"

    assert lisse.load(tmp_path / "README/model.safetensors")["layers.0.weight"].shape == (32, 3)
    net = lisse.export.load(tmp_path / "tutorial/net.lisse")
    assert net.call(np.float32([[0, 0.5], [2, 2]])).argmax(1).tolist() == [1, 0]
