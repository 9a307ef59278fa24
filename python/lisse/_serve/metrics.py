"""What the server counts, in Prometheus's text format."""

import bisect
import collections
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
BOUNDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

Samples = Iterable[tuple[str, float]]


class Histogram:
    def __init__(self) -> None:
        self._counts = [0] * (len(BOUNDS) + 1)
        self._sum = 0.0

    def add(self, seconds: float) -> None:
        self._counts[bisect.bisect_left(BOUNDS, seconds)] += 1
        self._sum += seconds

    def samples(self) -> Samples:
        for bound, count in zip([*BOUNDS, "+Inf"], itertools.accumulate(self._counts), strict=True):
            yield f'_bucket{{le="{bound}"}}', count
        yield "_sum", self._sum
        yield "_count", sum(self._counts)


def _family(name: str, kind: str, meaning: str, samples: Samples | int) -> Iterator[str]:
    yield f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n"
    for suffix, value in [("", samples)] if isinstance(samples, int) else samples:
        yield f"{name}{suffix} {value}\n"


class Metrics:
    """Only the event loop's thread changes these."""

    def __init__(self) -> None:
        self.requests = collections.Counter[tuple[str, int]]()
        self.prompt_tokens = self.generated_tokens = 0
        self.first_token, self.duration = Histogram(), Histogram()

    def text(self, running: int, waiting: int) -> str:
        requests = [(f'{{path="{path}",status="{status}"}}', n) for (path, status), n in sorted(self.requests.items())]
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        families = [
            _family("lisse_requests_total", "counter", "Requests ended; 499 means that the client left.", requests),
            _family("lisse_requests_running", "gauge", "Sequences being computed.", running),
            _family("lisse_requests_waiting", "gauge", "Sequences waiting for a place.", waiting),
            _family("lisse_prompt_tokens_total", "counter", "Tokens received.", self.prompt_tokens),
            _family("lisse_generated_tokens_total", "counter", "Tokens generated.", self.generated_tokens),
            _family("lisse_first_token_seconds", "histogram", "Time to the first token.", self.first_token.samples()),
            _family("lisse_request_seconds", "histogram", "Time to the end of an answer.", self.duration.samples()),
            _family("process_resident_memory_bytes", "gauge", "Resident memory.", resident),
        ]
        return "".join(itertools.chain(*families))
