"""Checks that each folder of src/ includes only the folders before it, and that public headers stand alone."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Each folder of src/, in order, with the public headers that it implements. Including one counts as using the folder.
LAYERS = {
    "base": [
        "check_error",
        "config",
        "containers",
        "detail/small_vector",
        "dtype",
        "error",
        "jit_settings",
        "location",
        "mesh",
        "scalar",
        "shape",
        "stats",
        "tree_def",
    ],
    "runtime": ["devices", "gpus", "performance", "processes"],
    "standalone": [],
    "loops": [],
    "ir": ["array", "debug"],
    "primitives": ["lax", "operators"],
    "transforms": [
        "callbacks",
        "checkpoint",
        "collectives",
        "control_flow",
        "custom_derivatives",
        "detail",
        "flat",
        "jacobians",
        "operation",
        "shard_map",
        "transforms",
        "tree",
    ],
    "compiler": [],
    "jit": ["jit", "multihost", "sharding"],
    "lax": ["convolution", "folds", "gather_scatter", "shorthand", "signal"],
    "numpy": ["indexing", "numpy"],
    "fft": ["fft"],
    "linalg": ["linalg"],
    "scipy": ["scipy"],
    "ops": ["ops"],
    "image": ["image"],
    "random": ["random"],
    "nn": ["layers", "model", "nn"],
    "optim": ["optim"],
    "io": ["io", "save"],
    "onnx": ["onnx"],
    "debug": ["explain", "profile"],
    "planner": ["plan"],
    "train": ["train"],
    "models": ["models"],
    "generate": ["generate"],
    "util": ["print", "test_util", "tree_util"],
    "export": ["export"],
}
ORDER = list(LAYERS)
OWNER = {header: folder for folder, headers in LAYERS.items() for header in headers}
UMBRELLA = Path("include/lisse/lisse.h")
LLVM_USERS = Path("src/compiler/cpu")
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def layer_of(path: Path) -> str | None:
    """The folder that a file under src/ or include/lisse/ belongs to."""
    if path.parts[0] == "src":
        return path.parts[1] if path.parts[1] in LAYERS else None
    header = path.relative_to("include/lisse").with_suffix("")
    return OWNER.get(header.as_posix(), OWNER.get(header.parts[0]))


def find_included(root: Path, source: Path, name: str) -> Path | None:
    """The project's file that `source` means by `name`, relative to the root."""
    for folder in (source.parent, Path("src"), Path("include")):
        if (root / folder / name).is_file():
            return (root / folder / name).resolve().relative_to(root.resolve())
    return None


def fault_of(root: Path, source: Path, name: str) -> str | None:
    """Why `source` may not include `name`."""
    included = find_included(root, source, name)
    if source.parts[0] == "include":
        is_standard = included is None and re.fullmatch(r"[a-z_]+", name)
        if not is_standard and (included is None or included.parts[0] != "include"):
            return "a public header may include only public and standard headers"
    if included is None:
        is_llvm = name.startswith(("llvm/", "llvm-c/"))
        return f"only {LLVM_USERS} may use LLVM" if is_llvm and not source.is_relative_to(LLVM_USERS) else None
    if source == UMBRELLA:
        return None
    user, used = layer_of(source), layer_of(included)
    if user is not None and (used is None or ORDER.index(used) > ORDER.index(user)):
        return f"{user} may use only the folders before it, and this belongs to {used or 'none of them'}"
    return None


def faults(root: Path) -> Iterator[str]:
    for path in sorted([*root.glob("src/**/*"), *root.glob("include/lisse/**/*")]):
        if path.suffix not in (".h", ".cpp"):
            continue
        source = path.relative_to(root)
        if source != UMBRELLA and layer_of(source) is None:
            yield f"{source}: give its folder or header a place in LAYERS, in tools/check_layers.py"
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if (match := INCLUDE.match(line)) and (fault := fault_of(root, source, match[1])):
                yield f"{source}:{number}: includes {match[1]}, but {fault}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT)) or None)
