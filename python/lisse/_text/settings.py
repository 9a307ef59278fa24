"""The small files that come with a model."""

import json
from pathlib import Path
from typing import Any

from lisse import errors
from lisse._files.atomic import write_atomically

MOST_BYTES = 64 << 20


def read_text(path: Path) -> str:
    if (size := path.stat().st_size) > MOST_BYTES:
        raise errors.FileError(f"{path} has {size} bytes, and the limit is {MOST_BYTES}")
    data = path.read_bytes()
    try:
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise errors.FileError(f"{path} is not Unicode text: {error}") from None


def read_json(path: Path, default: Any) -> Any:
    """The file's value, which must be of the same type as `default`; or `default`, if there is no such file."""
    if not path.is_file():
        return default
    text = read_text(path)
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise errors.FileError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(value, type(default)):
        raise errors.FileError(f"{path} should hold a {type(default).__name__}, but has a {type(value).__name__}")
    return value


def write_bytes(path: Path, data: bytes) -> None:
    write_atomically(path, lambda file: file.write(data))
