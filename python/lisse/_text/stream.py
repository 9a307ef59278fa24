"""Text from tokens that arrive one at a time."""

from collections.abc import Iterable, Iterator, Sequence

from lisse import errors
from lisse._text.tokenizer import Tokenizer

UNFINISHED = "\ufffd"
# In tokens. They bound the work for each token, whatever a model gives.
MOST_CONTEXT, MOST_WINDOW = 8, 64


class TextStream:
    """Gives whole characters only, and ends just before the first of the `stop` strings.

    What a token means depends on those before it, so each is decoded after the last few.
    """

    def __init__(self, tokenizer: Tokenizer, prompt: Sequence[int], stop: Sequence[str] = ()) -> None:
        if "" in stop:
            raise errors.ValueError("a stop string can't be empty")
        self.stopped = False
        self._decode = tokenizer.decode
        self._stop = stop
        self._held = ""  # might be the start of a stop string
        self._given = 0  # how much of the window's text has been given
        self._keep_end_of(prompt)

    def add(self, token: int) -> str:
        """The text that is certain now that `token` has come."""
        self._window.append(token)
        text = self._decode(self._window)
        end = len(text.rstrip(UNFINISHED))
        if end == len(text) == self._given > 0:
            self._window.pop()  # a special token, which is no context
            return ""
        if end < len(text) and len(self._window) < MOST_WINDOW:
            new, self._given = text[self._given : end], max(self._given, end)
            return self._before_stop(new)
        # After so many bytes that make no character, only the last might still begin one.
        unfinished = int(end < len(text))
        new = text[self._given : len(text) - unfinished]
        self._keep_end_of(self._window)
        return self._before_stop(new)

    def finish(self) -> str:
        """What was held back. A character whose last bytes never came is dropped."""
        held, self._held = self._held, ""
        return held

    def pieces(self, tokens: Iterable[int]) -> Iterator[str]:
        for token in tokens:
            if piece := self.add(token):
                yield piece
            if self.stopped:
                return
        if piece := self.finish():
            yield piece

    def _keep_end_of(self, tokens: Sequence[int]) -> None:
        """The window becomes the fewest last tokens that begin with a whole character."""
        ends = (tokens[-length:] for length in range(1, MOST_CONTEXT))
        starts_well = (end for end in ends if self._decode(end)[:1] not in ("", UNFINISHED))
        self._window = list(next(starts_well, tokens[-MOST_CONTEXT:]))
        self._given = len(self._decode(self._window).removesuffix(UNFINISHED))

    def _before_stop(self, new: str) -> str:
        if self.stopped:
            return ""
        text = self._held + new
        if found := [at for stop in self._stop if (at := text.find(stop)) >= 0]:
            self.stopped, self._held = True, ""
            return text[: min(found)]
        certain = next(
            (at for at in range(len(text)) if any(stop.startswith(text[at:]) for stop in self._stop)), len(text)
        )
        self._held = text[certain:]
        return text[:certain]
