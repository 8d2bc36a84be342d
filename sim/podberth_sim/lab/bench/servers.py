"""The processes under test, and a client that adds next to nothing to a call's time."""

import re
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from podberth_model.commands import PODBERTH
from podberth_sim.lab.bench.replay import Replay
from podberth_sim.lab.controlplane import ControlPlaneError, Extender, Process
from podberth_sim.lab.controlplane.credentials import write_kubeconfig
from podberth_sim.lab.controlplane.extender import start_server
from podberth_sim.lab.controlplane.processes import LOOPBACK, ProcessGroup, clean_environment
from podberth_sim.lab.controlplane.waiting import DEADLINE_SECONDS

_LENGTH = re.compile(rb"content-length: (\d+)")


class Caller:
    """One kept-alive connection, as kube-scheduler has."""

    def __init__(self, url: str) -> None:
        self._socket = socket.create_connection((LOOPBACK, urlsplit(url).port or 80), DEADLINE_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def call(self, verb: str, body: bytes) -> tuple[float, bytes]:
        """The seconds from the first byte sent to the last one received, and the reply."""
        head = f"POST /{verb} HTTP/1.1\r\nHost: {LOOPBACK}\r\nContent-Type: application/json\r\n"
        request = b"%sContent-Length: %d\r\n\r\n%s" % (head.encode(), len(body), body)
        started = time.perf_counter()
        self._socket.sendall(request)
        received = b""
        while chunk := self._socket.recv(1 << 16):
            ended, received = time.perf_counter(), received + chunk
            headers, blank, reply = received.partition(b"\r\n\r\n")
            if blank and (length := _LENGTH.search(headers)) and len(reply) >= int(length[1]):
                if headers.startswith(b"HTTP/1.1 200"):
                    return ended - started, reply
                break
        raise ControlPlaneError(f"/{verb} answered {received[:200]!r}")

    def close(self) -> None:
        self._socket.close()


@contextmanager
def replayed_extender(replay: Replay, *flags: str) -> Iterator[Extender]:
    """`podberth serve`, ready, following the replay."""
    with closing(ProcessGroup()) as group:
        kubeconfig = write_kubeconfig(group.folder / "kubeconfig", {"server": replay.url}, user={})
        yield start_server(
            group, [*PODBERTH, "serve", f"--kubeconfig={kubeconfig}", *flags], env=clean_environment()
        )


@contextmanager
def do_nothing_server() -> Iterator[Extender]:
    with closing(ProcessGroup()) as group:
        yield start_server(
            group, [sys.executable, "-m", "podberth_sim.lab.bench.nothing"], env=clean_environment()
        )


def megabytes(process: Process, *, peak: bool = False) -> float:
    """Resident memory, in millions of bytes."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    return int(status["VmHWM" if peak else "VmRSS"].split()[0]) * 1024 / 1e6


def peak_mebibytes(process: Process) -> float:
    return megabytes(process, peak=True) * 1e6 / 2**20
