"""What a cluster has cost since it adopted Podberth, against what the same work would have cost before.

Work is measured by two yardsticks, each of which one kind of change would fool. The lesser saving counts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.node import NOWHERE, UNSET_CPU, UNSET_MEMORY
from podberth_model.cluster.prices import CORE_PRICE, GIB_PRICE, GPU_PRICE
from podberth_model.compiled import Flags, Floats, Longs
from podberth_sim.evaluation import Estimate
from podberth_sim.placement.bound import cheapest
from podberth_sim.replay.history import History
from podberth_sim.replay.ledger import cost_at, heat_of, moments, moved_pods, stays_of, summed_at
from podberth_sim.seeds import Purpose, generator
from podberth_sim.workloads.lists import GIB
from podberth_sim.workloads.timelines import DAY

MOMENTS = 400  # on each side of the adoption
FEWEST_BLOCKS, RESAMPLES = 8, 400
LEAST_SAVING = 0.01  # that is claimed
CLOSE_FIT = 0.8  # the share of the cost's variance that a fit must explain, to be trusted with less work too
AS_GOOD = 0.005  # The interval allows for any fit that explains at most this much less than the best.
_SLOPES = np.linspace(0.25, 1, 76)  # of stairs, as shares of the mean cost of work
STEADY = 0.01  # Work that varies by less than this share shows nothing of how the cost follows it.
_UNIT_PRICES = np.array([CORE_PRICE / 1000, GIB_PRICE / GIB, GPU_PRICE])


class Sort(NamedTuple):
    """The nodes with accelerators and their work, or the others. A row has the moments before, then after."""

    cost: Floats
    yardsticks: Floats
    step: float  # the mean price of a node, by which the cost is rounded up


class Expected(NamedTuple):
    """What each moment would have cost."""

    least: Floats
    likely: Floats
    most: Floats


class Change(NamedTuple):
    before: Estimate
    after: Estimate


@dataclass(frozen=True, kw_only=True)
class Savings:
    """Costs are means for an hour, and shares are of `expected`."""

    days: tuple[float, float]  # recorded before, and since
    earlier: float
    cost: float
    expected: float
    lowest: float  # the share saved, at the ends of its 95% interval
    highest: float
    work_change: float
    rate: float  # the earlier cost, over the estimated price of the room that was requested
    times: Floats
    costs: Floats
    expectations: Floats
    moves_a_day: Change
    hot_pod_time_pct: Change | None
    mean_wait_seconds: Change

    @property
    def share(self) -> float:
        return 1 - self.cost / self.expected if self.expected else 0.0

    @property
    def saved(self) -> bool:
        return self.lowest >= LEAST_SAVING


class _Work:
    """The pods that ran on real nodes, with what they request: CPU, memory and accelerators."""

    def __init__(self, history: History) -> None:
        nodes, lives = history.node_records, history.lifecycles
        self.accelerated: Flags = np.array([bool(n.room.gpus or n.accelerators) for n in nodes])
        rooms = [(n.room.cpu, n.room.memory, n.room.gpus or sum(n.room.extended.values())) for n in nodes]
        self.room: Floats = np.array(rooms, np.float64)
        self.room[~self.accelerated, 2] = 0
        real = np.array([not node.virtual for node in nodes])
        rows = np.flatnonzero((lives["node"] != NOWHERE) & real[lives["node"]] & ~history.pods["daemon"])
        asked = (history.pod_records[row].requests for row in rows.tolist())
        self.requests: Floats = np.array(
            [
                (r.cpu or UNSET_CPU, r.memory or UNSET_MEMORY, r.gpus or sum(r.extended.values()))
                for r in asked
            ],
            np.float64,
        ).reshape(-1, 3)
        self.node, self.workload = lives["node"][rows], lives["workload"][rows]
        self.start, self.end = lives["bound"][rows], lives["end"][rows]
        self.requests[~self.accelerated[self.node], 2] = 0
        self.sizes: Floats = self.requests @ _UNIT_PRICES

    def at(self, times: Floats, amounts: Floats) -> Floats:
        return summed_at(times, self.start, self.end, amounts)


def _by_totals(history: History, work: _Work, times: Floats, nodes: Flags, pods: Flags) -> Floats:
    """The price of the cheapest room for all the work, on the kinds of node that the cluster had before."""
    stays = stays_of(history)
    earlier = np.intersect1d(stays.node[stays.start <= times[MOMENTS - 1]], np.flatnonzero(nodes))
    kinds = np.unique(np.column_stack([history.node_prices, work.room])[earlier], axis=0)
    kinds = kinds[kinds[:, 0] > 0]
    if not len(kinds):
        return np.zeros(len(times))
    totals = np.stack([work.at(times, amounts * pods) for amounts in work.requests.T], axis=1).round()
    distinct, places = np.unique(totals, axis=0, return_inverse=True)
    counts = np.tile([0, 1e7], (len(kinds), 1))
    return np.array([cheapest(kinds[:, 0], kinds[:, 1:].T, wanted, counts) for wanted in distinct])[
        places.ravel()
    ]


def _by_workload(history: History, work: _Work, times: Floats, pods: Flags) -> Floats:
    """Each workload at its own earlier rate. A node's pods share its price by their size."""
    paid, held = np.zeros((2, len(work.sizes)))
    for time in times[:MOMENTS:4]:
        running = np.flatnonzero(pods & (work.start <= time) & (time < work.end))
        homes, sizes = work.node[running], work.sizes[running]
        paid[running] += history.node_prices[homes] * sizes / np.bincount(homes, sizes)[homes]
        held[running] += sizes
    by_workload = (np.bincount(work.workload, each)[work.workload] for each in (paid, held))
    own_paid, own_held = by_workload
    rates = np.where(
        own_held > 0, own_paid / np.maximum(own_held, 1e-12), paid.sum() / max(held.sum(), 1e-12)
    )
    return work.at(times, rates * work.sizes * pods)


