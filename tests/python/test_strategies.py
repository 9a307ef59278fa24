"""The Trainer under each strategy, on devices of one process, and its sharded checkpoints."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import shardings  # noqa: F401 - makes the devices
from two_layers import batches, make_trainer, noisy_error

import lisse
from lisse import NamedSharding, P, errors, train, tree

FIXTURE = Path(__file__).parent / "fixtures" / "checkpoint2"
LINE = lisse.make_mesh((4,), ("x",))
GRID = lisse.make_mesh((2, 2), ("x", "y"))


def fit(trainer, directory=None, steps=6, **options):
    seen = []
    held_out = batches(shuffle=False, size=7)
    trainer.fit(
        batches(), held_out, steps=steps, directory=directory, callbacks=[seen.append], progress=False, **options
    )
    return [progress.metrics["loss"] for progress in seen] + [seen[-1].validation["loss"]]


def assert_close(a, b):
    assert lisse.tree_equal(a, b, rtol=1e-4, atol=1e-5)


@pytest.fixture(scope="module")
def alone():
    trainer = make_trainer()
    return fit(trainer), trainer.model


@pytest.mark.parametrize(
    ("strategy", "mesh", "batch", "first", "second"),
    [
        ("data", LINE, P("x"), P(), P()),
        ("fsdp", LINE, P("x"), P("x"), P(None, "x")),
        ("tensor", None, P(), P("model"), P(None, "model")),
        ("fsdp,tensor", GRID, P("x"), P("y", "x"), P("x", "y")),
    ],
)
def test_each_strategy_learns_as_one_device_does(strategy, mesh, batch, first, second, alone, tmp_path):
    trainer = make_trainer(strategy=strategy, mesh=mesh)
    np.testing.assert_allclose(fit(trainer, tmp_path), alone[0], rtol=1e-4)
    assert [layer.weight.sharding.spec for layer in trainer.model.layers] == [first, second]
    assert trainer.plan.in_shardings[1][0].spec == batch
    assert_close(lisse.load(tmp_path / "model.safetensors", alone[1]), alone[1])
    assert (tmp_path / "best.safetensors").read_bytes() == (tmp_path / "model.safetensors").read_bytes()


def test_auto_keeps_to_its_memory(alone, capfd):
    free = make_trainer(mesh=LINE)
    free.fit(batches(), steps=0)
    assert f"strategy {free.plan.strategy} on Mesh(x=4)" in capfd.readouterr().err
    least = min(each.memory_bytes for each in free.plan.candidates)
    tight = make_trainer(mesh=LINE, memory=least)
    np.testing.assert_allclose(fit(tight), alone[0], rtol=1e-4)
    assert tight.plan.memory_bytes == least
    with pytest.raises(errors.MemoryError, match="doesn't fit"):
        fit(make_trainer(mesh=LINE, memory=least - 1))


def test_accumulation_splits_every_part_of_the_batch():
    plain, spread = make_trainer(accumulate=2), make_trainer(accumulate=2, strategy="data", mesh=LINE)
    for trainer in (plain, spread):
        trainer.fit(batches(), steps=2, progress=False)
    assert_close(spread.model, plain.model)
    assert {each.runs for each in spread.plan.collectives if each.kind == "all_reduce"} >= {2}


def test_a_loss_whose_graph_breaks_is_laid_out_by_shapes():
    def branching(model, batch, key):
        loss = noisy_error(model, batch, key)
        return loss if loss > 0.3 else 2 * loss

    plain, spread = make_trainer(branching), make_trainer(branching, strategy="fsdp", mesh=LINE)
    np.testing.assert_allclose(fit(spread), fit(plain), rtol=1e-4)
    assert spread.model.layers[0].weight.sharding.spec == P("x")
    with pytest.raises(errors.ConcretizationError):
        fit(make_trainer(branching, strategy="tensor", mesh=LINE))


def test_a_batch_that_does_not_divide_is_said_to(capfd):
    make_trainer(strategy="data", mesh=LINE).fit(batches(size=5), steps=1)
    assert "the batch doesn't divide" in capfd.readouterr().err


def test_a_run_moves_between_meshes_and_one_device(alone, tmp_path):
    for steps, options in enumerate([("fsdp", LINE), ("fsdp,tensor", GRID), (None, None), ("tensor", LINE)], 3):
        trainer = make_trainer(strategy=options[0], mesh=options[1])
        assert len(fit(trainer, tmp_path, steps)) == (4 if steps == 3 else 2)
        shards = [path.name for path in tmp_path.glob("checkpoint.step*")]
        assert shards == ([f"checkpoint.step{steps}.process0.safetensors"] if options[0] else [])
    assert_close(trainer.model, alone[1])


def test_load_state_gives_any_sharding(tmp_path):
    trainer = make_trainer(strategy="fsdp,tensor", mesh=GRID)
    fit(trainer, tmp_path, 1)
    thirds = NamedSharding(lisse.make_mesh((3,), ("z",)), P(None, "z"))

    def like(x):
        is_matrix = lisse.is_array(x) and x.ndim == 2
        return lisse.ShapeDtypeStruct(x.shape, x.dtype, sharding=thirds) if is_matrix else x

    loaded = train.load_state(tmp_path, tree.map(like, make_trainer().state))
    assert loaded.model.layers[0].weight.sharding == thirds
    assert lisse.tree_equal(loaded, trainer.state)


def test_a_crash_before_the_index_leaves_the_earlier_checkpoint(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    fit(make_trainer(strategy="fsdp", mesh=LINE), first, 2)
    shutil.copytree(first, second)
    fit(make_trainer(strategy="fsdp", mesh=LINE), second, 4)
    shutil.copy(second / "checkpoint.step4.process0.safetensors", first)
    assert len(fit(make_trainer(strategy="fsdp", mesh=LINE), first, 4)) == 3
    for name in ("model.safetensors", "checkpoint.safetensors", "metrics.csv"):
        assert (first / name).read_bytes() == (second / name).read_bytes()


def test_a_checkpoint_of_the_second_version_resumes(alone, tmp_path):
    trainer = make_trainer()
    assert len(fit(trainer, shutil.copytree(FIXTURE, tmp_path / "run"))) == 4
    assert_close(trainer.model, alone[1])


def rewrite(change):
    def damage(path):
        metadata, tensors = lisse.io.TensorFile(path).metadata, lisse.load(path)
        name = next(name for name in tensors if name.startswith("model.layers.0.weight@"))
        lisse.save(path, tensors | change(name, tensors.pop(name)), metadata=metadata)

    return damage


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (Path.unlink, "process1"),
        (lambda path: shutil.copy(str(path).replace("process1", "process0"), path), "isn't a further part"),
        (rewrite(lambda name, x: {}), "lacks some of its shards"),
        (rewrite(lambda name, x: {name: x[1:]}), "isn't a further part"),
        (rewrite(lambda name, x: {"model.layers.0.weight@16,0": x}), "isn't a further part"),
        (rewrite(lambda name, x: {name + "x": x}), "no part of a split array"),
    ],
)
def test_damaged_shards_are_refused(tmp_path, damage, complaint):
    folder = shutil.copytree(FIXTURE, tmp_path / "run")
    damage(folder / "checkpoint.step3.process1.safetensors")
    with pytest.raises(errors.FileError, match=complaint):
        train.load_state(folder, make_trainer().state)


def test_another_model_is_refused():
    with pytest.raises(errors.FileError, match=r"has the shape '16,6', but the tree has f32\[8,6\]"):
        train.load_state(FIXTURE, make_trainer(width=8).state)


def test_an_unknown_strategy_is_named_even_on_one_device():
    with pytest.raises(errors.ValueError, match="no strategy 'ddp'"):
        fit(make_trainer(strategy="ddp", mesh=lisse.make_mesh((1,), ("x",))))
