"""A process's listeners, and the health and metrics routes that every process has."""

import asyncio
import socket
import ssl
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import uvicorn
import uvloop
from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from podberth_model.errors import InputError
from podberth_scheduler.runtime.metrics import Metrics

# Longer than Go's 90 s, so that kube-scheduler closes an idle connection first and never loses a call to it.
_KEEP_ALIVE_SECONDS = 120


def status_app(
    metrics: Metrics,
    *,
    ready: Callable[[], bool],
    alive: Callable[[], bool] = lambda: True,
    waits_for: str = "the cache is not synced with the API server",
) -> FastAPI:
    """The three routes that are safe to expose."""
    app = FastAPI(openapi_url=None)

    @app.get("/healthz")
    async def healthz() -> Response:
        return _probe(alive(), "the loop is stuck")

    @app.get("/readyz")
    async def readyz() -> Response:
        return _probe(ready(), waits_for)

    @app.get("/metrics")
    def scrape() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


async def read_body(request: Request, limit: int) -> bytearray | None:
    """Return None as soon as the body is known to have more bytes than the limit."""
    declared, body = request.headers.get("content-length", ""), bytearray()
    if declared.isdecimal() and int(declared) > limit:
        return None
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            return None
    return body


def _probe(healthy: bool, complaint: str) -> Response:
    return PlainTextResponse("ok\n") if healthy else PlainTextResponse(f"{complaint}\n", 503)


class Listeners:
    """They share one event loop, in a thread of its own, so a health check hangs when a webhook does."""

    def __init__(self) -> None:
        self._loop = uvloop.new_event_loop()
        self._servers: dict[uvicorn.Server, Future[None]] = {}
        threading.Thread(target=self._loop.run_forever, name="http", daemon=True).start()

    def open(
        self,
        app: FastAPI,
        host: str,
        port: int,
        *,
        tls: ssl.SSLContext | None = None,
        protocol: Any = "httptools",
    ) -> None:
        try:
            opened = socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except (OSError, TypeError) as error:
            raise InputError(f"cannot listen on {host}:{port}: {error}") from error
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Accepted connections inherit it.
        config = uvicorn.Config(
            app,
            http=protocol,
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
        server = uvicorn.Server(config)
        self._servers[server] = asyncio.run_coroutine_threadsafe(server.serve([opened]), self._loop)

    def close(self) -> None:
        """Calls that are under way are still answered."""
        servers = dict(self._servers)
        for server in servers:
            server.should_exit = True
        for serving in servers.values():
            serving.result()
        self._loop.call_soon_threadsafe(self._loop.stop)
