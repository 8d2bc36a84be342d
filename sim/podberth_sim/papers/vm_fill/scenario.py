"""`vm-fill`: VMs arrive on two-cell NUMA machines until one does not fit (CVD-RL, arXiv 2503.00537)."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from typer import Option

from podberth_model.cluster.node import NOWHERE
from podberth_model.compiled import Floats, new_table
from podberth_model.errors import InputError
from podberth_model.network.schema import ShortlistVersion
from podberth_model.placement.features import PLACEMENT
from podberth_sim.evaluation import Outcome
from podberth_sim.papers.vm_fill.headroom import Batches
from podberth_sim.papers.vm_fill.workload import tenant_requests, vm_requests
from podberth_sim.placement.baselines import BEST_FIT
from podberth_sim.placement.episode import (
    DROP,
    STOP,
    Episode,
    Growth,
    NodeChange,
    listed_episode,
    node_table,
    pod_table,
)
from podberth_sim.placement.payments import Pricing
from podberth_sim.placement.policies import Baseline, Policy
from podberth_sim.placement.scenarios.base import (
    SERVING,
    Objective,
    PlacementOptions,
    PlacementScenario,
    in_arrival_order,
)
from podberth_sim.placement.trajectory import NodeRewards
from podberth_sim.placement.world import World
from podberth_sim.seeds import Purpose, generator
from podberth_sim.traces.lists import MAX_NODES, read_pods
from podberth_sim.training.es import EsSettings
from podberth_sim.workloads.lists import GIB, NodeList, PodList

MACHINES, MACHINE_CPU, MACHINE_MEMORY = 20, 80_000, 180 * GIB
SPLIT_ABOVE = 10 * GIB
POOLED = "pooled"
# Starts are drawn from this first share of the trace, so that most replays end before it does.
STARTS = 0.75
GROWTH_THRESHOLD = 0.7
LASTING_SHARE = 0.15  # of generated training episodes, in which no VM leaves
DISCOUNT = 0.7  # for each snapshot, in Q-learning
_NO_SLOT_LIMIT = 1_000_000
# Where one refusal ends the episode, all that matters is room for the next large VM.
KEEPING_ROOM = {
    "cpu_packed": 0.2,
    "block_free": 0.5,
    "half_blocks_free": 0.4,
    "quarter_blocks_free": 0.3,
    "room_together": 0.2,
}


@dataclass(frozen=True, kw_only=True)
class VmFillOptions(PlacementOptions):
    no_deletions: Annotated[bool, Option("--no-deletions", help="vm-fill: no VM leaves.")] = False
    warm_start: Annotated[
        float | None, Option(min=0, max=1, help="vm-fill: best-fit first fills this share of the CPU.")
    ] = None
    expand_to: Annotated[
        int | None, Option(min=1, max=MAX_NODES, help="vm-fill: add machines, up to this many.")
    ] = None


def _pooled_use(amounts: Floats, arrival: Floats, departure: Floats) -> Floats:
    """Return how much is requested just after each arrival, if no VM is ever refused."""
    leaving = np.argsort(departure, kind="stable")
    # The engine frees a VM only after its own arrival, even when its lifetime is zero.
    gone_by = np.maximum.accumulate(np.maximum(np.searchsorted(arrival, departure[leaving]), leaving + 1))
    use: Floats = np.cumsum(amounts - np.bincount(gone_by, amounts[leaving], len(arrival) + 1)[:-1])
    return use


class VmFill(PlacementScenario):
    name = "vm-fill"
    options_class = VmFillOptions
    options: VmFillOptions
    takes = SERVING | {"trace", "part", "machines", "no_deletions", "warm_start", "expand_to"}
    policies = ("worst-fit", "first-fit", "best-fit", "vm", "podberth", POOLED)
    seeds = 60
    # Small VMs make many near ties, which the usual noise would swamp.
    search = EsSettings(episodes=24, noise=0.1, first_rate=0.2, last_rate=0.04)

    def __init__(self, options: VmFillOptions, *, training: bool = False) -> None:
        super().__init__(options)
        self.start_machines = options.machines or MACHINES
        self.machines = options.expand_to or self.start_machines
        if self.machines < self.start_machines:
            raise InputError(
                f"--expand-to {self.machines} is below the {self.start_machines} machines at the start"
            )
        trace = options.trace
        self.requests = in_arrival_order(read_pods(trace), trace, options.part) if trace else None

    def episode(self, rng: np.random.Generator, *, training: bool = False) -> Episode:
        """The episode holds the VMs up to the first that even the pooled machines could not take."""
        if self.requests is None:
            vms = (tenant_requests if training else vm_requests)(rng, self.machines * MACHINE_CPU / 1000)
            if training and rng.random() < LASTING_SHARE:
                vms = replace(vms, duration=np.full(len(vms), np.inf))
        else:
            vms = self.requests.take(slice(rng.integers(max(int(STARTS * len(self.requests)), 1)), None))
        arrival, departure = self._times(vms)
        cpu, memory = (_pooled_use(amounts, arrival, departure) for amounts in (vms.cpu, vms.memory))
        fits = (cpu <= self.machines * MACHINE_CPU) & (memory <= self.machines * MACHINE_MEMORY)
        kept = slice(np.argmin(np.append(fits, False)) + 1)
        machines = NodeList.identical(self.machines, cpu=MACHINE_CPU, memory=MACHINE_MEMORY)
        pods = pod_table(vms.take(kept), machines)
        pods["split"] = pods["memory"] > SPLIT_ABOVE
        nodes = node_table(machines, cells=2, pod_slots=_NO_SLOT_LIMIT)
        added = new_table(NodeChange, self.machines - self.start_machines)
        added["node"], added["pod_slots"] = range(self.start_machines, self.machines), _NO_SLOT_LIMIT
        added["cpu"], added["memory"] = MACHINE_CPU, MACHINE_MEMORY
        nodes["pod_slots"][added["node"]] = 0
        episode = listed_episode(nodes, pods, arrival[kept], departure[kept], scales=len(added) > 0)
        growth = Growth(step=max(self.start_machines // 10, 1), threshold=GROWTH_THRESHOLD)
        # Stopping at the first refusal would put its luck back into the reward, which is its expected time.
        episode = replace(episode, refusal=DROP if training else STOP, changes=added, growth=growth)
        if not self.options.warm_start:
            return episode
        # Best-fit fills the cluster to the given share, and then the policy takes over.
        chosen = Baseline(BEST_FIT).play(episode).chosen
        early = cpu[kept] < self.options.warm_start * self.start_machines * MACHINE_CPU
        return episode.starting_with(chosen[: np.argmin(np.append(early & (chosen[:, 0] != NOWHERE), False))])

    def _times(self, vms: PodList) -> tuple[Floats, Floats]:
        assert vms.arrival is not None
        assert vms.duration is not None
        return vms.arrival, np.full(
            len(vms), np.inf
        ) if self.options.no_deletions else vms.arrival + vms.duration

    def _outcome(self, episode: Episode, scheduled: int, cpu: float, machines: int) -> Outcome:
        given = int(episode.lifecycles["pinned"].sum())
        return Outcome(
            {"scheduled_length": scheduled - given, "cpu_allocated_pct": 100 * cpu / (machines * MACHINE_CPU)}
        )

    def outcome(self, episode: Episode, world: World) -> Outcome:
        scheduled = int(np.count_nonzero(world.chosen[:, 0] != NOWHERE))
        return self._outcome(
            episode,
            scheduled,
            world.state.nodes["cpu_requested"].sum(),
            self.start_machines + world.clock["grown"][0],
        )

    def reward(self, episode: Episode, world: World, objective: Objective) -> float:
        return 100 * Batches(episode).expected_length(world) / len(episode.pods)

    unread = frozenset(feature.name for feature in PLACEMENT.added)  # Its machines are all alike.
    shortlist_version = ShortlistVersion.PLAIN
    priced_rule = False
    hand_set = KEEPING_ROOM

    def rule(self, objective: Objective) -> dict[str, float]:
        """Keep free room in one piece."""
        return {"room_together": 1.0}

    def node_rewards(self, episode: Episode, objective: Objective) -> NodeRewards:
        # One machine takes dozens of small VMs in a row, and would be paid the same lead for each.
        pricing = Pricing(np.zeros(len(episode.pods)), surplus=0.0)
        return NodeRewards(pricing=pricing, cost_now=Batches(episode).unusable_cpu, discount=DISCOUNT)

    def policy(self, text: str) -> Policy | None:
        return None if text == POOLED else super().policy(text)

    def run(self, policy: Policy | None, seed: int) -> Outcome:
        if policy is not None:
            return super().run(policy, seed)
        episode = self.episode(generator(Purpose.EVALUATION, seed))
        times = episode.lifecycles["arrival"], episode.lifecycles["end"]
        cpu, memory = (_pooled_use(episode.pods[name], *times) for name in ("cpu", "memory"))
        scheduled, allocated = len(cpu), cpu[-1]
        if cpu[-1] > self.machines * MACHINE_CPU or memory[-1] > self.machines * MACHINE_MEMORY:
            scheduled, allocated = scheduled - 1, allocated - episode.pods["cpu"][-1]
        return self._outcome(episode, scheduled, allocated, self.machines)
