"""Small clusters, and what `assess` and `evaluate replay` say of them."""

import json

from msgspec.structs import replace

from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.rules import Scope
from podberth_sim.assess.forecast import forecast
from podberth_sim.assess.present import Present
from podberth_sim.controlplane import node, owned_by, pod
from podberth_sim.replay.opening import history_from
from tests.scheduler.recorder.tape import Tape, annotated
from tests.sim.builders import invoke

PRICE = "podberth.io/hourly-price"


def priced(name, price, **fields):
    return annotated(node(name, **fields), {PRICE: str(price)})


def replica(app, number, home, kind="ReplicaSet", **fields):
    fields = {"cpu": 1, "memory": "2Gi", "owner": owned_by(kind, app), "labels": {"app": app}} | fields
    return pod(f"{app}-{number}", nodeName=home, **fields)


def four_nodes():
    return [priced(f"n{number}", 1) for number in range(4)]


def two_apps(**fields):
    """One of `four_nodes` could hold them all."""
    return [replica(f"app{number % 2}", number, f"n{number}", **fields) for number in range(4)]


def snapshot_history(*items):
    header, *lines = Tape(*items).lines
    return history_from("test", [replace(header, snapshot=True), *lines])


def forecast_of(history, *, move_single_replicas=True):
    return forecast(Present(history, PriceList(), Scope(single_replicas=move_single_replicas)), "pack")


def saved(folder, *items):
    (folder / "cluster.json").write_text(json.dumps({"kind": "List", "items": items}))
    return folder / "cluster.json"


def assess(*flags):
    return invoke("assess", *flags)
