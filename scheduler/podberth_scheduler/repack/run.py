"""Puts the repacker together, for the controller and for the commands that look once."""

import logging
from dataclasses import replace

from podberth_model.cluster.moment import Moment
from podberth_model.cluster.offers import Starting, startable
from podberth_model.cluster.price_file import read_prices
from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.rules import ADOPTED, DEFAULT_SCHEDULER
from podberth_model.network.folder import DEFAULT_MODEL, Model, load_model
from podberth_model.placement.features import PLACEMENT
from podberth_model.placement.placer import Placer
from podberth_model.plan.plan import Plan
from podberth_model.plan.planning import Planning
from podberth_model.plan.warming import warm_up
from podberth_scheduler.kube.api import ApiError, ApiServer
from podberth_scheduler.kube.informer import fill_once
from podberth_scheduler.repack.catalogue import Catalogue
from podberth_scheduler.repack.controller import STEP_SECONDS, Controller
from podberth_scheduler.repack.marks import remove_marks
from podberth_scheduler.repack.settings import PlanSettings, Settings
from podberth_scheduler.repack.view import RepackView
from podberth_scheduler.runtime.controller import ControllerRuntime
from podberth_scheduler.runtime.metrics import Metrics
from podberth_scheduler.runtime.runtime import Runtime
from podberth_scheduler.runtime.settings import USAGE_INTERVAL, USAGE_MAX_AGE
from podberth_scheduler.runtime.writes import Writer
from podberth_scheduler.state.describer import Reading
from podberth_scheduler.state.usage import UsagePoller

log = logging.getLogger(__name__)


def _open(settings: PlanSettings) -> tuple[RepackView, PriceList, Model]:
    prices = read_prices(settings.prices, spot_as_on_demand=settings.spot_as_on_demand, may_be_empty=True)
    return RepackView(), prices, load_model(settings.model or DEFAULT_MODEL, PLACEMENT)


def run_repacker(settings: Settings) -> None:
    view, prices, model = _open(settings)
    # A Lease is a write too.
    runtime = ControllerRuntime(
        "repack", replace(settings, leader_elect=settings.leader_elect and settings.apply)
    )
    for resource, store in view.stores.items():
        runtime.informers.add(resource, store, first=True)  # No plan is made from half of the facts.
    usage = UsagePoller(runtime.api, view, runtime.counters, max_age=USAGE_MAX_AGE)
    controller = Controller(runtime, view, usage, placer := Placer(model), prices, settings)

    def poll_usage() -> None:
        if runtime.wait_until(lambda: runtime.ready):
            runtime.repeat("usage", usage.poll, every=min(USAGE_INTERVAL, settings.interval))

    def ending() -> None:
        try:
            changed = list(remove_marks(runtime.api, controller.buyer.placeholders.is_own))
            log.info("removed the marks of %d nodes and pods", len(changed))
        except ApiError as error:
            log.warning("marks or released pods may be left, so run `podberth repack undo`: %s", error)

    runtime.spawn("usage start-up", poll_usage)
    runtime.run(
        controller.step,
        interval=STEP_SECONDS,
        warm_up=lambda: warm_up(placer),
        elected=controller.elected,
        deposed=controller.deposed,
        ending=ending if settings.apply else lambda: None,
    )


def plan_once(settings: PlanSettings) -> Plan:
    (view, prices, model), api = _open(settings), ApiServer(settings.kubeconfig)
    reading = Reading(fixed_nodes=settings.fixed)
    fill_once(api, view.stores, "the cluster")
    usage = UsagePoller(api, view, Runtime(Metrics("podberth_repack")).counters, max_age=USAGE_MAX_AGE)
    usage.poll()
    # To name the default scheduler is to ask what its pods' adoption would bring.
    scope = settings.scope(
        ADOPTED if settings.scheduler_name == DEFAULT_SCHEDULER else [settings.scheduler_name]
    )
    catalogue = Catalogue(Writer(api), settings.lease_namespace, view, prices)
    facts = view.facts(reading, usage_lost=usage.lost, kinds=catalogue.kinds())
    offers = startable(facts, prices, Starting(settings.start_nodes, catalogue.barred(facts)))
    return Planning(Moment(facts, prices, offers=offers), scope).plan(Placer(model))
