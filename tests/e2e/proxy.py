"""Stands between the extender and the real API server, and misbehaves on cue."""

import contextlib
import http.client
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Proxy(ThreadingHTTPServer):
    """`fault(path)` returns None to pass a request on, "silent" to hang, or a status, headers and a body.

    A watch that is open when its path gets a fault goes silent for good, or else is cut.
    """

    request_queue_size = 64

    def __init__(self, plane):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = urlsplit(plane.api.url).port
        self.trust = ssl.create_default_context(cafile=plane.folder / "tls.crt")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(plane.folder / "tls.crt", plane.folder / "tls.key")
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.faulted = []  # The time and path of each request that met a fault.
        self.heal()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def heal(self):
        self.fault = lambda path: None


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError, http.client.HTTPException):
            super().handle()

    def do_GET(self):
        path = urlsplit(self.path).path
        if (fault := self.server.fault(path)) is None:
            fault = self._pass_on(path)
        else:
            # The failed pods have an informer of their own.
            self.server.faulted.append((time.monotonic(), path + "/failed" * ("phase%3DFailed" in self.path)))
            if fault != "silent":
                self._begin(*fault[:2])
                self.wfile.write(fault[2])
        if fault == "silent":
            self.rfile.read()  # Until the client gives up.

    def _pass_on(self, path):
        upstream = http.client.HTTPSConnection("127.0.0.1", self.server.upstream, context=self.server.trust)
        with contextlib.closing(upstream):
            upstream.request("GET", self.path, headers={"Authorization": self.headers["Authorization"]})
            reply = upstream.getresponse()
            self._begin(reply.status, {})
            while True:
                chunk = reply.read1(1 << 16)
                if (fault := self.server.fault(path)) or not chunk:
                    return fault
                self.wfile.write(chunk)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
