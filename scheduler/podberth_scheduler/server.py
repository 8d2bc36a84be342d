"""Puts the extender together and runs it."""

import gc
import logging
import socket
import sys

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from podberth_model.errors import InputError
from podberth_model.folder import DEFAULT_MODEL, load_model
from podberth_model.placer import Placer
from podberth_scheduler.app import extender_app, status_app
from podberth_scheduler.extender import Extender
from podberth_scheduler.kube.api import ApiServer
from podberth_scheduler.settings import Settings
from podberth_scheduler.telemetry import Telemetry
from podberth_scheduler.view.cache import Cache
from podberth_scheduler.view.follower import Follower

log = logging.getLogger(__name__)

# Longer than Go's 90 s, so that kube-scheduler closes an idle connection first and never loses a call to it.
_KEEP_ALIVE_SECONDS = 120


def serve(settings: Settings) -> None:
    if settings.metrics_port == settings.port:
        raise InputError(f"--metrics-port: {settings.port} is already the webhooks' port")
    api = ApiServer(settings.kubeconfig)
    model = load_model(DEFAULT_MODEL if settings.model is None else settings.model)
    placer = Placer(model)
    # Listen only afterwards: a refused connection costs kube-scheduler nothing, a silent one its timeout.
    placer.warm_up()
    listeners = [_listen(settings.host, settings.port)]
    if settings.metrics_port is not None:
        listeners.append(_listen(settings.metrics_host or settings.host, settings.metrics_port))

    telemetry = Telemetry()
    cache = Cache(telemetry=telemetry)
    follower = Follower(api=api, cache=cache, telemetry=telemetry, settings=settings)
    extender = Extender(cache=cache, sync=follower, placer=placer, telemetry=telemetry, settings=settings)
    app = _by_port(
        settings.port,
        there=extender_app(extender=extender, sync=follower, telemetry=telemetry),
        elsewhere=status_app(sync=follower, telemetry=telemetry),
    )
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=5,
    )
    gc.freeze()  # Spares each full collection a walk through torch's and numba's objects.
    sys.setswitchinterval(0.001)  # A request waits this long, not 5 ms, for a thread that is reading a list.
    follower.start()
    log.info("listening on %s:%d, mode %s, model %s", settings.host, settings.port, settings.mode, model.name)
    try:
        uvicorn.Server(config).run(listeners)
    finally:
        follower.stop()


def _by_port(port: int, *, there: ASGIApp, elsewhere: ASGIApp) -> ASGIApp:
    """Both listeners share one event loop, so a health check hangs when the webhooks do."""

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await (there if scope["server"][1] == port else elsewhere)(scope, receive, send)

    return app


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError) as error:
        raise InputError(f"cannot listen on {host}:{port}: {error}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Accepted connections inherit it.
    return listener
