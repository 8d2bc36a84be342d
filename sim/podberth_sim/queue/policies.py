"""Queue policies by name."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from podberth_model.errors import InputError
from podberth_model.network.folder import Schema, load_model
from podberth_model.network.weights import Weights
from podberth_sim.queue.player import Player, new_player
from podberth_sim.training.task import Request


@dataclass(frozen=True)
class Rule:
    kind: int
    parameter: float = 0.0

    def player(self) -> Player:
        """The engines take a network whether or not they ask it, so that they compile once."""
        return new_player(Weights.zeros(1, ()))


@dataclass(frozen=True)
class Learned:
    weights: Weights
    kind: int = 0
    parameter: float = 0.0

    def player(self) -> Player:
        return new_player(self.weights)


def parse_policy(
    text: str, rules: Mapping[str, tuple[int, float | None]], shipped: Mapping[str, Path], schema: Schema
) -> Rule | Learned:
    name, colon, setting = text.partition(":")
    if name not in rules:
        if text not in shipped and not Path(text).is_dir():
            raise InputError(f"policy {text}: not a model folder, nor one of {', '.join([*rules, *shipped])}")
        return Learned(load_model(shipped.get(text, Path(text)), schemas=[schema]).weights)
    kind, default = rules[name]
    if default is None and colon:
        raise InputError(f"policy {text}: {name} takes no parameter")
    try:
        parameter = float(setting) if colon else default or 0.0
    except ValueError:
        parameter = math.nan
    if not 0 <= parameter < math.inf:
        raise InputError(f"policy {text}: the parameter must be a number that is not negative")
    return Rule(kind, parameter)


def objective_of(request: Request, scenario: str, objectives: tuple[str, ...]) -> str:
    """Return the objective asked for, or the first. Refuse the flags that belong to placement."""
    for flag in ("hot_price", "shortlist", "ablation"):
        if getattr(request, flag) is not None:
            raise InputError(f"--{flag.replace('_', '-')} does not apply to {scenario}")
    if request.objective not in (None, *objectives):
        raise InputError(f"--objective {request.objective}: choose from {', '.join(objectives)}")
    return request.objective or objectives[0]
