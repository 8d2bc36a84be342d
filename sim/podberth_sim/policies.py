"""Reads what `--policy` names, for every kind of scenario."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from podberth_model.errors import InputError
from podberth_model.network.folder import Model, load_model, locate
from podberth_model.network.schema import Schema

SHIPPED_POLICY = "podberth"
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
        if not (folder := shipped.get(text) or locate(text)).is_dir():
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
