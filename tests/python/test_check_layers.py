import subprocess
import sys
from pathlib import Path

import pytest

TOOL = Path(__file__).parents[2] / "tools/check_layers.py"
HEADERS = ["src/base/hash.h", "src/ir/graph.h", "include/lisse/array.h", "include/lisse/numpy/shapes.h"]


@pytest.mark.parametrize(
    ("file", "included", "complaint"),
    [
        ("src/ir/a.cpp", '"base/hash.h"', ""),
        ("src/compiler/cpu/a.cpp", "<llvm-c/Core.h>", ""),
        ("src/runtime/a.cpp", '"ir/graph.h"', "src/runtime/a.cpp:1: includes ir/graph.h, but runtime may use only"),
        ("src/runtime/a.cpp", '"../ir/graph.h"', "belongs to ir"),
        ("src/jit/a.cpp", "<lisse/numpy/shapes.h>", "belongs to numpy"),
        ("src/jit/a.cpp", "<llvm-c/Core.h>", "may use LLVM"),
        ("src/new/a.cpp", "<vector>", "a place in LAYERS"),
        ("include/lisse/nn.h", '"base/hash.h"', "only public and standard"),
        ("include/lisse/nn.h", "<fmt/core.h>", "only public and standard"),
    ],
)
def test_finds_an_include_against_the_order(tmp_path, file, included, complaint):
    for name in [*HEADERS, file]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"#include {included}\n" if name == file else "")
    result = subprocess.run([sys.executable, TOOL, tmp_path], capture_output=True, text=True)
    assert result.returncode == (1 if complaint else 0)
    assert complaint in result.stderr
