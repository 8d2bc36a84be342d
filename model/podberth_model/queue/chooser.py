"""Scores choices with a model's network, as the live controller does."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from podberth_model.compiled import Singles
from podberth_model.network.folder import load_model
from podberth_model.queue.features import SCHEMA
from podberth_model.queue.models import QUEUE_MODEL, may_wait

_log = logging.getLogger(__name__)


class Chooser:
    """When the network fails, the first choice is taken: it starts the smallest job that fits."""

    def __init__(self, network: Callable[[Singles], Singles], *, may_wait: bool) -> None:
        self.network, self.may_wait = network, may_wait
        self.failures = 0

    def best(self, features: Singles) -> int:
        try:
            scores = np.asarray(self.network(features)).reshape(len(features))
            if not np.isfinite(scores).all():
                raise ValueError("a score is not finite")
        except Exception:
            if not self.failures:
                _log.exception("The queue's network failed; the smallest job goes first while it does")
            self.failures += 1
            return 0
        return int(scores.argmax())


def open_chooser(model: Path | None) -> Chooser:
    found = load_model(model or QUEUE_MODEL, SCHEMA)
    return Chooser(found.network(SCHEMA.names), may_wait=may_wait(found.manifest.shortlist_version))
