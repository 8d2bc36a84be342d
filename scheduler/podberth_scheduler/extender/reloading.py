"""Swaps in a changed model or changed certificates while the server runs."""

import logging
import ssl
from collections.abc import Callable, Iterable
from pathlib import Path

from podberth_model.errors import InputError
from podberth_model.network import folder
from podberth_model.placement.features import PLACEMENT
from podberth_model.placement.placer import Placer
from podberth_scheduler.extender.metrics import ExtenderMetrics
from podberth_scheduler.extender.settings import TlsFiles

log = logging.getLogger(__name__)


class _Files:
    """Tells when files have changed. It follows links, which is how Kubernetes updates a mounted volume."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = list(paths)
        self._seen = self._look()

    def changed(self) -> bool:
        before, self._seen = self._seen, self._look()
        return self._seen != before

    def _look(self) -> list[tuple[int, ...]]:
        return [_identity(path) for path in self._paths]


def _identity(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Models:
    def __init__(self, source: str, metrics: ExtenderMetrics) -> None:
        self._source = source
        self._metrics = metrics
        home = folder.locate(source)
        self._files = _Files(home / name for name in (folder.MANIFEST, folder.MODULE, folder.WEIGHTS))

    def load(self) -> Placer:
        """The folder's model, checked and warm. Raises ModelError."""
        model = folder.load_model(self._source, PLACEMENT)
        placer = Placer(model)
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


class Certificates:
    """`context` is for the listener. Each handshake switches from it to the newest good files."""

    def __init__(self, files: TlsFiles) -> None:
        self._tls = files
        self._files = _Files(path for path in (files.cert, files.key, files.ca) if path)
        self.context = self._newest = self._load()
        self.context.sni_callback = self._switch

    def reload(self) -> None:
        if not self._files.changed():
            return
        try:
            self._newest = self._load()
        except InputError as error:
            log.error("the changed TLS files are refused, and the old ones serve: %s", error)
        else:
            log.info("serving the changed TLS files")

    def _switch(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = self._newest

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # A resumed session would skip the check against a CA that has changed since.
        context.options |= ssl.OP_NO_TICKET
        context.num_tickets = 0
        if self._tls.ca is not None:
            context.verify_mode = ssl.CERT_REQUIRED
        self._tls.load_into(context)
        return context
