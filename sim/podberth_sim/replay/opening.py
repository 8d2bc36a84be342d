"""Opens a recording, or a snapshot by way of the live side's converter."""

import subprocess
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from podberth_model.cluster.price_file import read_prices
from podberth_model.cluster.price_list import PriceList
from podberth_model.commands import PODBERTH
from podberth_model.errors import InputError, RunError
from podberth_model.recording.reader import read_segment, segments
from podberth_model.recording.records import AnyRecord, Header
from podberth_sim.progress import console, counting
from podberth_sim.replay.collector import Collector
from podberth_sim.replay.history import History
from podberth_sim.replay.tables import history_of


def open_history(
    trace: Path, prices: PriceList | None = None, schedulers: Collection[str] = (), fixed_nodes: str = ""
) -> History:
    if not segments(trace):
        seen = recorded(str(trace), [f"--snapshot={trace}", f"--fixed-nodes={fixed_nodes}"])
    elif fixed_nodes:
        raise InputError(f"{trace}: a recording holds no labels, so give --fixed-nodes to `podberth record`")
    else:
        seen = _read(str(trace), trace)
    return history_of(seen, prices or PriceList(), schedulers)


def recorded(name: str, flags: Iterable[str]) -> Collector:
    """Run `podberth record` with these flags, and read what it wrote."""
    with tempfile.TemporaryDirectory(prefix="podberth-") as folder:
        command = [*PODBERTH, "record", *flags, f"--out={folder}"]
        # Descriptors stay open for `--trace <(kubectl ...)`.
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, close_fds=False) as recorder:
            try:
                lines = list(filter(_is_no_progress, recorder.stderr or ()))
            except BaseException:
                recorder.kill()
                raise
        if recorder.returncode == 2:
            raise InputError(lines[-1].strip().removeprefix("podberth: "))
        if recorder.returncode:
            raise RunError(f"reading {name} ended with status {recorder.returncode}:\n{''.join(lines)}")
        return _read(name, Path(folder))


def exported_prices(flags: Iterable[str]) -> PriceList:
    """Run `podberth prices` with these flags. The list is empty if that Prometheus has none."""
    done = subprocess.run([*PODBERTH, "prices", *flags], capture_output=True, text=True, check=False)
    if done.returncode:
        console.print(f"No prices were read: {done.stderr.strip().removeprefix('podberth: ')}")
        return PriceList()
    with tempfile.NamedTemporaryFile("w", prefix="podberth-", suffix=".csv", encoding="utf-8") as file:
        print(done.stdout, file=file, flush=True)
        return read_prices(Path(file.name))


def _is_no_progress(line: str) -> bool:
    """Progress is shown as it comes."""
    if progress := line.startswith("Reading "):
        console.print(line.strip())
    return not progress


def _read(name: str, recording: Path) -> Collector:
    seen, files = Collector(name), segments(recording).values()
    for file in counting(files, "Reading the recording", len(files)):
        for line in read_segment(file, seen.warnings.append):
            seen.add(line)
    return seen


def history_from(name: str, lines: Iterable[Header | AnyRecord], schedulers: Collection[str] = ()) -> History:
    seen = Collector(name)
    for line in lines:
        seen.add(line)
    return history_of(seen, PriceList(), schedulers)
