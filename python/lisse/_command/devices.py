"""Lists the devices that were found, and says why a back end has none."""

from argparse import ArgumentParser, Namespace

from lisse import errors
from lisse._core import gpus, sharding


def configure(parser: ArgumentParser) -> None:
    pass


def _line(device: int, default: int | None) -> str:
    backend, number, kind, is_cpu, memory = gpus.describe(device)
    notes = ["this process's CPUs"] if backend == "cpu" else [kind, f"{memory / 2**30:.1f} GiB"]
    if is_cpu and backend != "cpu" and device != default:
        notes.append("a CPU, so it is used only on request")
    return f"{f'{backend}:{number}':10}{', '.join(notes)}{' (default)' if device == default else ''}"


def run(flags: Namespace) -> int:
    # The list matters most when LISSE_DEVICE asks for what isn't there.
    default, failure = None, None
    try:
        default = sharding.local_devices()[0]
    except errors.ValueError as error:
        failure = error
    for name, devices, problem in gpus.backends():
        print("\n".join(_line(device, default) for device in devices) or f"{name:10}missing: {problem}")
    if failure:
        raise failure
    return 0
