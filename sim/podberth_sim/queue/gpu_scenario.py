"""`gpu-queue`: jobs whose pods start together wait for GPUs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Self

import numpy as np
from typer import Option

from podberth_model.errors import InputError
from podberth_model.network.weights import Weights
from podberth_model.queue.choices import MOST_CHOICES
from podberth_model.queue.features import SCHEMA
from podberth_model.queue.models import QUEUE_MODEL, WITHOUT_WAITING, may_wait
from podberth_model.queue.state import DAY, DEFAULT_AGEING
from podberth_sim.evaluation import Comparison, Outcome
from podberth_sim.policies import Policy, parse_policy
from podberth_sim.progress import console
from podberth_sim.queue import metrics, sections, workloads
from podberth_sim.queue.agent import new_agent
from podberth_sim.queue.baselines import BASELINES
from podberth_sim.queue.engine import Workload, replay
from podberth_sim.queue.gpu_task import HAND_SET, GpuQueueTask
from podberth_sim.report.frontier import frontier
from podberth_sim.report.page import Section
from podberth_sim.scenario import Options, Scenario
from podberth_sim.seeds import Purpose, generator
from podberth_sim.traces import itp, pai
from podberth_sim.training.dqn import DqnSettings
from podberth_sim.training.es import EsSettings
from podberth_sim.training.ppo import PpoSettings
from podberth_sim.training.task import Plan, Request, linear_network

TRAINING_JOBS = 4000  # the longest stretch of a trace that makes one episode
_SHARES = {"mixed cards": 0.1, "no GPUs": 0.05}  # of training; the others have 1
_SECOND = 1 / 3600  # the least wait that enters a geometric mean


@dataclass(frozen=True, kw_only=True)
class GpuQueueOptions(Options):
    mixed_cards: Annotated[
        bool, Option("--mixed-cards", help="gpu-queue: generate jobs and machines shaped like PAI's.")
    ] = False
    noise: Annotated[
        float, Option(min=0, max=10, help="gpu-queue: the sigma of the log-normal error in estimates.")
    ] = 1.0
    ageing_days: Annotated[
        float,
        Option(min=1e-5, max=3650, help="gpu-queue: a learned policy puts a job first after this wait."),
    ] = DEFAULT_AGEING / DAY


def _stretch(clusters: Sequence[Workload], rng: np.random.Generator) -> Workload:
    cluster = clusters[int(rng.integers(len(clusters)))]
    rows = np.flatnonzero(cluster.runnable)
    return cluster.take(rows[rng.integers(max(len(rows) - TRAINING_JOBS, 0) + 1) :][:TRAINING_JOBS])


class GpuQueue(Scenario):
    name = "gpu-queue"
    options_class = GpuQueueOptions
    options: GpuQueueOptions
    takes = frozenset({"trace", "nodes", "part", "machines", "mixed_cards", "noise", "ageing_days"})
    policies = (*BASELINES, "podberth")
    seeds = 10
    shipped_model = str(QUEUE_MODEL)

    def __init__(self, options: GpuQueueOptions, *, training: bool = False) -> None:
        super().__init__(options, training=training)
        if options.trace and options.mixed_cards:
            raise InputError("--mixed-cards generates its jobs, so it does not go with --trace")
        self.clusters = self._read()
        machines = pai.read_machines(options.nodes) if options.nodes else workloads.PAI_LIKE
        self.generators: dict[str, Callable[[np.random.Generator], Workload]] = {
            "equal cards": partial(workloads.training_jobs, machines=options.machines),
            "heavy tails": partial(workloads.heavy_tailed_jobs, machines=options.machines),
            "mixed cards": partial(workloads.mixed_jobs, machines=machines, count=options.machines),
            "no GPUs": partial(workloads.cpu_jobs, machines=options.machines),
        }
        if options.mixed_cards or options.nodes:
            self.generators = {"mixed cards": self.generators["mixed cards"]}

    def _read(self) -> list[Workload]:
        options = self.options
        trace, nodes, count, part = options.trace, options.nodes, options.machines, options.part
        if trace is None:
            return []
        if pai.holds_pai(trace):
            machines = pai.read_machines(nodes or trace)
            jobs = pai.read_pai(trace, machines.names)
            console.print(
                f"Read {len(jobs.pods):,} jobs, and dropped {jobs.dropped:,} that failed or lack a plan"
            )
            clusters = [workloads.on_machines(jobs, machines, count, generator(Purpose.SPLIT))]
        elif nodes:
            raise InputError("--nodes goes with PAI's tables; an ITP trace runs on 8-GPU nodes")
        else:
            clusters = [workloads.on_equal_nodes(*cluster, count) for cluster in itp.read_itp(trace)]
        if part:
            clusters = [each.take(part.of(len(each.shape), shuffled=False)) for each in clusters]
        for cluster in clusters:
            if not cluster.runnable.any():
                raise InputError(f"{trace}: no job of {cluster.name} fits the machines")
            if left_out := int((~cluster.runnable).sum()):
                console.print(f"{cluster.name}: left out {left_out:,} jobs that fit no machines")
        return clusters

    def policy(self, text: str) -> Policy:
        return parse_policy(text, BASELINES, {"podberth": QUEUE_MODEL}, SCHEMA, self.untrained)

    def untrained(self) -> Weights:
        return linear_network(SCHEMA.vector(HAND_SET))

    def run(self, policy: Policy, seed: int) -> Outcome:
        rng, found, details = generator(Purpose.EVALUATION, seed), [], {}
        for cluster in self.clusters or [next(iter(self.generators.values()))(rng)]:
            schedule = replay(
                cluster,
                cluster.guesses(self.options.noise, rng),
                kind=policy.kind,
                parameter=policy.parameter,
                agent=new_agent(policy.weights),
                ageing=self.options.ageing_days * DAY,
                may_wait=may_wait(policy.shortlist_version),
            )
            found.append(metrics.metrics(cluster, schedule))
            details[cluster.name if cluster.name not in details else f"{cluster.name} ({len(found)})"] = {
                "waits": (found[-1]["mean_wait"], found[-1]["max_wait"]),
                "sizes": metrics.waits_by_size(schedule),
                "timeline": metrics.timeline(cluster, schedule) if seed == 0 else None,
            }
        means = np.exp(np.log(np.maximum([list(each.values()) for each in found], _SECOND)).mean(axis=0))
        return Outcome(
            found[0] if len(found) == 1 else dict(zip(found[0], means.tolist(), strict=True)), details=details
        )

    def summary(self, comparison: Comparison) -> list[Section]:
        return sections.wait_tables(comparison)

    def charts(self, comparison: Comparison) -> list[Section]:
        axes = {"mean_wait": "Mean wait (hours)", "max_wait": "Longest wait (hours)"}
        return [
            frontier("The mean against the longest wait", comparison, BASELINES, axes),
            *sections.timelines(comparison),
        ]

    @classmethod
    def plan(cls, scenarios: Sequence[Self], request: Request) -> Plan:
        request.refuse(cls.name)
        own = scenarios[0]
        sources = {"trace": partial(_stretch, own.clusters)} if own.clusters else own.generators
        families = {name: (_SHARES.get(name, 1.0), source) for name, source in sources.items()}
        return Plan(
            task=GpuQueueTask(families, own.options.noise, own.options.ageing_days * DAY),
            schema=SCHEMA,
            objective=request.objective_among("wait"),
            methods={
                "es": EsSettings(
                    hidden=(8,),
                    deep=False,
                    episodes=24,
                    directions=20,
                    faintest=1e-5,
                    noise=0.5,
                    first_rate=0.1,
                    last_rate=0.015,
                    survey_episodes=6,
                ),
                "ppo": PpoSettings(hidden=(16,), episodes=6, rollouts=6),
                "dqn": DqnSettings(hidden=(32, 32), snapshots=400, batch_nodes=256),
            },
            shortlist_size=MOST_CHOICES,
            shortlist_version=max(WITHOUT_WAITING, request.shortlist_version),
            notes={"ageing_days": own.options.ageing_days},
        )
