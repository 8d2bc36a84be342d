"""Placement policies by name, and playing an episode with one."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from pathlib import Path

import numpy as np

from podberth_model.compiled import Singles
from podberth_model.errors import InputError
from podberth_model.network.folder import DEFAULT_MODEL, Model, locate, shipped_names
from podberth_model.network.forward import Layers
from podberth_model.network.schema import ShortlistVersion
from podberth_model.network.weights import Weights
from podberth_model.placement.decide import Decision
from podberth_model.placement.features import NEED_USAGE, PLACEMENT
from podberth_model.placement.shortlist import new_workspace
from podberth_sim.placement import learned
from podberth_sim.placement.ablation import Ablation
from podberth_sim.placement.autoscalers.fleet import new_fleet
from podberth_sim.placement.autoscalers.loops import run_scaled_baseline, run_scaled_network
from podberth_sim.placement.autoscalers.repacker import new_repacker, run_repacked
from podberth_sim.placement.baselines import BASELINES, FGD, run_baseline
from podberth_sim.placement.engine import bind, next_pod
from podberth_sim.placement.episode import REPACKERS, Episode
from podberth_sim.placement.fgd import new_fgd
from podberth_sim.placement.payments import Pricing
from podberth_sim.placement.world import ADAPTIVE, EVERY_NODE, World, new_world
from podberth_sim.policies import SHIPPED_POLICY, Rule, read_policy

Loop = Callable[[], object]  # Plays a world to its end, or to a pause.


class ServingPath(StrEnum):
    """Model kube-scheduler's node sample, and how Podberth's choice reaches it."""

    FILTER = "filter"  # as served by default: the winner alone, unless the pod is spread
    PRIORITIZE = "prioritize"  # always as integer scores, added to the stock ones, with random ties


_SCORES = {None: learned.NEVER, ServingPath.FILTER: learned.IF_STATED, ServingPath.PRIORITIZE: learned.ALWAYS}


class Policy:
    """Itself, it plays the placements that a recording holds."""

    def play(
        self,
        episode: Episode,
        *,
        seed: int = 0,
        path: ServingPath | None = None,
        percentage: int = EVERY_NODE,
        check: Callable[[World], None] | None = None,
    ) -> World:
        """`percentage` is kube-scheduler's percentageOfNodesToScore. `check` is called at CHECK events."""
        world = new_world(episode, seed=seed, percentage=percentage)
        world.clock["pauses"] = check is not None
        loop = self._loop(episode, world, path)
        loop()
        while check and world.clock["event"][0] < len(world.events):
            check(world)
            loop()
        return world

    def serve(self, episode: Episode, seed: int = 0) -> World:
        """Play as a default install serves: through `filter`, on kube-scheduler's adaptive node sample."""
        return self.play(episode, seed=seed, path=ServingPath.FILTER, percentage=ADAPTIVE)

    def _loop(self, episode: Episode, world: World, path: ServingPath | None) -> Loop:
        world.clock["decides"] = False
        return lambda: next_pod(world)


@dataclass(frozen=True)
class Baseline(Policy):
    kind: int
    parameter: float = 0.0

    def _loop(self, episode: Episode, world: World, path: ServingPath | None) -> Loop:
        told = episode.pods if episode.mix is None else episode.mix
        fgd = new_fgd(told if self.kind == FGD else told[:0])
        if episode.scaler:
            return lambda: run_scaled_baseline(
                world, new_fleet(episode, world), self.kind, self.parameter, fgd
            )
        return lambda: run_baseline(world, self.kind, self.parameter, fgd)


