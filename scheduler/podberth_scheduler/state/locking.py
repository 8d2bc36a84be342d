"""The lock of a cluster view."""

import threading
import time


class ViewLock:
    """Background threads use it in a `with`. A webhook uses `acquire_first`, and goes before them.

    Python's own lock is not fair: a thread that takes it once for each pod of a list can keep it for seconds.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._wanted = False
        self.release = self._lock.release

    def acquire_first(self, seconds: float) -> bool:
        self._wanted = True
        try:
            return self._lock.acquire(timeout=seconds)
        finally:
            self._wanted = False

    def __enter__(self) -> None:
        while self._wanted:
            time.sleep(0.0002)
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()
