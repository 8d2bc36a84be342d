"""How long `assess` takes on a large snapshot, and how much memory."""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from podberth_model.errors import RunError
from podberth_sim.lab.bench import fleet

AUTOSCALERS = ("none", "cluster-autoscaler", "karpenter")


@dataclass(frozen=True)
class Assessed:
    nodes: int
    pods: int
    autoscaler: str
    seconds: float
    mebibytes: float  # the peak


def measure(nodes: int) -> Iterator[Assessed]:
    """The pods are scattered over half-empty nodes, so that there is much to move."""
    pods = [*map(fleet.pod_json, fleet.members(nodes, random.Random(0)))]
    with tempfile.TemporaryDirectory(prefix="podberth-") as folder:
        snapshot, prices = Path(folder, "cluster.json"), Path(folder, "prices.csv")
        snapshot.write_bytes(b'{"items":[%s]}' % b",".join([*map(fleet.node_json, range(nodes)), *pods]))
        prices.write_text(fleet.PRICES)
        for autoscaler in AUTOSCALERS:
            flags = f"--trace={snapshot}", f"--prices={prices}", f"--autoscaler={autoscaler}"
            command, began = [sys.executable, "-m", "podberth_sim", "assess", *flags], time.monotonic()
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                _, status, used = os.wait4(process.pid, 0)
            if status:
                raise RunError(f"assess ended with status {os.waitstatus_to_exitcode(status)}")
            yield Assessed(nodes, len(pods), autoscaler, time.monotonic() - began, used.ru_maxrss / 1024)
