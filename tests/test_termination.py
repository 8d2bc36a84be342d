"""SIGTERM ends a command at once, whatever it is doing, and leaves nothing behind."""

import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from podberth_model.commands import PODBERTH
from podberth_sim.controlplane import wait_for
from tests.sim.builders import command

RECORDING = Path(__file__).parent / "released" / "recording"
# A container's first process ignores a signal that it has no handler for.
AS_FIRST_PROCESS = ["sh", "-c", 'trap "" TERM; exec "$@"', "sh"]


@pytest.mark.parametrize("stage", ["converting", "playing"])
def test_a_replay_leaves_no_child_and_no_folder(tmp_path, stage):
    (scratch := tmp_path / "scratch").mkdir()
    os.mkfifo(endless := tmp_path / "cluster.json")
    trace = endless if stage == "converting" else RECORDING
    arguments = command("evaluate", "replay", "--trace", trace, "--workers=2", "--seeds=1000")
    with psutil.Popen(arguments, env=os.environ | {"TMPDIR": str(scratch)}) as replay:
        wait_for(lambda: replay.children() and any(scratch.iterdir()), "a child and a folder", timeout=120)
        children = replay.children()
        replay.terminate()
        assert replay.wait(60) == 128 + signal.SIGTERM
    assert not any(scratch.iterdir())
    wait_for(lambda: not any(map(_running, children)), "the children to end")


def _running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_extender_ends_while_it_starts(tmp_path):
    os.mkfifo(prices := tmp_path / "prices.csv")
    serve = [*AS_FIRST_PROCESS, *PODBERTH, "serve", f"--prices={prices}"]
    # The pipe opens when the extender reads it, which is before it listens.
    with subprocess.Popen(serve) as extender, prices.open("w"):
        extender.terminate()
        assert extender.wait(60) == 128 + signal.SIGTERM
