"""/v1/completions and /v1/chat/completions."""

import asyncio
import contextlib
import dataclasses
import time
import uuid
from collections.abc import AsyncGenerator, Iterator

from lisse._serve.protocol import ApiError, Fields, Sampling, check_tokens
from lisse._serve.scheduler import Job, News, Scheduler
from lisse._serve.service import Json, Reply, Route, Service
from lisse._text.stream import TextStream
from lisse.generate._text_model import TextModel, key_of_seed

DEFAULT_TEXT_TOKENS = 16


@dataclasses.dataclass
class Piece:
    choice: int
    text: str
    finish: str | None = None


@dataclasses.dataclass
class Completion:
    """A request while it is answered."""

    is_chat: bool
    prompts: list[list[int]]
    limits: list[int]
    beginnings: list[str]  # of each prompt's answers
    sampling: Sampling
    generated: int = 0

    def usage(self) -> Json:
        given = sum(map(len, self.prompts))
        return {"prompt_tokens": given, "completion_tokens": self.generated, "total_tokens": given + self.generated}

    def choice(self, piece: Piece, field: str, **role: str) -> Json:
        text = {field: {**role, "content": piece.text}} if self.is_chat else {"text": piece.text}
        return {"index": piece.choice, **text, "logprobs": None, "finish_reason": piece.finish}

    def openings(self) -> list[Piece]:
        each = self.sampling.choices
        return [Piece(number, self.beginnings[number // each]) for number in range(len(self.prompts) * each)]


class Completions(Service):
    def __init__(self, name: str, model: TextModel, places: int, queue: int) -> None:
        super().__init__(name, model.tokenizer, model.engine.context, places, queue)
        self._model = model
        self._vocabulary = model.engine.vocabulary_size

    def routes(self) -> dict[str, Route]:
        return {"/v1/completions": self._text, "/v1/chat/completions": self._chat}

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self._scheduler = Scheduler(self._model.engine)
        with contextlib.closing(self._scheduler):
            yield

    async def _text(self, fields: Fields, reply: Reply) -> None:
        texts, echoes, sampling = fields.texts("prompt"), fields.flag("echo"), Sampling.of(fields)
        fields.require_no_more()
        with self._admission(len(texts) * sampling.choices):
            prompts = [await self._tokens_of("prompt", text) or self._model.encode("") for text in texts]
            limits = [self._limit("prompt", prompt, sampling, DEFAULT_TEXT_TOKENS) for prompt in prompts]
            beginnings = [(t if isinstance(t, str) else self._tokenizer.decode(t)) if echoes else "" for t in texts]
            await self._answer(Completion(False, prompts, limits, beginnings, sampling), reply)

    async def _chat(self, fields: Fields, reply: Reply) -> None:
        messages, sampling = fields.messages(), Sampling.of(fields)
        fields.require_no_more()
        if not self._tokenizer.has_chat_template:
            raise ApiError(400, f"{self.name} has no chat template; use /v1/completions", param="model")
        with self._admission(sampling.choices):
            characters = sum(len(message["role"]) + len(message["content"]) for message in messages)
            prompt = await self._tokenized("messages", characters, lambda: self._tokenizer.encode_chat(messages))
            limit = self._limit("messages", prompt, sampling, self._context)
            await self._answer(Completion(True, [prompt], [limit], [""], sampling), reply)

    def _limit(self, name: str, prompt: list[int], sampling: Sampling, default: int) -> int:
        check_tokens(name, prompt, vocabulary=self._vocabulary, context=self._context, room=sampling.max_tokens or 1)
        return sampling.max_tokens or min(default, self._context - len(prompt))

    async def _answer(self, completion: Completion, reply: Reply) -> None:
        streams = completion.sampling.streams
        head = {
            "id": f"{'chatcmpl' if completion.is_chat else 'cmpl'}-{uuid.uuid4().hex}",
            "object": f"chat.completion{'.chunk' if streams else ''}" if completion.is_chat else "text_completion",
            "created": int(time.time()),
            "model": self.name,
        }
        async with contextlib.aclosing(self._generate(completion)) as pieces:
            await reply(_chunks(head, completion, pieces) if streams else await _whole(head, completion, pieces))

    async def _generate(self, completion: Completion) -> AsyncGenerator[Piece]:
        sampling, inbox, start = completion.sampling, asyncio.Queue[News](), time.monotonic()
        unfinished: dict[int, tuple[Job, TextStream]] = {}
        self.metrics.prompt_tokens += sum(map(len, completion.prompts))
        try:
            for prompt, limit in zip(completion.prompts, completion.limits, strict=True):
                for draw in range(sampling.choices):
                    options = {
                        **sampling.engine_options,
                        "max_tokens": limit,
                        "key": key_of_seed(sampling.seed, draw),
                        "stop_tokens": () if sampling.ignores_end else self._model.stop_tokens,
                    }
                    job = Job(prompt, options, len(unfinished), inbox)
                    context = [] if completion.is_chat else prompt
                    unfinished[job.choice] = job, TextStream(self._tokenizer, context, sampling.stop)
                    self._scheduler.submit(job)
            while unfinished:
                choice, event = await inbox.get()
                if choice not in unfinished:
                    continue  # it was computed before its stop string was seen
                if isinstance(event, ApiError):
                    raise event
                if completion.generated == 0:
                    self.metrics.first_token.add(time.monotonic() - start)
                completion.generated += 1
                self.metrics.generated_tokens += 1
                job, stream = unfinished[choice]
                text = "" if event.finish == "stop" else stream.add(event.token)
                if finish := "stop" if stream.stopped else event.finish:
                    text += stream.finish()
                    self._scheduler.cancel(unfinished.pop(choice)[0])
                if text or finish:
                    yield Piece(choice, text, finish)
        finally:
            for job, _ in unfinished.values():
                self._scheduler.cancel(job)


async def _whole(head: Json, completion: Completion, pieces: AsyncGenerator[Piece]) -> Json:
    answers = completion.openings()
    async for piece in pieces:
        answers[piece.choice].text += piece.text
        answers[piece.choice].finish = piece.finish
    choices = [completion.choice(answer, "message", role="assistant") for answer in answers]
    return {**head, "choices": choices, "usage": completion.usage()}


async def _chunks(head: Json, completion: Completion, pieces: AsyncGenerator[Piece]) -> AsyncGenerator[Json]:
    for opening in completion.openings():
        if completion.is_chat or opening.text:
            yield {**head, "choices": [completion.choice(opening, "delta", role="assistant")]}
    async for piece in pieces:
        yield {**head, "choices": [completion.choice(piece, "delta")]}
    if completion.sampling.streams_usage:
        yield {**head, "choices": [], "usage": completion.usage()}
