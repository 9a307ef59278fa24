"""What the two kinds of model have in common."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from typing import Any

from lisse._serve.metrics import Metrics
from lisse._serve.protocol import ApiError, Fields
from lisse._text.tokenizer import Tokenizer

Json = dict[str, Any]
# Sends an object as the answer, or several as a stream of events.
Reply = Callable[[Json | AsyncGenerator[Json]], Awaitable[None]]
Route = Callable[[Fields, Reply], Awaitable[None]]

# Tokenizing more characters than this would hold up the other requests.
MOST_INLINE_CHARACTERS = 4096
# Real text has far fewer characters to a token, so a longer one is refused unread.
MOST_CHARACTERS_PER_TOKEN = 256


class Service(ABC):
    def __init__(self, name: str, tokenizer: Tokenizer, context: int, places: int, queue: int) -> None:
        self.name = name
        self.metrics = Metrics()
        self._tokenizer, self._context = tokenizer, context
        self._places, self._capacity = places, places + queue
        self._admitted = 0

    @abstractmethod
    def routes(self) -> dict[str, Route]: ...

    @abstractmethod
    def running(self) -> contextlib.AbstractContextManager[None]:
        """Entered in the event loop, round all requests."""

    def load(self) -> tuple[int, int]:
        """How many sequences are running, and how many are waiting."""
        return min(self._admitted, self._places), max(self._admitted - self._places, 0)

    @contextlib.contextmanager
    def _admission(self, sequences: int) -> Iterator[None]:
        if sequences > self._capacity:
            raise ApiError(400, f"the request needs {sequences} sequences, but the server holds {self._capacity}")
        if self._admitted + sequences > self._capacity:
            raise ApiError(429, "the server's queue is full; try again shortly", code="rate_limit_exceeded")
        self._admitted += sequences
        try:
            yield
        finally:
            self._admitted -= sequences

    async def _tokenized(self, name: str, characters: int, encode: Callable[[], list[int]]) -> list[int]:
        if characters > self._context * MOST_CHARACTERS_PER_TOKEN:
            message = f"the model's context has {self._context} tokens, but '{name}' has {characters} characters"
            raise ApiError(400, message, param=name, code="context_length_exceeded")
        return encode() if characters <= MOST_INLINE_CHARACTERS else await asyncio.to_thread(encode)

    async def _tokens_of(self, name: str, text: str | Sequence[int]) -> list[int]:
        if not isinstance(text, str):
            return list(text)
        return await self._tokenized(name, len(text), lambda: self._tokenizer.encode(text))
