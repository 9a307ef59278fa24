"""Between text and token ids."""

import functools
import os
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lisse import errors
from lisse._extras import require
from lisse._text.chat import ChatTemplate, Message
from lisse._text.settings import read_json, read_text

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


def _utf8(text: str) -> bytes:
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


def _load(folder: Path, config: dict[str, Any]) -> Any:
    tokenizers = require("tokenizers", "text")
    try:
        if (folder / "tokenizer.json").is_file():
            return tokenizers.Tokenizer.from_str(read_text(folder / "tokenizer.json"))
        if (folder / "vocab.json").is_file() and (folder / "merges.txt").is_file():
            lines = read_text(folder / "merges.txt").split("\n")
            merges = [tuple(line.split(" ")) for line in lines if line and not line.startswith("#version")]
            parts = tokenizers.ByteLevelBPETokenizer(
                read_json(folder / "vocab.json", {}), merges, add_prefix_space=config.get("add_prefix_space", False)
            )
            parts.add_special_tokens(["<|endoftext|>"] if parts.token_to_id("<|endoftext|>") is not None else [])
            return tokenizers.Tokenizer.from_str(parts.to_str())
        if (folder / "vocab.txt").is_file():
            words = read_text(folder / "vocab.txt").removesuffix("\n").split("\n")
            parts = tokenizers.BertWordPieceTokenizer(
                {word: number for number, word in enumerate(words)}, lowercase=config.get("do_lower_case", True)
            )
            return tokenizers.Tokenizer.from_str(parts.to_str())
    except (errors.Error, OSError):
        raise
    except Exception as error:  # the library has no class for its errors
        raise errors.FileError(f"the tokenizer in {folder} can't be read: {error}") from None
    raise errors.FileError(f"{folder} has no tokenizer: no tokenizer.json, vocab.json and merges.txt, or vocab.txt")


class PretrainedTokenizer(Tokenizer):
    def __init__(self, folder: Path) -> None:
        config = read_json(folder / "special_tokens_map.json", {}) | read_json(folder / "tokenizer_config.json", {})
        self._tokenizer = _load(folder, config)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        named = {k: v.get("content") if isinstance(v, dict) else v for k, v in config.items() if k.endswith("_token")}
        self._named = {name: text for name, text in named.items() if isinstance(text, str)}
        self.start_token, self.end_token = (
            self._tokenizer.token_to_id(self._named.get(name, "<|endoftext|>")) for name in ("bos_token", "eos_token")
        )
        template = folder / "chat_template.jinja"
        source = read_text(template) if template.is_file() else config.get("chat_template")
        if isinstance(source, list):
            source = next(
                (t.get("template") for t in source if isinstance(t, dict) and t.get("name") == "default"), None
            )
        self._template_source = source if isinstance(source, str) else None

    def encode(self, text: str) -> list[int]:
        return self._ids(self._tokenizer, text, add_special_tokens=True)

    def decode(self, tokens: Sequence[int]) -> str:
        text: str = self._tokenizer.decode(list(tokens))
        return text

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
            return self._ids(self._tokenizer, text)
        tokens = []
        for number, piece in enumerate(self._special.split(text)):
            tokens += self._ids(self._tokenizer if number % 2 else self._literal, piece.replace(mark, ""))
        return tokens

    @staticmethod
    def _ids(tokenizer: Any, text: str, add_special_tokens: bool = False) -> list[int]:
        _utf8(text)
        # Unlike encode, this releases the GIL.
        tokens: list[int] = tokenizer.encode_batch([text], add_special_tokens=add_special_tokens)[0].ids
        return tokens

    @functools.cached_property
    def _template(self) -> ChatTemplate:
        return ChatTemplate(self._template_source or "", self._named)

    @functools.cached_property
    def _special(self) -> re.Pattern[str]:
        names = [token.content for token in self._tokenizer.get_added_tokens_decoder().values() if token.special]
        return re.compile(f"({'|'.join(map(re.escape, sorted(names, key=len, reverse=True))) or '(?!)'})")

    @functools.cached_property
    def _literal(self) -> Any:
        """A copy that knows no special tokens."""
        copy = type(self._tokenizer).from_str(self._tokenizer.to_str())
        copy.encode_special_tokens = True
        return copy
