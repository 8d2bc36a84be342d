"""The kinds of node that a cluster has, and those that a plan may have an autoscaler start."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from podberth_model.cluster.facts import HOST, Facts, Node
from podberth_model.cluster.price_list import SPOT, PriceList
from podberth_model.cluster.prices import estimate_price

MOST_KINDS, MOST_NODES = 48, 300  # that one plan considers starting
_FEWEST_OF_A_KIND = 2
_LOOSELY = 1.5  # Pods may need this many times the nodes that their totals fill.


class Offer(NamedTuple):
    """A kind of node, and the nodes of that kind."""

    template: Node
    nodes: list[str]


class Starting(NamedTuple):
    """Which kinds a plan may start."""

    allowed: bool | None = None  # None: those whose autoscaler was seen
    resting: Collection[str] = ()  # by `kind_name`


def kind_name(node: Node) -> str:
    spot = SPOT if node.capacity_type == SPOT else ""
    parts = node.instance_type, spot, node.zone, node.node_pool or node.node_group
    return " ".join(filter(None, parts))


def kind_of(node: Node) -> Hashable:
    """Nodes of one instance type differ a little in their memory, and are still of one kind."""
    memory = round(32 * math.log2(node.room.memory + 1)) if node.instance_type else node.room.memory
    size = node.room.cpu, memory, node.room.gpus, node.pod_slots, node.architecture
    domains = frozenset(pair for pair in node.domains.items() if pair[0] != HOST)
    return kind_name(node), node.capacity_type, node.price, size, domains, frozenset(node.pools), node.kept


def offers_of(nodes: Iterable[Node]) -> list[Offer]:
    """Return the kinds that these nodes are of. One whose template is `kept` cannot be bought."""
    offers: dict[Hashable, Offer] = {}
    for node in nodes:
        if (kind := kind_of(node)) not in offers:
            domains = {key: value for key, value in node.domains.items() if key != HOST}
            template = replace(node, time=0, name="", domains=domains, leaving="", marked=False)
            offers[kind] = Offer(template, [])
        offers[kind].nodes.append(node.name)
    return list(offers.values())


def _on_offer(facts: Facts, starting: Starting) -> Iterator[Offer]:
    # A pool of one node may select it by its name, which no new node has.
    members = Counter(pool for node in (*facts.nodes, *facts.templates) for pool in node.pools)
    present = offers_of(node for node in facts.nodes if not (node.leaving or node.kept or node.virtual))
    known = {kind_name(offer.template) for offer in present}
    first = {kind_name(each): each for each in reversed(facts.templates) if not each.kept}
    further = (Offer(each, []) for name, each in sorted(first.items()) if name not in known)
    for template, nodes in (*present, *further):
        managed = bool(template.autoscaler) if starting.allowed is None else starting.allowed
        if managed and template.instance_type and kind_name(template) not in starting.resting:
            pools = tuple(
                pool for pool in template.pools if members[pool] > 1 or not nodes or len(facts.nodes) == 1
            )
            yield Offer(replace(template, pools=pools), nodes)


def startable(facts: Facts, prices: PriceList, starting: Starting) -> list[Offer]:
    """Return an offer for each node that a plan may start. The cheapest room gets the most."""
    work = [pod.requests for pod in facts.pods if not pod.daemon]
    cpu, memory = sum(each.cpu for each in work) + 1, sum(each.memory for each in work) + 1

    def needed(node: Node) -> float:
        """How many such nodes would hold all the work."""
        room = node.room
        return max(cpu / max(room.cpu, 1), memory / max(room.memory, 1), len(work) / max(node.pod_slots, 1))

    def cost(offer: Offer) -> float:
        node, room = offer.template, offer.template.room
        known = prices.of_kind(node.instance_type, node.capacity_type, node.region, node.price)
        hourly = (
            estimate_price(room.cpu, room.memory, room.gpus, known.spot)
            if known.hourly is None
            else known.hourly
        )
        return hourly * max(needed(node), 1)

    # Spot would crowd out the on-demand kinds, which the floor needs.
    ranks, ranked = Counter[Hashable](), []
    for offer in sorted(_on_offer(facts, starting), key=cost):
        sort = offer.template.capacity_type, offer.template.room.gpus > 0, bool(offer.nodes)
        ranks[sort] += 1
        ranked.append((ranks[sort], offer))
    chosen = [offer for _, offer in sorted(ranked, key=lambda pair: pair[0])[:MOST_KINDS]]
    sizes, spare = (
        Counter(node.node_group for node in facts.nodes),
        MOST_NODES - _FEWEST_OF_A_KIND * len(chosen),
    )
    offers: list[Offer] = []
    for offer in chosen:
        node = offer.template
        count = _FEWEST_OF_A_KIND + min(math.ceil(_LOOSELY * needed(node)), spare // 6)
        if node.group_maximum is not None:
            count = min(count, max(node.group_maximum - sizes[node.node_group], 0))
        spare -= max(count - _FEWEST_OF_A_KIND, 0)
        offers += [offer] * count
    return offers
