"""Where each claim's persistent volume can be mounted."""

from itertools import product

from podberth_scheduler.kube.objects import NodeTerm, PersistentVolume, Pod

Terms = tuple[NodeTerm, ...]  # A node must match one. With none, any node will do.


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
        self._terms: dict[tuple[str, str], Terms] = {}

    def put(self, volume: PersistentVolume) -> None:
        self.drop(volume.metadata.uid)
        claim, affinity = volume.spec.claim_ref, volume.spec.node_affinity
        # A released volume still names its claim, whose name a new claim may have.
        if claim and volume.status.phase not in ("Released", "Failed"):
            key = self.claims[volume.metadata.uid] = claim.namespace, claim.name
            self._terms[key] = (
                affinity and affinity.required and affinity.required.node_selector_terms
            ) or ()

    def drop(self, uid: str) -> None:
        if key := self.claims.pop(uid, None):
            self._terms.pop(key, None)

    def terms_of(self, pod: Pod) -> Terms | None:
        """Return None if the pod has no claim, or one whose volume is not known."""
        terms = None
        for volume in pod.spec.volumes or ():
            if volume.ephemeral:
                return None
            if claim := volume.persistent_volume_claim:
                if (own := self._terms.get((pod.metadata.namespace, claim.claim_name))) is None:
                    return None
                terms = both(terms or (), own)
        return terms
