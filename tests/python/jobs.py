"""Running programs as several processes: on loopback only, as any user, on any number of cores."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe"]
MPIRUN += ["--mca", "oob_tcp_if_include", "lo", "--mca", "btl_tcp_if_include", "lo"]

needs_mpi = pytest.mark.skipif(shutil.which("mpirun") is None, reason="needs Open MPI")


@contextlib.contextmanager
def started(count, program, *arguments, options=(), **variables):
    """Starts one of job_programs. One process with no options has no launcher."""
    command = [sys.executable, str(HERE / "job_programs" / program), *map(str, arguments)]
    if count > 1 or options:
        command = [*MPIRUN, *options, "-n", str(count), *command]
    path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    # Two launchers that start together race to make the same folder.
    with tempfile.TemporaryDirectory() as session:
        env = os.environ | {"PYTHONPATH": path, "OMPI_MCA_orte_tmpdir_base": session} | variables
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, env=env, text=True, errors="replace", **pipes) as job:
            try:
                yield job
            finally:
                job.terminate()  # which mpirun passes on, as it can't a kill


def run(*arguments, **settings):
    with started(*arguments, **settings) as job:
        output, errors = job.communicate(timeout=300)
    return subprocess.CompletedProcess(job.args, job.returncode, output, errors)


def reports(*arguments, **settings):
    """What the processes printed, a line of JSON each."""
    done = run(*arguments, **settings)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]
