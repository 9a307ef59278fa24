"""Runs the tables of operations and the random graphs on the default GPU, and counts where their kernels ran.

Other arguments go to pytest. A test also fails if it gives the CPU any work but arithmetic on single numbers.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
import zlib
from pathlib import Path

import pytest

import lisse

TESTS = Path(__file__).resolve().parents[1] / "python"
ARRAY_TYPE = re.compile(r"%\d+: \w+\[\d")


class Sample:
    """A plug-in that keeps the tests whose names have this remainder. The CPU's own suites cover meshes of many."""

    def __init__(self, parts, part):
        self.parts, self.part = parts, part

    def pytest_collection_modifyitems(self, items):
        whole = [item for item in items if "shard" not in item.originalname]
        items[:] = [item for item in whole if zlib.crc32(item.nodeid.encode()) % self.parts == self.part]
        self.size = f"{len(items)} of {len(whole)} tests"


class OnlyNumbersOnTheCpu:
    """A plug-in that reads what each test compiles. It then moves the dumps to `keep`, if that is a folder."""

    def __init__(self, dumps, keep):
        self.dumps, self.keep = Path(dumps), keep
        os.environ["LISSE_DUMP"] = dumps

    @pytest.fixture(autouse=True)
    def read_dumps(self):
        yield
        strays = []
        for folder in list(self.dumps.iterdir()):
            graph = "".join(file.read_text() for file in folder.glob("*traced.graph"))
            if ARRAY_TYPE.search(graph) and not any(folder.glob("*prepare_for_gpu.graph")):
                strays.append(graph)
            if self.keep:
                shutil.copytree(folder, Path(self.keep, folder.name))
            shutil.rmtree(folder)
        assert not strays, "these were compiled for the CPU:\n" + "\n".join(strays)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", type=int, default=1, help="cut the tests into this many parts, by their names")
    parser.add_argument("--part", type=int, default=0, help="the one to run, from 0")
    flags, others = parser.parse_known_args()
    files = [*sorted(TESTS.glob("test_*_table.py")), TESTS / "test_random_graphs.py"]
    sample = Sample(flags.parts, flags.part)
    with tempfile.TemporaryDirectory() as dumps:
        status = pytest.main([*map(str, files), *others], [sample, OnlyNumbersOnTheCpu(dumps, os.getenv("LISSE_DUMP"))])
    if lisse.default_backend() != "gpu":
        sys.exit("no GPU is the default device: set LISSE_DEVICE, and see `lisse devices`")

    device, everywhere = lisse.devices()[0].stats(), lisse.stats().kernels_launched
    on_device = device.kernels_launched + device.library_calls
    print(
        f"{sample.size}: {on_device} kernels ran on the device and {everywhere - on_device} on the CPU; "
        f"{device.host_steps} operations went through the host"
    )
    return status or int(on_device == 0)


if __name__ == "__main__":
    sys.exit(main())
