"""Puts the cluster into the model's terms, and plays one round of the same decision as the simulator."""

import heapq
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.price_list import PriceList
from podberth_model.compiled import Flags
from podberth_model.queue import state
from podberth_model.queue.choices import new_choices, offer, take
from podberth_model.queue.chooser import Chooser
from podberth_model.queue.room import ends_in_time, fastest_fit, finish, hold, populate
from podberth_model.queue.state import CHEAPER, NOBODY, Nodes, Queue, pods_that_fit
from podberth_scheduler.queue.entries import Entry
from podberth_scheduler.queue.steering import MOST_DEARER_LABELLED, Exclusion, NodeKinds, Steering
from podberth_scheduler.state.room import POD_SLOTS, Needs, Room
from podberth_scheduler.state.shapes import card_of, node_prices

FORECAST_SECONDS = 5.0  # The most that a forecast computes for.
ROUND_SECONDS = 60.0  # With no job come or gone, a decision to keep room stands for this long.


@dataclass
class Reservation:
    """Who room is kept for. After a restart it is decided anew."""

    uid: str = ""
    sealed: dict[str, int] = field(default_factory=dict)  # an overdue job's pods, by node
    among: frozenset[str] = frozenset()
    until: float = 0.0


class Release(NamedTuple):
    entry: Entry
    steering: Steering
    nodes: Flags  # Those that it may then use.


