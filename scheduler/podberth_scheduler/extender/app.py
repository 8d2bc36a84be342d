"""The HTTP routes."""

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from podberth_scheduler.extender import protocol
from podberth_scheduler.extender.cache import Cache
from podberth_scheduler.extender.decisions import DecisionLog
from podberth_scheduler.extender.explain.report import explanation
from podberth_scheduler.extender.handler import Sync
from podberth_scheduler.extender.metrics import VERBS, ExtenderMetrics
from podberth_scheduler.extender.protocol import BadRequest
from podberth_scheduler.extender.settings import Mode, Settings
from podberth_scheduler.extender.webhooks import Webhooks
from podberth_scheduler.kube.planned import MOVES_PATH, ExtenderStatus
from podberth_scheduler.runtime.http import read_body, status_app


def extender_app(
    *, webhooks: Webhooks, decisions: DecisionLog, sync: Sync, metrics: ExtenderMetrics
) -> FastAPI:
    app = status_app(metrics, ready=lambda: sync.synced)

    @app.get("/decisions/{namespace}/{name}")
    async def decision(namespace: str, name: str) -> Response:
        webhooks.settle()
        if (found := decisions.find(namespace, name)) is None:
            held = f"the log holds {len(decisions):,} of at most {decisions.size:,} pods"
            held += f", since this extender started at {decisions.began:%Y-%m-%d %H:%M:%S} UTC"
            return JSONResponse({"Error": f"no decision for {namespace}/{name}; {held}"}, 404)
        return Response(msgspec.json.encode(explanation(found)), media_type="application/json")

    async def webhook(request: Request) -> Response:
        verb = request.scope["path"][1:]
        try:
            status, reply = webhooks.answer(verb, await _read_body(request))
        except BadRequest as error:
            status, reply = webhooks.refuse(verb, error)
        except ClientDisconnect:
            return Response(status_code=400)
        return Response(reply, status, media_type="application/json")

    for verb in VERBS:
        app.add_route(f"/{verb}", webhook, methods=["POST"])
    return app


def add_moves_route(app: FastAPI, *, cache: Cache, sync: Sync, settings: Settings) -> None:
    """The repacker asks here before it evicts."""

    @app.get(MOVES_PATH)
    def moves() -> Response:
        with cache.lock:
            evicted = cache.steering.evicted()
        active = settings.mode is Mode.ACTIVE and sync.synced
        status = ExtenderStatus(active, settings.namespace_selector, cache.schedulers, evicted)
        return Response(msgspec.json.encode(status), media_type="application/json")


async def _read_body(request: Request) -> bytearray:
    if (body := await read_body(request, protocol.MAX_BODY_BYTES)) is None:
        raise BadRequest(f"the body is over the limit of {protocol.MAX_BODY_BYTES >> 20} MiB", status=413)
    return body
