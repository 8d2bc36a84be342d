"""A placeholder is a pod that gives an autoscaler a reason to start one kind of node, and then to keep it."""

from collections.abc import Callable, Collection, Iterator

from podberth_model.cluster.price_list import CAPACITY_LABELS, INSTANCE_TYPE
from podberth_scheduler.kube.api import ApiServer, listed
from podberth_scheduler.kube.objects import (
    ARCHITECTURE,
    HOSTNAME,
    PLACEHOLDER,
    PRESENT,
    REQUIRED,
    ZONE,
    Json,
    Labels,
    Node,
    Pod,
)
from podberth_scheduler.kube.resources import PRIORITY_CLASSES, Resource
from podberth_scheduler.kube.selectors import equal_to, matches
from podberth_scheduler.repack.settings import Settings
from podberth_scheduler.runtime.writes import Writer
from podberth_scheduler.state.autoscalers import KARPENTER_POOL, NODE_POOL_LABELS
from podberth_scheduler.state.kinds import Kind

PRIORITY = -1  # Under every pod that states none. Cluster Autoscaler ignores pods under -10.
LONGEST_SECONDS = 7200  # Its kubelet then ends it, should no repacker be left to.
_KEYS = (INSTANCE_TYPE, ZONE, ARCHITECTURE, "kops.k8s.io/instancegroup", *NODE_POOL_LABELS, *CAPACITY_LABELS)
_OWN_CLASS = "podberth-placeholder"


def selector_for(node: Node) -> Labels:
    """Return labels that tell the node's kind, and that an autoscaler knows before it starts one."""
    labels = node.metadata.labels or {}
    keys = (
        (INSTANCE_TYPE, ZONE, ARCHITECTURE, KARPENTER_POOL, CAPACITY_LABELS[0])
        if KARPENTER_POOL in labels
        else _KEYS
    )
    return {key: labels[key] for key in keys if key in labels}


def nodes_like(node: Node, nodes: Collection[Node]) -> list[Node]:
    selector = equal_to(selector_for(node))
    return [each for each in nodes if matches(selector, each.metadata.labels or {})]


def is_kept_off_by_label(node: Node) -> bool:
    """Karpenter refuses a pod that selects by hostname. Cluster Autoscaler copies labels."""
    return KARPENTER_POOL in (node.metadata.labels or ())


def label_present(writer: Writer, name: str, *, present: bool) -> Json | None:
    return writer.update(
        f"/api/v1/nodes/{name}", lambda _: {"metadata": {"labels": {PRESENT: "true" if present else None}}}
    )


class Placeholders:
    def __init__(self, writer: Writer, settings: Settings) -> None:
        self._writer, self._settings = writer, settings

    def is_own(self, pod: Pod) -> bool:
        own = self._settings.lease_namespace, self._settings.lease_name[:63]
        return (pod.metadata.namespace, (pod.metadata.labels or {}).get(PLACEHOLDER)) == own

    def start(self, like: Node, nodes: Collection[Node]) -> str:
        """Create one that fits only a new node like this. Return its UID."""
        spec: Json = {"nodeSelector": selector_for(like)}
        hosts = sorted(
            {(each.metadata.labels or {}).get(HOSTNAME, "") for each in nodes_like(like, nodes)} - {""}
        )
        apart = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": self._labels}}
        spec["affinity"] = {"podAntiAffinity": {REQUIRED: [apart]}}
        if is_kept_off_by_label(like) or hosts:
            by_label = {"key": PRESENT, "operator": "DoesNotExist"}
            new = (
                by_label
                if is_kept_off_by_label(like)
                else {"key": HOSTNAME, "operator": "NotIn", "values": hosts}
            )
            spec["affinity"]["nodeAffinity"] = {
                REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [new]}]}
            }
        return self._create(like, spec)

    def hold(self, node: Node) -> str:
        """Create one on an empty node that is there. Return its UID."""
        return self._create(node, {"nodeName": node.metadata.name})

    @property
    def _labels(self) -> Labels:
        return {PLACEHOLDER: self._settings.lease_name[:63]}

    def _create(self, node: Node, where: Json) -> str:
        settings, tiny = self._settings, {"cpu": "1m", "memory": "16Mi"}
        container = {
            "name": "placeholder",
            "image": settings.placeholder_image,
            "imagePullPolicy": "IfNotPresent",
            "resources": {"requests": tiny, "limits": tiny | {"cpu": "100m"}},
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            },
        }
        if settings.placeholder_sleeps:
            container["command"] = ["sleep", str(LONGEST_SECONDS)]
        taints = Kind.of(node, "").node.spec.taints or ()
        spec = where | {
            "containers": [container],
            "tolerations": [
                {"key": each.key, "operator": "Exists", "effect": each.effect} for each in taints
            ],
            "priorityClassName": self._priority_class(),
            "imagePullSecrets": [
                {"name": name} for name in settings.placeholder_pull_secrets.split(",") if name
            ],
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": 65532,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "restartPolicy": "Never",
            "activeDeadlineSeconds": LONGEST_SECONDS,
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
        }
        notes = {
            "karpenter.sh/do-not-disrupt": "true",
            "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
            "podberth.io/opt-out": "true",
            "sidecar.istio.io/inject": "false",
            "linkerd.io/inject": "disabled",
        }
        meta: Json = {"generateName": "podberth-placeholder-", "labels": self._labels, "annotations": notes}
        name, _, uid = settings.own_pod.partition(":")
        if uid:  # The garbage collector then deletes it with the repacker's pod.
            meta["ownerReferences"] = [{"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}]
        path = f"/api/v1/namespaces/{settings.lease_namespace}/pods"
        return str(self._writer.create(path, {"metadata": meta, "spec": spec})["metadata"]["uid"])

    def _priority_class(self) -> str:
        if name := self._settings.placeholder_priority_class:
            return name
        if self._writer.read(f"{PRIORITY_CLASSES.path}/{_OWN_CLASS}") is None:
            item = {"metadata": {"name": _OWN_CLASS}, "value": PRIORITY, "preemptionPolicy": "Never"}
            self._writer.create(PRIORITY_CLASSES.path, item)
        return _OWN_CLASS


def remove_placeholders(api: ApiServer, is_own: Callable[[Pod], bool]) -> Iterator[str]:
    """Delete them, and take the label off the nodes. Name each pod and node that changes."""
    writer = Writer(api)
    for pod in filter(is_own, listed(api, Resource("pods", Pod, labels=PLACEHOLDER))):
        writer.delete(pod.path, uid=pod.metadata.uid)
        yield f"pod {pod.metadata.namespace}/{pod.metadata.name}"
    for node in listed(api, Resource("nodes", Node, labels=PRESENT)):
        label_present(writer, node.metadata.name, present=False)
        yield f"node {node.metadata.name}"
