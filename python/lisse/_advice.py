"""What to use for the names of JAX and PyTorch that Lisse lacks."""

from typing import NoReturn

_ADVICE = {
    "lisse.checking_leaks": "a tracer that escapes is always an error when it is used",
    "lisse.closure_convert": "use filter_closure_convert; but a custom rule may simply close over traced arrays",
    "lisse.core": "a traced value is an Array too, and ShapeDtypeStruct describes one",
    "lisse.enable_x64": "use config.update('enable_x64', True), or name the dtype, which is always honoured",
    "lisse.explain_cache_misses": "use config.update('explain_cache_misses', True)",
    "lisse.float0": "the tangent of an integer is integer zeros",
    "lisse.log_compiles": "use config.update('explain_cache_misses', True), or count them with stats()",
    "lisse.numpy_rank_promotion": "ranks are always promoted, as in NumPy; assert the shapes that matter",
    "lisse.profiler": "use `with lisse.profile() as p:`, then p.trace(path); named_scope labels the parts",
    "lisse.tree_map": "use tree.map",
    "lisse.nn.CrossEntropyLoss": "use optim.softmax_cross_entropy_with_integer_labels",
    "lisse.nn.GELU": "use the function nn.gelu; in a Sequential, nn.Lambda(nn.gelu)",
    "lisse.nn.Module": "derive a model from lisse.Module",
    "lisse.nn.ModuleList": "use a list",
    "lisse.nn.Parameter": "any array of floats in a Module is a parameter",
    "lisse.nn.ReLU": "use the function nn.relu; in a Sequential, nn.Lambda(nn.relu)",
}


def raise_missing(module: str, name: str) -> NoReturn:
    advice = _ADVICE.get(f"{module}.{name}")
    raise AttributeError(f"module {module!r} has no attribute {name!r}" + (f"\n  hint: {advice}" if advice else ""))
