"""Puts the repacker together, for the controller and for the commands that look once."""

import logging
import math
from dataclasses import replace
from typing import Any

from podberth_model.cluster.price_list import PriceList
from podberth_model.network.folder import DEFAULT_MODEL, Model, load_model
from podberth_model.placement.features import PLACEMENT
from podberth_model.placement.placer import Placer
from podberth_scheduler.kube.api import ApiError, ApiServer
from podberth_scheduler.kube.informer import fill_once
from podberth_scheduler.repack.blockers import Scope
from podberth_scheduler.repack.controller import STEP_SECONDS, Controller
from podberth_scheduler.repack.heat import Heat
from podberth_scheduler.repack.marks import remove_marks
from podberth_scheduler.repack.planning import Planning
from podberth_scheduler.repack.report import report_of
from podberth_scheduler.repack.settings import PlanSettings, Settings
from podberth_scheduler.repack.view import RepackView
from podberth_scheduler.repack.warming import warm_up
from podberth_scheduler.runtime.controller import ControllerRuntime
from podberth_scheduler.runtime.metrics import Metrics
from podberth_scheduler.runtime.runtime import Runtime
from podberth_scheduler.runtime.settings import USAGE_INTERVAL, USAGE_MAX_AGE
from podberth_scheduler.state.usage import UsagePoller

log = logging.getLogger(__name__)


def _open(settings: PlanSettings) -> tuple[RepackView, Model]:
    prices = PriceList.read(settings.prices, spot_as_on_demand=settings.spot_as_on_demand)
    return RepackView(prices), load_model(settings.model or DEFAULT_MODEL, PLACEMENT)


def run_repacker(settings: Settings) -> None:
    view, model = _open(settings)
    # A Lease is a write too.
    runtime = ControllerRuntime(
        "repack", replace(settings, leader_elect=settings.leader_elect and settings.apply)
    )
    for resource, store in view.stores.items():
        runtime.informers.add(resource, store)
    usage = UsagePoller(runtime.api, view, runtime.counters, max_age=USAGE_MAX_AGE)
    controller = Controller(runtime, view, usage, placer := Placer(model), settings)

    def poll_usage() -> None:
        if runtime.wait_until(lambda: runtime.ready):
            runtime.repeat("usage", usage.poll, every=min(USAGE_INTERVAL, settings.interval))

    def ending() -> None:
        try:
            log.info("removed the marks of %d nodes and pods", len(list(remove_marks(runtime.api))))
        except ApiError as error:
            log.warning("marks may be left, which `podberth repack undo` removes: %s", error)

    runtime.spawn("usage start-up", poll_usage)
    runtime.run(
        controller.step,
        interval=STEP_SECONDS,
        warm_up=lambda: warm_up(placer),
        elected=controller.elected,
        ending=ending if settings.apply else lambda: None,
    )


def plan_once(settings: PlanSettings) -> dict[str, Any]:
    """It cannot know how long a node has been hot or a pod Pending, so it counts both at once."""
    (view, model), api = _open(settings), ApiServer(settings.kubeconfig)
    fill_once(api, view.stores, "the cluster")
    UsagePoller(api, view, Runtime(Metrics("podberth_repack")).counters, max_age=USAGE_MAX_AGE).poll()
    snapshot = view.snapshot(pending_for=-math.inf)
    scope = Scope(
        schedulers={settings.scheduler_name},
        single_replicas=settings.move_single_replicas,
        jobs=settings.move_jobs,
    )
    planning = Planning(snapshot, scope)
    return report_of(planning, planning.plan(Placer(model), stayed_hot=Heat().stayed_hot(snapshot, 0)))
