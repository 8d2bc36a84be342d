"""Kinds of node that the cluster may have none of now, and the ConfigMap that remembers them."""

import logging
from collections.abc import Iterable

import msgspec

from podberth_scheduler.kube.eligibility import NodeInfo
from podberth_scheduler.kube.objects import (
    DECODE_ERRORS,
    HOSTNAME,
    PRESENT,
    Annotations,
    Json,
    Metadata,
    Node,
    NodeSpec,
    Struct,
)
from podberth_scheduler.state.autoscalers import PASSING

log = logging.getLogger(__name__)

KINDS_NAME = "podberth-node-kinds"
MOST_KINDS = 150  # for each writer, so that the ConfigMap stays under its limit of 1 MiB
_CONDITIONS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")  # begin the taints that those set


class Kind(Struct, frozen=True):
    node: Node
    group: str = ""  # Cluster Autoscaler's

    @classmethod
    def of(cls, node: Node, name: str, group: str = "") -> "Kind":
        """Keep what a new node of the kind would have too."""
        labels = {
            key: value
            for key, value in (node.metadata.labels or {}).items()
            if key not in (HOSTNAME, PRESENT)
        }
        taints = (
            each for each in node.spec.taints or () if not each.key.startswith((*PASSING, *_CONDITIONS))
        )
        meta = Metadata(
            name, labels=labels, annotations=Annotations(hourly_price=node.annotations.hourly_price)
        )
        return cls(Node(meta, NodeSpec(tuple(taints)), node.status), group)


def kinds_path(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/configmaps/{KINDS_NAME}"


def kinds_in(stored: Json | None, key: str) -> list[Kind]:
    try:
        kinds = msgspec.json.decode(((stored or {}).get("data") or {}).get(key, "[]"), type=list[Kind])
        return [kind for kind in kinds if NodeInfo.of(kind.node).allocatable]
    except (*DECODE_ERRORS, ValueError) as error:
        log.warning("ignoring %s in the ConfigMap %s: %s", key, KINDS_NAME, error)
        return []


def as_data(key: str, kinds: Iterable[Kind]) -> Json:
    """Return the ConfigMap with one writer's kinds, of which the last are kept."""
    text = msgspec.json.encode(list(kinds)[-MOST_KINDS:]).decode()
    return {"metadata": {"name": KINDS_NAME}, "data": {key: text}}
