"""The HTTP server under the lab's stand-ins for a part of the Kubernetes API."""

import ssl
import sys
import threading
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from podberth_sim.lab.controlplane.processes import LOOPBACK

# From a path with its query to a status and a JSON body. A body is whole, and perhaps gzipped, or streamed.
Answer = Callable[[str], tuple[int, bytes | Iterable[bytes]]]


class StandInServer(ThreadingHTTPServer):
    request_queue_size = 64  # The API server's aggregator opens several connections at once.

    def __init__(self, answer: Answer, tls: ssl.SSLContext | None = None) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.answer = answer
        if tls:  # Shake hands in each connection's own thread, so that a slow one holds up no other.
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # A client that is killed drops its connections.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: StandInServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        status, body = self.server.answer(self.path)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if isinstance(body, bytes):
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Content-Encoding", "gzip" if body.startswith(b"\x1f\x8b") else "identity")
        else:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.writelines([body] if isinstance(body, bytes) else body)

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps requests off the terminal."""
