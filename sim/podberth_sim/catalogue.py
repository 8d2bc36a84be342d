"""Scenarios by name."""

import math
from dataclasses import fields
from typing import Any

from podberth_model.errors import InputError
from podberth_sim.dispatch.scenario import Federation
from podberth_sim.papers.ablations import ABLATIONS
from podberth_sim.papers.batch.scenario import Batch
from podberth_sim.papers.vm_fill.scenario import VmFill
from podberth_sim.placement.scenarios.base import PlacementScenario
from podberth_sim.placement.scenarios.bill import RollOut
from podberth_sim.placement.scenarios.gpu_fill import GpuFill
from podberth_sim.placement.scenarios.usage import Churn, UsageScenario
from podberth_sim.queue.gpu_scenario import GpuQueue
from podberth_sim.replay.cluster import RecordedBill
from podberth_sim.replay.scenario import Replay
from podberth_sim.scenario import Scenario

_KINDS: list[type[Scenario]] = [
    RecordedBill,
    RollOut,
    GpuFill,
    UsageScenario,
    Churn,
    VmFill,
    Federation,
    Replay,
    Batch,
    GpuQueue,
]
SCENARIOS = {kind.name: kind for kind in _KINDS}
OPTIONS = {option.name: option for kind in _KINDS for option in fields(kind.options_class)}


def open_scenarios(names: list[str], *, training: bool = False, **options: Any) -> list[Scenario]:
    """Read the scenarios' traces. An option that none of them takes is an error, never ignored."""
    for name in names:
        if name not in SCENARIOS:
            raise InputError(f"unknown scenario {name!r}; choose from {', '.join(SCENARIOS)}")
    kinds = [SCENARIOS[name] for name in names]
    if len({kind.shipped_model for kind in kinds}) > 1:
        raise InputError(f"{' and '.join(names)} need different kinds of model; train them one at a time")
    given = {
        name: value
        for name, value in options.items()
        if name not in OPTIONS or value != OPTIONS[name].default
    }
    for option, value in given.items():
        if not any(option in kind.takes for kind in kinds):
            raise InputError(f"{_flag(option)} does not apply to {' or '.join(names)}")
        if isinstance(value, float) and not math.isfinite(value):
            raise InputError(f"{_flag(option)} must be a number")
    if training and "serving_path" in given:
        raise InputError("--serving-path does not apply to training")
    priced = "trace" if set(kinds) <= {RecordedBill, Replay} else "nodes"  # A recording names its own types.
    for option, needed in (("percentage_of_nodes", "serving_path"), ("part", "trace"), ("prices", priced)):
        if option in given and needed not in given:
            raise InputError(f"{_flag(option)} needs {_flag(needed)}")
    if "trace" in given and len(names) > 1:
        raise InputError("--trace belongs to one scenario; name just that one")
    own = ({option: value for option, value in given.items() if option in kind.takes} for kind in kinds)
    opened = [
        kind(kind.options_class(**chosen), training=training) for kind, chosen in zip(kinds, own, strict=True)
    ]
    for scenario in opened:
        if isinstance(scenario, PlacementScenario):
            scenario.ablations = ABLATIONS
    return opened


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"
