"""The Trainer and `lisse train` under mpirun."""

import os
import signal
import time

import jobs
import numpy as np
import pytest
from two_layers import batches, make_trainer

import lisse
from lisse import train

pytestmark = jobs.needs_mpi
STEPS = 150
TINY = f"--steps {STEPS} --layers 1 --width 16 --heads 2 --context 8 --sample 20 --checkpoint-every 7".split()


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    return folder, sorted(jobs.reports(2, "trainer.py", folder), key=lambda report: report["process"])


def test_each_strategy_follows_one_process_and_reads_only_its_examples(job):
    alone = make_trainer()
    alone.fit(batches(), steps=6, progress=False)
    loss = pytest.approx(alone.evaluate(batches(shuffle=False, size=7))["loss"], rel=1e-4)
    folder, reports = job
    for strategy, read in [("data", 4), ("fsdp", 4), ("tensor", 8)]:
        assert [report[strategy] for report in reports] == [{"read": read, "loss": loss}] * 2
    for strategy in ("None", "data", "fsdp", "tensor"):
        model = lisse.load(folder / strategy / "model.safetensors", alone.model)
        assert lisse.tree_equal(model, alone.model, rtol=1e-4, atol=1e-5)
        assert lisse.tree_equal(lisse.load(folder / f"gathered.{strategy}.1", alone.model), model)
        assert lisse.tree_equal(train.load_state(folder / strategy, alone.state).model, model)
    for process in range(2):
        parts = lisse.load(folder / "fsdp" / f"checkpoint.step6.process{process}.safetensors")
        assert [name for name in parts if name.startswith("model.layers.0.w")] == [
            f"model.layers.0.weight@{8 * process},0"
        ]


def test_a_signal_or_a_stop_in_one_process_ends_all_at_one_step(job):
    for report in job[1]:
        assert (report["signal"], report["stop"]) == (["interrupted", 3, ["term"]], ["stopped", 2])


def test_every_process_hears_of_a_mistake(job):
    for report in job[1]:
        assert "differ in their first state" in report["seeds"]
        assert "process 1 has steps 0 to 7" in report["steps"]
        assert "other settings" in report["settings"]


def test_a_checkpoint_that_one_process_cannot_write_does_not_count(job):
    assert all("checkpoint.step4.process1" in report["blocked"] for report in job[1])
    assert train.load_state(job[0] / "blocked", make_trainer().state).step == 2


def test_the_command_survives_kills_and_follows_one_process(tmp_path):
    text = tmp_path / "text"
    text.write_text("the cat sat on the mat\n" * 50)

    def command(name):
        return "command.py", "train", text, "--out", tmp_path / name, *TINY, "--strategy", "fsdp"

    def losses(name):
        return np.loadtxt(tmp_path / name / "metrics.csv", delimiter=",", skiprows=1)[:, 1]

    unbroken = jobs.run(2, *command("unbroken"))
    assert unbroken.returncode == 0, unbroken.stderr
    assert unbroken.stderr.count(f"step {STEPS}/{STEPS}") == unbroken.stderr.count("saved ") == 1
    assert jobs.run(1, *command("alone")).returncode == 0
    np.testing.assert_allclose(losses("unbroken"), losses("alone"), rtol=1e-3)

    log = tmp_path / "broken" / "metrics.csv"
    for victim, step, number in [(1, 20, signal.SIGKILL), (0, 49, signal.SIGKILL), (1, 80, signal.SIGTERM)]:
        with jobs.started(2, *command("broken")) as started:
            ids = dict(map(int, started.stdout.readline().split()) for _ in range(2))
            while started.poll() is None and not (log.exists() and log.read_bytes().count(b"\n") > step):
                time.sleep(0.001)
            os.kill(ids[victim], number)
            errors = started.communicate(timeout=60)[1]
            assert started.returncode != 0 and ("interrupted after step" in errors) == (number == signal.SIGTERM)
    assert jobs.run(2, *command("broken")).returncode == 0
    names = sorted(os.listdir(tmp_path / "unbroken"))
    assert sorted(os.listdir(tmp_path / "broken")) == names
    for name in set(names) - {"events.out.tfevents.lisse"}:
        assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "unbroken" / name).read_bytes()
