"""Layers, optimizers' states, pickles and runs that the first version stored still open, and mean the same."""

import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import stored_objects
from stored_objects import REFRAIN, X, new_layers, optimizers, outputs, update

import lisse
import lisse.numpy as jnp
from lisse._command import main
from lisse.generate import Engine, load_trained

FIXTURES = Path(__file__).parent / "fixtures"


def assert_close(actual, expected):
    assert lisse.tree.structure(actual) == lisse.tree.structure(expected)
    for (path, a), b in zip(lisse.tree.leaves_with_path(actual), lisse.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5, err_msg=str(path))


@pytest.fixture(scope="module")
def pickled():
    return pickle.loads((FIXTURES / "objects1.pickle").read_bytes())


def test_layers_compute_what_they_did(pickled):
    like = new_layers()
    model, state, wanted = lisse.load(FIXTURES / "layers1.safetensors", (*like, outputs(*like)))
    assert_close(outputs(model, state), wanted)
    assert_close(outputs(*lisse.tree_deserialise_leaves(FIXTURES / "layers1.eqx", like)), wanted)
    assert_close(outputs(*pickled[:2]), wanted)


def test_optimizers_go_on_as_they_would_have(pickled):
    params, every = {"w": jnp.asarray(X)}, optimizers()
    like = {name: optimizer.init(params) for name, optimizer in every.items()}, dict.fromkeys(every, params)
    states, wanted = lisse.load(FIXTURES / "optimizers1.safetensors", like)
    assert_close({name: update(optimizer, states[name], X + 1)[0] for name, optimizer in every.items()}, wanted)
    assert_close(pickled[2], states)


def test_other_pickles_load(pickled):
    objects = pickled[3]
    gpt, logits = objects["gpt"]
    assert_close(gpt(jnp.arange(4)), logits)
    assert_close(objects["exported"].call(X), np.cumsum(X))
    assert objects["sharding"] == lisse.NamedSharding(lisse.sharding.Mesh(lisse.devices()[:1], "data"), lisse.P("data"))
    assert objects["type"] == lisse.ShapeDtypeStruct((2, 3), "int8")


def test_a_run_of_the_command_generates_and_is_not_trained_again(tmp_path, capsys):
    run = shutil.copytree(FIXTURES / "run1", tmp_path / "run")
    assert bytes(Engine(load_trained(run)).generate(list(b"goes"), max_tokens=4)) == b" rou"

    assert main(["train", str(run / "text.txt"), "--out", str(run), *stored_objects.TRAIN, "--sample", "60"]) == 0
    assert REFRAIN.strip() in capsys.readouterr().out
    assert (run / "metrics.csv").read_bytes() == (FIXTURES / "run1/metrics.csv").read_bytes()


def test_the_page_on_formats_names_every_fixture():
    page = (Path(__file__).parents[2] / "docs" / "formats.md").read_text()
    stored = {path.name for path in FIXTURES.iterdir() if re.match(r"[a-z]+\d", path.name)}
    assert set(re.findall(r"`([a-z]+\d[\w.]*)/?`", page)) == stored
