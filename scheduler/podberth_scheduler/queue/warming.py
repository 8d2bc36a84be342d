"""Compiles the queue's kernels, by planning for a node with one job that runs and two that wait."""

import threading

import msgspec
import numpy as np

from podberth_model.cluster.price_list import PriceList
from podberth_model.queue import features
from podberth_model.queue.chooser import Chooser
from podberth_scheduler.kube.objects import QUEUE_RECORD, Json, Node, Pod
from podberth_scheduler.queue.entries import entries_of, room_for
from podberth_scheduler.queue.marks import QUEUE, Record
from podberth_scheduler.queue.planner import Planner, Reservation
from podberth_scheduler.queue.view import QueueView


def _pod(name: str, cores: int, *, runs: bool) -> Pod:
    record = msgspec.json.encode(Record(1, name, released=float(runs))).decode()
    spec: Json = {"nodeName": "node"} if runs else {"schedulingGates": [{"name": QUEUE}]}
    spec["containers"] = [{"resources": {"requests": {"cpu": str(cores)}}}]
    metadata = {"name": name, "uid": name, "annotations": {QUEUE_RECORD: record}}
    return msgspec.convert({"metadata": metadata, "spec": spec}, Pod)


def warm_up(chooser: Chooser) -> None:
    view, room = QueueView(threading.Event()), {"cpu": "4", "memory": "16Gi", "pods": "9"}
    view.put_node(
        msgspec.convert({"metadata": {"name": "node", "uid": "node"}, "status": {"allocatable": room}}, Node)
    )
    for pod in (_pod("running", 2, runs=True), _pod("large", 4, runs=False), _pod("small", 1, runs=False)):
        view.put_pod(pod)
    entries = entries_of(snapshot := view.snapshot())
    waiting, running = [each for each in entries if each.waiting], [each for each in entries if each.running]
    chooser.best(np.zeros((2, features.COUNT), np.float32))
    eager = Chooser(lambda rows: np.zeros(len(rows), np.float32), may_wait=False)  # A model might wait.
    for kept_for in ("large", ""):  # A reservation may leave nothing to release.
        planner = Planner(
            room_for(snapshot, entries),
            waiting,
            running,
            now=2.0,
            ageing=1e9,
            worst_wait=0.0,
            prices=PriceList(),
        )
        planner.resume(Reservation(kept_for, among=frozenset(each.uid for each in entries), until=3.0))
        list(planner.releases(eager))
        planner.forecast(eager)
