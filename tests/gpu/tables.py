"""Runs the tables of operations and the random graphs on the default GPU, and counts where their kernels ran.

Other arguments go to pytest. It fails if a test does, or unless most kernels ran on the device: eager arithmetic on
single numbers, and the folding of constants, stay on the CPU.
"""

import argparse
import sys
import zlib
from pathlib import Path

import pytest

import lisse

TESTS = Path(__file__).resolve().parents[1] / "python"


class Sample:
    """A plug-in that keeps the tests whose names have this remainder. The CPU's own suites cover meshes of many."""

    def __init__(self, parts, part):
        self.parts, self.part = parts, part

    def pytest_collection_modifyitems(self, items):
        whole = [item for item in items if "shard" not in item.originalname]
        items[:] = [item for item in whole if zlib.crc32(item.nodeid.encode()) % self.parts == self.part]
        self.size = f"{len(items)} of {len(whole)} tests"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", type=int, default=1, help="cut the tests into this many parts, by their names")
    parser.add_argument("--part", type=int, default=0, help="the one to run, from 0")
    flags, others = parser.parse_known_args()
    files = [*sorted(TESTS.glob("test_*_table.py")), TESTS / "test_random_graphs.py"]
    sample = Sample(flags.parts, flags.part)
    status = pytest.main([*map(str, files), *others], [sample])
    if lisse.default_backend() != "gpu":
        sys.exit("no GPU is the default device: set LISSE_DEVICE, and see `lisse devices`")

    device, everywhere = lisse.devices()[0].stats(), lisse.stats().kernels_launched
    on_device = device.kernels_launched + device.library_calls
    print(
        f"{sample.size}: {on_device} kernels ran on the device and {everywhere - on_device} on the CPU; "
        f"{device.host_steps} operations went through the host"
    )
    return status or int(2 * on_device <= everywhere)


if __name__ == "__main__":
    sys.exit(main())