def _sorts(history: History, work: _Work, times: Floats) -> Iterator[Sort]:
    for accelerated in (False, True):
        nodes, pods = work.accelerated == accelerated, (work.requests[:, 2] > 0) == accelerated
        if (cost := cost_at(history, times, history.node_prices * nodes)).any():
            yardsticks = (
                _by_totals(history, work, times, nodes, pods),
                _by_workload(history, work, times, pods),
            )
            yield Sort(cost, np.array(yardsticks), float(history.node_prices[nodes].mean()))


def _by_cost(fits: Floats) -> Floats:
    """Return the rows in the order of their means since adoption."""
    return np.asarray(fits[fits[:, MOMENTS:].mean(axis=1).argsort()])


def _expected(sort: Sort, work: Floats, before: Longs) -> Expected:
    """Return what each moment's work would have cost, by how the cost followed the work before.

    Some of a cost is fixed, so more work is cheaper by the unit under any scheduler.
    """
    paid, done = sort.cost[before], work[before]
    if not paid.any():  # Nodes of a new sort show no saving and no loss.
        return Expected(sort.cost, sort.cost, sort.cost)
    mean_paid, mean_done, variance = paid.mean(), done.mean(), paid.var()
    in_step: Floats = work * mean_paid / mean_done if done.any() else np.full(len(work), mean_paid)
    if done.std() <= STEADY * mean_done:
        changed = abs(in_step[MOMENTS:].mean() / mean_paid - 1) > STEADY
        # The earlier nodes may have had room for all the growth, and the last may have been nearly empty.
        least: Floats = np.minimum(in_step, mean_paid)
        if in_step[MOMENTS:].mean() < mean_paid:
            least *= max(1 - sort.step / mean_paid, 0)
        return Expected(least if changed else in_step, in_step, in_step)
    slope = np.clip(np.mean((done - mean_done) * (paid - mean_paid)) / done.var(), 0, mean_paid / mean_done)
    line = mean_paid + slope * (work - mean_done)
    line = np.where(work > 0, line, np.maximum(line - sort.step, 0))  # No work leaves no node half empty.
    # A few large nodes come in stairs, of which a line would make a fixed cost.
    stairs = sort.step * np.ceil(np.outer(_SLOPES * mean_paid / mean_done / sort.step, work))
    drawn = np.bincount(before, minlength=MOMENTS) / len(before)  # each earlier moment's weight in a mean
    fixed = np.maximum(mean_paid - stairs[:, :MOMENTS] @ drawn, 0)
    fits = np.vstack([line, stairs + fixed[:, None]])
    errors = (fits[:, :MOMENTS] - sort.cost[:MOMENTS]) ** 2 @ drawn / max(variance, 1e-12)
    # An autoscaler that lags flattens a fit, which would then make a quiet month look like a saving.
    if errors.min() > 1 - CLOSE_FIT or not variance:
        lower, higher = _by_cost(np.stack([line, in_step]))
        return Expected(lower, lower, higher)
    # Of fits that are equally good, the likely ones need the least fixed cost.
    ranks = np.round(errors, 9) + 1e-12 * np.round(np.append(0, fixed) / sort.step)
    allowed = _by_cost(fits[errors <= errors.min() + AS_GOOD])
    return Expected(allowed[0], fits[ranks == ranks.min()].mean(axis=0), allowed[-1])


