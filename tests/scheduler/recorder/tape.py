"""A recorder with a clock that the test moves, fed with Kubernetes objects and no cluster."""

import msgspec
import yaml

from podberth_model.recording.records import FORMAT, VERSION, Header, Pulse
from podberth_model.recording.writer import Writer
from podberth_scheduler.kube.objects import Sample
from podberth_scheduler.recorder.journal import Journal
from podberth_scheduler.state.describer import Reading
from podberth_scheduler.state.names import Names
from podberth_scheduler.state.samples import Samples

START = 1_767_225_600
HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"


def apart_from(labels, key=HOSTNAME, **more):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}, **more}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def spread_over(key, labels, when="DoNotSchedule"):
    selector = {"matchLabels": labels}
    return [{"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": when, "labelSelector": selector}]


def budget(name, labels, allowed, namespace="default"):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": labels}},
        "status": {"disruptionsAllowed": allowed},
    }


def volume(claim, zone, namespace="default", phase="Bound"):
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": f"volume-of-{claim}"},
        "spec": {
            "claimRef": {"namespace": namespace, "name": claim},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        },
        "status": {"phase": phase},
    }


def autoscaler_status(groups, **health):
    """Takes each group's size and minimum, by name."""
    listed = [
        {"name": name, "health": {"cloudProviderTarget": size, "minSize": least, **health}}
        for name, (size, least) in groups.items()
    ]
    metadata = {"name": "cluster-autoscaler-status", "namespace": "kube-system"}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata,
        "data": {"status": yaml.safe_dump({"nodeGroups": listed})},
    }


def claiming(name):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]


def annotated(item, annotations):
    return item | {"metadata": item["metadata"] | {"annotations": annotations}}


def put(inventory, item):
    """Hands the object to its store, as an informer does."""
    item["metadata"].setdefault("uid", item["metadata"]["name"])
    (resource,) = (each for each in inventory.stores if each.singular == item["kind"].lower())
    inventory.stores[resource].put(msgspec.convert(item, resource.kind))


def measure(inventory, nodes, pods):
    """Takes cores by name."""
    of_nodes, of_pods = (
        [Sample(home, name, inventory.clock(), 1000 * cores, 100 * 2**20) for name, cores in each.items()]
        for home, each in (("", nodes), ("default", pods))
    )
    inventory.record_usage(Samples.of(of_nodes), Samples.of(of_pods, inventory.uid_of), 0)


class Tape:
    """Starts with these objects. Names serve as UIDs, and times are seconds since the start."""

    def __init__(self, *items, anonymize=False):
        self.now, self.segments, self._items = 0.0, [], {}
        self.journal = Journal(
            Reading(names=Names("secret", anonymize=anonymize)), clock=lambda: START + self.now
        )
        self.put(*items)
        self.begin_segment()

    def begin_segment(self):
        header = Header(FORMAT, VERSION, START + self.now, pulse=60, usage_interval=60)
        self.segments.append([header, *self.journal.opening(header.time)])
        return self

    def put(self, *items):
        for item in items:
            put(self.journal, item)
            self._items[item["metadata"]["uid"]] = item
        return self._keep()

    def run(self, item, node):
        return self.put(item).bind(item["metadata"]["name"], node)

    def bind(self, name, node):
        self._items[name]["spec"]["nodeName"] = node
        return self.put(self._items[name])

    def drop(self, *names):
        for name in names:
            for store in self.journal.stores.values():
                store.drop(name)
        return self._keep()

    def poll(self, nodes, pods):
        measure(self.journal, nodes, pods)
        return self._keep()

    def wait(self, seconds, *usage):
        """Lets time pass, with a poll at the start of each minute if `usage` is given."""
        end = self.now + seconds
        while self.now < end:
            if usage:
                self.poll(*usage)
            self.now = min(self.now + 60, end)
            self.segments[-1].append(Pulse(START + self.now))
        return self

    @property
    def lines(self):
        return [line for segment in self.segments for line in segment]

    def save(self, folder):
        with Writer(folder) as writer:
            for header, *records in self.segments:
                writer.begin_segment(header, records)
        return folder

    def _keep(self):
        if self.segments:
            self.segments[-1] += self.journal.take()
        return self
