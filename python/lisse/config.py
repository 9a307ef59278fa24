"""Settings for the whole process. Change one with `update`, and read one as `config.jax_enable_x64`.

- `jax_enable_x64`, or `enable_x64`: whether the default dtypes are 64 bits wide.
- `index_mode`: "error" raises IndexError for an index out of range; "jax" clamps reads and drops writes.
"""

from typing import Any

from lisse import _core

__all__ = ["read", "update"]

_X64_NAMES = ("jax_enable_x64", "enable_x64")


def _unknown(name: str) -> str:
    return f"there is no setting {name!r}; the settings are 'jax_enable_x64' and 'index_mode'"


def update(name: str, val: Any) -> None:
    """Changes a setting. Jitted functions are traced again under the new value."""
    if name in _X64_NAMES:
        if val not in (False, True):
            _core.fail("ValueError", f"{name} must be True or False, not {val!r}")
        _core.set_enable_x64(val)
    elif name == "index_mode":
        if val not in ("error", "jax"):
            _core.fail("ValueError", f"index_mode must be 'error' or 'jax', not {val!r}")
        _core.set_jax_indexing(val == "jax")
    else:
        raise AttributeError(_unknown(name))


def read(name: str) -> Any:
    """The value of a setting."""
    if name in _X64_NAMES:
        return _core.enable_x64()
    if name == "index_mode":
        return "jax" if _core.jax_indexing() else "error"
    raise AttributeError(_unknown(name))


def __getattr__(name: str) -> Any:
    return read(name)
