"""The flags of `podberth record`."""

import logging
import math
import re
import signal
import threading
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from podberth_model.errors import InputError
from podberth_scheduler.kube.quantities import QuantityError, measured

DEFAULT_MAX_SIZE = "1Gi"
DEFAULT_USAGE_INTERVAL = 60.0
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_PART = r"([0-9]{1,9}(?:\.[0-9]+)?)\s*([smhdw])\s*"


def record(
    out: Annotated[Path, Option(help="The folder to write. A recording in it is continued.")],
    duration: Annotated[
        str | None, Option("--for", help="How long, as in 90s, 1h30m or 7d. Default: until stopped.")
    ] = None,
    kubeconfig: Annotated[
        Path | None,
        Option(
            envvar="PODBERTH_KUBECONFIG",
            help="Default: $KUBECONFIG, the pod's service account, then ~/.kube/config.",
        ),
    ] = None,
    anonymize: Annotated[bool, Option("--anonymize", help="Store hashes in place of names.")] = False,
    max_size: Annotated[str, Option(help="Past this size, the oldest part is deleted.")] = DEFAULT_MAX_SIZE,
    usage_interval: Annotated[
        float, Option(help="Seconds between polls of metrics.k8s.io.")
    ] = DEFAULT_USAGE_INTERVAL,
    snapshot: Annotated[
        Path | None, Option(help="Convert this output of `kubectl get nodes,pods -A -o json` instead.")
    ] = None,
) -> None:
    """Save the cluster's history, for `podberth-sim evaluate replay`. It only reads."""
    seconds, max_bytes = math.inf if duration is None else parse_duration(duration), _size(max_size)
    if not 0 < usage_interval <= 3600:
        raise InputError("--usage-interval must be above 0 and up to 3600 seconds")
    if snapshot and duration:
        raise InputError("--for does not apply to --snapshot")
    # These take a second to import, which `podberth --help` need not wait for.
    if snapshot:
        from podberth_scheduler.recorder.snapshot import convert_snapshot

        convert_snapshot(snapshot, out, anonymize=anonymize)
        return
    from podberth_model.recording.writer import Writer
    from podberth_scheduler.kube.api import ApiServer
    from podberth_scheduler.recorder.live import Recorder, cluster_secret
    from podberth_scheduler.recorder.names import Names

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    api = ApiServer(kubeconfig)
    names, stop = Names(cluster_secret(api), anonymize=anonymize), threading.Event()
    with Writer(out, max_bytes=max_bytes) as writer:
        recorder = Recorder(api=api, writer=writer, names=names, usage_interval=usage_interval)
        for number in (signal.SIGINT, signal.SIGTERM):
            # From another thread: the handler may interrupt this one while it holds the event's lock.
            signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
        if not recorder.run(stop, seconds=seconds):
            logging.error("stopped while not recording; what was written before is kept")
            raise Exit(1)


def parse_duration(text: str) -> float:
    plain = text.strip().lower()
    parts = re.findall(_PART, plain) if re.fullmatch(f"(?:{_PART})+", plain) else []
    seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if seconds <= 0:
        raise InputError(f"--for {text}: not a length of time such as 90s, 1h30m or 7d")
    return seconds


def _size(text: str) -> int:
    try:
        if (size := int(measured(text.strip().removesuffix("B")))) >= 2**20:
            return size
    except QuantityError:
        pass
    raise InputError(f"--max-size {text}: not a size of 1Mi or more, such as 500Mi or 2Gi")
