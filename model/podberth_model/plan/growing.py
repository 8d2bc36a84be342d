"""The one set-up of a purchase: from a cluster's facts and an autoscaler's options to the best of them."""

from collections.abc import Collection, Sequence

import numpy as np

from podberth_model.cluster.facts import Facts, Node
from podberth_model.cluster.moment import Habits, Moment
from podberth_model.cluster.node import NOWHERE
from podberth_model.cluster.offers import Offer
from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.prices import estimate_price
from podberth_model.compiled import new_table
from podberth_model.placement.placer import Placer
from podberth_model.plan.draft import new_draft
from podberth_model.plan.moves import fade_peak
from podberth_model.plan.purchase import Option, choose_option

MOST_PODS, MOST_NODES = 300, 50  # that are tried for each option. More would not change which is best.


class Grower:
    """It remembers the cluster's recent peak, and what its workloads use."""

    def __init__(self, placer: Placer, prices: PriceList, min_on_demand: int) -> None:
        self._placer, self._prices, self._min_on_demand = placer, prices, min_on_demand
        self._habits, self._peak, self._looked = Habits(), 0.0, 0.0

    def choose(self, facts: Facts, options: Sequence[tuple[Node, int]], uids: Collection[str]) -> list[int]:
        """Return the places of the best option and of its equals. There is none if no waiting pod is known.

        An option is a template and a count. With no options, it only notes the cluster's work.
        """
        counts = np.clip([count for _, count in options], 1, MOST_NODES).astype(int)
        offers = [
            Offer(node, []) for (node, _), count in zip(options, counts, strict=True) for _ in range(count)
        ]
        moment = Moment(facts, self._prices, self._habits, offers)
        state, present = moment.state, len(moment.nodes)
        state.pods["min_on_demand"] = self._min_on_demand
        state.nodes["offered"][:present] = True
        draft = new_draft(state, moment.constraints, moment.prices, moment.supply)
        draft.nodes["startable"][present:] = True
        draft.nodes["kind"][present:] = np.repeat(range(len(options)), counts)
        draft.terms["peak"] = fade_peak(self._peak, max(facts.time - self._looked, 0))
        rows = [
            row for row, pod in enumerate(moment.pods) if pod.uid in uids and not (pod.node or pod.daemon)
        ]
        asked = (moment.pods[row].requests for row in rows)
        sizes = np.array([estimate_price(each.cpu, each.memory, each.gpus, False) for each in asked])
        table = new_table(Option, len(options))
        table["node"], table["count"] = present + np.cumsum(counts) - counts, counts
        largest = np.array(rows, np.int32)[np.argsort(-sizes, kind="stable")[:MOST_PODS]]
        best = choose_option(
            draft, state, largest, table, self._placer.workspace(len(state.nodes)), self._placer
        )
        self._peak, self._looked = float(draft.terms["peak"][0]), facts.time
        if best == NOWHERE:
            return []
        equal = [np.isclose(table[column], table[column][best]) for column in ("size", "given_up", "price")]
        return [int(place) for place in np.flatnonzero(np.all(equal, axis=0))]
