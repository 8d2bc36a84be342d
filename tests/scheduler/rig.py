"""The extender in one process, fed by hand, and builders for the objects that it reads."""

import asyncio
import dataclasses
import functools
import json
import time
from types import SimpleNamespace

import httpx
import msgspec

from podberth_model.cluster.price_file import read_prices
from podberth_model.network import folder
from podberth_model.placement.placer import Placer
from podberth_scheduler.extender.app import extender_app
from podberth_scheduler.extender.cache import Cache
from podberth_scheduler.extender.decisions import DecisionLog
from podberth_scheduler.extender.handler import Extender
from podberth_scheduler.extender.ledger import Ledger
from podberth_scheduler.extender.metrics import ExtenderMetrics
from podberth_scheduler.extender.settings import Settings
from podberth_scheduler.extender.webhooks import Webhooks
from podberth_scheduler.kube import objects
from podberth_scheduler.kube.api import ApiError
from podberth_scheduler.runtime.runtime import Runtime
from podberth_scheduler.state.usage import UsagePoller
from podberth_sim import controlplane
from podberth_sim.lab.controlplane.objects import timestamp
from tests.model.builders import load_placement, node_view

GIB = 2**30
HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def stored(item, uid=None):
    item["metadata"]["uid"] = uid or f"uid-{item['metadata']['name']}"
    return item


def node(name, *, uid=None, **fields):
    return stored(controlplane.node(name, **fields), uid)


def pod(name, *, on=None, uid=None, status=None, **fields):
    if on:
        fields["nodeName"] = on
    return stored(controlplane.pod(name, **fields), uid) | {"status": status or {}}


def opted_out(item, value="true"):
    item["metadata"]["annotations"] = {"podberth.io/opt-out": value}
    return item


def service(name, selector, *, namespace="default"):
    metadata = {"name": name, "namespace": namespace}
    spec = {"selector": selector, "ports": [{"port": 80}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def namespace(name, labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def prefers_nodes(key, value, *, weight=100):
    preference = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
    return {"nodeAffinity": {PREFERRED: [{"weight": weight, "preference": preference}]}}


def pod_term(labels, key=HOSTNAME, **more):
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": key, **more}


def prefers_pods(labels, key=HOSTNAME, *, weight=100, **more):
    """A negative weight makes it anti-affinity."""
    term = {"weight": abs(weight), "podAffinityTerm": pod_term(labels, key, **more)}
    return {"podAffinity" if weight > 0 else "podAntiAffinity": {PREFERRED: [term]}}


def spread_over(key, labels, *, when="ScheduleAnyway", **more):
    return [{**pod_term(labels, key), "maxSkew": 1, "whenUnsatisfiable": when, **more}]


def soft_taint(key="spot"):
    return [{"key": key, "value": "yes", "effect": "PreferNoSchedule"}]


def decoded(item):
    return msgspec.json.decode(json.dumps(item), type=getattr(objects, item["kind"], objects.Object))


def node_sample(name, *, cpu, memory="1Gi", age=0):
    usage = {key: value for key, value in (("cpu", cpu), ("memory", memory)) if value is not None}
    return {"metadata": {"name": name}, "timestamp": timestamp(time.time() - age), "usage": usage}


def pod_sample(name, *, cpu, memory="1Gi", age=0):
    sample = node_sample(name, cpu=cpu, memory=memory, age=age)
    sample["metadata"]["namespace"] = "default"
    return sample | {"containers": [{"usage": sample.pop("usage")}]}


shipped_model = functools.cache(load_placement)


def write_model(path, scale):
    model = shipped_model()
    folder.save_model(
        path, dataclasses.replace(model.weights, vector=model.weights.vector * scale), model.manifest
    )
    return load_placement(path).digest


class Http:
    """Calls an ASGI app with no socket."""

    def __init__(self, app):
        self._client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")

    def get(self, path):
        return asyncio.run(self._client.get(path))

    def post(self, path, **body):
        return asyncio.run(self._client.post(path, **body))


class Rig:
    def __init__(self, *items, **settings):
        self.now = 0.0
        self.sync = SimpleNamespace(synced=True, knows_preferences=True)
        self.metrics = ExtenderMetrics()
        settings = Settings(**settings)
        prices = read_prices(settings.prices, spot_as_on_demand=settings.spot_as_on_demand, may_be_empty=True)
        log = DecisionLog(settings.decision_log_size)
        self.cache = Cache(self.metrics, Ledger(lambda: self.now), log, prices, settings.min_on_demand)
        self.runtime = Runtime(self.metrics)
        self.placer = Placer(shipped_model(), scripted=True)
        parts = {"sync": self.sync, "metrics": self.metrics}
        self.extender = Extender(cache=self.cache, placer=self.placer, settings=settings, **parts)
        self.http = Http(
            extender_app(
                webhooks=Webhooks(self.extender, self.metrics), decisions=self.cache.decisions, **parts
            )
        )
        self.poller = UsagePoller(self, self.cache, self.runtime.counters, max_age=180)
        self.samples = {}
        self.put(*items)

    def put(self, *items):
        for item in items:
            item["metadata"].setdefault("uid", f"uid-{item['metadata']['name']}")
            self._store(item).put(decoded(item))

    def delete(self, item):
        self._store(item).drop(item["metadata"]["uid"])

    def _store(self, item):
        return getattr(self.cache, f"{item['kind'].lower()}_store")

    def poll(self, *, nodes=(), pods=()):
        """One usage poll. A number in place of the samples is the status that the request fails with."""
        self.samples = {"nodes": nodes, "pods": pods}
        self.poller.poll()

    def chunks(self, path):
        answer = self.samples[path.rpartition("/")[2]]
        if isinstance(answer, int):
            raise ApiError(f"{path} answered {answer}", status=answer)
        yield json.dumps({"items": answer}).encode()

    def call(self, verb, item, names=None):
        names = list(self.cache.nodes if names is None else names)
        reply = self.http.post(f"/{verb}", json={"Pod": item, "Nodes": None, "NodeNames": names})
        assert reply.status_code == 200, reply.text
        return reply.json()

    def filter(self, item, names=None):
        return self.call("filter", item, names)["NodeNames"]

    def prioritize(self, item, names=None):
        return {entry["Host"]: entry["Score"] for entry in self.call("prioritize", item, names)}

    def favourite(self, item, names=None):
        """The node that Podberth wants, by the calls that kube-scheduler would make."""
        left = self.filter(item, names)
        if len(left) == 1:
            return left[0]
        scores = self.prioritize(item, left)
        return max(scores, key=scores.get)

    def explain(self, name, namespace="default"):
        return self.http.get(f"/decisions/{namespace}/{name}").json()

    def view(self, name):
        return node_view(self.cache.cluster, name)

    def metric(self, name, **labels):
        return self.metrics.registry.get_sample_value(f"podberth_{name}", labels)
