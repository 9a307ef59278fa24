"""Reading and checking the fields of a request."""

import dataclasses
import json
import secrets
from collections.abc import Mapping
from typing import Any, NoReturn

MOST_STOPS, LONGEST_STOP = 16, 1000
# They change nothing in an answer.
IGNORED = {"user", "metadata", "store", "service_tier", "prompt_cache_key", "safety_identifier", "parallel_tool_calls"}
# What we don't implement is refused, unless it has the value that asks for nothing.
NEUTRAL: dict[str, object] = {
    "best_of": 1,
    "logit_bias": {},
    "logprobs": False,
    "top_logprobs": 0,
    "response_format": {"type": "text"},
    "suffix": "",
    "tools": [],
    "tool_choice": "none",
}


class ApiError(Exception):
    def __init__(self, status: int, message: str, *, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        kind = {429: "rate_limit_error", 500: "server_error"}.get(status, "invalid_request_error")
        self.status = status
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}


def _shown(value: object) -> str:
    if isinstance(value, list | dict):
        return f"{'a list' if isinstance(value, list) else 'an object'} of {len(value)} items"
    return text if len(text := json.dumps(value)) <= 60 else text[:60] + "..."


def refuse(name: str, requirement: str, value: object) -> NoReturn:
    raise ApiError(400, f"'{name}' must be {requirement}, but it is {_shown(value)}", param=name)


class Fields:
    """A JSON object whose fields are taken one by one. A null counts as absent."""

    def __init__(self, body: bytes) -> None:
        try:
            value = json.loads(body)
        except (ValueError, RecursionError) as error:
            raise ApiError(400, f"the body is not valid JSON: {error}") from None
        if not isinstance(value, dict):
            raise ApiError(400, f"the body must be a JSON object, but it is {_shown(value)}")
        self._left = {name: field for name, field in value.items() if field is not None}

    def take(self, name: str, default: object = None) -> Any:
        return self._left.pop(name, default)

    def flag(self, name: str) -> bool:
        value = self.take(name, False)
        return value if isinstance(value, bool) else refuse(name, "true or false", value)

    def integer(self, name: str, least: int, most: int = 2**31 - 1) -> int | None:
        value = self.take(name)
        if value is None or (type(value) is int and least <= value <= most):
            return value
        refuse(name, f"an integer from {least} to {most}", value)

    def number(self, name: str, default: float, least: float, most: float) -> float:
        value = self.take(name, default)
        if type(value) in (int, float) and least <= value <= most:
            return float(value)
        refuse(name, f"a number from {least} to {most}", value)

    def texts(self, name: str) -> list[str | list[int]]:
        """A text or a list of them, where each is a string or a list of token ids."""

        def is_text(value: object) -> bool:
            return isinstance(value, str) or (isinstance(value, list) and {type(item) for item in value} == {int})

        value = self.take(name)
        if is_text(value):
            return [value]
        if isinstance(value, list) and value and all(map(is_text, value)):
            return value
        refuse(name, "a string, a list of token ids, or a list of those", value)

    def messages(self) -> list[dict[str, str]]:
        value = self.take("messages")
        if not isinstance(value, list) or not value:
            refuse("messages", "a list of at least one message", value)
        return [_message(f"messages[{number}]", message) for number, message in enumerate(value)]

    def require_no_more(self) -> None:
        for name, value in self._left.items():
            if name in IGNORED or (name in NEUTRAL and type(value) is type(NEUTRAL[name]) and value == NEUTRAL[name]):
                continue
            raise ApiError(400, f"{_shown(name)} is not supported", param=name[:60], code="unsupported_parameter")


def _message(name: str, message: object) -> dict[str, str]:
    if not isinstance(message, dict):
        refuse(name, "an object", message)
    role, content = message.get("role"), message.get("content")
    if role not in ("system", "developer", "user", "assistant", "tool"):
        refuse(f"{name}.role", "system, developer, user, assistant or tool", role)
    if isinstance(content, list) and all(isinstance(p, dict) and isinstance(p.get("text"), str) for p in content):
        content = "\n".join(part["text"] for part in content)
    if not isinstance(content, str):
        refuse(f"{name}.content", "a string or a list of text parts", content)
    return {"role": "system" if role == "developer" else role, "content": content}


@dataclasses.dataclass(frozen=True)
class Sampling:
    """The fields that both kinds of completion have."""

    choices: int
    max_tokens: int | None
    seed: int
    stop: list[str]
    ignores_end: bool
    streams: bool
    streams_usage: bool
    engine_options: Mapping[str, Any]

    @staticmethod
    def of(fields: Fields) -> "Sampling":
        stop = fields.take("stop", [])
        stops = [stop] if isinstance(stop, str) else stop
        if not (
            isinstance(stops, list)
            and len(stops) <= MOST_STOPS
            and all(isinstance(text, str) and 0 < len(text) <= LONGEST_STOP for text in stops)
        ):
            refuse("stop", f"up to {MOST_STOPS} strings of 1 to {LONGEST_STOP} characters", stop)
        if not isinstance(stream_options := fields.take("stream_options", {}), dict):
            refuse("stream_options", "an object", stream_options)
        old_limit, limit = fields.integer("max_tokens", 1), fields.integer("max_completion_tokens", 1)
        seed = fields.integer("seed", -(2**63), 2**64 - 1)
        top_k, top_p = fields.integer("top_k", 0) or None, fields.number("top_p", 1, 0, 1)
        return Sampling(
            choices=fields.integer("n", 1, 128) or 1,
            max_tokens=limit or old_limit,
            seed=secrets.randbits(64) if seed is None else seed,
            stop=stops,
            ignores_end=fields.flag("ignore_eos"),
            streams=fields.flag("stream"),
            streams_usage=stream_options.get("include_usage") is True,
            engine_options={
                "temperature": fields.number("temperature", 1, 0, 2),
                # A top_p of 0 leaves the likeliest token alone.
                "top_k": top_k if top_p > 0 else 1,
                "top_p": top_p or 1.0,
                "frequency_penalty": fields.number("frequency_penalty", 0, -2, 2),
                "presence_penalty": fields.number("presence_penalty", 0, -2, 2),
            },
        )


def check_tokens(name: str, tokens: list[int], *, vocabulary: int, context: int, room: int = 0) -> None:
    """Refuses tokens that the model can't take, or that leave no `room` for so many more."""
    if not tokens:
        raise ApiError(400, f"'{name}' is empty", param=name)
    if len(tokens) + room > context:
        wanted = f", and {room} more are asked for" if room else ""
        message = f"the model's context has {context} tokens, but '{name}' has {len(tokens)}{wanted}"
        raise ApiError(400, message, param=name, code="context_length_exceeded")
    if wrong := [token for token in tokens if not 0 <= token < vocabulary]:
        refuse(name, f"made of token ids from 0 to {vocabulary - 1}", wrong[0])
