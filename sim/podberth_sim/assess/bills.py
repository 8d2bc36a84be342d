"""The options that an assessment compares, and what each costs."""

from dataclasses import dataclass

from podberth_model.cluster.facts import Autoscaler
from podberth_model.compiled import Floats

TODAY, FREE, PLACED, REPACKED = "today", "most-allocated", "podberth", "podberth+repack"
WORTHWHILE = 0.02  # of today's bill. Less is no reason for a second scheduler.


@dataclass(frozen=True, kw_only=True)
class Bill:
    """Means over the seeds, or over a history. Costs are for an hour, and rounded as they are shown."""

    cost: float
    lowest: float
    highest: float
    nodes_in_use: float
    hot_nodes: float | None  # None without usage
    evictions: float
    measured: bool
    # Only a history shows these.
    moves_a_day: float | None = None
    hot_pod_time_pct: float | None = None

    @classmethod
    def of(
        cls,
        costs: Floats,
        *,
        nodes: float,
        hot: float | None,
        evictions: float,
        measured: bool = False,
        days: float = 0.0,
        hot_pct: float | None = None,
    ) -> "Bill":
        return cls(
            cost=round(float(costs.mean()), 2),
            lowest=round(float(costs.min()), 2),
            highest=round(float(costs.max()), 2),
            nodes_in_use=round(float(nodes), 1),
            hot_nodes=None if hot is None else round(float(hot), 1),
            evictions=round(float(evictions)),
            measured=measured,
            moves_a_day=round(float(evictions / days), 1) if days else None,
            hot_pod_time_pct=None if hot_pct is None else round(float(hot_pct), 2),
        )


def rival(bills: dict[str, Bill]) -> str:
    """Return the cheaper of the two options that need no Podberth."""
    return FREE if bills[FREE].cost < bills[TODAY].cost else TODAY


def best(bills: dict[str, Bill], autoscaler: Autoscaler = Autoscaler.UNKNOWN) -> str:
    """Return the option that Podberth is judged by. Beside an autoscaler, placement alone wins by luck."""
    by_placement = not autoscaler and PLACED in bills and bills[PLACED].cost <= bills[REPACKED].cost
    return PLACED if by_placement else REPACKED


def saving(bills: dict[str, Bill], option: str) -> float:
    """Return what the option saves in an hour, beside the rival."""
    return round(bills[rival(bills)].cost - bills[option].cost, 2)


def is_worthwhile(bills: dict[str, Bill], option: str = "") -> bool:
    saved = saving(bills, option or best(bills))
    return saved > 0 and saved >= WORTHWHILE * bills[TODAY].cost
