"""An episode: the nodes, the pods in order of arrival, and what they will use. It holds no policy."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from podberth_model.compiled import Floats, Ints, Singles, Table
from podberth_model.placement.node import ANY_CARD, Node, PodRow
from podberth_model.placement.state import new_nodes, new_pods, open_nodes
from podberth_sim.workloads.lists import POD_SLOTS, TICK_SECONDS, NodeList, PodList


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What pods use. Policies see it one tick late."""

    series: Singles  # series; tick (repeats when short); CPU or memory
    of_pod: Ints
    limit_ratio: float = 1.0  # limits over requests, which one baseline reads


@dataclass(frozen=True, kw_only=True)
class Growth:
    """The cluster starts with `start` nodes, and gains `step` whenever its CPU is `threshold` allocated."""

    start: int
    step: int
    threshold: float


@dataclass(frozen=True, kw_only=True)
class Episode:
    nodes: Table[Node]
    pods: Table[PodRow]
    arrival: Floats  # in ticks, rising
    departure: Floats
    ticks: int = 0  # at the end of each, usage is measured and the cluster is scored
    unscored_ticks: int = 0
    usage: Usage | None = None
    spread: bool = False  # kube-scheduler spreads each owner's pods
    ends_at_refusal: bool = False
    preplaced: Ints | None = None  # node and slot of the first pods, for a warm start
    growth: Growth | None = None
    mix: Table[PodRow] | None = None  # the list that the pods were drawn from, which `fgd` is told


def node_table(nodes: NodeList, *, cells: int = 1, pod_slots: int = POD_SLOTS) -> Table[Node]:
    table = new_nodes(len(nodes))
    table["cpu"], table["memory"] = nodes.cpu, nodes.memory
    table["gpus"] = table["idle_cards"] = nodes.gpus
    table["card_model"] = np.unique(nodes.card_model, return_inverse=True)[1]
    table["cells"], table["pod_slots"] = cells, pod_slots
    open_nodes(table)
    return table


def pod_table(pods: PodList, nodes: NodeList) -> Table[PodRow]:
    table = new_pods(len(pods))
    table["cpu"], table["memory"], table["gpu"] = pods.cpu, pods.memory, pods.gpu
    if pods.owner is not None:
        table["owner"] = pods.owner
    if pods.card_models is not None:
        table["card_models"] = _card_masks(pods.card_models, nodes)
    return table


def _card_masks(accepted: NDArray[np.str_], nodes: NodeList) -> NDArray[np.int64]:
    bits = {name: 1 << place for place, name in enumerate(np.unique(nodes.card_model).tolist())}
    texts, of_pod = np.unique(accepted, return_inverse=True)
    masks = [
        sum({bits.get(name.strip(), 0) for name in text.split("|")}) if text else ANY_CARD
        for text in texts.tolist()
    ]
    return np.array(masks, np.int64)[of_pod]


def fill_episode(nodes: NodeList, pods: PodList, *, mix: PodList | None = None) -> Episode:
    """The pods arrive in order, and none leaves."""
    return Episode(
        nodes=node_table(nodes),
        pods=pod_table(pods, nodes),
        arrival=np.zeros(len(pods)),
        departure=np.full(len(pods), np.inf),
        mix=None if mix is None else pod_table(mix, nodes),
    )


def timed_episode(
    nodes: NodeList,
    pods: PodList,
    *,
    ticks: int,
    unscored_ticks: int = 0,
    usage: Usage | None = None,
    spread: bool = False,
) -> Episode:
    """The pods, which are in order of arrival, come and go at their own times."""
    assert pods.arrival is not None
    assert pods.duration is not None
    return Episode(
        nodes=node_table(nodes),
        pods=pod_table(pods, nodes),
        arrival=pods.arrival / TICK_SECONDS,
        departure=(pods.arrival + pods.duration) / TICK_SECONDS,
        ticks=ticks,
        unscored_ticks=unscored_ticks,
        usage=usage,
        spread=spread,
    )
