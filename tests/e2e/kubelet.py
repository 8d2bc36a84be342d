"""A stand-in for the one kubelet call that `podberth explain` needs: a WebSocket port-forward."""

import base64
import contextlib
import hashlib
import select
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from websocket import ABNF
from websocket._abnf import frame_buffer

_ACCEPT = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455.


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        url = urlsplit(self.path)
        self.server.paths.append(url.path)
        port = int(parse_qs(url.query)["port"][0])
        digest = hashlib.sha1(self.headers["Sec-WebSocket-Key"].encode() + _ACCEPT).digest()
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
        self.send_header("Sec-WebSocket-Protocol", "v4.channel.k8s.io")
        self.end_headers()
        self.close_connection = True
        for channel in (0, 1):  # Data, then errors. Each opens with its port.
            self._send(channel, port.to_bytes(2, "little"))
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as pod:
            self._relay(pod)

    def _relay(self, pod):
        frames = frame_buffer(self._receive, True)
        while True:
            ready = select.select([pod, self.connection], [], [])[0]
            if pod in ready:
                if not (data := pod.recv(4096)):
                    return
                self._send(0, data)
            elif (frame := frames.recv_frame()).opcode == ABNF.OPCODE_BINARY:
                pod.sendall(frame.data[1:])
            else:
                return

    def _receive(self, size):
        if not (data := self.connection.recv(size)):
            raise ConnectionError
        return data

    def _send(self, channel, data):
        self.connection.sendall(ABNF(1, 0, 0, 0, ABNF.OPCODE_BINARY, 0, bytes([channel]) + data).format())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def forwarding_kubelet(folder):
    """Yields the server, whose `paths` are those asked of it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Forwarder) as server:
        server.socket, server.paths = context.wrap_socket(server.socket, server_side=True), []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()
