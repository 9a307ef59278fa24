"""Jobs of several processes under mpirun. Their programs are in job_programs."""

import json
import os
import re

import jobs
import numpy as np
import pytest
from jobs import needs_mpi
from small_gpt import TOKENS, initial_state, train

import lisse
from lisse.experimental import multihost_utils

OVER_TCP = ["--mca", "btl", "tcp,self"]
FAULTS = {
    "raises": "process 1 of 2, on .*, ends the job with KeyError: 'no such shard'",
    "exits": "process 1 of 2, on .*, exited with status 3",
    "leaves": r"process 1 has exited, but process 0 still needs it\n.*all_reduce.*failures.py:\d+",
    "dies": "rank 1 .* signal 9",
    "interrupted": "process 1 of 2, on .*, ends the job with KeyboardInterrupt",
    "index_on_one_device": "process 1 of 2, on .*, ends the job with IndexError",
    "graph": "processes 0 and 1 are running different programs",
    "shapes": r"different programs\n.*f32\[4,3\].*\n.*f32\[4,4\]",
    "order": r'different programs\n.*all_reduce.*\n *process 1: sync_global_devices\("epoch"\)',
    "trips": r"different programs\n.*exchange 1,.*\n.*exchange 3,",
    "data": "gave different values for an array that must be the same",
    "circle": r"wait for each other in a circle(\n.*process \d waits for \d.*){3}",
}


def test_a_process_with_no_launcher_is_alone():
    lisse.distributed.initialize()
    assert (lisse.process_index(), lisse.process_count(), lisse.devices()) == (0, 1, lisse.local_devices())
    np.testing.assert_array_equal(multihost_utils.process_allgather(np.arange(2)), [[0, 1]])
    assert multihost_utils.process_allgather(np.float32(1), tiled=True).shape == ()  # as in JAX
    assert multihost_utils.broadcast_one_to_all(5) == 5
    model = (lisse.nn.MLP(2, 2, 2, 1, key=lisse.random.key(0)), lisse.nn.Dropout(0.25))
    for same in (multihost_utils.process_allgather(model, tiled=True), multihost_utils.broadcast_one_to_all(model)):
        assert lisse.tree_equal(same, model)
    with pytest.raises(ValueError, match="this is process 0 of 1"):
        lisse.distributed.initialize("localhost:1234", num_processes=2, process_id=1)


@pytest.mark.parametrize("launcher", ["OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_one_of_several_without_mpi_says_so(launcher, tmp_path):
    done = jobs.run(1, "cores.py", LISSE_MPI=str(tmp_path / "libmpi.so"), **{launcher: "2"})
    assert done.returncode == 1
    assert "MPI can't be loaded" in done.stderr
    assert "install Open MPI" in done.stderr


def test_a_process_can_be_told_to_run_alone():
    assert len(jobs.reports(1, "cores.py", LISSE_MPI="off", OMPI_COMM_WORLD_SIZE="2")) == 1


@needs_mpi
@pytest.mark.parametrize(("count", "options"), [(2, []), (4, OVER_TCP)])
def test_arrays_that_span_processes(count, options):
    reports = jobs.reports(count, "arrays.py", options=options)
    assert [len(checks) for checks in reports] == [8] * count


@needs_mpi
@pytest.mark.parametrize("count", [2, 4])
def test_gpt_training_follows_one_process(count):
    expected = train(initial_state(), TOKENS)[1]
    (report,) = jobs.reports(count, "training.py")
    for strategy in ("data", "fsdp", "tensor"):
        np.testing.assert_allclose(report[strategy]["losses"], expected, rtol=1e-5)
    # As many devices in one process give the same bits.
    assert jobs.reports(1, "training.py", JAX_NUM_CPU_DEVICES=str(count)) == [report]


@needs_mpi
def test_data_moves_while_kernels_run(tmp_path):
    jobs.reports(2, "overlap.py", tmp_path / "trace.json", LISSE_NUM_THREADS="1")
    events = [event for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if event["ph"] == "X"]

    def spans(kind):
        return [(event["ts"], event["ts"] + event["dur"]) for event in events if event["cat"] == kind]

    transfers, products = spans("all_reduce_transfer"), spans("dot_general")
    assert len(transfers) == 5
    assert any(start < end_of_transfer < end for _, end_of_transfer in transfers for start, end in products)


@needs_mpi
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_ends_the_job_and_is_named(fault):
    # mpirun would give the survivors a second, twice, between its signals.
    done = jobs.run(3 if fault == "circle" else 2, "failures.py", fault, OMPI_MCA_odls_base_sigkill_timeout="0")
    assert done.returncode != 0
    assert "finished" not in done.stdout
    assert re.search(FAULTS[fault], done.stderr + done.stdout), done.stderr


@needs_mpi
def test_processes_on_one_host_share_its_cpus():
    def usage(count, *options):
        return jobs.reports(count, "cores.py", options=options, LISSE_NUM_THREADS="")

    (alone,) = usage(1)
    assert usage(1, "--quiet") == [alone]  # which mpirun binds to one core
    assert [len(report["cpus"]) for report in usage(1, "--use-hwthread-cpus", "--bind-to", "hwthread")] == [1]
    for options in ([], ["--bind-to", "none"]):
        assert [report["threads"] for report in usage(2, *options)] == [max(alone["threads"] // 2, 1)] * 2


@needs_mpi
def test_a_program_may_use_mpi_itself():
    assert jobs.reports(2, "own_mpi.py") == [[0, 1]]


@needs_mpi
@pytest.mark.skipif(not os.environ.get("LISSE_TEST_LARGE_MESSAGES"), reason="needs 10 GB of memory")
def test_an_exchange_of_more_than_2_gib():
    jobs.reports(2, "large.py")
