"""The HTTP routes."""

import asyncio
import time
from collections.abc import Callable

import msgspec
from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from podberth_scheduler import protocol
from podberth_scheduler.explain.report import explanation
from podberth_scheduler.extender import Extender, Sync
from podberth_scheduler.protocol import BadRequest, Call
from podberth_scheduler.telemetry import Telemetry
from podberth_scheduler.view.decisions import DecisionLog

_JSON = (b"content-type", b"application/json")


def status_app(*, sync: Sync, telemetry: Telemetry) -> FastAPI:
    """The three routes that are safe to expose."""
    app = FastAPI(openapi_url=None)

    @app.get("/healthz")
    async def healthz() -> Response:
        return PlainTextResponse("ok\n")

    @app.get("/readyz")
    async def readyz() -> Response:
        if sync.synced:
            return PlainTextResponse("ok\n")
        return PlainTextResponse("the cache is not synced with the API server\n", 503)

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(telemetry.registry), media_type=CONTENT_TYPE_LATEST)

    return app


def extender_app(*, extender: Extender, decisions: DecisionLog, sync: Sync, telemetry: Telemetry) -> ASGIApp:
    def filter_nodes(call: Call) -> bytes:
        return protocol.filter_reply(call, extender.filter(call))

    def prioritize(call: Call) -> bytes:
        return protocol.prioritize_reply(extender.prioritize(call))

    others = status_app(sync=sync, telemetry=telemetry)
    webhooks = {
        f"/{verb}": _Webhook(verb, answer, extender, telemetry)
        for verb, answer in (("filter", filter_nodes), ("prioritize", prioritize))
    }

    @others.get("/decisions/{namespace}/{name}")
    async def decision(namespace: str, name: str) -> Response:
        extender.settle()
        if (found := decisions.find(namespace, name)) is None:
            held = f"the log holds {len(decisions):,} of at most {decisions.size:,} pods"
            return JSONResponse({"Error": f"no decision for {namespace}/{name}; {held}"}, 404)
        return Response(msgspec.json.encode(explanation(found)), media_type="application/json")

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # FastAPI's middleware and routing would take a large part of a call's time.
        webhook = webhooks.get(scope["path"]) if scope["method"] == "POST" else None
        await (webhook or others)(scope, receive, send)

    return app


class _Webhook:
    """Runs on the event loop: kube-scheduler sends one call at a time, so a thread would only add delay."""

    def __init__(
        self, verb: str, answer: Callable[[Call], bytes], extender: Extender, telemetry: Telemetry
    ) -> None:
        self._answer = answer
        self._settle = extender.settle
        self._latency = telemetry.latency.labels(verb)
        self._refusals = telemetry.bad_requests.labels(verb)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            status, reply = 200, self._reply(await _read_body(scope, receive))
        except BadRequest as error:
            self._refusals.inc()
            status, reply = error.status, msgspec.json.encode({"Error": str(error)})
        except ClientDisconnect:
            return
        headers = [_JSON, (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": reply})

    def _reply(self, body: bytes | bytearray) -> bytes:
        call = protocol.read_call(body)
        try:
            return self._answer(call)
        finally:
            # The loop's next turn comes after the reply has been written.
            asyncio.get_running_loop().call_soon(self._finish, time.perf_counter() - call.started)

    def _finish(self, seconds: float) -> None:
        self._settle()
        self._latency.observe(seconds)


async def _read_body(scope: Scope, receive: Receive) -> bytes | bytearray:
    for name, value in scope["headers"]:
        if name == b"content-length" and value.isdigit():
            _check_size(int(value))
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        chunk: bytes = message.get("body", b"")
        _check_size(len(body) + len(chunk))
        if not message.get("more_body"):
            return body + chunk if body else chunk
        body += chunk
    raise ClientDisconnect


def _check_size(size: int) -> None:
    if size > protocol.MAX_BODY_BYTES:
        raise BadRequest(f"the body is over the limit of {protocol.MAX_BODY_BYTES >> 20} MiB", status=413)
