"""Puts the extender together and runs it."""

import asyncio
import contextlib
import ipaddress
import logging
import signal
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar, cast

import uvicorn
import uvloop
from starlette.types import ASGIApp

from podberth_model.errors import InputError
from podberth_model.network.folder import DEFAULT_MODEL, load_model
from podberth_model.placement.features import PLACEMENT
from podberth_model.placement.placer import Placer
from podberth_scheduler.extender.app import extender_app, status_app
from podberth_scheduler.extender.cache import Cache
from podberth_scheduler.extender.follower import Follower
from podberth_scheduler.extender.handler import Extender
from podberth_scheduler.extender.metrics import Telemetry
from podberth_scheduler.extender.reloading import Certificates, Models
from podberth_scheduler.extender.settings import Settings
from podberth_scheduler.extender.shortcut import Answer, Shortcut
from podberth_scheduler.extender.warming import warm_up
from podberth_scheduler.extender.webhooks import Webhooks
from podberth_scheduler.kube.api import ApiServer
from podberth_scheduler.kube.selectors import parse_selector

log = logging.getLogger(__name__)

# Longer than Go's 90 s, so that kube-scheduler closes an idle connection first and never loses a call to it.
_KEEP_ALIVE_SECONDS = 120
T = TypeVar("T")


def serve(settings: Settings) -> None:
    _check(settings)
    uvloop.run(_Server(settings).run())


def _check(settings: Settings) -> None:
    if settings.metrics_port == settings.port:
        raise InputError(f"--metrics-port: {settings.port} is already the webhooks' port")
    parse_selector(settings.namespace_selector)
    settings.tls.check()
    if settings.tls.ca and not settings.tls.cert:
        raise InputError("--tls-client-ca-file needs --tls-cert-file and --tls-key-file")


class _Server:
    """Both listeners share one event loop, so a health check hangs when the webhooks do."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._certificates = Certificates(settings.tls) if settings.tls.cert else None
        api = ApiServer(settings.kubeconfig)
        source = DEFAULT_MODEL if settings.model is None else settings.model
        load_model(source, PLACEMENT)  # Most bad folders are refused here, before the slow part.
        self._telemetry = telemetry = Telemetry()
        self._models = Models(source, telemetry)
        self._cache = Cache(telemetry=telemetry, decision_log_size=settings.decision_log_size)
        self._follower = Follower(api=api, cache=self._cache, telemetry=telemetry, settings=settings)
        self._listeners: dict[_Listener, asyncio.Task[None]] = {}
        self._stopping = threading.Event()

    async def run(self) -> None:
        loop, settings = asyncio.get_running_loop(), self._settings
        asked_to_stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, asked_to_stop.set)
        stop = asyncio.create_task(asked_to_stop.wait())
        try:
            if settings.metrics_port is not None:
                app = status_app(sync=self._follower, telemetry=self._telemetry)
                self._listen(app, settings.metrics_host or settings.host, settings.metrics_port)
            loading = _in_thread(self._warm_up)
            await _first(stop, loading)
            if not stop.done():
                self._open(loading.result())
                await _first(stop, *self._listeners.values())
        finally:
            self._stopping.set()
            self._follower.stop()
            for listener in self._listeners:
                listener.should_exit = True
            await asyncio.gather(*self._listeners.values())

    def _warm_up(self) -> Placer:
        warm_up()
        return self._models.load()

    def _open(self, placer: Placer) -> None:
        """Only a warm extender listens: a refused connection costs nothing, and a silent one the timeout."""
        settings, cache, sync, telemetry = self._settings, self._cache, self._follower, self._telemetry
        extender = Extender(cache=cache, sync=sync, placer=placer, telemetry=telemetry, settings=settings)
        webhooks = Webhooks(extender, telemetry)
        app = extender_app(webhooks=webhooks, decisions=cache.decisions, sync=sync, telemetry=telemetry)
        tls = self._certificates.context if self._certificates else None
        self._listen(app, settings.host, settings.port, tls, webhooks.answer)
        sys.setswitchinterval(0.0002)  # A call waits this long, not 5 ms, for a thread that reads a list.
        self._follower.start()
        threading.Thread(target=self._reload, args=(extender,), name="reload", daemon=True).start()
        log.info("listening on %s:%d, mode %s", settings.host, settings.port, settings.mode)
        if settings.tls.ca is None and not _is_loopback(settings.host):
            log.warning("anyone who reaches this port can call the webhooks; see --tls-client-ca-file")

    def _reload(self, extender: Extender) -> None:
        while not self._stopping.wait(self._settings.reload_interval):
            self._models.reload(lambda placer: setattr(extender, "placer", placer))
            if self._certificates:
                self._certificates.reload()

    def _listen(
        self,
        app: ASGIApp,
        host: str,
        port: int,
        tls: ssl.SSLContext | None = None,
        answer: Answer | None = None,
    ) -> None:
        try:
            opened = socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except (OSError, TypeError) as error:
            raise InputError(f"cannot listen on {host}:{port}: {error}") from error
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Accepted connections inherit it.
        listener = _Listener(app, tls, answer)
        self._listeners[listener] = asyncio.create_task(listener.serve([opened]))


class _Listener(uvicorn.Server):
    def __init__(self, app: ASGIApp, tls: ssl.SSLContext | None, answer: Answer | None) -> None:
        config = uvicorn.Config(
            app,
            http=cast(type[asyncio.Protocol], partial(Shortcut, answer)) if answer else "httptools",
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=5,
        )
        config.load()
        config.ssl = tls
        super().__init__(config)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """`_Server` takes the signals, and stops both listeners."""
        yield


def _in_thread(work: Callable[[], T]) -> "asyncio.Future[T]":
    """Unlike `asyncio.to_thread`, it does not keep the process from ending."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="loading", daemon=True).start()
    return asyncio.wrap_future(result)


async def _first(*futures: "asyncio.Future[Any]") -> None:
    await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
