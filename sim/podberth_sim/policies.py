"""Reads what `--policy` names, for every kind of scenario."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from podberth_model.errors import InputError
from podberth_model.network.folder import Model, load_model
from podberth_model.network.schema import Schema, ShortlistVersion
from podberth_model.network.weights import Weights

SHIPPED_POLICY = "podberth"
UNTRAINED = "untrained"  # A baseline: the network with weights that were set by hand.
LEARNED = 0  # The kind of a policy that asks a network.
# Each baseline's kind and, if it takes one, the default of its parameter.
Baselines = Mapping[str, tuple[int, float | None]]


class Rule(NamedTuple):
    kind: int
    parameter: float = 0.0  # NaN if the text gave no number


def read_policy(
    text: str, baselines: Baselines, shipped: Mapping[str, Path], *schemas: Schema[Any]
) -> Rule | Model:
    """Read a baseline's name with an optional `:parameter`, a shipped model's name, or a model folder."""
    name, colon, setting = text.partition(":")
    if name not in baselines:
        if not (folder := shipped.get(text, Path(text))).is_dir():
            known = ", ".join([*baselines, *shipped])
            raise InputError(f"policy {text}: not a model folder, nor one of {known}")
        return load_model(folder, *schemas)
    kind, default = baselines[name]
    if default is None and colon:
        raise InputError(f"policy {text}: {name} takes no parameter")
    try:
        return Rule(kind, float(setting if colon else default or 0))
    except ValueError:
        return Rule(kind, math.nan)


class Policy(NamedTuple):
    """Of a queue or a dispatcher. Their engines take a network even if they never ask it, to compile once."""

    kind: int
    parameter: float = 0.0
    weights: Weights = Weights.zeros(1, ())
    folder: Path | None = None
    shortlist_version: ShortlistVersion = ShortlistVersion.PLAIN


def parse_policy(
    text: str,
    baselines: Baselines,
    shipped: Mapping[str, Path],
    schema: Schema[Any],
    untrained: Callable[[], Weights],
) -> Policy:
    if text == UNTRAINED:
        return Policy(LEARNED, 0.0, untrained())
    found = read_policy(text, baselines, shipped, schema)
    if not isinstance(found, Rule):
        return Policy(
            LEARNED, 0.0, found.weights_for(schema.names), found.folder, found.manifest.shortlist_version
        )
    if not 0 <= found.parameter < math.inf:
        raise InputError(f"policy {text}: the parameter must be a number that is not negative")
    return Policy(*found)
