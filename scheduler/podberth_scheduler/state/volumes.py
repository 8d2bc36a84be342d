"""Where each claim's persistent volume can be mounted."""

from itertools import product

from podberth_scheduler.kube.objects import ZONE, NodeTerm, PersistentVolume, Pod

Terms = tuple[NodeTerm, ...]  # A node must match one. With none, any node will do.
_ZONE_LABELS = (ZONE, "topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/")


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

    def of(self, pod: Pod) -> tuple[Terms | None, list[str]]:
        """Return where the pod's claims can be mounted, if it has any, and what that leaves out."""
        terms, left_out = None, []
        for each in pod.spec.volumes or ():
            if each.is_attached:
                left_out.append("an attached disk")
            if not (each.ephemeral or each.persistent_volume_claim):
                continue
            claim = each.persistent_volume_claim
            if not (volume := claim and self._volumes.get((pod.metadata.namespace, claim.claim_name))):
                return None, ["persistent volumes"]
            spec, affinity = volume.spec, volume.spec.node_affinity
            terms = both(
                terms or (), (affinity and affinity.required and affinity.required.node_selector_terms) or ()
            )
            if spec.csi or spec.is_attached:
                left_out.append("persistent volumes that count against a node's attach limit")
            elif "ReadWriteOncePod" in (spec.access_modes or ()):
                left_out.append("persistent volumes that only one pod may use")
            elif any(key.startswith(_ZONE_LABELS) for key in volume.metadata.labels or ()):
                left_out.append("persistent volumes whose zone is in a label")
        return terms, left_out
