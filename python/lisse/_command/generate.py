"""Streams the text that a language model gives for a prompt.

A model with a chat template answers the prompt, and any other continues it. The speed goes to standard error.
A model that has been downloaded is used as it is; --revision main asks the Hub for a newer one.
"""

import os
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from lisse import errors
from lisse._command.arguments import add_model_arguments, integer, number
from lisse._command.terminal import printable

USUAL_TOKENS = 256


def configure(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("--prompt", metavar="TEXT", required=True, help="what to answer or continue; - reads standard input")
    add("--max-tokens", metavar="N", type=integer(1), help=f"(default: {USUAL_TOKENS}, if the context has room)")
    add(
        "--temperature",
        metavar="T",
        type=number(0, 100),
        help="(default: 0, which is greedy; 1 with any of the next 3)",
    )
    add("--top-k", metavar="K", type=integer(1), help="sample among the K likeliest tokens")
    add("--top-p", metavar="P", type=number(0, 1), help="sample among the likeliest tokens that make up P")
    add("--seed", metavar="S", type=integer(0, 2**64 - 1), help="decides the samples (default: 0)")
    add("--stop", metavar="TEXT", action="append", default=[], help="end just before this; it may be given again")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--system", metavar="TEXT", help="a system message for the chat template")
    form("--raw", action="store_true", help="continue the prompt, even if the model has a chat template")


def run(flags: Namespace) -> int:
    from lisse._text.tokenizer import FILES
    from lisse.generate._text_model import Prompt, TextModel, is_trained_here, key_of_seed
    from lisse.models._hub import downloaded_model

    text = _standard_input() if flags.prompt == "-" else flags.prompt
    at_hand = downloaded_model(flags.model, FILES) if flags.revision is None else None
    model = TextModel.from_pretrained(
        at_hand or flags.model, flags.dtype, quantize=flags.quantize, max_requests=1, revision=flags.revision
    )
    prompt: Prompt = text
    if flags.system is not None:
        prompt = [{"role": "system", "content": flags.system}, {"role": "user", "content": text}]
    elif model.tokenizer.has_chat_template and not flags.raw:
        prompt = [{"role": "user", "content": text}]
    tokens = model.encode(prompt)
    room = USUAL_TOKENS if is_trained_here(flags.model) else max(model.engine.context - len(tokens), 1)
    samples = any(option is not None for option in (flags.top_k, flags.top_p, flags.seed))
    generated = model._tokens_after(
        tokens,
        max_tokens=flags.max_tokens or min(USUAL_TOKENS, room),
        temperature=float(samples) if flags.temperature is None else flags.temperature,
        top_k=flags.top_k,
        top_p=1.0 if flags.top_p is None else flags.top_p,
        key=key_of_seed(flags.seed or 0),
    )
    times = [time.perf_counter()]

    def timed() -> Iterator[int]:
        for token in generated:
            times.append(time.perf_counter())
            yield token

    try:
        for piece in model._text_stream(prompt, tokens, flags.stop).pieces(timed()):
            print(printable(piece), end="", flush=True)
        print(flush=True)
    except BrokenPipeError:  # as with `| head`; Python would try again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    print(_report(len(tokens), times), file=sys.stderr)
    return 0


def _standard_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise errors.ValueError(f"standard input is not UTF-8: {error}") from None


def _report(prompt_tokens: int, times: list[float]) -> str:
    """The first token's time is the prompt's."""
    count = len(times) - 1
    if count == 0:
        return f"{prompt_tokens} tokens of prompt; the model ended at once"
    rate = (count - 1) / (times[-1] - times[1]) if count > 1 else 1 / (times[1] - times[0])
    return f"{prompt_tokens} tokens of prompt in {times[1] - times[0]:.2f} s; {count} generated at {rate:.1f} tokens/s"
