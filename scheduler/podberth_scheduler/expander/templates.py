"""Leaves the groups' templates in a ConfigMap, so that the repacker can start a group that has no node."""

import logging
import time

from podberth_scheduler.kube.api import ApiError
from podberth_scheduler.runtime.writes import Writer
from podberth_scheduler.state.kinds import KINDS_NAME, Kind, as_data, kinds_path

log = logging.getLogger(__name__)

RETRY_SECONDS = 60.0


class Publisher:
    def __init__(self, writer: Writer, namespace: str) -> None:
        self._writer, self._path = writer, kinds_path(namespace)
        self._saved: dict[str, Kind] = {}
        self._next_try = 0.0

    def publish(self, kinds: dict[str, Kind]) -> None:
        if kinds == self._saved or time.monotonic() < self._next_try:
            return
        try:
            self._writer.merge(self._path, as_data("expander", kinds.values()))
        except ApiError as error:
            log.warning("cannot save the templates in the ConfigMap %s: %s", KINDS_NAME, error.cause)
            self._next_try = time.monotonic() + RETRY_SECONDS
        else:
            self._saved = kinds
