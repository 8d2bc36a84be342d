"""The repacker's Prometheus series."""

from enum import StrEnum

from podberth_model.plan.draft import Purpose
from podberth_scheduler.repack.under_way import Result
from podberth_scheduler.runtime.metrics import Metrics

PURPOSES = {purpose: purpose.name.lower() for purpose in Purpose if purpose}


class Pause(StrEnum):
    DRY_RUN = "dry_run"
    EXTENDER = "extender"
    USAGE = "usage"
    BACKOFF = "backoff"
    WINDOW = "window"


class Outcome(StrEnum):
    """Of a purchase."""

    CARRIED_THROUGH = "carried_through"
    NO_NODE = "no_node"
    OTHER_KIND = "other_kind"
    TAKEN_AWAY = "taken_away"
    REFUSED = "refused"
    CHANGED = "changed"


class RepackMetrics:
    def __init__(self, metrics: Metrics) -> None:
        gauge, counter = metrics.gauge, metrics.counter
        self.cost = gauge(
            "hourly_cost", "The price of the nodes that are paid for, for an hour.", when=("now", "planned")
        )
        self.planned = gauge("planned_moves", "Moves in the last plan.", purpose=PURPOSES.values())
        self.blocked = gauge("blocked_pods", "Pods that may not move.")
        self.paused = gauge("paused", "1 while nothing may be moved, by reason.", reason=Pause)
        self.plans = metrics.histogram("plan_duration_seconds", "Time to plan.", (0.01, 0.1, 1, 3, 10, 30))
        self.evictions = counter("evictions", "Pods evicted.", purpose=PURPOSES.values())
        self.moves = counter("moves", "Moves that have ended, by how.", result=Result)
        self.planned_nodes = gauge("planned_nodes", "Nodes that the last plan would start.")
        self.started = counter("started_nodes", "Nodes asked for, by placeholders.")
        self.in_flight = gauge("started_hourly_cost", "The price of the nodes of the purchase under way.")
        self.purchases = counter("purchases", "Purchases that have ended, by how.", outcome=Outcome)
        self.staying = gauge("staying_nodes", "Nodes that stood empty and were not removed.")