@dataclass(frozen=True)
class Network(Policy):
    weights: Weights
    shortlist_size: int
    features: tuple[str, ...] = PLACEMENT.names
    shortlist_version: ShortlistVersion = ShortlistVersion.TENURED
    ablation: Ablation | None = None
    folder: Path | None = None
    in_money: bool = False

    @classmethod
    def of(cls, model: Model, ablation: Ablation | None = None) -> "Network":
        manifest = model.manifest
        size, version = manifest.shortlist_size, manifest.shortlist_version
        return cls(model.weights, size, manifest.features, version, ablation, model.folder, manifest.in_money)

    def close_calls(self, episode: Episode, percentage: int = EVERY_NODE) -> Singles:
        """Play, and return the inputs of the winner and a runner-up in each decision that had both."""
        rollout = Rollout(self, new_world(episode, percentage=percentage))
        calls = np.zeros((len(episode.pods), 2, 2, self.weights.inputs), np.float32)
        rollout.outputs = rollout.outputs._replace(close_calls=calls)
        rollout.finish(episode)
        contested: Singles = calls[calls[:, 1].any(axis=(1, 2))]
        return contested

    def _loop(self, episode: Episode, world: World, path: ServingPath | None) -> Loop:
        # Inputs that stay 0 are a tenth of a decision's time.
        network = self if episode.usage or self.ablation else self.without_usage()
        return partial(Rollout(network, world, path).finish, episode)

    def without_usage(self) -> "Network":
        """Return a network that decides the same where there is no usage, from fewer inputs."""
        kept = tuple(name for name in self.features if name not in NEED_USAGE)
        if not kept:  # A network needs an input.
            return self
        return replace(self, weights=self.weights.rearranged(self.features, kept), features=kept)


class Rollout:
    """A network playing a world. A trainer may stop at a decision and make the choice itself."""

    def __init__(self, network: Network, world: World, path: ServingPath | None = None) -> None:
        nodes, layers, ablation = len(world.order), Layers.of(network.weights), network.ablation
        self.world, self._scores, self._in_money = world, _SCORES[path], network.in_money
        self.work = new_workspace(nodes, network.shortlist_size, network.features, network.shortlist_version)
        self.outputs = learned.Outputs(np.zeros((0, 2, 2, 0), np.float32), Pricing(np.zeros(0)), np.zeros(0))
        self._network = (
            ablation.network(world, layers, network.features) if ablation else learned.CompiledNetwork(layers)
        )

    def run(self, until: int = sys.maxsize) -> Decision:
        """Return the decision for the next pod from this row on that fits. At the end it is empty."""
        return learned.run_network(self.world, self._network, self.work, self._scores, self.outputs, until)

    def finish(self, episode: Episode) -> None:
        """Play to the end with the episode's scaler, or if it has none to the end or a pause."""
        if episode.scaler in REPACKERS:
            assert isinstance(self._network, learned.CompiledNetwork)
            repacker = new_repacker(episode, self.world, fleet := new_fleet(episode, self.world))
            repacker.draft.terms["appraises"] = self._in_money
            run_repacked(self.world, fleet, repacker, self.run, self.work, self._network)
        elif episode.scaler:
            fleet = new_fleet(episode, self.world)
            run_scaled_network(self.world, fleet, self._network, self.work, self._scores, self.outputs)
        else:
            self.run()

    def features(self, decision: Decision) -> Singles:
        """Return a copy of the network's input: candidate; before or after; feature."""
        return (
            self.work.features[: 2 * decision.candidates].reshape(-1, 2, self.work.features.shape[1]).copy()
        )

    def choose(self, place: int) -> None:
        bind(self.world, int(self.work.nodes[place]), int(self.work.slots[place]))


def parse_policy(text: str, ablations: Iterable[Ablation] = ()) -> Policy:
    """Read a baseline's name, or a model that is whole or was trained with one of these ablations."""
    by_kind = {ablation.schema.kind: ablation for ablation in ablations}
    shipped = {SHIPPED_POLICY: locate(DEFAULT_MODEL)}
    shipped |= {name: locate(name) for name in shipped_names(PLACEMENT)}
    found = read_policy(text, BASELINES, shipped, PLACEMENT, *(each.schema for each in by_kind.values()))
    if isinstance(found, Rule):
        if ":" in text and not 0 < found.parameter < 100:
            raise InputError(f"policy {text}: the parameter must be a percentage above 0 and below 100")
        return Baseline(*found)
    return Network.of(found, by_kind.get(found.manifest.kind))
