"""Child processes that never outlive their owner, and the ports that they listen on."""

import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from podberth_model.commands import THREAD_VARIABLES
from podberth_sim.lab.controlplane.waiting import DEADLINE_SECONDS, START_SECONDS, ControlPlaneError, wait_for

LOOPBACK = "127.0.0.1"
_handed_out: set[int] = set()


def free_port() -> int:
    """A port below the ephemeral range, where no outgoing connection can take it before it is used."""
    for port in random.SystemRandom().sample(range(10_000, 32_000), 1_000):
        if port in _handed_out:
            continue
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        _handed_out.add(port)
        return port
    raise ControlPlaneError(f"found no free port on {LOOPBACK}")


def clean_environment() -> dict[str, str]:
    """The user's environment, without their cluster, settings or proxy, or the simulator's thread limits."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PODBERTH_", "KUBE", "ETCD_", "HELM_KUBE", *THREAD_VARIABLES))
        and not name.upper().endswith("_PROXY")
    }


class Process:
    """One program. After `stop` or `kill`, `start` runs it again with the same arguments."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        log: Path,
        env: Mapping[str, str],
        group: int,
        ready: Callable[[], bool],
    ) -> None:
        self._command, self._log, self._env, self._group, self._ready = command, log, env, group, ready
        self._launch()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def log(self) -> str:
        """All that the program has printed."""
        return self._log.read_text(errors="replace")

    def wait_ready(self) -> None:
        def ready() -> bool:
            if not self.running:
                raise ControlPlaneError(f"it ended with status {self._child.returncode}")
            return self._ready()

        try:
            wait_for(ready, "it", timeout=START_SECONDS)
        except ControlPlaneError as error:
            tail = "\n".join(self.log().splitlines()[-15:])
            raise ControlPlaneError(f"{self._log.stem} is not ready: {error}\n{tail}") from None

    def start(self) -> None:
        if not self.running:
            self._launch()
        self.wait_ready()

    def restart(self) -> None:
        """Kills the program, as a crash would, and starts it again."""
        self.kill()
        self.start()

    def stop(self) -> int:
        """Asks the program to end, as a kubelet would, and returns its exit status."""
        self._child.terminate()
        self.thaw()
        return self._child.wait(DEADLINE_SECONDS)

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def freeze(self) -> None:
        """Hangs the program: its port takes connections and nothing answers."""
        self._child.send_signal(signal.SIGSTOP)
        # Its other threads go on until the signal reaches them.
        if sys.platform == "linux" and self._child.poll() is None:
            os.waitid(os.P_PID, self._child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self) -> None:
        self._child.send_signal(signal.SIGCONT)

    def _launch(self) -> None:
        with self._log.open("ab") as log:
            self._child = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._env,
                process_group=self._group,
            )


class ProcessGroup:
    """Programs and their scratch folder. All of it goes on `close`, or when this process ends in any way."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="podberth-plane-"))
        self.members: list[Process] = []
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("reaper.py"), self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def launch(
        self, name: str, command: Sequence[str | Path], *, env: Mapping[str, str], ready: Callable[[], bool]
    ) -> Process:
        log = self.folder / f"{name}-{len(self.members)}.log"
        process = Process(
            [str(word) for word in command], log=log, env=env, group=self._reaper.pid, ready=ready
        )
        self.members.append(process)
        return process

    def close(self) -> None:
        # Nothing here is worth a graceful stop, which takes kube-apiserver many seconds.
        for process in reversed(self.members):
            process.kill()
        shutil.rmtree(self.folder, ignore_errors=True)
        if self._reaper.returncode is None:
            self._reaper.communicate()
