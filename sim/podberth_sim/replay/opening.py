"""Opens a recording, or a snapshot by way of the live side's converter."""

import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from podberth_model.errors import InputError
from podberth_model.recording.reader import read_segment, segments
from podberth_model.recording.records import AnyRecord, Header
from podberth_sim.lab.controlplane.extender import PODBERTH
from podberth_sim.progress import console, counting
from podberth_sim.replay.collector import Collector
from podberth_sim.replay.history import History
from podberth_sim.replay.tables import history_of


def open_history(trace: Path) -> History:
    if segments(trace):
        return _read(str(trace), trace)
    with tempfile.TemporaryDirectory(prefix="podberth-") as folder:
        command = [*PODBERTH, "record", f"--snapshot={trace}", f"--out={folder}"]
        # Descriptors stay open for `--trace <(kubectl ...)`.
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, close_fds=False) as converter:
            try:
                complaint = "".join(filter(_is_no_progress, converter.stderr or ()))
            except BaseException:
                converter.kill()
                raise
        if converter.returncode == 2:
            raise InputError(complaint.strip().removeprefix("podberth: "))
        if converter.returncode:
            raise RuntimeError(f"converting {trace} ended with status {converter.returncode}:\n{complaint}")
        return _read(str(trace), Path(folder))


def _is_no_progress(line: str) -> bool:
    """Progress is shown as it comes."""
    if progress := line.startswith("Reading the snapshot: "):
        console.print(line.strip())
    return not progress


def _read(name: str, recording: Path) -> History:
    seen, files = Collector(name), segments(recording).values()
    for file in counting(files, "Reading the recording", len(files)):
        for line in read_segment(file, seen.warnings.append):
            seen.add(line)
    return history_of(seen)


def history_from(name: str, lines: Iterable[Header | AnyRecord]) -> History:
    seen = Collector(name)
    for line in lines:
        seen.add(line)
    return history_of(seen)
