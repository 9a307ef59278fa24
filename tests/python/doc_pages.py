"""Reads the code blocks of the manual, and runs them as they are written."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jobs
import numpy as np

import lisse
import lisse.numpy as jnp
from lisse import lax, nn, optim, train

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
# The pages use these without importing them.
USUAL = {"lisse": lisse, "jnp": jnp, "np": np, "lax": lax, "nn": nn, "optim": optim, "train": train}
# These set Lisse up, build it or time it, so no test can run them. .ci/run does the like of all but the benchmarks.
BUILDS = re.compile(r"(\w+=\S+ )*(make|cmake|pip|\./setup\.sh|build/\S+|python3? (bench|tools)/\S+)(?= |$)")


class Block(NamedTuple):
    language: str
    line: int
    text: str


def path_of(name):
    return ROOT / name if (ROOT / name).exists() else ROOT / "docs" / name


def blocks(path, language=None):
    text = path.read_text(encoding="utf-8")
    found = re.finditer(r"^ *```(\w*)\n(.*?)^ *```$", text, re.DOTALL | re.MULTILINE)
    every = [Block(match[1], text.count("\n", 0, match.start(2)) + 1, match[2]) for match in found]
    return [block for block in every if language in (None, block.language)]


def commands(path):
    lines = [line for block in blocks(path, "sh") for line in block.text.replace("\\\n", "").splitlines()]
    return [command for line in lines if (command := re.sub(r"(^|\s+)#.*", "", line))]


def run_command(command):
    """With this interpreter's Lisse, and with jobs kept on loopback."""
    python = shlex.quote(sys.executable)
    command = re.sub(r"(?<!\S)(python|lisse)(?= )", lambda m: python + " -m lisse" * (m[0] == "lisse"), command)
    command = command.replace("mpirun", shlex.join(jobs.MPIRUN))
    done = subprocess.run(
        command,
        shell=True,
        env=os.environ | {"OMPI_MCA_orte_tmpdir_base": os.getcwd()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=300,
    )
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    return done.stdout


class Page:
    """A page's Python blocks, which share their variables, and its commands. Each must be taken, in order."""

    def __init__(self, name, variables):
        self.path = path_of(name)
        self.variables = variables
        self.blocks = blocks(self.path, "python")
        self.commands = [command for command in commands(self.path) if not BUILDS.match(command)]

    def __getitem__(self, name):
        return self.variables[name]

    def python(self, through=None, /, *, replace=(), **given):
        """Runs the blocks up to the one that has the text `through`, or all that are left, with further variables."""
        count = next((i + 1 for i, block in enumerate(self.blocks) if through and through in block.text), None)
        assert count or not through, f"no block that is left has {through!r}"
        taken, self.blocks = self.blocks[:count], self.blocks[count or len(self.blocks) :]
        self.variables.update(given)
        for block, text in zip(taken, _replaced([block.text for block in taken], replace), strict=True):
            exec(compile("\n" * (block.line - 1) + text, str(self.path), "exec"), self.variables)

    def shell(self, count=None, /, *, replace=()):
        """Runs so many commands, or all that are left, and gives what they print."""
        taken, self.commands = self.commands[:count], self.commands[count or len(self.commands) :]
        return "".join(map(run_command, _replaced(taken, replace)))


def _replaced(texts, replace):
    for old, new in dict(replace).items():
        assert any(old in text for text in texts), f"the page no longer has {old!r}"
        texts = [text.replace(old, new) for text in texts]
    return texts


@contextlib.contextmanager
def page(name, *, is_whole=False):
    """A page that `is_whole` must import all that it uses."""
    usual = {} if is_whole else USUAL | {"Callable": Callable, "key": lisse.random.key(0)}
    opened = Page(name, {"__name__": "__main__", **usual})
    yield opened
    assert opened.blocks + opened.commands == [], f"the test of {name} doesn't run these"


def isolate(monkeypatch, folder):
    """A page's files go in the folder, and a model's name can mean only a folder there."""
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
