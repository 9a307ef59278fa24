"""The generation engine, on token ids. All that it does is in C++."""

import os
import weakref
from collections.abc import Generator, Iterable
from typing import Any, Literal, NamedTuple

from lisse import _core
from lisse._core import generate
from lisse.models import Model
from lisse.typing import ArrayLike


class Event(NamedTuple):
    """One new token. A stop token is reported too.

    Attributes:
        request: the number that `Engine.submit` gave.
        log_probability: by the model's own logits, whatever the temperature and the penalties.
        finish: why this is the request's last token, if it is.
    """

    request: int
    token: int
    log_probability: float
    finish: Literal["stop", "length"] | None


def _token_ids(tokens: Any, name: str) -> Any:
    if isinstance(tokens, str):
        _core.fail("ValueError", f"{name} must be token ids, but is text")
    if getattr(tokens, "ndim", 1) != 1:
        _core.fail("ValueError", f"{name} must have one axis, but has the shape {tuple(tokens.shape)}")
    return tokens.tolist() if hasattr(tokens, "tolist") else tokens


class Engine:
    """Runs many requests in one batch, which they join and leave between steps.

    Each gets the tokens that it would get alone. Any thread may call any method.

    Args:
        model: a causal language model of `lisse.models`, quantised or not.
        max_requests: how many run together. Further ones wait their turn.
        context: the most tokens in a prompt and its continuation; by default the model's.
    """

    def __init__(self, model: Model, *, max_requests: int = 8, context: int | None = None) -> None:
        self._engine = generate.new_engine(model, max_requests, context)

    @property
    def context(self) -> int:
        """The most tokens in a prompt and its continuation."""
        return self._engine.context()

    @property
    def vocabulary_size(self) -> int:
        """One more than the largest token id."""
        return self._engine.vocabulary_size()

    @property
    def running(self) -> int:
        """How many requests have a place in the batch."""
        return self._engine.running()

    @property
    def waiting(self) -> int:
        """How many requests are waiting for a place."""
        return self._engine.waiting()

    def submit(
        self,
        tokens: Iterable[int],
        *,
        max_tokens: int,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float = 1.0,
        key: ArrayLike | None = None,
        stop_tokens: Iterable[int] = (),
        frequency_penalty: float = 0.0,
        presence_penalty: float = 0.0,
    ) -> int:
        """Adds a request to continue `tokens`, and gives its number.

        Args:
            temperature: 0 takes the likeliest token. Any other needs a `key`.
            top_k, top_p: only so many of the likeliest tokens are drawn from, and of those, only the fewest that have
                this much of the probability.
            frequency_penalty, presence_penalty: taken from a token's logit for each time that it has been generated,
                and once if it has been at all.

        Raises:
            ValueError: for a bad token or option, or if the prompt and `max_tokens` don't fit in the context.
        """
        prompt, stops = _token_ids(tokens, "the prompt"), _token_ids(stop_tokens, "stop_tokens")
        return self._engine.submit(
            prompt, max_tokens, temperature, top_k, top_p, key, stops, frequency_penalty, presence_penalty
        )

    def cancel(self, request: int) -> None:
        """Ends a request, so that no later step reports it. One that has ended is left alone."""
        self._engine.cancel(request)

    def step(self) -> list[Event]:
        """Runs the model once. A running request gets one token, unless its prompt is still being read."""
        return [Event._make(fields) for fields in self._engine.step()]

    def stream(self, tokens: Iterable[int], **options: Any) -> Generator[Event, None, None]:
        """The events of one request, with the options of `submit`. Closing or dropping the stream cancels it.

        Other requests move on meanwhile, and their events are kept for their own streams, or for `step`.
        """
        request = self.submit(tokens, **options)
        events = self._events(request)
        weakref.finalize(events, self.cancel, request)  # a generator that never began runs no `finally`
        return events

    def generate(self, tokens: Iterable[int], **options: Any) -> list[int]:
        """The new tokens of one request, with the stop token if it met one. The options are those of `submit`."""
        return [event.token for event in self.stream(tokens, **options)]

    def _events(self, request: int) -> Generator[Event, None, None]:
        try:
            while (fields := self._engine.next(request)) is not None:
                yield Event._make(fields)
        finally:
            self.cancel(request)


def load_trained(folder: str | os.PathLike[str]) -> Model:
    """The model in a folder that `lisse train` wrote. Its tokens are bytes."""
    model: Model = generate.load_trained(folder)
    return model
