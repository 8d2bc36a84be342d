"""Predicts how kube-scheduler's four preference plugins will score the offered nodes.

Those plugins outweigh the extender. A favourite chosen without regard to them would lose, and the pod would
land on any node that they like, however it packs. So Podberth chooses among the nodes that they like best.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from podberth_model.cluster import spreading
from podberth_model.compiled import allocating_kernel
from podberth_model.placement.narrowing import Totals
from podberth_scheduler.extender.scheduler_config import STOCK_WEIGHTS
from podberth_scheduler.kube.eligibility import HARD, SOFT, NodeInfo, untolerated
from podberth_scheduler.kube.objects import HOSTNAME, ZONE, Pod, SpreadConstraint, WeightedNodeTerm
from podberth_scheduler.kube.selectors import Selector, node_matches, required_node_terms
from podberth_scheduler.state.namespaces import Namespaces, Services
from podberth_scheduler.state.node_index import NodeIndex, Rows
from podberth_scheduler.state.pod_index import PodIndex, Term, affinity_terms
from podberth_scheduler.state.spreading import DEFAULTS, PREFERRED, Spreading, spreading_of

Scores = NDArray[np.int64]

_MOST = 2**31 - 1  # The API's integers have 32 bits.


@dataclass(frozen=True, slots=True)
class Preferences:
    nodes: NodeIndex
    pods: PodIndex
    services: Services
    namespaces: Namespaces

    def stated(self, pod: Pod) -> bool:
        """Whether somebody has written a soft rule about this pod. The default spreading is not one."""
        return bool(
            any(each.when_unsatisfiable == PREFERRED for each in pod.spec.topology_spread_constraints or ())
            or _preferred_nodes(pod)
            or affinity_terms(pod, placed=False)
            or next(self._terms_of_others(pod), None)
        )

    def taint_at_stake(self, pod: Pod, rows: Rows) -> bool:
        return self._taints(pod, rows) is not None

    def default_siblings(self, pod: Pod) -> Rows | None:
        """The row of each pod that the default spreading counts. None unless this pod has that."""
        defaults = [] if pod.spec.topology_spread_constraints else spreading_of(pod, self.services)
        return self._siblings(pod, defaults[0][1]) if defaults else None

    def totals(self, pod: Pod, rows: Rows, siblings: Rows | None, allowance: int = 0) -> Totals | None:
        """Each row's scores at the stock weights, or None if no plugin has anything to say."""
        if not (scores := self.scores(pod, rows, siblings, allowance)):
            return None
        stated = default = np.zeros(len(rows), np.int64)
        for plugin, score in scores.items():
            if plugin == "PodTopologySpread" and siblings is not None:
                default = STOCK_WEIGHTS[plugin] * score
            else:
                stated = stated + STOCK_WEIGHTS[plugin] * score
        return Totals(stated, default)

    def scores(self, pod: Pod, rows: Rows, siblings: Rows | None, allowance: int = 0) -> dict[str, Scores]:
        """Each plugin's score from 0 to 100 for each row. Plugins with nothing to say are left out.

        `siblings` are from `default_siblings`. The pod may join `allowance` of them on a node.
        """
        if siblings is None:
            spread = self._own_spreading(pod, rows)
        else:
            spread = self._default_spreading(pod, rows, siblings, allowance)
        scores = {
            "TaintToleration": self._taints(pod, rows),
            "NodeAffinity": self._node_affinity(pod, rows),
            "PodTopologySpread": spread,
            "InterPodAffinity": self._pod_affinity(pod, rows),
        }
        return {plugin: score for plugin, score in scores.items() if score is not None}

    def _taints(self, pod: Pod, rows: Rows) -> Scores | None:
        if not self.nodes.discouraged:
            return None
        counts = self._untolerated(pod, SOFT, rows)
        return 100 - _percent_of_largest(counts) if counts.any() else None

    def _untolerated(self, pod: Pod, effects: tuple[str, ...], rows: Rows) -> Rows:
        tolerations = pod.spec.tolerations or ()
        return self.nodes.ask(
            (effects, tolerations), lambda node: untolerated(node.taints, tolerations, effects), rows
        )

    def _node_affinity(self, pod: Pod, rows: Rows) -> Scores | None:
        terms = _preferred_nodes(pod)
        return _percent_of_largest(self._matching_weight(terms, rows)) if terms else None

    def _matching_weight(self, terms: tuple[WeightedNodeTerm, ...], rows: Rows) -> Rows:
        def weigh(node: NodeInfo) -> int:
            return sum(
                t.weight for t in terms if node_matches(t.preference, name=node.name, labels=node.labels)
            )

        return self.nodes.ask(terms, weigh, rows)

    def _default_spreading(self, pod: Pod, rows: Rows, siblings: Rows, allowance: int) -> Scores:
        scores, in_zones = np.empty(len(rows), np.int64), self._on_included_nodes(pod, DEFAULTS[1], siblings)
        hosts, zones = self.nodes.domains(HOSTNAME), self.nodes.domains(ZONE)
        score_by_default(rows, siblings, hosts, in_zones, zones, allowance, scores)
        return scores

    def _own_spreading(self, pod: Pod, rows: Rows) -> Scores | None:
        own = spreading_of(pod, self.services) if pod.spec.topology_spread_constraints else ()
        if not (constraints := [each for each in own if each[0].when_unsatisfiable == PREFERRED]):
            return None
        scored, scores = self._has_every_key(constraints, rows), np.zeros(len(rows), np.int64)
        crowding = np.zeros(np.count_nonzero(scored))
        for constraint, selector in constraints:
            siblings = self._siblings(pod, selector)
            if (key := constraint.topology_key) != HOSTNAME:
                siblings = siblings[self._has_every_key(constraints, siblings)]
                siblings = self._on_included_nodes(pod, constraint, siblings)
            skew, domains = min(max(constraint.max_skew, 1), _MOST), self.nodes.domains(key)
            spreading.add_crowding(crowding, rows[scored], siblings, domains, key == HOSTNAME, skew, 0)
        scores[scored] = spreading.spread_scores(crowding)
        return scores

    def _siblings(self, pod: Pod, selector: Selector) -> Rows:
        namespaces = (pod.metadata.namespace,) if selector else ()  # Here an empty selector counts no pods.
        return self.pods.rows_of(selector, namespaces, terminating=False)

    def _has_every_key(self, constraints: Spreading, rows: Rows) -> NDArray[np.bool_]:
        """A pod's own constraints ignore nodes that lack one of their keys."""
        has = np.ones(len(rows), np.bool_)
        for constraint, _ in constraints:
            has &= self.nodes.domains(constraint.topology_key)[rows] > 0
        return has

    def _on_included_nodes(self, pod: Pod, constraint: SpreadConstraint, rows: Rows) -> Rows:
        if constraint.node_affinity_policy != "Ignore" and (terms := required_node_terms(pod.spec)):
            rows = rows[self._matching_weight(tuple(WeightedNodeTerm(1, term) for term in terms), rows) > 0]
        if constraint.node_taints_policy == "Honor":
            rows = rows[self._untolerated(pod, HARD, rows) == 0]
        return rows

    def _terms_of_others(self, pod: Pod) -> Iterator[tuple[Term, Rows]]:
        namespace = pod.metadata.namespace
        return self.pods.terms_matching(
            pod.metadata.labels or {}, namespace=namespace, namespace_labels=self.namespaces.labels(namespace)
        )

    def _pod_affinity(self, pod: Pod, rows: Rows) -> Scores | None:
        pulls = list(self._terms_of_others(pod))
        for term in affinity_terms(pod, placed=False):
            pulls.append((term, self.pods.rows_matching(term, self.namespaces)))
        if not pulls:
            return None
        total = np.zeros(len(rows), np.int64)
        for term, sources in pulls:
            by_row = self.nodes.domains(term.topology_key)
            domains = by_row[rows]
            counts = _occurrences(domains, among=by_row[sources])
            total += np.where(domains > 0, term.weight * counts, 0)
        total -= total.min()
        return (100 * (total / max(total.max(), 1))).astype(np.int64)


@allocating_kernel
def score_by_default(
    rows: Rows, siblings: Rows, hosts: Rows, in_zones: Rows, zones: Rows, allowance: int, scores: Scores
) -> None:
    """Both default constraints in one call, since most pods have them."""
    crowding = np.zeros(len(rows))
    spreading.add_crowding(crowding, rows, siblings, hosts, True, spreading.HOST_SKEW, allowance)
    spreading.add_crowding(crowding, rows, in_zones, zones, False, spreading.ZONE_SKEW, 0)
    for place, score in enumerate(spreading.spread_scores(crowding)):
        scores[place] = score


def _preferred_nodes(pod: Pod) -> tuple[WeightedNodeTerm, ...]:
    affinity = pod.spec.affinity.node_affinity if pod.spec.affinity else None
    return affinity.preferred or () if affinity else ()


def _percent_of_largest(values: Rows) -> Scores:
    return values.astype(np.int64) * 100 // max(int(values.max()), 1)


def _occurrences(values: Rows, *, among: Rows) -> Scores:
    return np.bincount(among, minlength=int(values.max()) + 1)[values]
