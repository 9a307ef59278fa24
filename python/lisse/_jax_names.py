"""Names that programs written for JAX call, and that take little here."""

import contextlib
from collections.abc import Iterator

from lisse import _core
from lisse._sharding.mesh import Device, local_devices


def effects_barrier() -> None:
    """Returns at once: a call has run its callbacks by the time that it returns."""


@contextlib.contextmanager
def default_matmul_precision(precision: str | None) -> Iterator[None]:
    """Whether NVIDIA's libraries may multiply float32 in TF32, in the calls that this thread makes inside this context.

    "high", "tensorfloat32" and "bfloat16" allow it; "highest" and "float32" forbid it; "default" and None leave it to
    LISSE_TF32. Other devices always have full precision. A compiled function has one precision throughout, so put the
    context round its call: inside it, there is no effect.
    """
    with contextlib.closing(_core.choose_matmul_precision("default" if precision is None else precision)):
        yield


@contextlib.contextmanager
def default_device(device: Device | str | None) -> Iterator[None]:
    """Accepts the device, or the platform, that is the default anyway. That is chosen once, by LISSE_DEVICE."""
    default = local_devices()[0]
    if device not in (None, default, default.platform):
        hint = "move the arrays with device_put, and the work follows them; or set LISSE_DEVICE"
        _core.fail("ValueError", f"the default device is {default}, and can't become {device!r}", hint)
    yield
