"""The flags of `podberth record`."""

import logging
import math
import secrets
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Exit, Option

from podberth_model.commands import with_flags
from podberth_model.errors import InputError
from podberth_model.plan.options import FixedNodes
from podberth_model.recording.sources import PrometheusOptions
from podberth_scheduler.kube.quantities import QuantityError, measured
from podberth_scheduler.kube.selectors import parse_selector
from podberth_scheduler.runtime.durations import parse_duration
from podberth_scheduler.runtime.settings import KUBECONFIG_HELP

MOST_SECONDS = 365 * 86_400


@with_flags(fields(PrometheusOptions))
def record(
    context: Context,
    out: Annotated[Path, Option(help="The folder to write. A recording in it is continued.")],
    duration: Annotated[
        str | None,
        Option(
            "--for",
            envvar="PODBERTH_RECORD_FOR",
            help="How long, as in 90s, 1h30m or 7d. Default: until stopped.",
        ),
    ] = None,
    kubeconfig: Annotated[Path | None, Option(envvar="PODBERTH_KUBECONFIG", help=KUBECONFIG_HELP)] = None,
    anonymize: Annotated[bool, Option("--anonymize", help="Store hashes in place of names.")] = False,
    max_size: Annotated[
        str,
        Option(help="Past this size, the oldest part is deleted. Without it, a folder keeps its own limit."),
    ] = "1Gi",
    usage_interval: Annotated[float, Option(help="Seconds between polls of metrics.k8s.io.")] = 60.0,
    snapshot: Annotated[
        Path | None, Option(help="Convert this output of `kubectl get nodes,pods -A -o json` instead.")
    ] = None,
    prices: Annotated[
        Path | None,
        Option(help="A price CSV, whose prices are then stored. --anonymize hides instance types."),
    ] = None,
    fixed_nodes: FixedNodes = "",
    from_prometheus: Annotated[
        str | None, Option(metavar="URL", help="Import the history that this Prometheus has instead.")
    ] = None,
    **flags: Any,
) -> None:
    """Save the cluster's history, for `podberth-sim assess` and `evaluate replay`. It only reads."""
    seconds, max_bytes = math.inf if duration is None else parse_duration(duration), _size(max_size)
    if not seconds:
        raise InputError(f"--for {duration}: not a length of time such as 90s, 1h30m or 7d")
    if not 0 < usage_interval <= 3600:
        raise InputError("--usage-interval must be above 0 and up to 3600 seconds")
    options = PrometheusOptions(**flags)
    since = _since(options)
    given = {"--snapshot": snapshot, "--from-prometheus": from_prometheus, "--for": duration}
    if len(sources := [flag for flag, value in given.items() if value]) > 1:
        raise InputError(f"{sources[1]} does not apply to {sources[0]}")
    if options.given() and not from_prometheus:
        raise InputError(f"{next(iter(options.given()))} needs --from-prometheus")
    # These take a second to import, which `podberth --help` need not wait for.
    from podberth_model.cluster.price_file import read_prices
    from podberth_scheduler.state.describer import Reading
    from podberth_scheduler.state.names import Names

    reading = Reading(prices=read_prices(prices), fixed_nodes=parse_selector(fixed_nodes, "--fixed-nodes"))
    if snapshot:
        from podberth_scheduler.recorder.snapshot import convert_snapshot

        convert_snapshot(
            snapshot,
            out,
            replace(reading, names=Names(secrets.token_hex() if anonymize else "", anonymize=anonymize)),
        )
        return
    from podberth_model.recording.writer import Writer
    from podberth_scheduler.kube.api import ApiServer
    from podberth_scheduler.recorder.live import Recorder, cluster_secret
    from podberth_scheduler.recorder.prometheus.client import Prometheus
    from podberth_scheduler.recorder.prometheus.importer import Importer

    prometheus = Prometheus(from_prometheus, options) if from_prometheus else None
    # An import reads a cluster only when told to: the default one may be another.
    api = ApiServer(kubeconfig) if kubeconfig or not prometheus else None
    # A URL is easily guessed, so it cannot be the key that hides names.
    of_import = secrets.token_hex() if anonymize else repr(prometheus)
    reading = replace(reading, names=Names(cluster_secret(api) if api else of_import, anonymize=anonymize))
    with Writer(out, max_bytes=max_bytes) as writer:
        if (source := context.get_parameter_source("max_size")) and source.name == "DEFAULT":
            writer.keep_own_limit()
        if prometheus:
            Importer(prometheus, writer, api=api, reading=reading).run(since)
            return
        assert api
        recorder = Recorder(api=api, writer=writer, reading=reading, usage_interval=usage_interval)
        if not recorder.run(seconds=seconds):
            logging.error("stopped while not recording; what was written before is kept")
            raise Exit(1)


@with_flags(fields(PrometheusOptions))
def prices(
    from_prometheus: Annotated[
        str, Option(metavar="URL", help="A Prometheus that has OpenCost's or Karpenter's metrics.")
    ],
    **flags: Any,
) -> None:
    """Print a price file, with each kind of node's mean price."""
    from podberth_scheduler.recorder.prometheus.client import Prometheus
    from podberth_scheduler.recorder.prometheus.prices import price_file

    options = PrometheusOptions(**flags)
    print(price_file(Prometheus(from_prometheus, options), _since(options)), end="")


def _since(options: PrometheusOptions) -> float:
    if not 0 < (since := parse_duration(options.since)) <= MOST_SECONDS:
        raise InputError(f"--since {options.since}: not a length of time such as 12h or 7d, up to 365d")
    return since


def _size(text: str) -> int:
    try:
        if (size := int(measured(text.strip().removesuffix("B")))) >= 2**20:
            return size
    except QuantityError:
        pass
    raise InputError(f"--max-size {text}: not a size of 1Mi or more, such as 500Mi or 2Gi")
