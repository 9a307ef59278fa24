"""The `lisse` command, as a process."""

import os
import pty
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import lisse
from lisse._command import main

STEPS = 300
TINY = f"--steps {STEPS} --layers 1 --width 32 --heads 2 --context 16 --sample 60 --learning-rate 0.01".split()
RESULTS = ["model.safetensors", "checkpoint.safetensors", "metrics.csv", "loss.png"]


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "un été.txt"
    path.write_bytes("\ufeffvoilà l'été, and more.\r\n".encode() * 40 + b"\xff\0")
    return path


def command(text, out, *flags):
    return [sys.executable, "-m", "lisse", "train", text, "--out", out, *TINY, *flags]


def finish(text, out, *flags, **options):
    result = subprocess.run(command(text, out, *flags), stdout=subprocess.PIPE, timeout=300, check=True, **options)
    return result.stdout, [(out / name).read_bytes() for name in RESULTS], sorted(os.listdir(out))


@pytest.fixture(scope="module")
def unbroken(text):
    return finish(text, text.parent / "unbroken")


def signal_at(step, number, text, out, *flags, delay=0.0):
    """Starts a run, signals it once it has logged this step, and gives its exit status."""
    log = out / "metrics.csv"
    with subprocess.Popen(command(text, out, *flags)) as process:
        while step and process.poll() is None and not (log.exists() and log.read_bytes().count(b"\n") > step):
            time.sleep(0.001)
        time.sleep(delay)
        process.send_signal(number)
        return process.wait(60)


def test_it_learns_and_samples(text, unbroken):
    assert "voilà l'été, and more.\n\ufeffvoilà" in unbroken[0].decode()
    losses = np.loadtxt(text.parent / "unbroken/metrics.csv", delimiter=",", skiprows=1)[:, 1]
    assert len(losses) == STEPS and losses[0] == pytest.approx(np.log(256), abs=0.5) and losses[-1] < 0.5
    assert lisse.load(text.parent / "unbroken/model.safetensors")["blocks.0.up.weight"].shape == (128, 32)


def test_twenty_kills_change_no_byte(text, unbroken, tmp_path):
    chance = random.Random(0)
    statuses = [signal_at(0, signal.SIGKILL, text, tmp_path, delay=chance.uniform(0.1, 0.5))]
    for step in sorted(chance.sample(range(1, STEPS * 2 // 3), 19)):
        flags = "--checkpoint-every", chance.choice("113")
        statuses.append(signal_at(step, signal.SIGKILL, text, tmp_path, *flags, delay=chance.uniform(0, 0.005)))
    assert statuses == [-signal.SIGKILL] * 20
    assert finish(text, tmp_path) == unbroken


def test_signals_save_and_the_thread_count_changes_no_byte(text, unbroken, tmp_path):
    for step, number, status in [(10, signal.SIGINT, 130), (120, signal.SIGTERM, -signal.SIGTERM)]:
        assert signal_at(step, number, text, tmp_path, "--checkpoint-every", "1000") == status
        saved = int(lisse.load(tmp_path / "checkpoint.safetensors")["step"])
        assert step <= saved == (tmp_path / "metrics.csv").read_text().count("\n") - 1 < STEPS
    assert finish(text, tmp_path, env={**os.environ, "LISSE_NUM_THREADS": "3"}) == unbroken


def test_a_terminal_gets_a_bar(text, tmp_path):
    screen, terminal = pty.openpty()
    try:
        finish(text, tmp_path, "--steps", "3", stderr=terminal, env={**os.environ, "TERM": "xterm"})
        assert f"\r\033[K[{'#' * 16}] step 3/3  loss" in os.read(screen, 4096).decode()
    finally:
        os.close(screen)
        os.close(terminal)


def test_other_settings_are_refused(text, unbroken, tmp_path, capsys):
    out = text.parent / "unbroken"
    (tmp_path / "other").write_bytes(text.read_bytes().replace(b"more", b"less"))
    for source, flags, complaint in [
        (text, ["--seed", "1"], "--seed was '0', and is now '1'"),
        (text, ["--width", "16"], "--width was '32', and is now '16'"),
        (tmp_path / "other", [], "the text was"),
    ]:
        assert main(["train", str(source), "--out", str(out), *TINY, *flags]) == 1
        assert complaint in capsys.readouterr().err
    assert [(out / name).read_bytes() for name in RESULTS] == unbroken[1]


@pytest.mark.parametrize(("content", "complaint"), [(b"", "is empty"), (b"x" * 64, "is too short"), (None, "No such")])
def test_a_useless_text_is_refused_by_name(tmp_path, capsys, content, complaint):
    if content is not None:
        (tmp_path / "my text").write_bytes(content)
    assert main(["train", str(tmp_path / "my text"), "--out", str(tmp_path / "out")]) == 1
    message = capsys.readouterr().err
    assert complaint in message and "my text" in message and not (tmp_path / "out").exists()
