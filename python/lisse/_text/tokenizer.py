"""Between text and token ids."""

import functools
import os
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from lisse import errors
from lisse._text.chat import ChatTemplate, Message
from lisse._text.codec import END_OF_TEXT, Codec
from lisse._text.settings import read_json, read_text, write_bytes

FILES = [
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "vocab.json",
    "merges.txt",
    "vocab.txt",
]


class Tokenizer(ABC):
    """Turns text into token ids and back. `start_token` and `end_token` are ids, or None."""

    start_token: int | None = None
    end_token: int | None = None

    @staticmethod
    def from_pretrained(name_or_folder: str | os.PathLike[str], *, revision: str | None = None) -> "Tokenizer":
        """The tokenizer of a model on the hub or in a folder."""
        from lisse.models._hub import resolve

        return PretrainedTokenizer(resolve(name_or_folder, FILES, revision))

    @abstractmethod
    def encode(self, text: str) -> list[int]:
        """The ids of `text`, with whatever tokens the model expects round it."""

    def encode_batch(
        self, texts: Iterable[str], max_length: int | None = None, *, pairs: Iterable[str] | None = None
    ) -> dict[str, np.ndarray]:
        """The "input_ids" and "attention_mask" that a model takes, with each row padded at its end to the longest.

        A text of more than `max_length` tokens loses its end, but keeps the tokens that the model expects round it.
        `pairs` has a second text for each, and adds "token_type_ids". Of two texts, the longer is cut first.
        """
        if isinstance(texts, str) or isinstance(pairs, str):
            raise errors.DTypeError("encode_batch takes a list of texts, and encode takes one")
        if max_length is not None and max_length < 1:
            raise errors.ValueError(f"max_length must be at least 1, not {max_length}")
        if pairs is None:
            return _batch_of([self.encode(t) if max_length is None else self._cut(t, max_length) for t in texts])
        firsts, seconds = list(texts), list(pairs)
        if len(firsts) != len(seconds):
            raise errors.ValueError(f"encode_batch got {len(firsts)} texts, but {len(seconds)} to pair them with")
        rows = [self._pair(first, second, max_length) for first, second in zip(firsts, seconds, strict=True)]
        return _batch_of([ids for ids, _ in rows]) | {"token_type_ids": _padded([types for _, types in rows])}

    def _pair(self, first: str, second: str, length: int | None) -> tuple[list[int], list[int]]:
        raise errors.ValueError("this tokenizer has no form for a pair of texts\n  hint: join them into one")

    def _cut(self, text: str, length: int) -> list[int]:
        return self.encode(text)[:length]

    @abstractmethod
    def decode(self, tokens: Sequence[int]) -> str:
        """The text of `tokens`, without the special ones. Bytes that make no character become U+FFFD."""

    @property
    def has_chat_template(self) -> bool:
        """Whether `encode_chat` can be used."""
        return False

    def encode_chat(self, messages: Sequence[Message]) -> list[int]:
        """The ids of a conversation, up to where the assistant's answer begins.

        Each message has a "role" and a "content". The name of a special token in a message is ordinary text.
        """
        raise errors.ValueError("this model has no chat template, so it can only continue a text")

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Copies the tokenizer's files, with its chat template, into a model's folder."""
        raise errors.ValueError("this tokenizer has no files to save")


def _padded(rows: list[list[int]]) -> np.ndarray:
    table = np.zeros((len(rows), max(map(len, rows), default=0)), np.int32)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return table


def _batch_of(rows: list[list[int]]) -> dict[str, np.ndarray]:
    return {"input_ids": _padded(rows), "attention_mask": _padded([[1] * len(row) for row in rows])}


def _utf8(text: str) -> bytes:
    if not isinstance(text, str):
        raise errors.DTypeError(f"expected one text, but got {text!r:.80}\n  hint: encode_batch takes a list of texts")
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise errors.ValueError(f"the text is not valid Unicode at character {error.start}") from None


class ByteTokenizer(Tokenizer):
    """That of the models which `lisse train` makes."""

    def encode(self, text: str) -> list[int]:
        return list(_utf8(text))

    def decode(self, tokens: Sequence[int]) -> str:
        return bytes(tokens).decode(errors="replace")


class PretrainedTokenizer(Tokenizer):
    def __init__(self, folder: Path) -> None:
        config = read_json(folder / "special_tokens_map.json", {}) | read_json(folder / "tokenizer_config.json", {})
        self._folder, self._codec = folder.absolute(), Codec(folder, config)
        named = {k: v.get("content") if isinstance(v, dict) else v for k, v in config.items() if k.endswith("_token")}
        self._named = {name: text for name, text in named.items() if isinstance(text, str)}
        self.start_token, self.end_token = (
            self._codec.id_of(self._named.get(name, END_OF_TEXT)) for name in ("bos_token", "eos_token")
        )
        template = folder / "chat_template.jinja"
        source = read_text(template) if template.is_file() else config.get("chat_template")
        if isinstance(source, list):
            source = next(
                (t.get("template") for t in source if isinstance(t, dict) and t.get("name") == "default"), None
            )
        self._template_source = source if isinstance(source, str) and source else None

    def encode(self, text: str) -> list[int]:
        return self._ids(text, is_framed=True)

    def decode(self, tokens: Sequence[int]) -> str:
        return self._codec.decode(tokens)

    @property
    def has_chat_template(self) -> bool:
        return self._template_source is not None

    def encode_chat(self, messages: Sequence[Message]) -> list[int]:
        if not self.has_chat_template:
            return super().encode_chat(messages)
        # A mark breaks up the special tokens in the messages, so that only the template's own are found afterwards.
        mark = secrets.token_hex(16)

        def broken(value: object) -> object:
            return self._special.sub(lambda m: m[0][0] + mark + m[0][1:], value) if isinstance(value, str) else value

        text = self._template.render([{key: broken(value) for key, value in message.items()} for message in messages])
        if mark not in text:
            return self._ids(text)
        tokens = []
        for number, piece in enumerate(self._special.split(text)):
            tokens += self._ids(piece.replace(mark, ""), is_literal=number % 2 == 0)
        return tokens

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        files = {name: (self._folder / name).read_bytes() for name in FILES if (self._folder / name).is_file()}
        target = Path(folder)
        if others := [name for name in FILES if name not in files and (target / name).exists()]:
            raise errors.FileError(f"{target} has {' and '.join(others)} of another tokenizer, which would be read too")
        target.mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            write_bytes(target / name, data)

    def _cut(self, text: str, length: int) -> list[int]:
        framed = self.encode(text)
        if len(framed) <= length:
            return framed
        bare = self._ids(text)
        added = len(framed) - len(bare)
        if length < added:
            raise errors.ValueError(f"max_length is {length}, but the model needs {added} tokens round each text")
        before = next(i for i in range(added + 1) if framed[i : i + len(bare)] == bare)
        return framed[: before + length - added] + framed[before + len(bare) :]

    def _pair(self, first: str, second: str, length: int | None) -> tuple[list[int], list[int]]:
        a, b = self._ids(first), self._ids(second)
        ids, types = self._codec.encode_pair(first, second)
        added = len(ids) - len(a) - len(b)
        if added == 0:  # nothing would show the model where the second text starts
            return super()._pair(first, second, length)
        if length is None or len(ids) <= length:
            return ids, types
        if length < added:
            raise errors.ValueError(f"max_length is {length}, but the model needs {added} tokens round each pair")
        room = length - added
        of_shorter = min(len(a), len(b), room // 2)
        of_a = of_shorter if len(a) <= len(b) else room - of_shorter
        a_start = next(i for i in range(added + 1) if ids[i : i + len(a)] == a)
        b_start = next(i for i in range(len(a) + added, len(a) - 1, -1) if ids[i : i + len(b)] == b)
        for row in (ids, types):
            del row[b_start + room - of_a : b_start + len(b)], row[a_start + of_a : a_start + len(a)]
        return ids, types

    def _ids(self, text: str, **options: bool) -> list[int]:
        _utf8(text)
        return self._codec.encode(text, **options)

    @functools.cached_property
    def _template(self) -> ChatTemplate:
        return ChatTemplate(self._template_source or "", self._named)

    @functools.cached_property
    def _special(self) -> re.Pattern[str]:
        names = self._codec.special_names()
        return re.compile(f"({'|'.join(map(re.escape, sorted(names, key=len, reverse=True))) or '(?!)'})")
