"""A controller's /healthz, /readyz and /metrics. The standard library's server keeps start-up quick."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from podberth_model.errors import InputError


@contextmanager
def listening(
    host: str, port: int, *, registry: CollectorRegistry, alive: Callable[[], bool], ready: Callable[[], bool]
) -> Iterator[None]:
    probes = {
        "/healthz": (alive, b"the loop is stuck\n"),
        "/readyz": (ready, b"the cache is not synced with the API server\n"),
    }

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path, kind = self.path.partition("?")[0], "text/plain"
            if path == "/metrics":
                status, body, kind = 200, generate_latest(registry), CONTENT_TYPE_LATEST
            elif path in probes:
                check, complaint = probes[path]
                status, body = (200, b"ok\n") if check() else (503, complaint)
            else:
                status, body = 404, b"not found\n"
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Probes would fill the log."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except (OSError, TypeError) as error:
        raise InputError(f"cannot listen on {host}:{port}: {error}") from error
    with server:
        threading.Thread(target=server.serve_forever, name="listener", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
