import csv
import os
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from regression import X, Y, batches, make_trainer, squared_error

import lisse
import lisse.numpy as jnp
from lisse import errors, optim, train

FIXTURES = Path(__file__).parent / "fixtures"
EVENTS = "events.out.tfevents.lisse"


def fit(directory, trainer=None, **options):
    trainer = trainer or make_trainer()
    options = {"steps": 20, "checkpoint_every": 5, "progress": False, **options}
    return trainer, trainer.fit(batches(), batches(shuffle=False), directory=directory, **options)


def contents(folder):
    """Events differ in their times, so only their size counts."""
    return {file.name: file.stat().st_size if file.name == EVENTS else file.read_bytes() for file in folder.iterdir()}


def at(step, action):
    return [lambda progress: action() if progress.step == step else None]


def saved_step(folder):
    return int(lisse.io.TensorFile(folder / "checkpoint.safetensors")["step"])


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    fit(folder)
    return contents(folder)


def test_it_takes_the_steps_that_a_plain_loop_would_and_logs_them(tmp_path, capfd):
    seen, folder = [], tmp_path / "new" / "é run"
    trainer, result = fit(folder, steps=None, epochs=2, callbacks=[seen.append], progress=True)
    plain, loader = make_trainer(), batches()
    for progress in seen:
        plain.state, metrics = plain._step(plain.state, next(loader))
        assert progress.metrics == {name: float(value) for name, value in metrics.items()}
    assert lisse.tree_equal(plain.model, trainer.model, lisse.load(folder / "model.safetensors"))
    assert [(p.step, p.epoch) for p in seen if p.validation] == [(6, 1), (12, 2)]
    assert result == train.Result("finished", 12, 12, seen[-1].validation["loss"])

    for name, rows in [("metrics.csv", seen), ("validation.csv", [seen[5], seen[11]])]:
        header, *cells = csv.reader((folder / name).read_text().splitlines())
        expected = [[p.step, *(p.metrics if name == "metrics.csv" else p.validation).values()] for p in rows]
        assert header == ["step", "loss", "worst"]
        np.testing.assert_allclose(np.array(cells, float), expected, rtol=1e-7)
    shown = capfd.readouterr().err
    assert "step 12/12  loss" in shown and "steps/s  0:00 left\n" in shown and "\r" not in shown


def test_evaluation_weighs_a_short_batch_less():
    loss = make_trainer(squared_error).evaluate(train.Loader((X, Y), 7, shuffle=False))["loss"]
    assert loss == pytest.approx(np.mean(Y**2))


def test_a_crash_loses_nothing(tmp_path, unbroken):
    for step in (3, 7, 14):
        with pytest.raises(ZeroDivisionError):
            fit(tmp_path, callbacks=at(step, lambda: 1 / 0))
        for log in ("metrics.csv", "validation.csv", EVENTS):
            with open(tmp_path / log, "ab") as file:
                file.write(b"1\0\0\0")
    (tmp_path / ".lisse-draft-0").touch()
    for _ in range(2):
        fit(tmp_path)
        assert contents(tmp_path) == unbroken


def test_a_checkpoint_of_the_first_version_resumes(tmp_path):
    shutil.copy(FIXTURES / "checkpoint1.safetensors", tmp_path / "checkpoint.safetensors")
    seen = []
    resumed, _ = fit(tmp_path, callbacks=[seen.append])
    assert seen[0].step == 11 and lisse.tree_equal(resumed.model, fit(None)[0].model, atol=1e-5)


def test_ctrl_c_ends_the_step_and_saves(tmp_path, unbroken):
    earlier, trainer = signal.signal(signal.SIGINT, signal.default_int_handler), make_trainer()
    try:
        with pytest.raises(KeyboardInterrupt):
            fit(tmp_path, trainer, callbacks=at(8, lambda: signal.raise_signal(signal.SIGINT)))
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert saved_step(tmp_path) == trainer.state.step == 8 and not (tmp_path / "model.safetensors").exists()
    fit(tmp_path, trainer)
    assert contents(tmp_path) == unbroken


def test_a_handler_for_sigterm_runs_after_the_save(tmp_path):
    seen = []
    earlier = signal.signal(signal.SIGTERM, lambda *_: seen.append(saved_step(tmp_path)))
    try:
        _, result = fit(tmp_path, callbacks=at(2, lambda: signal.raise_signal(signal.SIGTERM)))
    finally:
        signal.signal(signal.SIGTERM, earlier)
    assert (result.outcome, seen) == ("interrupted", [2])


