"""The set-up calls of JAX programs. Under `mpirun` or `srun`, importing Lisse has already done their work."""

from typing import Any

from lisse import _core, _tracebacks
from lisse._sharding.mesh import process_count, process_index

__all__ = ["initialize", "is_initialized", "shutdown"]


def initialize(
    coordinator_address: str | None = None,
    num_processes: int | None = None,
    process_id: int | None = None,
    local_device_ids: Any = None,
    **options: Any,
) -> None:
    """Only checks that `num_processes` and `process_id`, if given, are true of this process."""
    index, count = process_index(), process_count()
    if num_processes not in (None, count) or process_id not in (None, index):
        _core.fail(
            "ValueError",
            f"initialize was given process_id={process_id} and num_processes={num_processes}, "
            f"but this is process {index} of {count}",
            "start the processes with mpirun or srun, which number them, and leave these arguments out",
        )


def is_initialized() -> bool:
    """Whether this process is one of several."""
    return process_count() > 1


def shutdown() -> None:
    """Does nothing: a process leaves its job when it exits."""


_tracebacks.wrap_public_functions(__name__)
