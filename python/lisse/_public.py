"""The names of the package itself. Each is loaded when it is first used, so that `import lisse` is quick."""

import importlib
from types import ModuleType
from typing import Any

import lisse
from lisse import _core, _tracebacks

_MODULES = (
    "ad_checkpoint checkpoint_policies config custom_derivatives debug distributed dlpack dtypes errors export "
    "flatten_util generate image io lax models nn numpy onnx ops optim random scipy sharding test_util train tree "
    "tree_util typing"
)

_NAMES_BY_MODULE = {
    "_core": "Array packed_bytes",
    "_data": "block_until_ready device_get",
    "_debug.checks": "branched_error_if check debug_infs debug_key_reuse debug_nans error_if named_call named_scope",
    "_debug.explain": "explain",
    "_debug.profile": "profile",
    "_files.leaves": (
        "default_deserialise_filter_spec default_serialise_filter_spec tree_deserialise_leaves tree_serialise_leaves"
    ),
    "_files.save": "load save",
    "_from_torch": "from_torch",
    "_jax_names": "default_device default_matmul_precision effects_barrier",
    "_models.derivatives": (
        "filter_closure_convert filter_custom_jvp filter_custom_vjp filter_grad filter_hessian filter_jacfwd "
        "filter_jacrev filter_jvp filter_value_and_grad filter_vjp"
    ),
    "_models.enumeration": "Enumeration",
    "_models.filters": (
        "apply_updates combine filter is_array is_array_like is_inexact_array is_inexact_array_like partition "
        "tree_at tree_check tree_equal tree_flatten_one_level"
    ),
    "_models.mapping": "filter_pmap filter_vmap if_array",
    "_models.module": "AbstractClassVar AbstractVar Module Partial field module_update_wrapper static_field",
    "_models.printing": "tree_pformat tree_pprint",
    "_models.selection": "select summary",
    "_models.transforms": "filter_checkpoint filter_eval_shape filter_jit filter_make_jaxpr filter_pure_callback",
    "_sharding.arrays": (
        "Shard device_put filter_shard make_array_from_callback make_array_from_process_local_data "
        "make_array_from_single_device_arrays reshard"
    ),
    "_sharding.manual": "pmap shard_map",
    "_sharding.mesh": (
        "Device default_backend device_count devices local_device_count local_devices make_mesh process_count "
        "process_index process_indices set_mesh"
    ),
    "_sharding.shardings": "NamedSharding",
    "_stats": "DeviceStats Stats stats",
    "_transforms.abstract": "ShapeDtypeStruct eval_shape make_graph make_jaxpr",
    "_transforms.autodiff": "grad jvp linearize value_and_grad vjp",
    "_transforms.batching": "vmap",
    "_transforms.callbacks": "pure_callback",
    "_transforms.checkpoint": "checkpoint checkpoint_name",
    "_transforms.custom_derivatives": "custom_gradient custom_jvp custom_vjp",
    "_transforms.jacobians": "hessian jacfwd jacrev linear_transpose",
    "_transforms.jit": "clear_caches disable_jit ensure_compile_time_eval jit",
}

# The module that has each name, and what it is called there.
_SOURCES = {name: (module, name) for module, names in _NAMES_BY_MODULE.items() for name in names.split()} | {
    "EquinoxRuntimeError": ("errors", "CheckError"),
    "P": ("_sharding.shardings", "PartitionSpec"),
    "jacobian": ("_transforms.jacobians", "jacrev"),
    "remat": ("_transforms.checkpoint", "checkpoint"),
    "tree_inference": ("nn", "inference_mode"),
}

__all__ = sorted([*_MODULES.split(), *_SOURCES])


def __getattr__(name: str) -> Any:
    if name.startswith("_"):  # `from lisse import _x` asks before it imports
        raise AttributeError(f"module 'lisse' has no attribute '{name}'")
    if name not in __all__:
        from lisse._advice import raise_missing

        raise_missing("lisse", name)
    if name not in _SOURCES:
        return importlib.import_module(f"lisse.{name}")
    source, original = _SOURCES[name]
    module = importlib.import_module(f"lisse.{source}")
    _tracebacks.wrap_exported_functions(module, _NAMES_BY_MODULE.get(source, "").split())
    return vars(lisse).setdefault(name, getattr(module, original))


def __dir__() -> list[str]:
    return sorted({*__all__, *vars(lisse)})


def _array_namespace(self: _core.Array, /, *, api_version: str | None = None) -> ModuleType:
    """lisse.numpy."""
    newest = lisse.numpy.__array_api_version__
    if api_version not in (None, "2021.12", "2022.12", "2023.12", newest):
        _core.fail("ValueError", f"Lisse has the array API up to {newest}, but got {api_version!r}")
    return lisse.numpy


_core.Array.__array_namespace__ = _array_namespace  # type: ignore[attr-defined]
