"""Puts the extender together and runs it."""

import ipaddress
import logging
import sys
from functools import partial

from podberth_model.cluster.price_file import read_prices
from podberth_model.extras import require_extra
from podberth_model.network.folder import DEFAULT_MODEL, load_model
from podberth_model.placement.features import PLACEMENT
from podberth_scheduler.extender.app import add_moves_route, extender_app
from podberth_scheduler.extender.cache import Cache
from podberth_scheduler.extender.decisions import DecisionLog
from podberth_scheduler.extender.handler import Extender
from podberth_scheduler.extender.ledger import Ledger
from podberth_scheduler.extender.metrics import ExtenderMetrics
from podberth_scheduler.extender.reloading import Models
from podberth_scheduler.extender.settings import Settings
from podberth_scheduler.extender.shortcut import Shortcut
from podberth_scheduler.extender.sync import CacheSync
from podberth_scheduler.extender.warming import warm_up
from podberth_scheduler.extender.webhooks import Webhooks
from podberth_scheduler.kube.api import ApiServer
from podberth_scheduler.runtime.http import Listeners, status_app
from podberth_scheduler.runtime.runtime import Runtime
from podberth_scheduler.runtime.tls import Certificates

log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    require_extra("serve", "torch")
    certificates = Certificates(settings.tls) if settings.tls.cert else None
    prices = read_prices(settings.prices, spot_as_on_demand=settings.spot_as_on_demand, may_be_empty=True)
    api = ApiServer(settings.kubeconfig)
    source = DEFAULT_MODEL if settings.model is None else settings.model
    load_model(source, PLACEMENT)  # Most bad folders are refused here, before the slow part.
    runtime = Runtime(metrics := ExtenderMetrics())
    models = Models(source, metrics)
    cache = Cache(metrics, Ledger(), DecisionLog(settings.decision_log_size), prices, settings.min_on_demand)
    sync = CacheSync(runtime, api, cache, settings)

    def start(listeners: Listeners) -> None:
        """Only a warm extender listens: a refused connection costs nothing, and a silent one the timeout."""
        warm_up()
        extender = Extender(cache=cache, sync=sync, placer=models.load(), metrics=metrics, settings=settings)
        webhooks = Webhooks(extender, metrics)
        app = extender_app(webhooks=webhooks, decisions=cache.decisions, sync=sync, metrics=metrics)
        add_moves_route(app, cache=cache, sync=sync, settings=settings)
        tls = certificates.context if certificates else None
        listeners.open(
            app, settings.host, settings.port, tls=tls, protocol=partial(Shortcut, webhooks.answer)
        )
        log.info("listening on %s:%d, mode %s", settings.host, settings.port, settings.mode)
        if settings.tls.ca is None and not _is_loopback(settings.host):
            log.warning("anyone who reaches this port can call the webhooks; see --tls-client-ca-file")
        sys.setswitchinterval(0.0002)  # A call waits this long, not 5 ms, for a thread that reads a list.
        swap = partial(setattr, extender, "placer")
        runtime.repeat("model", partial(models.reload, swap), every=settings.reload_interval)
        if certificates:
            runtime.repeat("certificates", certificates.reload, every=settings.reload_interval)
        sync.start()

    with runtime.running() as listeners:
        if settings.metrics_port is not None:
            app = status_app(metrics, ready=lambda: sync.synced)
            add_moves_route(app, cache=cache, sync=sync, settings=settings)
            listeners.open(app, settings.metrics_host or settings.host, settings.metrics_port)
        runtime.spawn("start-up", partial(start, listeners))  # So that a signal need not wait for it.
        runtime.stop.wait()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
