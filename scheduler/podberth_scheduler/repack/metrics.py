"""The repacker's Prometheus series."""

from enum import StrEnum

from podberth_model.plan.draft import Purpose
from podberth_scheduler.repack.under_way import Result
from podberth_scheduler.runtime.metrics import Metrics

PURPOSES = {purpose: purpose.name.lower() for purpose in Purpose if purpose}


class Pause(StrEnum):
    DRY_RUN = "dry_run"  # It runs without --apply.
    EXTENDER = "extender"  # The scheduler or its extender is down, or is not active.
    USAGE = "usage"  # The cluster's usage cannot be read.
    BACKOFF = "backoff"  # A replacement did not become Ready.
    WINDOW = "window"  # The time is outside --window.


class Outcome(StrEnum):
    """Of a purchase."""

    CARRIED_THROUGH = "carried_through"  # Its nodes came, and its pods moved.
    NO_NODE = "no_node"  # A node did not come within --start-timeout.
    OTHER_KIND = "other_kind"  # A new node stood empty for a third of that time, while a placeholder waited.
    TAKEN_AWAY = "taken_away"  # One of its nodes or placeholders went.
    REFUSED = "refused"  # The API server refused a placeholder.
    CHANGED = "changed"  # Its moves no longer hold, save nothing or have stalled, or the repacker paused.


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
