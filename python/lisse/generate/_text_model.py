"""A language model with its tokenizer."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from lisse import errors, models, random
from lisse._core import Array
from lisse._text.chat import Message
from lisse._text.stream import TextStream
from lisse._text.tokenizer import FILES, ByteTokenizer, Tokenizer
from lisse.generate._engine import Engine, load_trained
from lisse.models._hub import resolve_model
from lisse.typing import DTypeLike

Prompt = str | Sequence[Message]


def key_of_seed(seed: int, draw: int = 0) -> Array:
    """`random.key(seed)` for the first draw of a 32-bit seed, and a different key for each other pair."""
    key = random.key(seed % 2**32)
    high = (seed >> 32) % 2**32
    return random.fold_in(random.fold_in(key, high), draw) if high or draw else key


def is_trained_here(source: str | os.PathLike[str]) -> bool:
    """Whether it is the folder of a run of `lisse train`, or the model in one."""
    path = Path(source)
    if path.is_file():
        return path.name == "model.safetensors" and is_trained_here(path.parent)
    return (path / "model.safetensors").is_file() and not (path / "config.json").exists()


class TextModel:
    """Generates text from text, or from a conversation.

    Args:
        max_requests, context: those of the `Engine`.

    Attributes:
        stop_tokens: those that the model's config and its tokenizer name.
    """

    def __init__(
        self, model: models.Model, tokenizer: Tokenizer, *, max_requests: int = 8, context: int | None = None
    ) -> None:
        self.engine = Engine(model, max_requests=max_requests, context=context)
        self.tokenizer = tokenizer
        ends = {*model.config.stop_tokens, tokenizer.end_token}
        self.stop_tokens = tuple(sorted(t for t in ends if t is not None and 0 <= t < self.engine.vocabulary_size))

    @classmethod
    def from_pretrained(
        cls,
        name_or_folder: str | os.PathLike[str],
        dtype: DTypeLike | Literal["auto"] | None = None,
        *,
        quantize: Literal["int8", "int4"] | None = None,
        max_requests: int = 8,
        context: int | None = None,
        revision: str | None = None,
    ) -> "TextModel":
        """Loads what `models.from_pretrained` does, or the output of `lisse train`."""
        if not is_trained_here(name_or_folder):
            folder = resolve_model(name_or_folder, revision, also=FILES)
            model = models.from_pretrained(folder, dtype, quantize=quantize)
            return cls(model, Tokenizer.from_pretrained(folder), max_requests=max_requests, context=context)
        if dtype not in (None, "auto", "float32") or revision is not None:
            raise errors.ValueError(
                f"'{name_or_folder}' was made by `lisse train`, so it has no other dtype or revision"
            )
        model = load_trained(name_or_folder if os.path.isdir(name_or_folder) else Path(name_or_folder).parent)
        model = models.quantize(model, quantize) if quantize else model
        return cls(model, ByteTokenizer(), max_requests=max_requests, context=context)

    def encode(self, prompt: Prompt) -> list[int]:
        """The ids of a text, or of a list of messages in the model's chat template."""
        if not isinstance(prompt, str):
            return self.tokenizer.encode_chat(prompt)
        start = self.tokenizer.start_token
        return self.tokenizer.encode(prompt) or ([] if start is None else [start])

    def stream(self, prompt: Prompt, *, stop: str | Sequence[str] = (), **options: Any) -> Iterator[str]:
        """The text that follows `prompt`, in pieces of whole characters, up to the first of the `stop` strings.

        The options are those of `Engine.submit`. Without `max_tokens`, it goes on to the end of the context.
        """
        tokens = self.encode(prompt)
        return self._text_stream(prompt, tokens, stop).pieces(self._tokens_after(tokens, **options))

    def generate(self, prompt: Prompt, *, stop: str | Sequence[str] = (), **options: Any) -> str:
        """All that `stream` gives."""
        return "".join(self.stream(prompt, stop=stop, **options))

    def _text_stream(self, prompt: Prompt, tokens: list[int], stop: str | Sequence[str]) -> TextStream:
        # An answer is a text of its own, with no space to part it from the prompt.
        context = tokens if isinstance(prompt, str) else []
        return TextStream(self.tokenizer, context, [stop] if isinstance(stop, str) else stop)

    def _tokens_after(self, tokens: list[int], *, max_tokens: int | None = None, **options: Any) -> Iterator[int]:
        options.setdefault("stop_tokens", self.stop_tokens)
        if isinstance(self.tokenizer, ByteTokenizer) and tokens and max_tokens is not None and max_tokens > 0:
            return self._in_windows(list(tokens), max_tokens, **options)
        room = max(self.engine.context - len(tokens), 1)
        return self._in_context(tokens, max_tokens=room if max_tokens is None else max_tokens, **options)

    def _in_context(self, tokens: list[int], **options: Any) -> Iterator[int]:
        return (event.token for event in self.engine.stream(tokens, **options) if event.finish != "stop")

    def _in_windows(self, tokens: list[int], count: int, key: Array | None = None, **options: Any) -> Iterator[int]:
        """A model of bytes learnt from windows that begin anywhere, so it can go on from the end of its own text."""
        context = self.engine.context
        while count > 0:
            tokens = tokens if len(tokens) < context else tokens[-max(context // 2, 1) :]
            wanted = max(min(count, context - len(tokens)), 1)
            end = len(tokens) + wanted
            for token in self._in_context(tokens, max_tokens=wanted, key=key, **options):
                tokens.append(token)
                yield token
            count = count - wanted if len(tokens) == end else 0
            key = None if key is None else random.split(key)[0]
