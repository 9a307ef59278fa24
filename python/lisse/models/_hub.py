"""Finding the folder of a model that is given by its path, or by its name on the Hugging Face Hub."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from lisse import _core, _extras

CONFIGS = ("config.json", "generation_config.json")
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)

Source = str | os.PathLike[str]


def resolve(source: Source, patterns: Sequence[str], revision: str | None = None) -> Path:
    """The local folder of `source`. For a name on the Hub, the files that match `patterns` are downloaded first.

    A folder that exists always wins, and only a str can be a name. A pattern that matches no file is no error.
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
    try:
        return Path(hub.snapshot_download(source, revision=revision, allow_patterns=list(patterns)))
    except Exception as error:  # the client's own classes, and those of its HTTP library, change between releases
        reason = "\n  ".join(line for line in str(error).splitlines() if line.strip()) or type(error).__name__
    _core.fail("FileError", f"there is no folder '{source}', and it can't be had from the Hugging Face Hub\n  {reason}")


def resolve_weights(source: Source, revision: str | None = None) -> Path:
    """The folder of `source`, with its config and its safetensors, and none of the other formats that it may have."""
    folder = resolve(source, [*CONFIGS, WEIGHTS, INDEX], revision)
    if os.path.isdir(source) or (folder / WEIGHTS).exists() or not (folder / INDEX).exists():
        return folder
    # A snapshot is named for its commit, so the shards are those of this index even if the branch has moved.
    return resolve(source, [glob.escape(name) for name in _core.models.shard_names(folder / INDEX)], folder.name)
