"""The thread that runs the engine, and the event loop's way to it."""

import asyncio
import collections
import dataclasses
import logging
import queue
import threading
from collections.abc import Callable, Mapping
from typing import Any

from lisse import errors
from lisse._serve.protocol import ApiError
from lisse.generate._engine import Engine, Event

# The number of a choice, and what happened to it.
News = tuple[int, Event | ApiError]


@dataclasses.dataclass(eq=False)
class Job:
    tokens: list[int]
    options: Mapping[str, Any]
    choice: int
    inbox: "asyncio.Queue[News]"
    request: int | None = None  # the engine's name for it


class Scheduler:
    """`submit` and `cancel` return at once. They take effect between two steps."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._loop = asyncio.get_running_loop()
        self._commands = queue.SimpleQueue[Callable[[], None] | None]()
        self._jobs: dict[int, Job] = {}
        self._undelivered = collections.deque[tuple[Job, Event | ApiError]]()
        self._is_waking = False
        self._thread = threading.Thread(target=self._run, name="lisse-engine", daemon=True)
        self._thread.start()

    def submit(self, job: Job) -> None:
        self._commands.put(lambda: self._submit(job))

    def cancel(self, job: Job) -> None:
        self._commands.put(lambda: self._cancel(job))

    def close(self) -> None:
        self._commands.put(None)
        self._thread.join()

    def _run(self) -> None:
        while True:
            while not self._jobs or not self._commands.empty():
                if (command := self._commands.get()) is None:
                    return
                command()
            self._step()

    def _submit(self, job: Job) -> None:
        try:
            job.request = self._engine.submit(job.tokens, **job.options)
            self._jobs[job.request] = job
        except Exception as error:
            self._deliver([(job, ApiError(400 if isinstance(error, errors.ValueError) else 500, _summary(error)))])

    def _cancel(self, job: Job) -> None:
        if job.request is not None and job.request in self._jobs:
            del self._jobs[job.request]
            self._engine.cancel(job.request)

    def _step(self) -> None:
        try:
            events = self._engine.step()
        except Exception as error:  # the requests of this step fail, and the server goes on
            logging.getLogger("lisse").exception("a step of generation failed")
            jobs = list(self._jobs.values())
            for job in jobs:
                self._cancel(job)
            self._deliver([(job, ApiError(500, _summary(error))) for job in jobs])
            return
        self._deliver([((self._jobs.pop if e.finish else self._jobs.__getitem__)(e.request), e) for e in events])

    def _deliver(self, news: list[tuple[Job, Event | ApiError]]) -> None:
        self._undelivered.extend(news)
        # With a wake-up for every step of a small model, the loop would do nothing but read them.
        if news and not self._is_waking:
            self._is_waking = True
            self._loop.call_soon_threadsafe(self._hand_out)

    def _hand_out(self) -> None:
        self._is_waking = False
        for _ in range(len(self._undelivered)):
            job, item = self._undelivered.popleft()
            job.inbox.put_nowait((job.choice, item))


def _summary(error: Exception) -> str:
    """Later lines name the server's files."""
    return str(error).partition("\n")[0]
