"""`replay`: a cluster's own recording or snapshot, under the real placements and under any policy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from typer import Option

from podberth_model.cluster.price_file import read_prices
from podberth_model.errors import InputError
from podberth_model.network.folder import DEFAULT_MODEL
from podberth_sim.evaluation import Comparison, Outcome
from podberth_sim.placement.episode import Episode, Kind
from podberth_sim.placement.policies import Policy, parse_policy
from podberth_sim.placement.scenarios.base import Goal, PlacementScenario, PlacementTask, Prices
from podberth_sim.placement.scenarios.usage import NODES, UsageScenario
from podberth_sim.progress import console
from podberth_sim.replay import summary
from podberth_sim.replay.example import recording_of
from podberth_sim.replay.gate import Gate, shortage
from podberth_sim.replay.opening import history_from, open_history
from podberth_sim.replay.play import figures, play, play_snapshot
from podberth_sim.replay.pricing import priced_by, warnings_on
from podberth_sim.replay.shared import SharedHistory
from podberth_sim.replay.task import ReplayTask
from podberth_sim.report.page import Section
from podberth_sim.scenario import Options, Part, Scenario
from podberth_sim.seeds import Purpose, generator
from podberth_sim.training.es import EsSettings
from podberth_sim.training.task import Plan, Request
from podberth_sim.workloads.usage import service_workload

RECORDED = "recorded"
SchedulerNames = Annotated[
    list[str] | None,
    Option(help="A scheduler of yours that Podberth would replace. Other schedulers' pods are pinned."),
]


@dataclass(frozen=True, kw_only=True)
class ReplayOptions(Options):
    node_price: Annotated[
        float | None, Option(min=0, max=1e9, help="replay: what an hour of a node of average size costs.")
    ] = None
    prices: Prices = None
    scheduler_name: SchedulerNames = None


class Replay(Scenario):
    name = "replay"
    options_class = ReplayOptions
    takes = frozenset({"trace", "part", "node_price", "prices", "scheduler_name"})
    policies = (RECORDED, *UsageScenario.policies)
    seeds = 3
    shipped_model = DEFAULT_MODEL
    options: ReplayOptions

    def __init__(self, options: ReplayOptions, *, training: bool = False) -> None:
        super().__init__(options)
        if training and (options.part or options.node_price):
            raise InputError("--part and --node-price do not apply to training on a recording")
        if options.prices and options.node_price:
            raise InputError("give --prices or --node-price, but not both")
        prices = read_prices(options.prices)
        if options.trace:
            history = open_history(options.trace, prices, options.scheduler_name or ())
        else:
            console.print("With no --trace, this replays a generated recording.")
            workload = service_workload(generator(Purpose.EVALUATION), NODES)
            history = history_from("generated", recording_of(workload))
        self._warnings = warnings_on(history, prices)
        for warning in self._warnings:
            console.print(warning)
        if history.snapshot and (training or options.part):
            raise InputError(
                f"{options.trace}: a snapshot has no earlier and later part; use `podberth record`"
            )
        self.recording = SharedHistory(
            history.priced_by_size(options.node_price) if options.node_price else history
        )
        self._recorded: list[Outcome] = []

    def policy(self, text: str) -> Policy:
        return Policy() if text == RECORDED else parse_policy(text)

    def run(self, policy: Policy, seed: int) -> Outcome:
        """Seeds only order the nodes and break ties."""
        history = self.recording.history
        played = (play_snapshot if history.snapshot else play)(self._episode(), policy, seed=seed)
        return Outcome(figures(played, history.mean_price), details={"played": played})

    def summary(self, comparison: Comparison) -> list[Section]:
        history, today, outcomes = self.recording.history, self._today(comparison), comparison.outcomes
        prices = "Nodes are priced by their size." if self.options.node_price else priced_by(history)
        sections = [summary.caveats(history, today[0].details["played"], outcomes, prices)]
        if comparison.reference in comparison.models:
            sections.insert(0, summary.answer(history, today, outcomes, comparison.reference, self._warnings))
        return sections

    def facts(self, comparison: Comparison) -> dict[str, Any]:
        return {
            "recording": summary.facts(self.recording.history, self._today(comparison)[0].details["played"])
        }

    def charts(self, comparison: Comparison) -> list[Section]:
        history, today = self.recording.history, self._today(comparison)[0].details["played"]
        events = self._episode().events
        lines = summary.timelines(
            history, events["time"][events["kind"] == Kind.CHECK], comparison.outcomes, comparison.reference
        )
        return [*lines, *summary.hottest_nodes(history, today)]

    @classmethod
    def plan(cls, scenarios: Sequence[Self], request: Request) -> Plan:
        if request.ablation or request.objective not in (None, Goal.PACK):
            raise InputError("replay trains for --objective pack alone, and with no --ablation")
        recording, plan = scenarios[0].recording, PlacementScenario.plan([], request)
        assert isinstance(plan.task, PlacementTask)
        if reason := shortage(recording.history):
            console.print(f"Warning: the model will not be fit to ship, for there is {reason}")
        return replace(
            plan,
            task=ReplayTask(**vars(plan.task), recording=recording, end=recording.history.middle),
            methods={"es": EsSettings()},
            start_from=cls.shipped_model,
            judge=Gate(recording, plan.task.objective.hot_price, plan.shortlist_size, plan.features),
        )

    def _episode(self) -> Episode:
        """The later half is also played from the start, so that a policy meets its own earlier choices."""
        history, part = self.recording.history, self.options.part
        return self.recording.episode(
            scored_from=history.middle if part is Part.SECOND else 0.0,
            end=history.middle if part is Part.FIRST else history.seconds,
        )

    def _today(self, comparison: Comparison) -> list[Outcome]:
        if RECORDED not in comparison.outcomes and not self._recorded:
            self._recorded = [self.run(Policy(), 0)]
        return comparison.outcomes.get(RECORDED, self._recorded)
