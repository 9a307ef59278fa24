"""Finding the folder of a model that is given by its path, or by its name on the Hugging Face Hub."""

import glob
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lisse import _core, _extras
from lisse._text.settings import read_json
from lisse.models._config import Config

CONFIGS = ("config.json", "generation_config.json")
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)

Source = str | os.PathLike[str]


def _hidden_progress_bar() -> type:
    bar = _extras.require("huggingface_hub.utils", "hub").tqdm

    def start(self: object, *arguments: Any, **options: Any) -> None:
        bar.__init__(self, *arguments, **(options | {"disable": True}))

    return type("HiddenBar", (bar,), {"__init__": start})


def resolve(source: Source, patterns: Sequence[str], revision: str | None = None, *, is_large: bool = False) -> Path:
    """The local folder of `source`. For a name on the Hub, the files that match `patterns` are downloaded first.

    A folder that exists always wins, and only a str can be a name. A pattern that matches no file is no error. Only
    large downloads show their progress.
    """
    if os.path.isdir(source):
        if revision is not None:
            _core.fail("ValueError", f"'{source}' is a folder, so it has no revision {revision!r}")
        return Path(source)
    if os.path.exists(source):
        _core.fail("FileError", f"'{source}' is a file, but a model is a folder that holds config.json and its weights")
    if not isinstance(source, str) or not _NAME.fullmatch(source):
        _core.fail("FileError", f"there is no folder '{source}'")
    try:
        hub = _extras.require("huggingface_hub", "hub")
    except ModuleNotFoundError as error:
        error.msg = f"There is no folder '{source}', so it is taken for a name on the Hugging Face Hub. {error.msg}"
        error.args = (error.msg,)
        raise
    bar = None if is_large else _hidden_progress_bar()
    try:
        return Path(hub.snapshot_download(source, revision=revision, allow_patterns=list(patterns), tqdm_class=bar))
    except Exception as error:  # the client's own classes, and those of its HTTP library, change between releases
        reason = "\n  ".join(line for line in str(error).splitlines() if line.strip()) or type(error).__name__
    _core.fail("FileError", f"there is no folder '{source}', and it can't be had from the Hugging Face Hub\n  {reason}")


def resolve_weights(source: Source) -> Path:
    """The folder of `source`, with its safetensors, and none of the other formats that it may have."""
    return _with_weights(source, resolve(source, [*CONFIGS, INDEX]))


def resolve_model(
    source: Source, revision: str | None = None, *, also: Sequence[str] = (), changes: Mapping[str, Any] | None = None
) -> Path:
    """The folder of `source`, with its configs, its safetensors and the files `also`, all of one commit.

    No weight is downloaded for a config that, with its `changes`, would be refused.
    """
    folder = resolve(source, [*CONFIGS, INDEX, *also], revision)
    if not os.path.isdir(source) and (values := read_json(folder / "config.json", {})):
        Config(values | dict(changes or {}))
    return _with_weights(source, folder)


def downloaded_model(source: str, also: Sequence[str]) -> Path | None:
    """What `resolve_model` last gave for a name, if the Hub's cache shows that none of those files is missing.

    It spares importing the Hub's client and asking the network, which together take longer than loading a small model.
    """
    if os.path.exists(source) or not _NAME.fullmatch(source):
        return None
    try:
        cache = _extras.require("huggingface_hub.constants", "hub").HF_HUB_CACHE
        root = Path(cache, "--".join(["models", *source.split("/")]))
        commit = (root / "refs" / "main").read_text()
        tree = json.loads((root / "trees" / f"{commit}.json").read_bytes())
        listed = set(tree["files"] if tree["format_version"] == 1 else ())
    except (ImportError, OSError, ValueError, LookupError, TypeError):  # not all versions of the client keep the list
        return None
    folder, wanted = root / "snapshots" / commit, listed & {*CONFIGS, INDEX, *also}
    if "config.json" not in wanted or not all((folder / name).exists() for name in wanted):
        return None
    return None if _missing_weights(folder) else folder


def _missing_weights(folder: Path) -> list[str]:
    if (folder / WEIGHTS).exists():
        return []
    names = _core.models.shard_names(folder / INDEX) if (folder / INDEX).exists() else [WEIGHTS]
    return [name for name in names if not (folder / name).exists()]


def _with_weights(source: Source, folder: Path) -> Path:
    if os.path.isdir(source) or not (names := _missing_weights(folder)):
        return folder
    # A snapshot is named for its commit, so the weights are those of this config even if the branch has moved.
    return resolve(source, [glob.escape(name) for name in names], folder.name, is_large=True)
