"""Serves a model over HTTP, in OpenAI's protocol.

A language model gives completions and chat, and an encoder gives embeddings. SIGTERM lets running requests finish.
"""

import ipaddress
import os
import signal
import socket
import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from lisse import errors
from lisse._command.arguments import add_model_arguments, integer
from lisse._extras import require

if TYPE_CHECKING:
    from lisse._serve.service import Service

# After SIGTERM. Only a client that has stopped reading should need more.
GRACE_SECONDS = 600
BACKLOG = 2048


def configure(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--port", metavar="N", type=integer(0, 65535), default=8000, help="0 takes any free one (default: 8000)")
    add("--api-key", metavar="KEY", help="what clients must send; LISSE_API_KEY keeps it out of the list of processes")
    add("--name", help="the model's name in requests (default: MODEL)")
    add("--max-requests", metavar="N", type=integer(1, 1024), default=8, help="sequences computed at once (default: 8)")
    add("--max-queue", metavar="N", type=integer(0), default=64, help="sequences that may wait (default: 64)")
    add("--context", metavar="N", type=integer(2), help="the most tokens in a sequence (default: the model's)")


def run(flags: Namespace) -> int:
    require("starlette", "serve")
    uvicorn = require("uvicorn", "serve")
    from lisse._serve.app import application

    key = os.environ.get("LISSE_API_KEY") if flags.api_key is None else flags.api_key
    if key is not None and not (key.isascii() and key.isprintable() and key and key == key.strip()):
        raise errors.ValueError("the API key must be printable ASCII, not empty, and with no space at either end")
    with _bound(flags.host, flags.port) as listener:
        service = _service(flags)
        config = uvicorn.Config(
            application(service, key),
            log_level="warning",
            backlog=BACKLOG,
            timeout_graceful_shutdown=GRACE_SECONDS,
            ws="none",
        )
        server = uvicorn.Server(config)
        # uvicorn puts this handler back when it has finished, and then raises the signal again.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        listener.listen(BACKLOG)
        host, port = listener.getsockname()[:2]
        if key is None and not ipaddress.ip_address(host).is_loopback:
            print("there is no API key, so anyone who can reach this address can use the model", file=sys.stderr)
        print(f"serving {service.name} at http://{f'[{host}]' if ':' in host else host}:{port}/v1", file=sys.stderr)
        server.run([listener])
    return 0


def _bound(host: str, port: int) -> socket.socket:
    """Before the model is loaded, so that a port in use is found at once."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise errors.ValueError(f"cannot listen on '{host}', port {port}: {error}") from None
    return listener


def _service(flags: Namespace) -> "Service":
    from lisse import models
    from lisse._serve.completions import Completions
    from lisse._serve.embeddings import POOLING_FILES, Embeddings, pooling_of
    from lisse._text.settings import read_json
    from lisse._text.tokenizer import FILES, Tokenizer
    from lisse.generate._text_model import TextModel, is_trained_here
    from lisse.models._hub import resolve_model

    name, source, revision = flags.name or flags.model, flags.model, flags.revision
    if not is_trained_here(source):
        source, revision = resolve_model(source, revision, also=[*FILES, *POOLING_FILES]), None
        values = read_json(source / "config.json", {})
        if values and not (config := models.Config(values)).is_causal_lm:
            if not config.vocab_size:
                raise errors.ValueError(f"{flags.model} is a {config.architecture}, which takes no text")
            if flags.context:
                raise errors.ValueError(f"--context is for language models, not a {config.architecture}")
            encoder = models.from_pretrained(source, flags.dtype, architecture="AutoModel", quantize=flags.quantize)
            return Embeddings(name, encoder, Tokenizer.from_pretrained(source), pooling_of(source), flags.max_queue)
    model = TextModel.from_pretrained(
        source,
        flags.dtype,
        quantize=flags.quantize,
        max_requests=flags.max_requests,
        context=flags.context,
        revision=revision,
    )
    return Completions(name, model, flags.max_requests, flags.max_queue)