def _expectations(sorts: list[Sort], before: Longs) -> Expected:
    """Each has a row for each yardstick."""
    by_sort = [[_expected(sort, work, before) for work in sort.yardsticks] for sort in sorts]
    return Expected(*np.sum(by_sort, axis=0).swapaxes(0, 1))


def _blocks(seconds: float) -> int:
    """Moments of one day are not independent, so whole days are resampled."""
    return int(np.clip(seconds // DAY, FEWEST_BLOCKS, MOMENTS // 4))


def _interval(sorts: list[Sort], cost: Floats, seconds: Floats) -> tuple[float, float]:
    rng, lows, highs = generator(Purpose.EVALUATION), [], []
    sides = [np.array_split(MOMENTS * side + np.arange(MOMENTS), _blocks(seconds[side])) for side in (0, 1)]
    for _ in range(RESAMPLES):
        before, after = (np.concatenate([own[at] for at in rng.choice(len(own), len(own))]) for own in sides)
        least, _, most = (each[:, after].mean(axis=1) for each in _expectations(sorts, before))
        lows.append(1 - cost[after].mean() / max(least.min(), 1e-12))
        highs.append(1 - cost[after].mean() / max(most.max(), 1e-12))
    return float(np.percentile(lows, 2.5)), float(np.percentile(highs, 97.5))


def _change(history: History, adopted: float, times: Floats, values: Floats | None = None) -> Change:
    """Compare the mean of the values, or with none the number of these times in a day."""
    recorded, found = history.recorded_seconds(times), []
    for side in ((0.0, adopted), (adopted, history.seconds)):
        start, end = history.recorded_seconds(np.array(side))
        edges = np.linspace(start, end, _blocks(end - start) + 1)
        edges[-1] = np.nextafter(end, 0)  # The last block would include its end.
        counts = np.histogram(recorded, edges)[0]
        if values is None:
            found.append(Estimate.of(counts * DAY / np.diff(edges)))
        else:
            means = np.histogram(recorded, edges, weights=values)[0][counts > 0] / counts[counts > 0]
            found.append(Estimate.of(means if len(means) else np.zeros(1)))
    return Change(*found)


def savings_since(history: History, adopted: float) -> Savings:
    """`adopted` is in seconds since the history began. Some time must be recorded on each side of it."""
    sides = (0.0, adopted), (adopted, history.seconds)
    times, work = np.concatenate([moments(history, *side, MOMENTS) for side in sides]), _Work(history)
    seconds = np.diff(history.recorded_seconds(np.array([0, adopted, history.seconds])))
    sorts = list(_sorts(history, work, times)) or [Sort(0 * times, np.zeros((2, len(times))), 0.0)]
    cost, requested = cost_at(history, times), work.at(times, work.sizes).reshape(2, -1).mean(axis=1)
    expected = _by_cost(_expectations(sorts, np.arange(MOMENTS)).likely)[0]
    lowest, highest = _interval(sorts, cost, seconds) if expected[MOMENTS:].any() else (0.0, 0.0)
    share = 1 - cost[MOMENTS:].mean() / expected[MOMENTS:].mean() if expected[MOMENTS:].any() else 0.0
    lives, heat = history.lifecycles, heat_of(history)
    came = lives[(lives["arrival"] > 0) & ~lives["pinned"]]
    waits = np.minimum(np.minimum(came["bound"], came["end"]), history.seconds) - came["arrival"]
    measured = (heat.times < adopted).any() and (heat.times >= adopted).any()
    return Savings(
        days=(float(seconds[0] / DAY), float(seconds[1] / DAY)),
        earlier=float(cost[:MOMENTS].mean()),
        cost=float(cost[MOMENTS:].mean()),
        expected=float(expected[MOMENTS:].mean()),
        lowest=min(lowest, float(share)),
        highest=max(highest, float(share)),
        work_change=float(requested[1] / requested[0] - 1) if requested[0] else 0.0,
        rate=float(cost[:MOMENTS].mean() / requested[0]) if requested[0] else 0.0,
        times=times,
        costs=cost,
        expectations=expected,
        moves_a_day=_change(history, adopted, lives["end"][[old for old, _ in moved_pods(history)]]),
        hot_pod_time_pct=_change(history, adopted, heat.times, heat.pods_pct) if measured else None,
        mean_wait_seconds=_change(history, adopted, came["arrival"], waits),
    )
