"""Leads a process group. When its standard input closes, it kills the group and removes a folder.

The kernel closes that pipe however the owner ends, even by SIGKILL, which no signal handler could cover.
"""

import os
import shutil
import signal
import sys
import time


def reap(folder: str) -> None:
    # An orphaned group with a frozen member is sent SIGHUP.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    sys.stdin.read()
    group = os.getpid()
    if os.fork():
        os.wait()
        return
    os.setsid()  # Leave the group, so as to outlive it.
    os.killpg(group, signal.SIGKILL)
    for _ in range(3):  # A dying program can still add a file.
        shutil.rmtree(folder, ignore_errors=True)
        time.sleep(0.1)


if __name__ == "__main__":
    reap(sys.argv[1])
