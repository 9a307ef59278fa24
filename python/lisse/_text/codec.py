"""The `tokenizers` library. Its classes changed at version 1, so we give it only the format of tokenizer.json."""

import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lisse import errors
from lisse._extras import require
from lisse._text.settings import read_json, read_text

END_OF_TEXT = "<|endoftext|>"


def _described(model: dict[str, Any], config: Mapping[str, Any], special: Iterable[str], **parts: object) -> str:
    vocabulary, flags = (
        model["vocab"],
        dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False),
    )
    tokens = {vocabulary[name]: {"content": name, "special": True} for name in special if name in vocabulary}
    tokens |= {int(number): token for number, token in config.get("added_tokens_decoder", {}).items()}
    added = [{"id": number, **flags, **tokens[number]} for number in sorted(tokens)]
    return json.dumps({"version": "1.0", "added_tokens": added, "model": model, **parts})


def _as_gpt2(folder: Path, config: Mapping[str, Any]) -> str:
    # Others have these two files too, but cut a text into words by other rules.
    if not str(kind := config.get("tokenizer_class") or "GPT2").startswith("GPT2"):
        raise errors.FileError(f"{folder} has no tokenizer.json, which a {kind} needs")
    lines = read_text(folder / "merges.txt").split("\n")
    merges = [line for line in lines if line and not line.startswith("#version")]
    model = {"type": "BPE", "vocab": read_json(folder / "vocab.json", {}), "merges": merges}
    level = {"type": "ByteLevel", "add_prefix_space": config.get("add_prefix_space", False), "trim_offsets": False}
    return _described(model, config, [END_OF_TEXT], pre_tokenizer=level, decoder=level)


def _as_bert(folder: Path, config: Mapping[str, Any]) -> str:
    words = read_text(folder / "vocab.txt").removesuffix("\n").split("\n")
    vocabulary = {word: number for number, word in enumerate(words)}
    if missing := sorted({"[UNK]", "[CLS]", "[SEP]"} - vocabulary.keys()):
        raise errors.FileError(f"{folder / 'vocab.txt'} lacks {' and '.join(missing)}")
    rules = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    return _described(
        {"type": "WordPiece", "vocab": vocabulary, **rules},
        config,
        ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"],
        normalizer={
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": config.get("tokenize_chinese_chars", True),
            "strip_accents": config.get("strip_accents"),
            "lowercase": config.get("do_lower_case", True),
        },
        pre_tokenizer={"type": "BertPreTokenizer"},
        post_processor={
            "type": "BertProcessing",
            "cls": ["[CLS]", vocabulary["[CLS]"]],
            "sep": ["[SEP]", vocabulary["[SEP]"]],
        },
        decoder={"type": "WordPiece", "prefix": "##", "cleanup": True},
    )


def _description(folder: Path, config: Mapping[str, Any]) -> str:
    if (folder / "tokenizer.json").is_file():
        return read_text(folder / "tokenizer.json")
    if (folder / "vocab.json").is_file() and (folder / "merges.txt").is_file():
        return _as_gpt2(folder, config)
    if (folder / "vocab.txt").is_file():
        return _as_bert(folder, config)
    raise errors.FileError(f"{folder} has no tokenizer: no tokenizer.json, vocab.json and merges.txt, or vocab.txt")


class Codec:
    """Never pads or truncates. Any thread may use it."""

    def __init__(self, folder: Path, config: Mapping[str, Any]) -> None:
        library = require("tokenizers", "text")
        self._is_compiled = hasattr(library.Tokenizer, "compile")
        try:
            tokenizer = library.Tokenizer.from_str(_description(folder, config))
            if self._is_compiled:
                tokenizer.padding = tokenizer.truncation = None
                tokenizer = tokenizer.compile()
            else:
                tokenizer.no_padding()
                tokenizer.no_truncation()
        except (errors.Error, OSError):
            raise
        except Exception as error:  # the library has no class for its errors
            raise errors.FileError(f"the tokenizer in {folder} can't be read: {error}") from None
        self._tokenizer = tokenizer

    def encode(self, text: str, *, is_framed: bool = False, is_literal: bool = False) -> list[int]:
        """A framed text gets the tokens that the model expects round it. In a literal one no token is special."""
        tokenizer, options = self._tokenizer, {"add_special_tokens": is_framed}
        if self._is_compiled:
            options["encode_special_tokens"] = is_literal
        elif is_literal:
            tokenizer = self._literal_copy
        # Unlike encode, this releases the GIL in every version.
        tokens: list[int] = tokenizer.encode_batch([text], **options)[0].ids
        return tokens

    def encode_pair(self, first: str, second: str) -> tuple[list[int], list[int]]:
        """The ids of two texts with the tokens round and between them, and the type of each."""
        encoding = self._tokenizer.encode_batch([(first, second)])[0]
        return encoding.ids, encoding.type_ids

    def decode(self, tokens: Sequence[int]) -> str:
        text: str = self._tokenizer.decode(list(tokens))
        return text

    def id_of(self, name: str) -> int | None:
        token: int | None = self._tokenizer.token_to_id(name)
        return token

    def special_names(self) -> list[str]:
        added = self._tokenizer.added_tokens if self._is_compiled else self._tokenizer.get_added_tokens_decoder()
        return [token.content for token in added.values() if token.special]

    @functools.cached_property
    def _literal_copy(self) -> Any:
        copy = type(self._tokenizer).from_str(self._tokenizer.to_str())
        copy.encode_special_tokens = True
        return copy
