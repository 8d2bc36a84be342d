"""What `assess` and `savings` read: a cluster, its Prometheus, or a recording."""

import shlex
import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from podberth_model.cluster.price_list import PriceList
from podberth_model.errors import InputError
from podberth_model.recording.sources import PrometheusOptions, without_secrets
from podberth_sim.progress import console
from podberth_sim.replay.history import History
from podberth_sim.replay.opening import exported_prices, open_history, recorded
from podberth_sim.replay.tables import history_of

Report = Annotated[Path | None, Option(metavar="F.html", help="Also write a page with pictures.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of tables.")]


def check_sources(
    trace: Path | None, kubeconfig: Path | None, prometheus: str | None, options: PrometheusOptions
) -> None:
    if trace and (kubeconfig or prometheus):
        raise InputError(f"{'--kubeconfig' if kubeconfig else '--prometheus'} does not apply to --trace")
    if options.given() and not prometheus:
        raise InputError(f"{next(iter(options.given()))} needs --prometheus")


def read_source(
    trace: Path | None,
    kubeconfig: Path | None,
    prometheus: str | None,
    options: PrometheusOptions,
    prices: PriceList,
    *,
    schedulers: Collection[str] = (),
    fixed_nodes: str = "",
) -> tuple[History, PriceList]:
    """With no prices given, those in the Prometheus are taken."""
    if trace:
        return open_history(trace, prices, schedulers, fixed_nodes), prices
    source = options.given() | ({"--from-prometheus": prometheus} if prometheus else {"--for": "0.1s"})
    flags = [f"{flag}={value}" for flag, value in source.items()]
    name = without_secrets(prometheus) if prometheus else "the cluster"
    console.print(f"Reading {name}")
    cluster = [f"--fixed-nodes={fixed_nodes}", *([f"--kubeconfig={kubeconfig}"] if kubeconfig else [])]
    seen = recorded(name, [*flags, *cluster])
    if prometheus and not prices.rows:
        prices = replace(exported_prices(flags), spot_as_on_demand=prices.spot_as_on_demand)
    return history_of(seen, prices, schedulers), prices


def command_line() -> str:
    words = (without_secrets(word) if "://" in word else word for word in sys.argv[1:])
    return shlex.join(["podberth-sim", *words])