class Planner:
    def __init__(
        self,
        room: Room,
        waiting: Sequence[Entry],
        running: Sequence[Entry],
        *,
        now: float,
        ageing: float,
        worst_wait: float,
        prices: PriceList,
    ) -> None:
        self._room, self._entries, self._now = room, [*waiting, *running], now
        products = [card_of(node).product for node in room.nodes]
        self._cards = sorted(set(products)) or [()]  # Each is a kind of card's labels.
        self._card = np.array([self._cards.index(product) for product in products], np.int64)  # By node.
        self._card_names = [card[0][1] if card else "" for card in (*self._cards, ())]
        self._kinds, self._prices = NodeKinds(room.nodes), node_prices(room.nodes, prices)
        self._queue = queue = self._populated(len(waiting), ageing)
        self._queued = {waiting[job].uid: job for job in queue.waiting[: queue.status["waiting"][0]].tolist()}
        queue.status["worst_wait"] = worst_wait
        state.begin_round(queue, now)

    @property
    def holder(self) -> Entry | None:
        job = int(self._queue.status["holder"][0])
        return None if job == NOBODY else self._entries[job]

    def resume(self, reservation: Reservation) -> None:
        queue, job = self._queue, self._queued.get(reservation.uid)
        if job is None:
            return
        shape = queue.jobs["shape"][job]
        pods = np.array([reservation.sealed.get(name, 0) for name in self._room.rows])
        possible = pods_that_fit(queue.capacity, queue.demand[shape]) * queue.eligible[shape]
        if pods.sum() == queue.pods[shape] and (pods <= possible).all():
            queue.claim[:], queue.status["sealed"] = pods[:, None] * queue.demand[shape], job
        elif self._goes_on(reservation) and fastest_fit(queue, job) == NOBODY:
            hold(queue, job, False)

    def reservation(self, before: Reservation) -> Reservation:
        queue, sealed = self._queue, int(self._queue.status["sealed"][0])
        if sealed != NOBODY:
            pods = zip(self._room.rows, queue.claim[:, POD_SLOTS], strict=True)
            return Reservation(self._entries[sealed].uid, {name: int(count) for name, count in pods if count})
        until = before.until if self._goes_on(before) else self._now + ROUND_SECONDS
        return Reservation(self.holder.uid if self.holder else "", {}, self._uids(), until)

    def releases(self, chooser: Chooser) -> Iterator[Release]:
        """Yield each job to release. Its room counts as taken from then on."""
        for job, card in self._round(chooser):
            yield self._release(job, card)

    def forecast(self, chooser: Chooser) -> dict[str, float]:
        """Return by UID when each waiting job should start, if no other comes and estimates hold."""
        queue, now, until, starts = self._queue, self._now, time.monotonic() + FORECAST_SECONDS, {}
        running = np.unique(queue.shares["job"][: queue.status["shares"][0]])
        ages = now - queue.jobs["started"][running]
        left = queue.runtime[running, queue.jobs["card"][running]] - ages
        # A job that has outlived its estimate is given half its age again.
        ends = sorted(zip((now + np.where(left > 0, left, ages / 2)).tolist(), running.tolist(), strict=True))
        while True:
            for job, card in self._round(chooser):
                starts[self._entries[job].uid] = now
                heapq.heappush(ends, (now + float(queue.runtime[job, card]), job))
            if not (ends and queue.status["waiting"][0] and time.monotonic() < until):
                return starts
            now = ends[0][0]
            while ends and ends[0][0] <= now:
                finish(queue, heapq.heappop(ends)[1])
            state.begin_round(queue, now)

    def _round(self, chooser: Chooser) -> Iterator[tuple[int, int]]:
        """Yield each job that has been started, with its card."""
        queue, choices = self._queue, new_choices()
        queue.status["may_wait"] = chooser.may_wait
        while count := offer(queue, choices):
            choice = chooser.best(choices.features[:count])
            if not take(queue, choices, choice):
                return
            if choices.card[choice] >= 0:
                yield int(choices.job[choice]), int(choices.card[choice])

    def _uids(self) -> frozenset[str]:
        return frozenset(entry.uid for entry in self._entries)

    def _goes_on(self, reservation: Reservation) -> bool:
        return self._now < reservation.until and reservation.among == self._uids()

    def _release(self, job: int, card: int) -> Release:
        queue, kinds, shape = self._queue, self._kinds, self._queue.jobs["shape"][job]
        demand, shares = queue.demand[shape], queue.shares[: queue.status["shares"][0]]
        planned = shares[shares["job"] == job]
        free = queue.free.copy()
        free[planned["node"]] += planned["pods"][:, None] * demand
        suitable = queue.eligible[shape] & (pods_that_fit(queue.size, demand) > 0)
        has_room = suitable & (pods_that_fit(free, demand) > 0)
        allowed = suitable & ((self._card == card) | (card == len(self._cards)))
        conditions, barred = kinds.excluding(suitable & ~allowed, keeping=allowed)
        barred = barred & has_room
        if not ends_in_time(queue, job, card):
            barred |= allowed & queue.kept.any(axis=1) & (pods_that_fit(free - queue.kept, demand) < 1)
        allowed &= ~barred
        dearer = allowed & has_room & (CHEAPER * self._prices > self._prices[planned["node"]].max())
        wishes, unlabelled = kinds.excluding(
            dearer, keeping=np.bincount(planned["node"], None, len(free)) > 0
        )
        steering = Steering(
            self._card_names[card],
            Exclusion(conditions, kinds.listed(barred)),
            Exclusion(wishes, kinds.listed(unlabelled)[:MOST_DEARER_LABELLED]),
        )
        return Release(self._entries[job], steering, allowed)

    def _populated(self, first_running: int, ageing: float) -> Queue:
        room, entries = self._room, self._entries
        places: dict[tuple[Needs, int], int] = {}
        shape = np.array(
            [places.setdefault((each.needs, each.count), len(places)) for each in entries], np.int64
        )
        shapes = room.shapes(list(places))
        # The queue's capacity is what other pods leave, since nobody knows when those will end.
        free, held = room.free(), np.zeros_like(room.allocatable)
        shares = []
        for job, entry in enumerate(entries[first_running:], first_running):
            bound = [room.rows[p.spec.node_name] for p in entry.pods if p.spec.node_name in room.rows]
            pods = Counter(bound[: entry.count])
            if entry.unbound:
                packed = room.pack(free, entry.needs, entry.unbound)
                pods.update({row: int(packed[row]) for row in np.flatnonzero(packed).tolist()})
            for row, count in pods.items():
                held[row] += count * room.demand(entry.needs.requests)
                shares.append((job, row, count))
        nodes = Nodes(
            np.maximum(free + held, 0), self._card, len(self._cards), room.allocatable, self._prices
        )
        submitted, usable = (
            np.array([entry.submitted for entry in entries]),
            state.usable_cards(nodes, shapes),
        )
        queue = state.new_queue(nodes, shapes, usable, shape=shape, submitted=submitted, ageing=ageing)
        queue.runtime[:] = [
            [entry.estimate.get(card, entry.estimate[""]) for card in self._card_names] for entry in entries
        ]
        queue.jobs["priority"] = [entry.priority for entry in entries]
        queue.jobs["started"] = [min(entry.record.released, self._now) for entry in entries]
        waiting = np.flatnonzero(usable[shape[:first_running]].any(axis=1))
        running = np.arange(first_running, len(entries))
        populate(queue, waiting, running, np.array(shares, np.int64).reshape(-1, 3))
        return queue