def test_patience_stops_at_the_best_and_survives_a_resume(tmp_path):
    def drifting():
        """w grows by 1 in each step, and the distance is least at 4."""
        return make_trainer(lambda m, _: (-m["w"][0], {"near": -abs(m["w"][0] - 4)}), optim.sgd(1.0))

    options = {"validate_every": 1, "monitor": "near", "maximize": True, "patience": 3}
    with pytest.raises(ZeroDivisionError):
        fit(tmp_path, drifting(), callbacks=at(6, lambda: 1 / 0), **options)
    for _ in range(2):
        assert fit(tmp_path, drifting(), **options)[1] == train.Result("stopped", 7, 4, 0)
    assert [lisse.load(tmp_path / f"{name}.safetensors")["w"][0] for name in ("best", "model")] == [4, 7]


def test_a_callback_can_stop_it():
    trainer = make_trainer()
    assert fit(None, trainer, callbacks=at(3, trainer.stop))[1] == train.Result("stopped", 3, None, None)


@pytest.mark.parametrize(
    ("loss", "complaint"),
    [
        (lambda w: jnp.where(w < 7, -w, jnp.nan), "the loss is NaN at step 8"),
        (lambda w: jnp.where(w < 7, -w, jnp.inf), "the loss is infinite at step 8"),
        (lambda w: 0 * jnp.sqrt(9 - w) - w, "'model.w' isn't finite after step 10"),
    ],
)
def test_divergence_keeps_the_last_good_checkpoint(tmp_path, loss, complaint):
    trainer = make_trainer(lambda model, _: loss(model["w"][0]), optim.sgd(1.0))
    with pytest.raises(errors.ValueError, match=f"{complaint}\n  the checkpoint of step 5 is intact(?s:.*)debug_nans"):
        fit(tmp_path, trainer)
    assert lisse.load(tmp_path / "checkpoint.safetensors")["model.w"].tolist() == [5, 0, 0]


def test_a_failed_write_keeps_the_last_checkpoint(tmp_path, unbroken):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    fill_disk = at(10, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1])))
    try:
        with pytest.raises(errors.FileError, match=r"cannot write .*checkpoint"):
            fit(tmp_path, callbacks=fill_disk)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert saved_step(tmp_path) == 5
    fit(tmp_path)
    assert contents(tmp_path) == unbroken


def test_another_run_is_never_overwritten(tmp_path):
    fit(tmp_path, settings={"rate": 0.05})
    before = contents(tmp_path)
    for trainer, options, complaint in [
        (None, {"settings": {"rate": 0.1}}, "rate was '0.05', and is now '0.1'"),
        (None, {"steps": 10}, "is at step 20, past the 10"),
        (make_trainer(accumulate=2), {}, "accumulate was 'unset', and is now '2'"),
        (make_trainer(optimizer=optim.sgd(0.1)), {}, "the tree lacks 'optimizer.0.count'"),
    ]:
        with pytest.raises(errors.Error, match=complaint):
            fit(tmp_path, trainer, **{"settings": {"rate": 0.05}, **options})
    assert contents(tmp_path) == before
    assert fit(tmp_path, steps=22, settings={"rate": 0.05})[1].step == 22
    os.remove(tmp_path / "checkpoint.safetensors")
    with pytest.raises(errors.FileError, match=r"model\.safetensors' won't be overwritten"):
        fit(tmp_path)


def test_two_runs_cannot_share_a_folder(tmp_path):
    with pytest.raises(errors.FileError, match="another run is training"):
        fit(tmp_path, callbacks=at(1, lambda: fit(tmp_path)))


@pytest.mark.parametrize(("between", "last"), [(b"\r\n", b"\r\n"), (b"\r", b"\r"), (b"\n", b"")])
def test_a_log_that_a_spreadsheet_saved_goes_on(tmp_path, between, last):
    fit(tmp_path, steps=5)
    log = tmp_path / "metrics.csv"
    log.write_bytes(b"\xef\xbb\xbf" + between.join(log.read_bytes().splitlines()) + last)
    fit(tmp_path, steps=7)
    assert np.loadtxt(log, delimiter=",", skiprows=1)[:, 0].tolist() == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"epochs": 1}, "one of steps and epochs"),
        ({"checkpoint_every": 0}, "checkpoint_every must be at least 1"),
        ({"monitor": "accuracy"}, "no metric 'accuracy'"),
    ],
)
def test_bad_options_are_named(options, complaint):
    with pytest.raises(errors.ValueError, match=complaint):
        fit(None, **options)


def test_memory_stays_flat_over_10000_steps(tmp_path):
    resident = {}

    def measure(progress):
        if progress.step % 1000 == 0:
            resident[progress.step] = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    # Tiny batches from another thread would take 16,000 steps to fill this one's bounded cache of free blocks.
    data, validation = batches(prefetch=False), batches(prefetch=False)
    options = {"validate_every": 500, "checkpoint_every": 500, "callbacks": [measure], "progress": False}
    make_trainer().fit(data, validation, steps=11_000, directory=tmp_path, **options)
    assert resident[11_000] - resident[1000] < 320_000  # 32 bytes a step, the least that a leak could take
