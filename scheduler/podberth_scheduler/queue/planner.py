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
from podberth_scheduler.queue.layout import POD_SLOTS, Layout
from podberth_scheduler.queue.writes import Steering

ROUND_SECONDS = 60.0  # With no job come or gone, a decision to keep room stands for this long.


@dataclass
class Kept:
    """Who room is kept for. After a restart it is decided anew."""

    uid: str = ""
    sealed: dict[str, int] = field(default_factory=dict)  # an overdue job's pods, by node
    among: frozenset[str] = frozenset()
    until: float = 0.0


class Planner:
    def __init__(
        self,
        layout: Layout,
        waiting: Sequence[Entry],
        running: Sequence[Entry],
        *,
        now: float,
        ageing: float,
        worst_wait: float,
    ) -> None:
        self._layout, self._entries, self._now = layout, [*waiting, *running], now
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

    def resume(self, kept: Kept) -> None:
        queue, job = self._queue, self._queued.get(kept.uid)
        if job is None:
            return
        shape = queue.jobs["shape"][job]
        pods = np.array([kept.sealed.get(name, 0) for name in self._layout.names])
        possible = pods_that_fit(queue.capacity, queue.demand[shape]) * queue.eligible[shape]
        if pods.sum() == queue.pods[shape] and (pods <= possible).all():
            queue.claim[:], queue.status["sealed"] = pods[:, None] * queue.demand[shape], job
        elif self._goes_on(kept) and fastest_fit(queue, job) == NOBODY:
            hold(queue, job, False)

    def kept(self, before: Kept) -> Kept:
        queue, sealed = self._queue, int(self._queue.status["sealed"][0])
        if sealed != NOBODY:
            pods = zip(self._layout.names, queue.claim[:, POD_SLOTS], strict=True)
            return Kept(self._entries[sealed].uid, {name: int(count) for name, count in pods if count})
        until = before.until if self._goes_on(before) else self._now + ROUND_SECONDS
        return Kept(self.holder.uid if self.holder else "", {}, self._uids(), until)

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

    def _goes_on(self, kept: Kept) -> bool:
        return self._now < kept.until and kept.among == self._uids()

    def _steering(self, job: int, card: int) -> Steering:
        queue, layout, shape = self._queue, self._layout, self._queue.jobs["shape"][job]
        demand = queue.demand[shape]
        suitable = queue.eligible[shape] & (pods_that_fit(layout.allocatable, demand) > 0)
        labels: dict[str, str | None] = {}
        if card < len(layout.cards) and (layout.card[suitable] != card).any():
            labels = {key: None for product in layout.cards for key, _ in product} | dict(layout.cards[card])
        avoid = []
        if not ends_in_time(queue, job, card):
            barred = suitable & queue.kept.any(axis=1) & (pods_that_fit(queue.free - queue.kept, demand) < 1)
            avoid = [layout.names[row] for row in np.flatnonzero(barred)]
        return Steering(layout.card_name(card), labels, avoid)

    def _with_running(self, first_running: int, ageing: float) -> Queue:
        layout, entries = self._layout, self._entries
        numbers: dict[tuple[object, int], Entry] = {(entry.shape, entry.count): entry for entry in entries}
        places = {key: place for place, key in enumerate(numbers)}
        shapes = Shapes(
            layout.table(layout.demand(entry.shape) for entry in numbers.values()),
            np.array([entry.count for entry in numbers.values()], np.int64),
            np.array([layout.eligible(entry.shape) for entry in numbers.values()]),
        )
        # The queue's capacity is what other pods leave, since nobody knows when those will end.
        room, held = layout.room(), np.zeros_like(layout.allocatable)
        shares = []
        for job, entry in enumerate(entries[first_running:], first_running):
            pods = (
                layout.pack(room, entry.shape, entry.unbound)
                if entry.unbound
                else np.zeros(len(room), np.int64)
            )
            bound = [
                layout.rows[pod.spec.node_name] for pod in entry.pods if pod.spec.node_name in layout.rows
            ]
            np.add.at(pods, bound[: entry.count], 1)
            for row in np.flatnonzero(pods).tolist():
                held[row] += pods[row] * layout.demand(entry.shape)
                shares.append((job, row, int(pods[row])))
        nodes = Nodes(np.maximum(room + held, 0), layout.card, len(layout.cards))
        queue = state.new_queue(
            nodes,
            shapes,
            state.usable_cards(nodes, shapes),
            shape=np.array([places[entry.shape, entry.count] for entry in entries], np.int64),
            submitted=np.array([entry.submitted for entry in entries]),
            ageing=ageing,
        )
        cards = [layout.card_name(card) for card in range(len(layout.cards) + 1)]
        queue.runtime[:] = [
            [entry.estimate.get(card, entry.estimate[""]) for card in cards] for entry in entries
        ]
        queue.jobs["priority"] = [entry.priority for entry in entries]
        queue.jobs["started"] = [min(entry.record.released, self._now) for entry in entries]
        for job, row, count in shares:
            queue.jobs["card"][job] = layout.card[row]
            state.occupy(queue, job, row, count)
        for job in range(first_running, len(entries)):
            state.count_present(queue, job, 1)
        return queue
