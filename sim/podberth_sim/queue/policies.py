"""Queue policies by name."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from podberth_model.errors import InputError
from podberth_model.network.schema import Schema
from podberth_model.network.weights import Weights
from podberth_sim.policies import Baselines, Rule, read_policy
from podberth_sim.queue.baselines import LEARNED
from podberth_sim.training.task import Request


class Policy(NamedTuple):
    """The engines take a network whether or not they ask it, so that they compile once."""

    kind: int
    parameter: float
    weights: Weights = Weights.zeros(1, ())
    folder: Path | None = None


def parse_policy(text: str, baselines: Baselines, shipped: Mapping[str, Path], schema: Schema[Any]) -> Policy:
    found = read_policy(text, baselines, shipped, schema)
    if not isinstance(found, Rule):
        return Policy(LEARNED, 0.0, found.weights_for(schema.names), found.folder)
    if not 0 <= found.parameter < math.inf:
        raise InputError(f"policy {text}: the parameter must be a number that is not negative")
    return Policy(found.kind, found.parameter)


def objective_of(request: Request, scenario: str, objectives: tuple[str, ...]) -> str:
    """Return the objective asked for, or the first. Refuse the flags that belong to placement."""
    for flag in ("hot_price", "shortlist", "ablation"):
        if getattr(request, flag) is not None:
            raise InputError(f"--{flag.replace('_', '-')} does not apply to {scenario}")
    if request.objective not in (None, *objectives):
        raise InputError(f"--objective {request.objective}: choose from {', '.join(objectives)}")
    return request.objective or objectives[0]
