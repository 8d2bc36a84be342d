"""The HTTP routes."""

import asyncio
import time

import msgspec
from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from podberth_scheduler import protocol
from podberth_scheduler.explain.report import explanation
from podberth_scheduler.extender import Extender, Sync
from podberth_scheduler.protocol import BadRequest, Body, Call
from podberth_scheduler.telemetry import Telemetry
from podberth_scheduler.view.decisions import DecisionLog

_JSON = (b"content-type", b"application/json")
_VERBS = {"/filter": "filter", "/prioritize": "prioritize"}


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
    others = status_app(sync=sync, telemetry=telemetry)
    webhooks = _Webhooks(extender, telemetry)

    @others.get("/decisions/{namespace}/{name}")
    async def decision(namespace: str, name: str) -> Response:
        extender.settle()
        if (found := decisions.find(namespace, name)) is None:
            held = f"the log holds {len(decisions):,} of at most {decisions.size:,} pods"
            return JSONResponse({"Error": f"no decision for {namespace}/{name}; {held}"}, 404)
        return Response(msgspec.json.encode(explanation(found)), media_type="application/json")

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # FastAPI's middleware and routing would take a large part of a call's time.
        is_webhook = scope["path"] in _VERBS and scope["method"] == "POST"
        await (webhooks if is_webhook else others)(scope, receive, send)

    return app


class _Webhooks:
    """They run on the event loop: kube-scheduler sends one call at a time, so a thread would only add delay.

    When `filter` keeps every node, kube-scheduler runs its own scoring and then sends the same body to
    `prioritize`. That answer is worked out meanwhile.
    """

    def __init__(self, extender: Extender, telemetry: Telemetry) -> None:
        self._extender = extender
        self._telemetry = telemetry
        self._latency = {verb: telemetry.latency.labels(verb) for verb in _VERBS.values()}
        self._passed_on: tuple[Body, Call] | None = None
        self._scored: tuple[Body, bytes] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        verb = _VERBS[scope["path"]]
        try:
            status, reply = 200, self._reply(verb, await _read_body(scope, receive))
        except BadRequest as error:
            self._telemetry.bad_requests.labels(verb).inc()
            status, reply = error.status, msgspec.json.encode({"Error": str(error)})
        except ClientDisconnect:
            return
        headers = [_JSON, (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": reply})

    def _reply(self, verb: str, body: Body) -> bytes:
        started = time.perf_counter()
        scored, self._scored, self._passed_on = self._scored, None, None
        try:
            if verb == "prioritize":
                return scored[1] if scored and scored[0] == body else self._score(protocol.read_call(body))
            call = protocol.read_call(body)
            winner = self._extender.filter(call)
            if winner is None and call.count > 1:
                self._passed_on = body, call
            return protocol.filter_reply(call, winner)
        finally:
            # The loop's next turn comes after the reply has been written.
            asyncio.get_running_loop().call_soon(self._finish, verb, time.perf_counter() - started)

    def _finish(self, verb: str, seconds: float) -> None:
        if self._passed_on is not None:
            (body, call), self._passed_on = self._passed_on, None
            self._scored = body, self._score(call)
        self._extender.settle()
        self._latency[verb].observe(seconds)

    def _score(self, call: Call) -> bytes:
        return protocol.prioritize_reply(self._extender.prioritize(call))


async def _read_body(scope: Scope, receive: Receive) -> Body:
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
