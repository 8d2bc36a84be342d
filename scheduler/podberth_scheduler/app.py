"""The HTTP routes."""

import time
from collections.abc import Callable

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect

from podberth_scheduler import protocol
from podberth_scheduler.extender import Extender, Sync
from podberth_scheduler.protocol import BadRequest, Call
from podberth_scheduler.telemetry import Telemetry


def status_app(*, sync: Sync, telemetry: Telemetry) -> FastAPI:
    """The three routes that are safe to expose."""
    app = FastAPI(openapi_url=None)
    _add_status(app, sync, telemetry)
    return app


def extender_app(*, extender: Extender, sync: Sync, telemetry: Telemetry) -> FastAPI:
    def filter_nodes(call: Call) -> bytes:
        return protocol.filter_reply(call, extender.filter(call.pod, call.names))

    def prioritize(call: Call) -> bytes:
        return protocol.prioritize_reply(extender.prioritize(call.pod, call.names))

    app = FastAPI(openapi_url=None)
    _add_webhook(app, "filter", filter_nodes, telemetry)
    _add_webhook(app, "prioritize", prioritize, telemetry)
    _add_status(app, sync, telemetry)
    return app


def _add_webhook(app: FastAPI, verb: str, answer: Callable[[Call], bytes], telemetry: Telemetry) -> None:
    latency = telemetry.latency.labels(verb)

    # It runs on the event loop: kube-scheduler sends one call at a time, so a thread would only add delay.
    async def webhook(request: Request) -> Response:
        try:
            body = await _read_body(request)
            started = time.perf_counter()
            reply = answer(protocol.read_call(body))
        except BadRequest as error:
            telemetry.bad_requests.labels(verb).inc()
            return JSONResponse({"Error": str(error)}, error.status)
        except ClientDisconnect:
            return Response(status_code=400)
        latency.observe(time.perf_counter() - started)
        return Response(reply, media_type="application/json")

    app.add_route(f"/{verb}", webhook, methods=["POST"])  # A plain route skips dependency injection.


async def _read_body(request: Request) -> bytearray:
    declared = request.headers.get("content-length", "")
    _check_size(int(declared) if declared.isdecimal() else 0)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        _check_size(len(body))
    return body


def _check_size(size: int) -> None:
    if size > protocol.MAX_BODY_BYTES:
        raise BadRequest(f"the body is over the limit of {protocol.MAX_BODY_BYTES >> 20} MiB", status=413)


def _add_status(app: FastAPI, sync: Sync, telemetry: Telemetry) -> None:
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
