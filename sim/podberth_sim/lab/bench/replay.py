"""Plays an API server to one extender, for clusters that a local etcd would take too long to fill.

Lists are rendered ahead, so that serving one takes little of the CPU that is being measured.
"""

import gzip
import itertools
import queue
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from urllib.parse import parse_qs, urlsplit

from podberth_sim.lab.controlplane.metrics import ROOT
from podberth_sim.lab.controlplane.processes import LOOPBACK
from podberth_sim.lab.controlplane.standin import StandInServer

NODES, PODS = "/api/v1/nodes", "/api/v1/pods"
NODE_USAGE, POD_USAGE = f"{ROOT}/nodes", f"{ROOT}/pods"
_PAGE = 500
_QUIET_SECONDS = 5.0
_BOOKMARK = b'{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"1"}}}\n'
_GONE = b'{"type":"ERROR","object":{"code":410,"message":"too old resource version"}}\n'


class Replay(StandInServer):
    def __init__(self) -> None:
        self.pages: dict[str, list[bytes]] = {}
        self.events: defaultdict[str, queue.SimpleQueue[bytes]] = defaultdict(queue.SimpleQueue)
        self.lists: Counter[str] = Counter()  # Lists begun and watches opened, by path.
        self.watches: Counter[str] = Counter()
        self.usage_open = threading.Event()  # While it is clear, a poll of usage waits.
        self.usage_open.set()
        self.usage_waiting = False
        super().__init__(self._answer)
        self.url = f"http://{LOOPBACK}:{self.server_port}"

    def set_list(self, path: str, items: Iterable[bytes]) -> None:
        # metrics-server ignores `limit`, and sends every pod in one body.
        size, remaining = None if path.startswith(ROOT) else _PAGE, iter(items)
        pages: list[bytes] = []
        while True:
            batch = list(itertools.islice(remaining, size))
            more = str(len(pages) + 1) if len(batch) == size else ""
            pages.append(_page(batch, more))
            if not more:
                break
        self.pages[path] = pages

    def send(self, path: str, kind: str, items: Iterable[bytes]) -> None:
        self.events[path].put(b"".join(b'{"type":"%s","object":%s}\n' % (kind.encode(), i) for i in items))

    def expire_watch(self, path: str) -> None:
        self.events[path].put(_GONE)

    def close(self) -> None:
        self.usage_open.set()
        super().close()

    def _answer(self, target: str) -> tuple[int, bytes | Iterator[bytes]]:
        path, query = urlsplit(target).path, parse_qs(urlsplit(target).query)
        if query.get("fieldSelector") == [
            "status.phase=Failed"
        ]:  # Its watch must not take the others' events.
            path += "/failed"
        if "watch" in query:
            self.watches[path] += 1
            return 200, self._events(path)
        if path == NODE_USAGE:
            self.usage_waiting = not self.usage_open.is_set()
            self.usage_open.wait()
        number = int(query.get("continue", ["0"])[0])
        if number == 0:
            self.lists[path] += 1
        return 200, self.pages.get(path, [_page([], "")])[number]

    def _events(self, path: str) -> Iterator[bytes]:
        events = b""
        while events is not _GONE:
            try:
                events = self.events[path].get(timeout=_QUIET_SECONDS)
            except queue.Empty:
                events = _BOOKMARK
            yield events


def _page(items: list[bytes], more: str) -> bytes:
    metadata = b'{"resourceVersion":"1","continue":"%s"}' % more.encode()
    return gzip.compress(b'{"metadata":%s,"items":[%s]}' % (metadata, b",".join(items)), 1)
