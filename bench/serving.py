"""Times `lisse generate` to its first token, and `lisse serve` with one stream and eight: serving.py MODEL [FLAG...].

With --soak among the flags, it then sends 1,000 mixed requests, and reports the server's memory.
"""

import json
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests" / "python"))

from serve_client import Server, mixed_request, text_of

TOKENS = 64
PROMPTS = ["The history of the river", "In a small town, the", "def parse(text):", "Dear Anna, thank you for"]


def seconds_to_first_token(model: str, flags: list[str]) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "lisse", "generate", model, "--prompt", PROMPTS[0], "--max-tokens", "4", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout and process.stdout.read(1)
        seconds = time.perf_counter() - start
        process.stdout.read()
    return seconds


def tokens_a_second(server: Server, streams: int) -> float:
    def ask(number: int) -> None:
        body = {"prompt": PROMPTS[number % 4], "max_tokens": TOKENS, "seed": number, "stream": True, "ignore_eos": True}
        assert text_of(server.request("/v1/completions", body)[1])

    start = time.perf_counter()
    with ThreadPoolExecutor(streams) as pool:
        list(pool.map(ask, range(streams)))
    return streams * TOKENS / (time.perf_counter() - start)


def soak(server: Server) -> None:
    bodies = [{"prompt": prompt, "max_tokens": 2 + number, "seed": number} for number, prompt in enumerate(PROMPTS)]
    alone = {json.dumps(body): text_of(server.request("/v1/completions", body)[1]) for body in bodies}
    for first in range(0, 1000, 200):
        with ThreadPoolExecutor(12) as pool:
            list(pool.map(lambda seed: mixed_request(server, random.Random(seed), alone), range(first, first + 200)))
        print(f"after {first + 200} requests: {server.metric('process_resident_memory_bytes') / 2**20:.1f} MiB")


def main(model: str, *arguments: str) -> None:
    flags = [flag for flag in arguments if flag != "--soak"]
    least, median, most = sorted(seconds_to_first_token(model, flags) for _ in range(3))
    print(f"first token: {median:.2f} s ({least:.2f} to {most:.2f})")
    with Server(model, *flags) as server:
        rounds = [(tokens_a_second(server, 1), tokens_a_second(server, 8)) for _ in range(3)]
        one, eight = map(max, zip(*rounds, strict=True))
        print(f"tokens a second: {one:.0f} with one stream, {eight:.0f} with eight, {eight / one:.1f} times as many")
        if "--soak" in arguments:
            soak(server)


if __name__ == "__main__":
    main(*sys.argv[1:])
