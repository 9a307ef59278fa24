"""Rewrites the table in docs/porting.md of which of JAX's names Lisse has. It needs both installed."""

import importlib
import os
import re
from pathlib import Path
from types import ModuleType

PAGE = Path(__file__).resolve().parent.parent / "docs" / "porting.md"
MODULES = [
    "",
    ".numpy",
    ".numpy.linalg",
    ".numpy.fft",
    ".lax",
    ".lax.linalg",
    ".nn",
    ".nn.initializers",
    ".random",
    ".tree",
    ".tree_util",
    ".flatten_util",
    ".debug",
    ".ops",
    ".image",
    ".test_util",
    ".scipy.special",
    ".scipy.linalg",
    ".scipy.stats",
    ".scipy.signal",
    ".scipy.ndimage",
    ".scipy.integrate",
    ".scipy.sparse.linalg",
]


def public_names(module: ModuleType) -> set[str]:
    """Without primitives, whose names end in `_p`, or modules of other packages."""
    values = {name: getattr(module, name) for name in dir(module) if not name.startswith("_")}
    foreign = {
        name for name, value in values.items() if isinstance(value, ModuleType) and not value.__name__.startswith("jax")
    }
    return {name for name in values if not name.endswith("_p")} - foreign


def table() -> str:
    version = importlib.import_module("jax").__version__
    rows = [f"| Module of JAX {version} | Names in Lisse | Missing |", "|---|---|---|"]
    modules = {suffix: importlib.import_module("jax" + suffix) for suffix in MODULES}
    for suffix, theirs in modules.items():
        ours, names = importlib.import_module("lisse" + suffix), public_names(theirs)
        missing = sorted((name for name in names if not hasattr(ours, name)), key=lambda name: (name.lower(), name))
        listed = ", ".join(f"`{name}`" for name in missing)
        rows.append(f"| `jax{suffix}` | {len(names) - len(missing)} of {len(names)} | {listed} |")
    return "\n".join(rows)


def main() -> None:
    text = re.sub(r"(?m)^\| Module of JAX.*(\n\|.*)*", lambda _: table(), PAGE.read_text(encoding="utf-8"))
    draft = PAGE.with_suffix(".tmp")
    draft.write_text(text, encoding="utf-8")
    os.replace(draft, PAGE)


if __name__ == "__main__":
    main()
