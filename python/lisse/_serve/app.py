"""HTTP: routes, limits, errors, and clients that leave."""

import asyncio
import contextlib
import hmac
import json
import logging
import os
import time
from collections.abc import AsyncGenerator, AsyncIterator

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route as PathRoute
from starlette.types import Receive, Scope, Send

from lisse import errors
from lisse._serve import metrics
from lisse._serve.protocol import ApiError, Fields
from lisse._serve.service import Json, Route, Service

MOST_BODY_BYTES = 4 << 20
BODY_SECONDS = 30
CLIENT_LEFT = 499
MODEL_PATHS = ("/v1/completions", "/v1/chat/completions", "/v1/embeddings")
ERROR_HEADERS = {401: {"www-authenticate": "Bearer"}, 408: {"connection": "close"}, 429: {"retry-after": "1"}}


def _json(value: Json, status: int = 200) -> Response:
    return Response(json.dumps(value, allow_nan=False), status, ERROR_HEADERS.get(status), "application/json")


def _as_api_error(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, errors.ValueError):
        return ApiError(400, str(error).partition("\n")[0])
    logging.getLogger("lisse").error("a request failed", exc_info=error)
    return ApiError(500, "the server failed; its log has the cause")


async def _body(request: Request) -> bytearray:
    too_large = ApiError(413, f"the body has more than {MOST_BODY_BYTES} bytes", code="request_too_large")
    if int(request.headers.get("content-length", 0)) > MOST_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MOST_BODY_BYTES:
                    raise too_large
    except TimeoutError:
        raise ApiError(408, f"the body did not arrive in {BODY_SECONDS} s") from None
    return body


class Gate:
    """Checks who asks, and for which model."""

    def __init__(self, name: str, api_key: str | None) -> None:
        self._name, self._key = name, api_key

    def check_key(self, request: Request) -> None:
        if self._key is None:
            return
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode("latin-1"), self._key.encode()):
            raise ApiError(401, "the API key is missing or wrong", code="invalid_api_key")

    def check_model(self, name: object) -> None:
        if name not in (None, self._name, os.path.basename(os.path.normpath(self._name))):
            raise ApiError(404, f"this server has only the model '{self._name}'", param="model", code="model_not_found")


class Exchange:
    """One request to a model. Starlette's streaming response can't notice a client that leaves while it waits."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.status = CLIENT_LEFT
        self.request = Request(scope, receive)
        self._asgi, self._send = (scope, receive, send), send

    async def run(self, route: Route, fields: Fields) -> None:
        work = asyncio.ensure_future(route(fields, self.reply))
        watch = asyncio.ensure_future(self._cancel_on_leaving(work))
        try:
            await asyncio.wait([work])
        finally:
            watch.cancel()
            work.cancel()
        if not work.cancelled():
            work.result()

    async def reply(self, answer: Json | AsyncGenerator[Json], status: int = 200) -> None:
        if isinstance(answer, dict):
            response, self.status = _json(answer, status), status
            return await response(*self._asgi)
        headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        try:
            async with contextlib.aclosing(answer):
                async for chunk in answer:
                    await self._event(json.dumps(chunk))
                    await asyncio.sleep(0)  # else a backlog would hide that the client has left
        except Exception as error:
            failure = _as_api_error(error)
            status = failure.status
            await self._event(json.dumps(failure.body))
        self.status = status
        await self._event("[DONE]", is_last=True)

    async def _event(self, data: str, is_last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": f"data: {data}\n\n".encode(), "more_body": not is_last})

    async def _cancel_on_leaving(self, work: "asyncio.Future[None]") -> None:
        while (await self.request.receive())["type"] != "http.disconnect":
            pass
        work.cancel()


class ModelEndpoint:
    def __init__(self, path: str, service: Service, gate: Gate) -> None:
        self._path, self._service, self._gate = path, service, gate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange, service, start = Exchange(scope, receive, send), self._service, time.monotonic()
        try:
            self._gate.check_key(exchange.request)
            fields = Fields(bytes(await _body(exchange.request)))
            self._gate.check_model(fields.take("model"))
            if (route := service.routes().get(self._path)) is None:
                raise ApiError(400, f"{service.name} only serves {' and '.join(service.routes())}", param="model")
            await exchange.run(route, fields)
        except ClientDisconnect:
            pass
        except Exception as error:
            failure = _as_api_error(error)
            await exchange.reply(failure.body, failure.status)
        service.metrics.requests[self._path, exchange.status] += 1
        if exchange.status == 200:
            service.metrics.duration.add(time.monotonic() - start)


def application(service: Service, api_key: str | None) -> Starlette:
    gate = Gate(service.name, api_key)
    card = {"id": service.name, "object": "model", "created": int(time.time()), "owned_by": "lisse"}

    async def models(request: Request) -> Response:
        gate.check_key(request)
        gate.check_model(name := request.path_params.get("name"))
        return _json(card if name else {"object": "list", "data": [card]})

    async def health(_: Request) -> Response:
        return _json({"status": "ok"})

    async def counts(_: Request) -> Response:
        return Response(service.metrics.text(*service.load()), headers={"content-type": metrics.CONTENT_TYPE})

    async def on_error(_: Request, error: Exception) -> Response:
        failure = (
            ApiError(error.status_code, error.detail) if isinstance(error, HTTPException) else _as_api_error(error)
        )
        return _json(failure.body, failure.status)

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with service.running():
            yield

    routes = [
        *(PathRoute(path, ModelEndpoint(path, service, gate), methods=["POST"]) for path in MODEL_PATHS),
        PathRoute("/v1/models", models),
        PathRoute("/v1/models/{name:path}", models),
        PathRoute("/health", health),
        PathRoute("/metrics", counts),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: on_error, ApiError: on_error}, lifespan=lifespan)
