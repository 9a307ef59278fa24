"""Settings for the whole process. Change one with `update`, and read one as `config.jax_enable_x64`.

- `enable_x64`: whether the default dtypes are 64 bits wide.
- `disable_jit`: whether jitted functions, loops and branches run as plain Python.
- `explain_cache_misses`: whether the logger "lisse" is told why a jitted function is traced again.
- `debug_nans`, `debug_infs`, `debug_key_reuse`: as the context managers of these names, for every thread.
- `traceback_filtering`: "auto" leaves Lisse's own frames out of tracebacks; "off" shows them.
- `index_mode`: "error" raises IndexError for an index out of range; "jax" clamps reads and drops writes.
- `packed_bytes_limit`: the most memory for second, packed copies of weights; 0 turns them off.
- `num_cpu_devices`: how many devices share this process's CPUs. It can only grow.
- `default_matmul_precision`: as the context manager of that name, for every thread.
- `compilation_cache_dir`: the folder of compiled kernels. It is the variable LISSE_CACHE_DIR; None unsets it.

A setting that JAX has too may have `jax_` before its name. JAX's `platform_name`, `platforms` and
`threefry_partitionable` are accepted if they ask for what Lisse does anyway. The other settings of its compilation
cache, such as the least time or size of an entry, have no effect: every kernel is kept.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from lisse import _core, _tracebacks
from lisse._sharding.mesh import require_platform

__all__ = ["read", "update"]

# JAX has several ways to hide its frames, which are all one here.
_FILTERING = ("auto", "off", "tracebackhide", "remove_frames", "quiet_remove_frames")

# The starts of their names.
_WITHOUT_EFFECT = ("jax_compilation_cache_", "jax_persistent_cache_")

# How each is read, and how it is set.
_FLAGS: dict[str, tuple[Callable[[], bool], Callable[[bool], None]]] = {
    "enable_x64": (_core.enable_x64, _core.set_enable_x64),
    "disable_jit": (_core.jit_disabled, _core.set_jit_disabled),
    "explain_cache_misses": (_core.explain_cache_misses, _core.set_explain_cache_misses),
    **{
        f"debug_{name}": (partial(_core.debug.watches, what), partial(_core.debug.set_watch, what))
        for name, what in (("nans", _core.debug.nans), ("infs", _core.debug.infs), ("key_reuse", _core.debug.key_reuse))
    },
}


def _unknown(name: str) -> str:
    others = "traceback_filtering index_mode num_cpu_devices packed_bytes_limit"
    names = ", ".join(map(repr, [*_FLAGS, *others.split(), "default_matmul_precision", "compilation_cache_dir"]))
    return f"there is no setting {name!r}; the settings are {names}"


def _set_cache_folder(name: str, folder: Any) -> None:
    if folder is None or folder == "":
        os.environ.pop("LISSE_CACHE_DIR", None)
    elif not isinstance(folder, str | os.PathLike) or "://" in os.fspath(folder):
        _core.fail("ValueError", f"{name} must be the path of a local folder, not {folder!r}")
    else:
        os.environ["LISSE_CACHE_DIR"] = os.path.abspath(os.path.expanduser(folder))


def update(name: str, val: Any) -> None:
    """Changes a setting. Jitted functions are traced again under the new value."""
    if flag := _FLAGS.get(name.removeprefix("jax_")):
        if val not in (False, True):
            _core.fail("ValueError", f"{name} must be True or False, not {val!r}")
        flag[1](val)
    elif name.removeprefix("jax_") == "num_cpu_devices":
        _core.sharding.set_num_cpu_devices(val)
    elif name.removeprefix("jax_") == "traceback_filtering":
        if val not in _FILTERING:
            _core.fail("ValueError", f"{name} must be 'auto' or 'off', not {val!r}")
        _tracebacks.hides_frames = val != "off"
    elif name == "index_mode":
        if val not in ("error", "jax"):
            _core.fail("ValueError", f"index_mode must be 'error' or 'jax', not {val!r}")
        _core.set_jax_indexing(val == "jax")
    elif name == "packed_bytes_limit":
        _core.set_packed_bytes_limit(val)
    elif name.removeprefix("jax_") == "default_matmul_precision":
        _core.set_matmul_precision("default" if val is None else val)
    elif name.removeprefix("jax_") == "compilation_cache_dir":
        _set_cache_folder(name, val)
    elif name in ("jax_platform_name", "jax_platforms"):
        require_platform(name, val)
    elif name == "jax_threefry_partitionable":
        if not val:
            _core.fail("ValueError", f"{name} can't be {val!r}: Lisse has only the partitionable generator")
    elif not name.startswith(_WITHOUT_EFFECT):
        raise AttributeError(_unknown(name))


def read(name: str) -> Any:
    """The value of a setting."""
    if flag := _FLAGS.get(name.removeprefix("jax_")):
        return flag[0]()
    if name.removeprefix("jax_") == "num_cpu_devices":
        return _core.sharding.num_cpu_devices()
    if name.removeprefix("jax_") == "traceback_filtering":
        return "auto" if _tracebacks.hides_frames else "off"
    if name == "index_mode":
        return "jax" if _core.jax_indexing() else "error"
    if name == "packed_bytes_limit":
        return _core.packed_bytes_limit()
    if name.removeprefix("jax_") == "default_matmul_precision":
        return _core.matmul_precision()
    if name.removeprefix("jax_") == "compilation_cache_dir":
        return os.environ.get("LISSE_CACHE_DIR")
    raise AttributeError(_unknown(name))


def __getattr__(name: str) -> Any:
    return read(name)


_tracebacks.wrap_public_functions(__name__)
