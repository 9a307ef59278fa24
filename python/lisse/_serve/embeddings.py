"""/v1/embeddings."""

import asyncio
import base64
import contextlib
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lisse import errors, models
from lisse._serve.protocol import ApiError, Fields, check_tokens, refuse
from lisse._serve.service import Json, Reply, Route, Service
from lisse._text.settings import read_json
from lisse._text.tokenizer import Tokenizer

POOLING_FILES = ["modules.json", "1_Pooling/config.json"]
MOST_INPUTS = 2048
# Requests take turns at batches of this size, and one whose client has left stops after its batch.
BATCH_TOKENS = 2048
POOLINGS: dict[str, Callable[[NDArray[np.float32]], NDArray[np.float32]]] = {
    "mean_tokens": lambda states: states.mean(0),
    "mean_sqrt_len_tokens": lambda states: states.mean(0),  # the same, once it has length 1
    "cls_token": lambda states: states[0],
    "max_tokens": lambda states: states.max(0),
    "lasttoken": lambda states: states[-1],
}


def pooling_of(folder: Path) -> str:
    """As the files of sentence-transformers say, or else the mean."""
    for module in read_json(folder / "modules.json", []):
        kind = str(module.get("type") if isinstance(module, dict) else module).rpartition(".")[2]
        if kind not in ("Transformer", "Pooling", "Normalize"):
            raise errors.ValueError(f"{folder / 'modules.json'} has a {kind} module, which is not implemented")
    path = folder / "1_Pooling" / "config.json"
    config = read_json(path, {})
    modes = [k.removeprefix("pooling_mode_") for k, v in config.items() if k.startswith("pooling_mode_") and v]
    if "pooling_mode" in config:
        short = str(config["pooling_mode"])
        modes = [next((mode for mode in POOLINGS if mode.startswith(short)), short)]
    if len(modes) > 1 or not POOLINGS.keys() >= set(modes):
        raise errors.ValueError(f"{path} asks for pooling by {' and '.join(modes)}, which is not implemented")
    return modes[0] if modes else "mean_tokens"


class Embeddings(Service):
    def __init__(self, name: str, model: models.Model, tokenizer: Tokenizer, pooling: str, queue: int) -> None:
        super().__init__(name, tokenizer, model.config.context_length, 1, queue)
        self._model, self._pool = model, POOLINGS[pooling]
        self._vocabulary, self._width = model.config.vocab_size, model.config.hidden_size

    def routes(self) -> dict[str, Route]:
        return {"/v1/embeddings": self._embed}

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with ThreadPoolExecutor(1, "lisse-encoder") as self._thread:
            yield

    async def _embed(self, fields: Fields, reply: Reply) -> None:
        texts, width = fields.texts("input"), fields.integer("dimensions", 1, self._width) or self._width
        if (encoding := fields.take("encoding_format", "float")) not in ("float", "base64"):
            refuse("encoding_format", "float or base64", encoding)
        fields.require_no_more()
        if len(texts) > MOST_INPUTS:
            refuse("input", f"at most {MOST_INPUTS} texts", texts)
        if "" in texts:
            raise ApiError(400, "'input' has an empty text", param="input")
        with self._admission(1):
            rows = []
            for text in texts:
                rows.append(await self._tokens_of("input", text))
                check_tokens("input", rows[-1], vocabulary=self._vocabulary, context=self._context)
                await asyncio.sleep(0)
            self.metrics.prompt_tokens += (count := sum(map(len, rows)))
            vectors: list[NDArray[np.float32]] = []
            for batch in _batches(rows):
                work = functools.partial(self._vectors, batch, width)
                vectors += await asyncio.get_running_loop().run_in_executor(self._thread, work)
            data = [_item(number, vector, encoding) for number, vector in enumerate(vectors)]
            usage = {"prompt_tokens": count, "total_tokens": count}
            await reply({"object": "list", "data": data, "model": self.name, "usage": usage})

    def _vectors(self, rows: list[list[int]], width: int) -> list[NDArray[np.float32]]:
        tokens, mask = np.zeros((2, len(rows), max(map(len, rows))), np.int32)
        for number, row in enumerate(rows):
            tokens[number, : len(row)], mask[number, : len(row)] = row, 1
        states = np.asarray(self._model(tokens, mask), np.float32)
        vectors = [self._pool(each[: len(row), :width]) for each, row in zip(states, rows, strict=True)]
        return [vector / max(np.linalg.norm(vector), np.float32(1e-12)) for vector in vectors]


def _batches(rows: list[list[int]]) -> Iterator[list[list[int]]]:
    batch: list[list[int]] = []
    for row in rows:
        if batch and (len(batch) + 1) * max(len(row), *map(len, batch)) > BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(row)
    yield batch


def _item(number: int, vector: NDArray[np.float32], encoding: str) -> Json:
    value = vector.tolist() if encoding == "float" else base64.b64encode(vector.astype("<f4").tobytes()).decode()
    return {"object": "embedding", "index": number, "embedding": value}
