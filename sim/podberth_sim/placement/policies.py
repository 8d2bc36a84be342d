"""Policies by name, and playing an episode with one."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from podberth_model.compiled import Singles
from podberth_model.errors import InputError
from podberth_model.network.folder import DEFAULT_MODEL, load_model, locate, shipped_names
from podberth_model.network.forward import layer_sizes
from podberth_model.network.weights import Weights
from podberth_model.placement.shortlist import new_workspace
from podberth_sim.placement import kube, learned
from podberth_sim.placement.ablations import Ablation, schema_of
from podberth_sim.placement.baselines import BASELINES, FGD, run_baseline
from podberth_sim.placement.engine import World, new_world
from podberth_sim.placement.episode import Episode
from podberth_sim.placement.fgd import new_fgd

SHIPPED_POLICY = "podberth"


class ServingPath(StrEnum):
    """Model kube-scheduler's node sample, and how Podberth's choice reaches it."""

    FILTER = "filter"  # as served by default: the winner alone, unless the pod is spread
    PRIORITIZE = "prioritize"  # always as integer scores, added to the stock ones, with random ties


_PATHS = {
    None: learned.DIRECT,
    ServingPath.FILTER: learned.THROUGH_FILTER,
    ServingPath.PRIORITIZE: learned.THROUGH_PRIORITIZE,
}
_VIEWS: dict[Ablation | None, int] = {
    Ablation.NO_DECOMPOSITION: learned.POOLED,
    Ablation.NO_LOOK_AHEAD: learned.AS_IT_IS,
}


def _sample_size(episode: Episode, path: ServingPath | None, percentage: int) -> int | None:
    return kube.sample_size(len(episode.nodes), percentage) if path else None


@dataclass(frozen=True)
class Baseline:
    kind: int
    parameter: float = 0.0

    def play(
        self, episode: Episode, *, seed: int = 0, path: ServingPath | None = None, percentage: int = 0
    ) -> World:
        world = new_world(episode, seed=seed, sample_size=_sample_size(episode, path, percentage))
        told = episode.pods if episode.mix is None else episode.mix
        run_baseline(world, self.kind, self.parameter, new_fgd(told if self.kind == FGD else told[:0]))
        return world


@dataclass(frozen=True)
class Network:
    weights: Weights
    shortlist_size: int
    ablation: Ablation | None = None

    def compiled(self, episode: Episode, path: ServingPath | None = None) -> learned.Learned:
        return learned.Learned(
            vector=self.weights.vector,
            sizes=layer_sizes(self.weights),
            shortlist_size=self.shortlist_size,
            path=_PATHS[path],
            work=new_workspace(len(episode.nodes), self.shortlist_size),
            offered=np.empty(len(episode.nodes), np.int32),
            sees=_VIEWS.get(self.ablation, learned.LOOK_AHEAD),
            close_calls=np.zeros((0, 2, 2, 0), np.float32),
        )

    def play(
        self, episode: Episode, *, seed: int = 0, path: ServingPath | None = None, percentage: int = 0
    ) -> World:
        return self._run(episode, self.compiled(episode, path), seed, _sample_size(episode, path, percentage))

    def close_calls(self, episode: Episode) -> Singles:
        """Play, and return the inputs of the winner and a runner-up in each decision that had both."""
        calls = np.zeros((len(episode.pods), 2, 2, self.weights.inputs), np.float32)
        self._run(episode, self.compiled(episode)._replace(close_calls=calls), 0, None)
        contested: Singles = calls[calls[:, 1].any(axis=(1, 2))]
        return contested

    def _run(self, episode: Episode, policy: learned.Learned, seed: int, sample_size: int | None) -> World:
        world = new_world(
            episode, seed=seed, sees_usage=self.ablation is not Ablation.NO_USAGE, sample_size=sample_size
        )
        learned.run_learned(world, policy)
        return world


Policy = Baseline | Network


def parse_policy(text: str) -> Policy:
    """Read a baseline's name with an optional `:parameter`, a shipped model's name, or a model folder."""
    name, colon, parameter = text.partition(":")
    if name in BASELINES:
        kind, default = BASELINES[name]
        if default is None and colon:
            raise InputError(f"policy {text}: {name} takes no parameter")
        return Baseline(kind, _percentage(text, parameter) if colon else float(default or 0))
    folder = model_folder(text)
    if folder is None:
        known = ", ".join([*BASELINES, SHIPPED_POLICY, *shipped_names()])
        raise InputError(f"policy {text}: not a model folder, nor one of {known}")
    return load_network(folder)


def model_folder(policy: str, shipped_model: str = DEFAULT_MODEL) -> Path | None:
    """Return the folder of a learned policy; None for any other name."""
    folder = locate(shipped_model if policy == SHIPPED_POLICY else policy)
    return folder if policy.partition(":")[0] not in BASELINES and folder.is_dir() else None


def load_network(folder: Path) -> Network:
    schemas = {schema_of(ablation): ablation for ablation in (None, *Ablation)}
    model = load_model(folder, schemas=tuple(schemas))
    ablation = next(ablation for schema, ablation in schemas.items() if schema.kind == model.manifest.kind)
    return Network(model.weights, model.manifest.shortlist_size, ablation)


def _percentage(policy: str, text: str) -> float:
    try:
        if 0 < float(text) < 100:
            return float(text)
    except ValueError:
        pass
    raise InputError(f"policy {policy}: the parameter must be a percentage above 0 and below 100")
