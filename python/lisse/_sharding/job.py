"""What a Python process adds to its membership of a job."""

import os
import sys
from types import TracebackType

from lisse._core import multihost


def join() -> None:
    """Joins the job that started this process, if one did, so that the others hear of it however soon it exits."""
    if multihost.process_count() == 1:
        return
    # The library has set this too, but Python passes on its own copy of the environment.
    os.environ["LISSE_MPI"] = "off"
    print_error = sys.excepthook

    def end_job(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        print_error(kind, error, traceback)
        if sys.flags.inspect or hasattr(sys, "ps1"):
            return
        for stream in (sys.stdout, sys.stderr):
            if stream is not None and not stream.closed:
                stream.flush()
        first_line = str(error).partition("\n")[0].encode(errors="backslashreplace").decode()
        multihost.abandon(f"{kind.__name__}: {first_line}" if first_line else kind.__name__)

    sys.excepthook = end_job
