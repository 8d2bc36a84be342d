"""Puts the cluster into the model's terms, and plays one round of the same decision as the simulator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from podberth_model.queue import state
from podberth_model.queue.choices import new_choices, offer, take
from podberth_model.queue.chooser import Chooser
from podberth_model.queue.room import ends_in_time, fastest_fit, hold
from podberth_model.queue.state import NOBODY, Nodes, Queue, Shapes, pods_that_fit
from podberth_scheduler.queue.entries import Entry
from podberth_scheduler.queue.writes import Steering
from podberth_scheduler.state.room import POD_SLOTS, Room
from podberth_scheduler.state.shapes import card_of

ROUND_SECONDS = 60.0  # With no job come or gone, a decision to keep room stands for this long.


@dataclass
class Reservation:
    """Who room is kept for. After a restart it is decided anew."""

    uid: str = ""
    sealed: dict[str, int] = field(default_factory=dict)  # an overdue job's pods, by node
    among: frozenset[str] = frozenset()
    until: float = 0.0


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
    ) -> None:
        self._room, self._entries, self._now = room, [*waiting, *running], now
        products = [card_of(node).product for node in room.nodes]
        self._cards = sorted(set(products)) or [()]  # Each is a kind of card's labels.
        self._card = np.array([self._cards.index(product) for product in products], np.int64)  # By node.
        self._card_names = [card[0][1] if card else "" for card in (*self._cards, ())]
        self._queue = queue = self._with_running(len(waiting), ageing)
        self._queued = {
            entry.uid: job
            for job, entry in enumerate(waiting)
            if queue.usable[queue.jobs["shape"][job]].any()
        }
        for job in self._queued.values():
            state.enqueue(queue, job)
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

    def releases(self, chooser: Chooser) -> Iterator[tuple[Entry, Steering]]:
        """Yield each job to release. Going on to the next means that it was."""
        queue, choices = self._queue, new_choices()
        while count := offer(queue, choices):
            choice = chooser.best(choices.features[:count])
            job, card = int(choices.job[choice]), int(choices.card[choice])
            if card >= 0:
                yield self._entries[job], self._steering(job, card)
            if not take(queue, choices, choice):
                return

    def _uids(self) -> frozenset[str]:
        return frozenset(entry.uid for entry in self._entries)

    def _goes_on(self, reservation: Reservation) -> bool:
        return self._now < reservation.until and reservation.among == self._uids()

    def _steering(self, job: int, card: int) -> Steering:
        queue, room, shape = self._queue, self._room, self._queue.jobs["shape"][job]
        demand = queue.demand[shape]
        suitable = queue.eligible[shape] & (pods_that_fit(room.allocatable, demand) > 0)
        labels: dict[str, str | None] = {}
        if card < len(self._cards) and (self._card[suitable] != card).any():
            labels = {key: None for product in self._cards for key, _ in product} | dict(self._cards[card])
        avoid = []
        if not ends_in_time(queue, job, card):
            barred = suitable & queue.kept.any(axis=1) & (pods_that_fit(queue.free - queue.kept, demand) < 1)
            avoid = [room.nodes[row].name for row in np.flatnonzero(barred)]
        return Steering(self._card_names[card], labels, avoid)

    def _with_running(self, first_running: int, ageing: float) -> Queue:
        room, entries = self._room, self._entries
        numbers: dict[tuple[object, int], Entry] = {(entry.needs, entry.count): entry for entry in entries}
        places = {key: place for place, key in enumerate(numbers)}
        shapes = Shapes(
            room.table(room.demand(entry.needs.requests) for entry in numbers.values()),
            np.array([entry.count for entry in numbers.values()], np.int64),
            np.array([room.eligible(entry.needs) for entry in numbers.values()]),
        )
        # The queue's capacity is what other pods leave, since nobody knows when those will end.
        free, held = room.free(), np.zeros_like(room.allocatable)
        shares = []
        for job, entry in enumerate(entries[first_running:], first_running):
            pods = room.pack(free, entry.needs, entry.unbound) if entry.unbound else np.zeros(len(free), int)
            bound = [room.rows[p.spec.node_name] for p in entry.pods if p.spec.node_name in room.rows]
            np.add.at(pods, bound[: entry.count], 1)
            for row in np.flatnonzero(pods).tolist():
                held[row] += pods[row] * room.demand(entry.needs.requests)
                shares.append((job, row, int(pods[row])))
        nodes = Nodes(np.maximum(free + held, 0), self._card, len(self._cards))
        queue = state.new_queue(
            nodes,
            shapes,
            state.usable_cards(nodes, shapes),
            shape=np.array([places[entry.needs, entry.count] for entry in entries], np.int64),
            submitted=np.array([entry.submitted for entry in entries]),
            ageing=ageing,
        )
        queue.runtime[:] = [
            [entry.estimate.get(card, entry.estimate[""]) for card in self._card_names] for entry in entries
        ]
        queue.jobs["priority"] = [entry.priority for entry in entries]
        queue.jobs["started"] = [min(entry.record.released, self._now) for entry in entries]
        for job, row, count in shares:
            queue.jobs["card"][job] = self._card[row]
            state.occupy(queue, job, row, count)
        for job in range(first_running, len(entries)):
            state.count_present(queue, job, 1)
        return queue
