"""A recorder with a clock that the test moves, fed with Kubernetes objects and no cluster."""

import msgspec

from podberth_model.recording.records import FORMAT, VERSION, Header, Pulse
from podberth_model.recording.writer import Writer
from podberth_scheduler.kube.objects import Budget, Node, Object, PersistentVolume, Pod, Service
from podberth_scheduler.kube.usage import Sample
from podberth_scheduler.recorder.journal import Journal
from podberth_scheduler.recorder.names import Names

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


def claiming(name):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]


def annotated(item, annotations):
    return item | {"metadata": item["metadata"] | {"annotations": annotations}}


class Tape:
    """Starts with these objects. Names serve as UIDs, and times are seconds since the start."""

    def __init__(self, *items, anonymize=False):
        self.now, self.segments, self._items = 0.0, [], {}
        self.journal = Journal(Names("secret", anonymize=anonymize), clock=lambda: START + self.now)
        self.put(*items)
        self.begin_segment()

    def begin_segment(self):
        header = Header(FORMAT, VERSION, START + self.now, pulse=60, usage_interval=60)
        self.segments.append([header, *self.journal.opening(header.time)])
        return self

    def put(self, *items):
        journal = self.journal
        readers = {
            "Node": (Node, journal.put_node),
            "Pod": (Pod, journal.put_pod),
            "Service": (Service, journal.services.put),
            "PodDisruptionBudget": (Budget, journal.put_budget),
            "PersistentVolume": (PersistentVolume, journal.volumes.put),
            "Namespace": (Object, journal.namespaces.put),
        }
        for item in items:
            self._items[item["metadata"].setdefault("uid", item["metadata"]["name"])] = item
            struct, put = readers[item["kind"]]
            put(msgspec.convert(item, struct))
        return self._keep()

    def run(self, item, node):
        return self.put(item).bind(item["metadata"]["name"], node)

    def bind(self, name, node):
        self._items[name]["spec"]["nodeName"] = node
        return self.put(self._items[name])

    def drop(self, *names):
        for name in names:
            self.journal.drop_pod(name)
            self.journal.drop_node(name)
            self.journal.drop_budget(name)
        return self._keep()

    def poll(self, nodes, pods):
        """Takes cores by name."""
        self.journal.put_usage(
            *(
                [
                    Sample(home, name, START + self.now, 1000 * cores, 100 * 2**20)
                    for name, cores in of.items()
                ]
                for home, of in (("", nodes), ("default", pods))
            )
        )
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
