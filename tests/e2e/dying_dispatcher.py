"""Runs `podberth` again and again, and has each run killed with SIGKILL at another write of a dispatch.

Forking spares each run the imports. It prints how each one ended, and the last run is left alone.
"""

import os
import signal
import sys

import numpy as np

from podberth_model.dispatch.chooser import choose
from podberth_model.dispatch.decision import COUNT
from podberth_model.dispatch.fit import spread
from podberth_model.network.weights import Weights
from podberth_model.placement.placer import Placer
from podberth_scheduler import cli
from podberth_scheduler.dispatch.dispatcher import Dispatcher  # noqa: F401
from podberth_scheduler.dispatch.record import MANAGER
from podberth_scheduler.kube.api import ApiServer

WRITES = ("assign", "create", "record", "event", "resume", "mirror", "finish")
DEATHS = [f"{moment} {write}" for write in WRITES for moment in ("before", "after")]
SPARED = 5  # Writes of the fatal kind that each run gets through first.


def kind_of(method, path, body):
    if method == "POST":
        return {"events": "event", "jobs": "create"}.get(path.rpartition("/")[2])
    if method != "PATCH":
        return None
    if "status" in body:
        return "finish" if body["status"]["completionTime"] else "mirror"
    if "spec" in body:
        return "resume"
    return "assign" if '"copy":""' in (body["metadata"]["annotations"][MANAGER] or "") else "record"


def arrange(death):
    send, spared = ApiServer.send, iter(range(SPARED))

    def reach(point):
        if point == death and next(spared, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)

    def fatal_send(self, method, path, body=None, **more):
        reach(f"before {kind_of(method, path, body)}")
        answer = send(self, method, path, body, **more)
        reach(f"after {kind_of(method, path, body)}")
        return answer

    ApiServer.send = fatal_send


def load_kernels():
    Placer(None).warm_up()
    room, job = np.ones((1, 2)), np.ones(2)
    spread(room, room, job, np.empty(0, np.int64))
    fleet = {"used": room, "capacity": room, "job": job, "fitting": np.array([True])}
    choose(Weights.zeros(COUNT, (1,)), **fleet, patience=0, waiting=0)


if __name__ == "__main__":
    load_kernels()
    for death in DEATHS:
        if (child := os.fork()) == 0:
            arrange(death)
            sys.argv.append("--no-leader-elect")  # Each run would wait out the last one's Lease.
            cli.main()
        print(f"{death}: {os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])}", flush=True)
    cli.main()
