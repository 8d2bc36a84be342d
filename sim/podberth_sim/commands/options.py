"""Options that `train` and `evaluate` share."""

import inspect
from collections.abc import Callable
from typing import Annotated

from typer import Option

from podberth_sim.catalogue import OPTIONS

Workers = Annotated[int | None, Option(min=1, max=512, help="Local processes. The default is one a core.")]
Dask = Annotated[str | None, Option(metavar="ADDRESS", help="Run rollouts on this Dask scheduler instead.")]


def with_scenario_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer every scenario's options in place of the command's `**options`."""
    signature = inspect.signature(command)
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    added = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=option.type
        )
        for name, option in OPTIONS.items()
    ]
    command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
    command.__annotations__ |= {name: option.type for name, option in OPTIONS.items()}
    return command
