"""The API server's way to kubelets, pods and Services. It dials nothing but 127.0.0.1."""

import socket
import socketserver
import threading
from contextlib import suppress

from podberth_sim.lab.controlplane.processes import LOOPBACK


def _pump(read, target):
    with suppress(OSError, ValueError):  # The other direction may have closed the file.
        while data := read(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


class _Connect(socketserver.StreamRequestHandler):
    def handle(self):
        head = b"".join(iter(lambda: self.rfile.readline().strip(b"\r\n") + b"\r\n", b"\r\n"))
        host, _, port = head.split()[1].decode().rpartition(":")
        here = host == "localhost"  # The metrics stand-in.
        with socket.create_connection((LOOPBACK, int(port) if here else self.server.guest_port)) as onward:
            if here:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                onward.sendall(head + b"\r\n")
            threading.Thread(target=_pump, args=(self.rfile.read1, onward), daemon=True).start()
            _pump(onward.recv, self.connection)


class Egress(socketserver.ThreadingUnixStreamServer):
    """An HTTP CONNECT proxy, in front of the one at a guest's forwarded port."""

    daemon_threads = True

    def __init__(self, path, guest_port):
        super().__init__(str(path), _Connect)
        self.guest_port = guest_port
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def configuration(self):
        transport = {"uds": {"udsName": self.server_address}}
        return {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [
                {"name": "cluster", "connection": {"proxyProtocol": "HTTPConnect", "transport": transport}}
            ],
        }

    def server_close(self):
        self.shutdown()
        super().server_close()
