"""`import lisse` loads little, and the rest is the same whichever way and order it comes in."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import lisse

# Runs each piece of code in a fork of a process that has only imported lisse.
IN_FORKS = """
import os, sys, lisse
for code in sys.argv[1:]:
    if (child := os.fork()) == 0:
        exec(code)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, code
"""


def run_each_after_import(*codes):
    subprocess.run([sys.executable, "-c", IN_FORKS, *codes], check=True)


def modules_loaded_by(code):
    """Besides those that NumPy and ml_dtypes load."""
    script = f"import sys, numpy, ml_dtypes; known = set(sys.modules); {code}; print(*set(sys.modules) - known)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    return {name for name in loaded if not name.startswith("lisse._core")}


def test_importing_loads_few_modules():
    loaded = modules_loaded_by("import lisse")
    assert "lisse" in loaded and len(loaded) <= 10, loaded


def test_arrays_and_transforms_need_no_heavy_module():
    loaded = modules_loaded_by("import lisse, lisse.numpy as jnp; lisse.jit(lisse.vmap(lisse.grad(jnp.sin)))")
    heavy = {"lisse.nn", "lisse.optim", "lisse.models", "lisse.debug", "numpy.random", "json", "logging", "pathlib"}
    assert "lisse._transforms.jit" in loaded and not loaded & heavy


def test_activations_need_no_layer():
    loaded = modules_loaded_by("from lisse import nn; nn.gelu")
    assert "lisse.nn" in loaded and "lisse.nn._layers" not in loaded
    run_each_after_import("from lisse.nn import *; assert Linear and relu", "assert 'Linear' in dir(lisse.nn)")


def test_type_checkers_are_told_the_same_names():
    block = next(node for node in ast.parse(Path(lisse.__file__).read_text()).body if isinstance(node, ast.If))
    loaded, declared = {name: getattr(lisse, name) for name in lisse.__all__}, {}
    exec(compile(ast.Module(block.body, []), "declarations", "exec"), declared)
    names = {name for name in declared if not name.startswith("_")}
    assert names == set(lisse.__all__) <= set(dir(lisse))
    assert all(declared[name] is loaded[name] for name in names)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="module 'lisse' has no attribute 'jitt'"):
        lisse.jitt  # noqa: B018


def test_any_module_may_come_first_and_hides_its_frames():
    check = """
import importlib, inspect, pickle
module = importlib.import_module("lisse.{}")
for name in getattr(module, "__all__", [name for name in vars(module) if name[0] != "_"]):
    value = getattr(module, name)
    if inspect.isfunction(value) and value.__module__.startswith("lisse") and not name.startswith("is_"):
        assert "drop_own_frames" in value.__code__.co_names, name
        assert pickle.loads(pickle.dumps(value)) is value, name
"""
    modules = [name for name in lisse.__all__ if isinstance(getattr(lisse, name), type(lisse))]
    run_each_after_import(*map(check.format, [*modules, "optim.tree", "scipy.sparse.linalg"]))


def test_a_function_is_one_object_whichever_name_is_used_first():
    run_each_after_import(
        "assert lisse.remat is lisse.ad_checkpoint.checkpoint is lisse.checkpoint",
        "from lisse.ad_checkpoint import remat; assert remat is lisse.checkpoint",
        "from lisse import reshard, nn; assert reshard is lisse.sharding.reshard and nn is lisse.nn",
        "given = lisse.tree_deserialise_leaves.__wrapped__.__defaults__; "
        "assert lisse.default_deserialise_filter_spec in given",
        "from lisse import *; assert tree_inference is nn.inference_mode",
    )


def test_what_needs_no_import_of_its_own():
    run_each_after_import(
        "import collections; assert lisse.tree.leaves(collections.OrderedDict(a=1)) == [1]",
        "assert lisse.random.key(0).__array_namespace__().__name__ == 'lisse.numpy'",
    )
