"""Where a pod's volumes can be mounted, and how many of them a node can attach."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import product

from podberth_model.cluster.facts import MOST
from podberth_scheduler.kube.objects import ZONE, CsiNode, Disk, NodeTerm, PersistentVolume, Pod

Terms = tuple[NodeTerm, ...]  # A node must match one. With none, any node will do.
_ZONE_LABELS = (ZONE, "topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/")

_SHARED_MODES = frozenset({"ReadWriteMany", "ReadOnlyMany"})
_MIGRATED = {  # The CSI drivers that serve the built-in kinds.
    "aws_elastic_block_store": "ebs.csi.aws.com",
    "azure_disk": "disk.csi.azure.com",
    "azure_file": "file.csi.azure.com",
    "cinder": "cinder.csi.openstack.org",
    "gce_persistent_disk": "pd.csi.storage.gke.io",
    "portworx_volume": "pxd.portworx.com",
    "vsphere_volume": "csi.vsphere.vmware.com",
}


@dataclass
class Mounts:
    terms: Terms | None = None  # where its claims can be mounted, if it has any that were seen
    attached: Counter[str] = field(default_factory=Counter)  # by driver
    unseen: int = 0  # claims, which may be of any driver
    local: list[str] = field(default_factory=list)  # persistent volumes on a node's own disk
    sole: list[str] = field(default_factory=list)  # claims that one node can mount at a time
    left_out: list[str] = field(default_factory=list)  # what the above does not say


def _driver_of(disk: Disk) -> str:
    return next((driver for kind, driver in _MIGRATED.items() if getattr(disk, kind)), "")


def both(first: Terms, second: Terms) -> Terms:
    if not first or not second:
        return first or second
    return tuple(
        NodeTerm(
            (a.match_expressions or ()) + (b.match_expressions or ()),
            (a.match_fields or ()) + (b.match_fields or ()),
        )
        for a, b in product(first, second)
    )


def zones_in(terms: Terms) -> set[str]:
    """Each storage driver has a label of its own for the zone."""
    expressions = (each for term in terms for each in term.match_expressions or ())
    named = (each for each in expressions if each.key.endswith("/zone") and each.operator == "In")
    return {zone for each in named for zone in each.values or ()}


class Volumes:
    def __init__(self) -> None:
        self.claims: dict[str, tuple[str, str]] = {}  # By the volume's UID: its claim's namespace and name.
        self._volumes: dict[tuple[str, str], PersistentVolume] = {}

    def put(self, volume: PersistentVolume) -> None:
        self.drop(volume.metadata.uid)
        # A released volume still names its claim, whose name a new claim may have.
        if (claim := volume.spec.claim_ref) and volume.status.phase not in ("Released", "Failed"):
            key = self.claims[volume.metadata.uid] = claim.namespace, claim.name
            self._volumes[key] = volume

    def drop(self, uid: str) -> None:
        if key := self.claims.pop(uid, None):
            self._volumes.pop(key, None)

    def of(self, pod: Pod) -> Mounts:
        found = Mounts()
        for each in pod.spec.volumes or ():
            if each.is_attached:
                found.left_out.append("an attached disk")
                found.attached.update(filter(None, [_driver_of(each)]))
            if not (each.ephemeral or each.persistent_volume_claim):
                continue
            claim = each.persistent_volume_claim
            if not (claim and (volume := self._volumes.get((pod.metadata.namespace, claim.claim_name)))):
                found.left_out.append("persistent volumes")
                found.unseen += 1
                continue
            spec, affinity, modes = volume.spec, volume.spec.node_affinity, volume.spec.access_modes or ()
            required = affinity and affinity.required and affinity.required.node_selector_terms
            found.terms = both(found.terms or (), required or ())
            if driver := spec.csi.driver if spec.csi else _driver_of(spec):
                found.attached[driver] += 1
            if spec.local or spec.host_path:
                found.local.append(each.name)
            if _SHARED_MODES.isdisjoint(modes):
                found.sole.append(f"{pod.metadata.namespace}/{claim.claim_name}")
            # Only a StatefulSet waits for the old pod to be gone.
            if "ReadWriteOncePod" in modes and not (pod.controller and pod.controller.kind == "StatefulSet"):
                found.left_out.append("persistent volumes that only one pod may use")
            elif any(key.startswith(_ZONE_LABELS) for key in volume.metadata.labels or ()) and not required:
                found.left_out.append("persistent volumes whose zone is in a label")
        return found


def attach_limit(node: CsiNode | None, driver: str) -> int:
    """Return how many of the driver's volumes a node can attach. Without the driver, it can attach none."""
    if node is None:
        return MOST
    for each in node.spec.drivers or ():
        if each.name == driver:
            count = each.allocatable.count if each.allocatable else None
            return MOST if count is None else min(max(count, 0), MOST)
    return 0
