"""The further kinds of node on offer: those that the cluster has had, the expander's, and the NodePools'."""

import logging

from podberth_model.cluster.facts import Autoscaler, Facts
from podberth_model.cluster.offers import kind_name
from podberth_model.cluster.price_list import PriceList
from podberth_scheduler.kube.api import ApiError
from podberth_scheduler.kube.objects import Node
from podberth_scheduler.repack.node_pools import allows, is_full, kinds_of
from podberth_scheduler.repack.view import RepackView
from podberth_scheduler.runtime.writes import Writer
from podberth_scheduler.state.autoscalers import KARPENTER_POOL
from podberth_scheduler.state.kinds import KINDS_NAME, MOST_KINDS, Kind, as_data, kinds_in, kinds_path

log = logging.getLogger(__name__)


class Catalogue:
    def __init__(self, writer: Writer, namespace: str, view: RepackView, prices: PriceList) -> None:
        self._writer, self._path, self._view, self._prices = writer, kinds_path(namespace), view, prices
        self._had: dict[str, Kind] = {}  # by `kind_name`
        self._saved: set[str] = set()
        self._from_expander: list[Kind] = []
        self._kinds: dict[str, Kind] = {}

    def kinds(self) -> list[Kind]:
        """Return them all. Where two are of one kind, the first is the better known."""
        try:
            stored = self._writer.read(self._path)
            saved = {kind.node.metadata.name: kind for kind in kinds_in(stored, "repack")}
            self._had, self._saved, self._from_expander = (
                saved | self._had,
                set(saved),
                kinds_in(stored, "expander"),
            )
        except ApiError as error:
            log.debug("cannot read the ConfigMap %s: %s", KINDS_NAME, error.cause)
        nodes, pools = self._view.node_objects.snapshot().values(), self._view.node_pools.snapshot().values()
        allowed = (kind for pool in pools for kind in kinds_of(pool, self._prices, nodes))
        found = (*self._had.values(), *self._from_expander, *allowed)
        self._kinds = {kind.node.metadata.name: kind for kind in found}
        return list(self._kinds.values())

    def node(self, name: str) -> Node | None:
        """Return the node, or the kind's template, that has this name in the facts."""
        return self._kinds[name].node if name in self._kinds else self._view.nodes.items.get(("", name))

    def barred(self, facts: Facts) -> set[str]:
        """Return the kinds that their NodePool would not start now."""
        pools, barred = (
            {pool.metadata.name: pool for pool in self._view.node_pools.snapshot().values()},
            set(),
        )
        for each in (*facts.nodes, *facts.templates):
            if pools and each.autoscaler is Autoscaler.KARPENTER and (node := self.node(each.name)):
                labels = node.metadata.labels or {}
                pool = pools.get(labels.get(KARPENTER_POOL, ""))
                if pool is None or is_full(pool) or not allows(pool, labels):
                    barred.add(kind_name(each))
        return barred

    def remember(self, facts: Facts, *, save: bool) -> None:
        for each in facts.nodes:
            if each.autoscaler and each.instance_type and not each.leaving and (node := self.node(each.name)):
                name = f"had {kind_name(each)}"
                self._had.pop(name, None)  # The latest go last, and are the ones that are kept.
                self._had[name] = Kind.of(node, name, each.node_group)
        if save and not self._saved.issuperset(list(self._had)[-MOST_KINDS:]):
            try:
                self._writer.merge(self._path, as_data("repack", self._had.values()))
            except ApiError as error:
                log.warning("cannot save the kinds of node in the ConfigMap %s: %s", KINDS_NAME, error.cause)
