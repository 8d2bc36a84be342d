"""Scenarios by name."""

from dataclasses import asdict

from podberth_model.errors import InputError
from podberth_sim.scenarios.base import Options, PlacementScenario
from podberth_sim.scenarios.gpu_fill import GpuFill
from podberth_sim.scenarios.usage import Churn, UsageScenario
from podberth_sim.scenarios.vm_fill import VmFill

SCENARIOS: dict[str, type[PlacementScenario]] = {
    kind.name: kind for kind in (GpuFill, UsageScenario, Churn, VmFill)
}


def open_scenarios(names: list[str], options: Options, *, training: bool = False) -> list[PlacementScenario]:
    """Read the scenarios' traces. An option that none of them takes is an error, never ignored."""
    for name in names:
        if name not in SCENARIOS:
            raise InputError(f"unknown scenario {name!r}; choose from {', '.join(SCENARIOS)}")
    taken = {"serving_path"}.union(*(SCENARIOS[name].takes for name in names))
    for option, value in asdict(options).items():
        if value and option not in taken:
            raise InputError(f"--{option.replace('_', '-')} does not apply to {' or '.join(names)}")
    if options.part and not options.trace:
        raise InputError("--part needs --trace")
    if options.trace and len(names) > 1:
        raise InputError("--trace belongs to one scenario; name just that one")
    return [SCENARIOS[name](options, training=training) for name in names]
