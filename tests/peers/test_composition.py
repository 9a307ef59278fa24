"""Features work together: each combination gives the plain run's derivatives, or is refused with its reason.

Every pair of options meets. LISSE_TEST_COMBINATIONS=N runs N random combinations instead, and `all` runs every one.
"""

import functools
import importlib
import itertools
import os
import random
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import lisse

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE / "composition"), str(HERE.parent / "python")]
cases, networks, torch_networks, run, jobs = map(
    importlib.import_module, ("cases", "networks", "torch_networks", "run", "jobs")
)

POCL = Path("/etc/OpenCL/vendors/pocl.icd")
# Of the error's norm over the derivative's. bfloat16 rounds each result by up to 2^-9.
TOLERANCE = {"float32": 1e-5, "bfloat16": 0.05}


def chosen_cases():
    wish = os.environ.get("LISSE_TEST_COMBINATIONS")
    if not wish:
        return cases.every_pair()
    return cases.every_case() if wish == "all" else random.Random(wish).sample(cases.every_case(), int(wish))


@functools.cache
def plain_results(case):
    return run.compute(case, None)


def relative_error(found, expected):
    assert [x.shape for x in found] == [x.shape for x in expected]
    return max(np.linalg.norm(x - y) / np.linalg.norm(y) for x, y in zip(found, expected, strict=True))


def test_every_pair_of_options_meets():
    def pairs_among(some):
        return set().union(*map(cases.pairs_in, some))

    sizes = map(len, cases.OPTIONS.values())
    chosen = cases.every_pair()
    assert len(pairs_among(chosen)) == sum(a * b for a, b in itertools.combinations(sizes, 2))
    assert pairs_among(chosen) - pairs_among(x for x in chosen if not cases.reasons_to_refuse(x)) == set(cases.REFUSALS)


@pytest.mark.parametrize("derivative", cases.OPTIONS["derivative"])
@pytest.mark.parametrize("model", cases.OPTIONS["model"])
def test_the_plain_run_agrees_with_pytorch(model, derivative):
    params, direction = (lisse.tree.map(torch.tensor, networks.parameters(model, seed)) for seed in (0, 1))
    weights = [x.requires_grad_() for x in lisse.tree.leaves(params)]
    batch = map(torch.tensor, networks.batch(model, *run.LENGTHS["fixed"]))
    with sdpa_kernel(SDPBackend.MATH):  # the others have no second derivative
        losses = [torch_networks.loss(model, params, *example) for example in zip(*batch, strict=True)]
    each = [torch.autograd.grad(loss, weights, create_graph=True) for loss in losses]
    expected = list(map(torch.stack, zip(*each, strict=True)))
    if derivative != "per_example":
        expected = [x.mean(0) for x in expected]
    if derivative == "second_order":
        expected = torch.autograd.grad(expected, weights, lisse.tree.leaves(direction))
    case = cases.plain(cases.every_case()[0]._replace(model=model, derivative=derivative))
    assert relative_error(plain_results(case), [x.detach().numpy() for x in expected]) < TOLERANCE["float32"]


@jobs.needs_mpi
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.parametrize("backend", cases.OPTIONS["backend"])
def test_combinations_agree_with_the_plain_run(backend, processes, tmp_path):
    if backend == "opencl" and not POCL.exists():
        pytest.skip("PoCL isn't installed")
    own = [x for x in chosen_cases() if x.backend == backend and (x.devices == "mpi") == (processes == 2)]
    for model in cases.OPTIONS["model"]:
        torch_networks.save_as_onnx(model, tmp_path / f"{model}.onnx")
    variables = {"LISSE_DEVICE": backend, "JAX_NUM_CPU_DEVICES": str(2 // processes), "OCL_ICD_VENDORS": str(POCL)}
    variables["POCL_DEVICES"] = "pthread pthread"

    failures = []
    for first in range(0, len(own), 20):  # so that a job ends well within its time limit
        some = own[first : first + 20]
        done = jobs.run(processes, HERE / "composition" / "run.py", tmp_path, *map(cases.name_of, some), **variables)
        assert done.returncode == 0, done.stderr
        failures += [f"{cases.name_of(x)}: {fault}" for x in some if (fault := fault_of(x, tmp_path))]
    assert not failures, "\n".join(failures)


def fault_of(case, folder):
    reasons, error = cases.reasons_to_refuse(case), folder / f"{cases.name_of(case)}.error"
    if error.exists():
        return None if any(reason in error.read_text() for reason in reasons) else error.read_text()
    if reasons:
        return "wasn't refused"
    with np.load(error.with_suffix(".npz")) as stored:
        off = relative_error(list(stored.values()), plain_results(cases.plain(case)))
    return None if off < TOLERANCE[case.dtype] else f"is off by {off:.2g}"
