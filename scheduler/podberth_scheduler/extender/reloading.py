"""Swaps in a changed model while the server runs."""

import logging
from collections.abc import Callable

from podberth_model.errors import InputError
from podberth_model.network import folder
from podberth_model.placement.features import PLACEMENT
from podberth_model.placement.placer import Placer
from podberth_scheduler.extender.metrics import ExtenderMetrics
from podberth_scheduler.runtime.files import Files

log = logging.getLogger(__name__)


class Models:
    def __init__(self, source: str, metrics: ExtenderMetrics) -> None:
        self._source = source
        self._metrics = metrics
        home = folder.locate(source)
        self._files = Files(home / name for name in (folder.MANIFEST, folder.MODULE, folder.WEIGHTS))

    def load(self) -> Placer:
        """The folder's model, checked and warm. Raises ModelError."""
        model = folder.load_model(self._source, PLACEMENT)
        placer = Placer(model, scripted=True)
        placer.warm_up()
        self._metrics.model.info(
            {"name": model.name, "digest": model.digest, "objective": model.manifest.objective[:64]}
        )
        log.info("serving model %s, digest %s", model.name, model.digest)
        return placer

    def reload(self, swap: Callable[[Placer], None]) -> None:
        if not self._files.changed():
            return
        try:
            swap(self.load())
        except Exception as error:  # Whatever is wrong with the folder, the old model is still good.
            expected = isinstance(error, InputError)
            log.error(
                "the changed model is refused, and the old one serves: %s", error, exc_info=not expected
            )
            result = "refused"
        else:
            result = "loaded"
        self._metrics.model_refused.set(result == "refused")
        self._metrics.model_reloads.labels(result).inc()
